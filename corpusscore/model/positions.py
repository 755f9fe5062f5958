"""How a Transformer knows where a token stands: tables added to the embeddings, and biases on attention."""

import math

import torch
from torch import Tensor, nn

from corpusscore.model.config import Positions, TransformerConfig
from corpusscore.model.layers import embedding_table

LONGEST_WAVELENGTH = 10_000.0
# fairseq keeps positions 0 and 1 for padding.
FAIRSEQ_FIRST_POSITION = 2
# The priors of the reference model, in nats for each token of distance, from its first head to its last.
# Saved models depend on them: a change needs a new format version.
NEARNESS_SLOPES = (1.0, 0.25)
DIAGONAL_SLOPES = (0.8, 0.25)
DIAGONAL_WIDENING = 0.15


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


def nearness_prior(heads: int, length: int, device: torch.device) -> Tensor:
    """float32 [heads, length, length]: a penalty on distance, for self-attention."""
    return -_slopes(NEARNESS_SLOPES, heads, device) * offsets(length, length, device).abs()


def diagonal_prior(heads: int, targets: int, sources: int, device: torch.device) -> Tensor:
    """float32 [heads, targets, sources]: a penalty on leaving the diagonal, for cross-attention.

    It cannot use the target's length, which would give the end token away. It widens along the sentence
    instead, and so also suits two languages that need unlike numbers of tokens.
    """
    spread = 1 + DIAGONAL_WIDENING * torch.arange(targets, dtype=torch.float32, device=device)[:, None]
    return -_slopes(DIAGONAL_SLOPES, heads, device) * (offsets(targets, sources, device).abs() / spread)


def _slopes(ends: tuple[float, float], heads: int, device: torch.device) -> Tensor:
    steepest, flattest = ends
    shares = torch.arange(heads, dtype=torch.float32, device=device)[:, None, None] / max(heads - 1, 1)
    return steepest * (flattest / steepest) ** shares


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
