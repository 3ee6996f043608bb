"""The attentive classifier of the ape paper: one learned query pools a set of tokens."""

import math

import torch
from torch import Tensor, nn


class AttentiveClassifier(nn.Module):
    """Cross-attention with one query, then a linear layer. No norm, residual or MLP."""

    def __init__(self, width: int, heads: int, classes: int) -> None:
        super().__init__()
        self.heads = heads
        self.token = nn.Parameter(torch.empty(width))
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.classifier = nn.Linear(width, classes)
        nn.init.trunc_normal_(self.token, std=0.02)
        for layer in (self.query, self.key, self.value, self.output):
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        self.output.weight.data /= math.sqrt(2)

    def attention(self, tokens: Tensor) -> Tensor:
        """Map (n, tokens, width) to (n, heads, tokens), without projecting any token.

        With one query, q·(W_k x) is (W_kᵀ q)·x, and the key bias shifts all logits alike.
        """
        query = self.query(self.token).view(self.heads, -1)
        keys = self.key.weight.view(*query.shape, -1)
        probes = torch.einsum("hd,hdw->hw", query, keys) / math.sqrt(query.shape[1])
        return (tokens @ probes.T).transpose(1, 2).softmax(dim=-1)

    def pool(self, tokens: Tensor) -> Tensor:
        """Return (n, width). The weights add to one, so W_v and its bias can follow the sum."""
        values = self.value.weight.view(self.heads, -1, tokens.shape[2])
        mixed = torch.einsum("nhw,hdw->nhd", self.attention(tokens) @ tokens, values).flatten(1)
        pooled: Tensor = self.output(mixed + self.value.bias)
        return pooled

    def forward(self, tokens: Tensor) -> Tensor:
        """Return logits."""
        logits: Tensor = self.classifier(self.pool(tokens))
        return logits
