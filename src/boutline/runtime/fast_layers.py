"""Faster layers for a network that no longer learns.

Only the matrix products run in half precision. The sums that pass from block to block stay in
float32, which keeps DINOv2's tokens within 2% of float32's, where they would stray by 7%.
"""

import threading

import torch
from torch import Tensor, nn
from torch.nn import functional

from boutline.runtime.device import has

ATTENTION = "boutline"
# So many attention weights at a time stay in a core's own cache.
WEIGHTS_AT_ONCE = 400_000
USUAL_ROWS = 256

# The query of the class token and the keys, in the block that this thread ran last.
_last_block = threading.local()


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.weight = dtype, layer.weight.detach().to(dtype)
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype)

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.linear(tokens.to(self.dtype), self.weight, self.bias)


class _PackedLinear(_Linear):
    """The oneDNN calls of torch.compile, without its compiler. PyTorch otherwise lays the weights
    out anew each time, and in float32 uses MKL, which is slow on AMD processors."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__(layer, dtype)
        self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, USUAL_ROWS)

    def forward(self, tokens: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(
            tokens.to(self.dtype), self.weight, self.bias, "none", [], ""
        )
        return result


def optimize_for_inference(network: nn.Module, dtype: torch.dtype) -> None:
    """Replace the linear layers of a float32 network that is on its device."""
    native = {torch.float32: has("avx2"), torch.bfloat16: has("avx512_bf16")}.get(dtype)
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.Linear):
                packs = native and layer.weight.is_cpu and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
                setattr(parent, name, (_PackedLinear if packs else _Linear)(layer, dtype))


def optimize_transformer(network: nn.Module, dtype: torch.dtype) -> None:
    """Replace the linear layers and the attention of a ViT that transformers loaded."""
    from transformers import AttentionInterface

    def attention(
        _: nn.Module, query: Tensor, key: Tensor, value: Tensor, *mask: object, **options: object
    ) -> tuple[Tensor, None]:
        _last_block.attending = query[:, :, :1], key
        return attend(query, key, value).transpose(1, 2).contiguous(), None

    AttentionInterface.register(ATTENTION, attention)
    network.config._attn_implementation = ATTENTION  # type: ignore[union-attr]
    optimize_for_inference(network, dtype)


def class_attention() -> Tensor:
    """Return (n, tokens): where the class token looked in the last block that this thread ran."""
    query, key = (part.float() for part in _last_block.attending)
    weights: Tensor = (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1).mean((1, 2))
    return weights


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attention over (n, heads, tokens, width), fused wherever that is the faster way."""
    if not (query.is_cpu and query.dtype == torch.bfloat16 and not has("amx_bf16")):
        return functional.scaled_dot_product_attention(query, key, value)
    # The logits are rounded to bfloat16. Centered keys give the same weights from smaller ones.
    parts = query * query.shape[-1] ** -0.5, key - key.mean(-2, keepdim=True), value
    heads = max(WEIGHTS_AT_ONCE // query.shape[-2] ** 2, 1)
    groups = zip(*(part.flatten(0, 1).contiguous().split(heads) for part in parts), strict=True)
    return torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in groups]).view(query.shape)
