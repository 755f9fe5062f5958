"""The parts of a Transformer layer. States are packed, [tokens, width], and only attention pads them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpusscore.model.batch import Side
from corpusscore.model.config import Activation, StackConfig, TransformerConfig

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


class Linear(nn.Linear):
    """Its weights start unset: drawing them would take time, and would move torch's global random state."""

    def reset_parameters(self) -> None:
        pass


def embedding_table(rows: int, width: int) -> nn.Embedding:
    """Unset, like `Linear`."""
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)


def normalisation(config: TransformerConfig) -> nn.Module:
    kind = nn.RMSNorm if config.norm == "rms" else nn.LayerNorm
    return kind(config.width, eps=config.norm_epsilon)


@dataclass(frozen=True)
class Sight:
    """Which tokens may attend to which."""

    queries: Side
    keys: Side
    # Added to the scores: -inf where a key is hidden. Broadcasts to [pairs, heads, queries, keys]. There
    # always is one, since without it the CPU kernel gives finite output for a NaN in a short sentence.
    mask: Tensor


class Attention(nn.Module):
    def __init__(self, config: TransformerConfig, stack: StackConfig) -> None:
        super().__init__()
        inner = stack.heads * stack.head_width
        self.heads = stack.heads
        self.scale = stack.head_width**-0.5 if config.scaled_attention else 1.0
        self.query = Linear(config.width, inner, config.linear_bias)
        self.key = Linear(config.width, inner, config.linear_bias)
        self.value = Linear(config.width, inner, config.linear_bias)
        self.output = Linear(inner, config.width, config.linear_bias)

    def forward(self, states: Tensor, sight: Sight, memory: Tensor | None = None) -> Tensor:
        memory = states if memory is None else memory
        mixed = functional.scaled_dot_product_attention(
            self._by_head(self.query(states), sight.queries),
            self._by_head(self.key(memory), sight.keys),
            self._by_head(self.value(memory), sight.keys),
            attn_mask=sight.mask,
            scale=self.scale,
        )
        return self.output(sight.queries.pack(mixed.transpose(1, 2)))

    def _by_head(self, packed: Tensor, side: Side) -> Tensor:
        """[tokens, inner] to [pairs, heads, longest, head_width]."""
        return side.pad(packed).unflatten(2, (self.heads, -1)).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, config: TransformerConfig, stack: StackConfig) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[config.activation]
        self.gate = Linear(config.width, stack.feed_forward, config.linear_bias) if config.gated else None
        self.up = Linear(config.width, stack.feed_forward, config.linear_bias)
        self.down = Linear(stack.feed_forward, config.width, config.linear_bias)

    def forward(self, states: Tensor) -> Tensor:
        if self.gate is None:
            return self.down(self.activation(self.up(states)))
        return self.down(self.activation(self.gate(states)) * self.up(states))


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm_first = config.norm_first
        self.self_attention_norm = normalisation(config)
        self.self_attention = Attention(config, config.encoder)
        self.feed_forward_norm = normalisation(config)
        self.feed_forward = FeedForward(config, config.encoder)

    def forward(self, states: Tensor, own: Sight) -> Tensor:
        states = _residual(self.norm_first, self.self_attention_norm, self.self_attention, states, own)
        return _residual(self.norm_first, self.feed_forward_norm, self.feed_forward, states)


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm_first = config.norm_first
        self.self_attention_norm = normalisation(config)
        self.self_attention = Attention(config, config.decoder)
        self.cross_attention_norm = normalisation(config)
        self.cross_attention = Attention(config, config.decoder)
        self.feed_forward_norm = normalisation(config)
        self.feed_forward = FeedForward(config, config.decoder)

    def forward(self, states: Tensor, own: Sight, across: Sight, memory: Tensor) -> Tensor:
        first = self.norm_first
        states = _residual(first, self.self_attention_norm, self.self_attention, states, own)
        states = _residual(first, self.cross_attention_norm, self.cross_attention, states, across, memory)
        return _residual(first, self.feed_forward_norm, self.feed_forward, states)


def _residual(
    norm_first: bool, norm: nn.Module, sublayer: nn.Module, states: Tensor, *rest: object
) -> Tensor:
    if norm_first:
        return states + sublayer(norm(states), *rest)
    return norm(states + sublayer(states, *rest))
