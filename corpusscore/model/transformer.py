"""The encoder-decoder Transformer behind the reference model and every pretrained checkpoint."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from corpusscore.model.batch import Batch, Side
from corpusscore.model.config import StackConfig, TransformerConfig
from corpusscore.model.layers import DecoderLayer, EncoderLayer, Linear, Sight, embedding_table, normalisation
from corpusscore.model.positions import RelativeBias, diagonal_prior, nearness_prior, offsets, sinusoids


class Stack(nn.Module):
    """What the encoder and the decoder have in common."""

    def __init__(
        self, config: TransformerConfig, size: StackConfig, vocabulary: int, layers: list, causal: bool
    ) -> None:
        super().__init__()
        self.config, self.heads, self.causal = config, size.heads, causal
        self.embedding = embedding_table(vocabulary, config.width)
        relative = config.positions == "relative"
        self.relative_bias = RelativeBias(config, size.heads, causal) if relative else None
        self.layers = nn.ModuleList(layers)
        self.final_norm = normalisation(config) if config.norm_first else None

    def embed(self, side: Side) -> Tensor:
        """[tokens, width], positions included."""
        config = self.config
        states = self.embedding(side.ids)
        if config.embedding_scale != 1:
            states = states * config.embedding_scale
        if config.positions == "relative":
            return states
        table = sinusoids(config.positions, side.longest, config.width, states.device)
        return states + table.to(states.dtype).index_select(0, side.positions)

    def own_sight(self, side: Side, dtype: torch.dtype) -> Sight:
        """For self-attention."""
        device = side.ids.device
        if self.relative_bias is not None:
            bias = self.relative_bias(side.longest)
        elif self.config.attention_prior:
            bias = nearness_prior(self.heads, side.longest, device)
        else:
            bias = torch.zeros(1, 1, side.longest, device=device)
        # Padding comes last, so a causal mask hides it from every real token.
        hidden = offsets(side.longest, side.longest, device) > 0 if self.causal else _padding(side)
        return Sight(side, side, _mask(bias, hidden, dtype))

    def _finish(self, states: Tensor) -> Tensor:
        return states if self.final_norm is None else self.final_norm(states)


class Encoder(Stack):
    def __init__(self, config: TransformerConfig) -> None:
        layers = [EncoderLayer(config) for _ in range(config.encoder.layers)]
        super().__init__(config, config.encoder, config.source_vocabulary, layers, causal=False)

    def forward(self, source: Side) -> Tensor:
        """[source tokens, width]."""
        states = self.embed(source)
        own = self.own_sight(source, states.dtype)
        for layer in self.layers:
            states = layer(states, own)
        return self._finish(states)


class Decoder(Stack):
    def __init__(self, config: TransformerConfig) -> None:
        layers = [DecoderLayer(config) for _ in range(config.decoder.layers)]
        super().__init__(config, config.decoder, config.target_vocabulary, layers, causal=True)

    def forward(self, batch: Batch, memory: Tensor) -> Tensor:
        """[target tokens, width]."""
        states = self.embed(batch.target)
        own, across = self.own_sight(batch.target, states.dtype), self.source_sight(batch, states.dtype)
        for layer in self.layers:
            states = layer(states, own, across, memory)
        return self._finish(states)

    def source_sight(self, batch: Batch, dtype: torch.dtype) -> Sight:
        """For cross-attention."""
        source, target, device = batch.source, batch.target, batch.labels.device
        if self.config.attention_prior:
            bias = diagonal_prior(self.heads, target.longest, source.longest, device)
        else:
            bias = torch.zeros(1, 1, source.longest, device=device)
        return Sight(target, source, _mask(bias, _padding(source), dtype))


class Transformer(nn.Module):
    """A new one has unset weights: build it with `from_weights`. It has no dropout, and so no modes.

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
        """Adopt the tensors, without a copy. Their names are those of `named_parameters`: tied ones once.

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
        """What `from_weights` takes."""
        return {name: parameter.detach() for name, parameter in self.named_parameters()}

    def forward(self, batch: Batch) -> Tensor:
        """[scored, width]: the state from which each of `batch.labels` is predicted."""
        states = self.decoder(batch, self.encoder(batch.source))
        if len(batch.scored) < len(states):
            states = states.index_select(0, batch.scored)
        return states if self.config.output_scale == 1 else states * self.config.output_scale

    def _tie(self) -> None:
        if self.config.shared_embeddings:
            self.decoder.embedding.weight = self.encoder.embedding.weight
        if self.config.tied_output:
            self.output.weight = self.decoder.embedding.weight


def _padding(keys: Side) -> Tensor:
    """bool [pairs, 1, 1, longest]."""
    return torch.arange(keys.longest, device=keys.ids.device) >= keys.lengths[:, None, None, None]


def _mask(bias: Tensor, hidden: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.where(hidden, -torch.inf, bias[None].to(dtype)).contiguous()
