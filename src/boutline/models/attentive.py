"""The attentive classifier of the ape paper: one learned query pools a set of tokens."""

import math

import torch
from torch import Tensor, nn

from boutline.core.errors import InputError


class AttentiveClassifier(nn.Module):
    """Cross-attention with one query, then a linear layer. No norm, residual or MLP.

    A `whole_block` has those too, as V-JEPA's own classifier does, and three times the weights.
    """

    def __init__(self, width: int, heads: int, classes: int, *, whole_block: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.token = nn.Parameter(torch.empty(width))
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.classifier = nn.Linear(width, classes)
        nn.init.trunc_normal_(self.token, std=0.02)
        layers, last = [self.query, self.key, self.value], [self.output]
        self.norm = nn.LayerNorm(width) if whole_block else nn.Identity()
        self.mlp = None
        if whole_block:
            layers.append(nn.Linear(width, 4 * width))
            last.append(nn.Linear(4 * width, width))
            self.mlp = nn.Sequential(nn.LayerNorm(width), layers[-1], nn.GELU(), last[-1])
        for layer in layers + last:
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        for layer in last:
            layer.weight.data /= math.sqrt(2)

    def attention(self, tokens: Tensor) -> Tensor:
        """Map (n, tokens, width) to (n, heads, tokens)."""
        return self._attention(self.norm(tokens))

    def _attention(self, tokens: Tensor) -> Tensor:
        """No token is projected.

        With one query, q·(W_k x) is (W_kᵀ q)·x, and the key bias shifts all logits alike.
        """
        query = self.query(self.token).view(self.heads, -1)
        keys = self.key.weight.view(*query.shape, -1)
        probes = torch.einsum("hd,hdw->hw", query, keys) / math.sqrt(query.shape[1])
        return (tokens @ probes.T).transpose(1, 2).softmax(dim=-1)

    def pool(self, tokens: Tensor) -> Tensor:
        """Return (n, width). The weights add to one, so W_v and its bias can follow the sum."""
        tokens = self.norm(tokens)
        values = self.value.weight.view(self.heads, -1, tokens.shape[2])
        mixed = torch.einsum("nhw,hdw->nhd", self._attention(tokens) @ tokens, values).flatten(1)
        pooled: Tensor = self.output(mixed + self.value.bias)
        if self.mlp is not None:
            pooled = pooled + self.token
            pooled = pooled + self.mlp(pooled)
        return pooled

    def forward(self, tokens: Tensor) -> Tensor:
        """Return logits."""
        logits: Tensor = self.classifier(self.pool(tokens))
        return logits


def check_width(width: int, heads: int) -> None:
    """Refuse a recipe whose head cannot be built on a backbone."""
    if width % heads:
        raise InputError(
            f"The backbone's tokens are {width} wide, which {heads} attention heads do not divide. "
            "Set attention_heads in a recipe file."
        )
