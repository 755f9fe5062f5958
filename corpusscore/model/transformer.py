"""The encoder-decoder Transformer behind the reference model and every pretrained checkpoint.

It reads from the whole down to the parts: config, Transformer, stacks, layers, sublayers. States are packed,
[tokens, width], and are padded only inside attention.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpusscore.model.batch import Batch, PackedSide
from corpusscore.model.positions import (
    PositionTable,
    RelativeBias,
    RelativeVectors,
    cached_table,
    diagonal_prior,
    later_keys,
    nearness_prior,
    sinusoids,
)

Activation = Literal["relu", "gelu", "gelu_tanh", "gelu_sigmoid", "silu"]
Norm = Literal["layer", "rms"]
# Three are computed: "sinusoid" is Marian's, "fairseq" is M2M100's and "opennmt" is OpenNMT-tf's. Two are
# tables among the weights: "fixed" and "learnt". Two act within attention: "relative" is T5's bias for each
# distance, and "shaw" is a key and a value for each distance (Shaw et al., 2018).
Positions = Literal["sinusoid", "fairseq", "opennmt", "fixed", "learnt", "relative", "shaw"]

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "gelu_sigmoid": lambda states: states * torch.sigmoid(1.702 * states),
    "silu": functional.silu,
}


@dataclass(frozen=True)
class StackConfig:
    """The size of the encoder or of the decoder. `heads * head_width` need not be the model's width."""

    layers: int
    heads: int
    head_width: int
    feed_forward: int


@dataclass(frozen=True)
class TransformerConfig:
    """The architecture of one model. Reference models store these fields by name."""

    source_vocabulary: int
    target_vocabulary: int
    width: int
    encoder: StackConfig
    decoder: StackConfig

    norm: Norm = "layer"
    # Before each sublayer and once more after the stack, or else after each residual sum.
    norm_first: bool = True
    norm_epsilon: float = 1e-5
    linear_bias: bool = True
    activation: Activation = "relu"
    gated: bool = False

    positions: Positions = "sinusoid"
    relative_buckets: int = 32
    relative_max_distance: int = 128
    position_rows: int = 0  # of a table among the weights
    # Whether attention scores are divided by the square root of the head's width. T5's are not.
    scaled_attention: bool = True
    # Whether attention leans towards nearby words and, in cross-attention, towards the diagonal.
    attention_prior: bool = False

    embedding_scale: float = 1.0
    embedding_norm: bool = False  # after the positions are added
    zero_start: bool = False  # the decoder's first token has zeros for an embedding
    output_scale: float = 1.0
    logit_bias: bool = False
    # The decoder reads the encoder's embedding table, and the output projection is the decoder's table.
    shared_embeddings: bool = True
    tied_output: bool = True

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        stacks = {name: StackConfig(**stored[name]) for name in ("encoder", "decoder")}
        return cls(**{**stored, **stacks})


@dataclass(frozen=True)
class AttentionMask:
    """Which tokens may attend to which."""

    queries: PackedSide
    keys: PackedSide
    prior: Tensor | None  # added to the scores: [heads, queries, keys]
    causal: bool
    dtype: torch.dtype

    @cached_property
    def unpadded_bias(self) -> Tensor:
        """`prior`, and -inf where a key comes too late: [1, heads or 1, queries or 1, keys]."""
        length, device = self.keys.longest, self.keys.ids.device
        bias = torch.zeros(1, 1, length, device=device) if self.prior is None else self.prior
        if self.causal:
            bias = torch.where(cached_table(later_keys, length, device)[:length, :length], -torch.inf, bias)
        return bias[None].to(self.dtype).contiguous()

    @cached_property
    def bias(self) -> Tensor:
        """`unpadded_bias`, and -inf for padding. Broadcasts to [pairs, heads, queries, keys].

        There always is one, or the CPU kernel would give finite output for a NaN in a short sentence.
        """
        # Padding comes last, so a causal mask hides it from every real token.
        if self.causal or not self.keys.needs_padding:
            return self.unpadded_bias
        return torch.where(_padding(self.keys), -torch.inf, self.unpadded_bias)


class Residuals:
    """The residual sums and the norms of one pass through a stack."""

    def __init__(self, norm_first: bool) -> None:
        self.norm_first = norm_first

    def add(self, norm: nn.Module, sublayer: nn.Module, states: Tensor, *rest: object) -> Tensor:
        """The states plus what the sublayer makes of them, with the norm before it or after the sum."""
        if self.norm_first:
            return states + sublayer(norm(states), *rest)
        return norm(states + sublayer(states, *rest))

    def finish(self, norm: nn.Module | None, states: Tensor) -> Tensor:
        """The stack's result. It has a final norm if the others come first."""
        return states if norm is None else norm(states)


class Transformer(nn.Module):
    """An encoder, a decoder and an output projection.

    A new one has unset weights: build it with `from_weights`. It has no dropout, and so no modes.

    The logits are `transformer.output(transformer(batch))`. That is left to the caller, who can make them a
    block of the vocabulary at a time.
    """

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.output = Linear(config.width, config.target_vocabulary, config.logit_bias)
        self._tie()

    @classmethod
    def from_weights(cls, config: TransformerConfig, weights: Mapping[str, Tensor]) -> Self:
        """A Transformer that shares these tensors, named as in `named_parameters`: tied ones once.

        Raises ValueError if one is missing or has another shape.
        """
        transformer = cls(config)
        for name, parameter in transformer.named_parameters():
            if name not in weights:
                raise ValueError(f"the tensor {name} is missing")
            if weights[name].shape != parameter.shape:
                found, wanted = list(weights[name].shape), list(parameter.shape)
                raise ValueError(f"the tensor {name} has shape {found}, and the config implies {wanted}")
            parameter.data = weights[name]
        return transformer

    def weights(self) -> dict[str, Tensor]:
        """The parameters by name, as `from_weights` takes them."""
        return {name: parameter.detach() for name, parameter in self.named_parameters()}

    def forward(self, batch: Batch) -> Tensor:
        """[scored, width]: the state from which each of `batch.labels` is predicted."""
        states = self.decoder(batch, self.encoder(batch.source))
        if batch.scored is not None:
            states = states.index_select(0, batch.scored)
        return states if self.config.output_scale == 1 else states * self.config.output_scale

    def _tie(self) -> None:
        if self.config.shared_embeddings:
            self.decoder.embedding.weight = self.encoder.embedding.weight
        if self.config.tied_output:
            self.output.weight = self.decoder.embedding.weight


class Stack(nn.Module):
    """The embeddings, layers and final norm that the encoder and the decoder both have."""

    residuals: Callable[[bool], Residuals] = Residuals

    def __init__(
        self, config: TransformerConfig, size: StackConfig, vocabulary: int, layers: list, causal: bool
    ) -> None:
        super().__init__()
        self.config, self.heads, self.causal = config, size.heads, causal
        self.embedding = _embedding_table(vocabulary, config.width)
        self.position_table = self.relative_bias = None
        if config.positions in ("fixed", "learnt"):
            learnt = config.positions == "learnt"
            self.position_table = PositionTable(config.position_rows, config.width, learnt=learnt)
        elif config.positions == "relative":
            buckets, distance = config.relative_buckets, config.relative_max_distance
            self.relative_bias = RelativeBias(buckets, distance, size.heads, causal)
        self.embedding_norm = _norm(config) if config.embedding_norm else None
        self.layers = nn.ModuleList(layers)
        self.final_norm = _norm(config) if config.norm_first else None

    def _embed(self, side: PackedSide) -> Tensor:
        """[tokens, width]: the embedded tokens, positions included."""
        config = self.config
        states = self.embedding(side.ids)
        if config.zero_start and self.causal:
            states = torch.where(side.positions[:, None] > 0, states, 0)
        if config.embedding_scale != 1:
            states = states * config.embedding_scale
        if self.position_table is not None:
            states = states + self.position_table(side)
        elif config.positions not in ("relative", "shaw"):
            options = config.positions, config.width, states.dtype, states.device
            states = states + cached_table(sinusoids, side.longest, *options).index_select(0, side.positions)
        return states if self.embedding_norm is None else self.embedding_norm(states)

    def _self_attention_mask(self, side: PackedSide, dtype: torch.dtype) -> AttentionMask:
        prior, length = None, side.longest
        if self.relative_bias is not None:
            prior = self.relative_bias(length).contiguous()
        elif self.config.attention_prior:
            prior = cached_table(nearness_prior, length, self.heads, side.ids.device)[:, :length, :length]
        return AttentionMask(side, side, prior, self.causal, dtype)


class Encoder(Stack):
    def __init__(self, config: TransformerConfig) -> None:
        layers = [EncoderLayer(config) for _ in range(config.encoder.layers)]
        super().__init__(config, config.encoder, config.source_vocabulary, layers, causal=False)

    def forward(self, source: PackedSide, watch: Callable[[int, Tensor], None] | None = None) -> Tensor:
        """[source tokens, width]: what the decoder attends to. `watch` sees the states after each layer."""
        states, residuals = self._embed(source), self.residuals(self.config.norm_first)
        mask = self._self_attention_mask(source, states.dtype)
        for depth, layer in enumerate(self.layers, 1):
            states = layer(states, residuals, mask)
            if watch:
                watch(depth, states)
        return residuals.finish(self.final_norm, states)


class Decoder(Stack):
    def __init__(self, config: TransformerConfig) -> None:
        layers = [DecoderLayer(config) for _ in range(config.decoder.layers)]
        super().__init__(config, config.decoder, config.target_vocabulary, layers, causal=True)

    def forward(self, batch: Batch, memory: Tensor) -> Tensor:
        """[target tokens, width]: each token's last state."""
        states, residuals = self._embed(batch.target), self.residuals(self.config.norm_first)
        self_mask = self._self_attention_mask(batch.target, states.dtype)
        cross_mask = self._cross_attention_mask(batch, states.dtype)
        for layer in self.layers:
            states = layer(states, residuals, self_mask, cross_mask, memory)
        return residuals.finish(self.final_norm, states)

    def _cross_attention_mask(self, batch: Batch, dtype: torch.dtype) -> AttentionMask:
        source, target, prior = batch.source, batch.target, None
        if self.config.attention_prior:
            length = max(target.longest, source.longest)
            table = cached_table(diagonal_prior, length, self.heads, source.ids.device)
            prior = table[:, : target.longest, : source.longest]
        return AttentionMask(target, source, prior, False, dtype)


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention_norm = _norm(config)
        self.self_attention = Attention(config, config.encoder, cross=False)
        self.feed_forward_norm = _norm(config)
        self.feed_forward = FeedForward(config, config.encoder)

    def forward(self, states: Tensor, residuals: Residuals, mask: AttentionMask) -> Tensor:
        states = residuals.add(self.self_attention_norm, self.self_attention, states, mask)
        return residuals.add(self.feed_forward_norm, self.feed_forward, states)


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention_norm = _norm(config)
        self.self_attention = Attention(config, config.decoder, cross=False)
        self.cross_attention_norm = _norm(config)
        self.cross_attention = Attention(config, config.decoder, cross=True)
        self.feed_forward_norm = _norm(config)
        self.feed_forward = FeedForward(config, config.decoder)

    def forward(
        self, states: Tensor, residuals: Residuals, own: AttentionMask, cross: AttentionMask, memory: Tensor
    ) -> Tensor:
        states = residuals.add(self.self_attention_norm, self.self_attention, states, own)
        states = residuals.add(self.cross_attention_norm, self.cross_attention, states, cross, memory)
        return residuals.add(self.feed_forward_norm, self.feed_forward, states)


class Attention(nn.Module):
    """Multi-head attention: over `states` themselves, or over `memory` if it is given."""

    def __init__(self, config: TransformerConfig, stack: StackConfig, *, cross: bool) -> None:
        super().__init__()
        inner = stack.heads * stack.head_width
        self.heads = stack.heads
        self.scale = stack.head_width**-0.5 if config.scaled_attention else 1.0
        self.query = Linear(config.width, inner, config.linear_bias)
        self.key = Linear(config.width, inner, config.linear_bias)
        self.value = Linear(config.width, inner, config.linear_bias)
        self.output = Linear(inner, config.width, config.linear_bias)
        shaw = config.positions == "shaw" and not cross
        self.relative = RelativeVectors(config.relative_max_distance, stack.head_width) if shaw else None

    def forward(self, states: Tensor, mask: AttentionMask, memory: Tensor | None = None) -> Tensor:
        memory = states if memory is None else memory
        context = (self.relative or functional.scaled_dot_product_attention)(
            self._by_head(self.query(states), mask.queries),
            self._by_head(self.key(memory), mask.keys),
            self._by_head(self.value(memory), mask.keys),
            mask.bias,
            scale=self.scale,
        )
        return self.output(mask.queries.pack(context.transpose(1, 2)))

    def _by_head(self, packed: Tensor, side: PackedSide) -> Tensor:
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


class Linear(nn.Linear):
    """A linear layer with unset weights. Drawing them would take time, and move torch's random state."""

    def reset_parameters(self) -> None:
        pass


def _embedding_table(rows: int, width: int) -> nn.Embedding:
    """An embedding table with unset weights, like `Linear`."""
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)


def _norm(config: TransformerConfig) -> nn.Module:
    kind = nn.RMSNorm if config.norm == "rms" else nn.LayerNorm
    return kind(config.width, eps=config.norm_epsilon)


def _padding(keys: PackedSide) -> Tensor:
    """bool [pairs, 1, 1, longest]: whether each key is padding."""
    return torch.arange(keys.longest, device=keys.ids.device) >= keys.lengths[:, None, None, None]
