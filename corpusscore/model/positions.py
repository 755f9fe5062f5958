"""How a Transformer knows where a token stands: tables added to the embeddings, and biases on attention."""

import math

import torch
from torch import Tensor, nn

from corpusscore.model.config import Positions, TransformerConfig
from corpusscore.model.layers import embedding_table

LONGEST_WAVELENGTH = 10_000.0
# fairseq keeps positions 0 and 1 for padding.
FAIRSEQ_FIRST_POSITION = 2


def sinusoids(kind: Positions, length: int, width: int, device: torch.device) -> Tensor:
    """float64 [length, width]: sines, then cosines."""
    half = width // 2
    first, steps = (FAIRSEQ_FIRST_POSITION, half - 1) if kind == "fairseq" else (0, half)
    frequencies = LONGEST_WAVELENGTH ** (torch.arange(half, dtype=torch.float64, device=device) / -steps)
    angles = torch.arange(first, first + length, dtype=torch.float64, device=device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def offsets(queries: int, keys: int, device: torch.device) -> Tensor:
    """int64 [queries, keys]: how far each key stands after each query."""
    return torch.arange(keys, device=device) - torch.arange(queries, device=device)[:, None]


def distance_prior(heads: int, queries: int, keys: int, device: torch.device) -> Tensor:
    """float32 [heads, queries, keys]: a penalty on distance, each head's half as steep as the one before."""
    slopes = 0.5 ** torch.arange(heads, dtype=torch.float32, device=device)
    return -slopes[:, None, None] * offsets(queries, keys, device).abs()


class RelativeBias(nn.Module):
    """T5's learnt bias for each head and distance. Long distances share buckets, on a log scale."""

    def __init__(self, config: TransformerConfig, heads: int, causal: bool) -> None:
        super().__init__()
        self.weight = embedding_table(config.relative_buckets, heads).weight
        self.max_distance = config.relative_max_distance
        self.causal = causal

    def forward(self, length: int) -> Tensor:
        """[heads, length, length]."""
        return self.weight[self._buckets(offsets(length, length, self.weight.device))].permute(2, 0, 1)

    def _buckets(self, offset: Tensor) -> Tensor:
        buckets = len(self.weight) if self.causal else len(self.weight) // 2
        distance = (-offset).clamp(min=0) if self.causal else offset.abs()
        exact = buckets // 2
        share = (distance.clamp(min=exact).float() / exact).log() / math.log(self.max_distance / exact)
        far = (exact + (share * (buckets - exact)).long()).clamp(max=buckets - 1)
        bucket = torch.where(distance < exact, distance, far)
        return bucket if self.causal else bucket + buckets * (offset > 0)
