"""The shape of a Transformer. One config covers the reference model and every checkpoint family."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Norm = Literal["layer", "rms"]
# "sinusoid" is Marian's table and "fairseq" is M2M100's. "relative" is T5's learnt attention bias.
Positions = Literal["sinusoid", "fairseq", "relative"]


@dataclass(frozen=True)
class StackConfig:
    """The size of the encoder or of the decoder. `heads * head_width` need not be the model's width."""

    layers: int
    heads: int
    head_width: int
    feed_forward: int


@dataclass(frozen=True)
class TransformerConfig:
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
    # Whether attention scores are divided by the square root of the head's width. T5's are not.
    scaled_attention: bool = True
    # Whether attention leans towards nearby words and, across the sides, towards the diagonal.
    attention_prior: bool = False

    embedding_scale: float = 1.0
    output_scale: float = 1.0
    logit_bias: bool = False
    # The decoder reads the encoder's embedding table, and the output projection is the decoder's table.
    shared_embeddings: bool = True
    tied_output: bool = True

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        stacks = {name: StackConfig(**stored[name]) for name in ("encoder", "decoder")}
        return cls(**{**stored, **stacks})
