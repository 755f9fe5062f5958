"""The reference model's shape, and its weights before training."""

import numpy as np
import torch

from corpusscore.model.associations import token_vectors
from corpusscore.model.config import StackConfig, TransformerConfig
from corpusscore.model.examples import Examples
from corpusscore.model.recipe import Recipe
from corpusscore.model.transformer import Transformer

# The size of each kind of starting weight, where 1 keeps a signal's size.
EMBEDDING_GAIN = 3.0
OUTPUT_GAIN = 0.7
LAYER_GAIN = 0.25
IDENTITY_GAIN = 2.0
# Randomness beside a counted start, which tells apart the tokens that the counts do not.
NOISE = 0.15


def reference_config(recipe: Recipe, vocabulary: int) -> TransformerConfig:
    def stack(layers: int) -> StackConfig:
        return StackConfig(layers, recipe.heads, recipe.width // recipe.heads, recipe.feed_forward)

    return TransformerConfig(
        vocabulary,
        vocabulary,
        recipe.width,
        stack(recipe.encoder_layers),
        stack(recipe.decoder_layers),
        linear_bias=False,
        attention_prior=True,
        logit_bias=True,
        shared_embeddings=False,
        tied_output=False,
    )


def initial_transformer(
    config: TransformerConfig, examples: Examples, rng: np.random.Generator
) -> Transformer:
    """A rough translator: it predicts from the token before, and from the source near the diagonal."""
    width, vocabulary = config.width, config.target_vocabulary
    vectors = token_vectors(examples, vocabulary, width, rng)
    counts = np.bincount(examples.targets.trimmed(head=1).ids, minlength=vocabulary) + 0.5

    def normal(shape: torch.Size) -> torch.Tensor:
        return torch.from_numpy(rng.standard_normal(shape, np.float32))

    def roughened(start: torch.Tensor) -> torch.Tensor:
        return start + NOISE * normal(start.shape)

    weights = {
        "encoder.embedding.weight": roughened(vectors.source) * EMBEDDING_GAIN,
        "decoder.embedding.weight": roughened(vectors.target) * EMBEDDING_GAIN,
        "output.weight": roughened(vectors.output) * OUTPUT_GAIN * width**-0.5,
        "output.bias": torch.tensor(np.log(counts / counts.sum()), dtype=torch.float32),
    }
    for name, unset in Transformer(config).weights().items():
        if name in weights:
            continue
        if unset.ndim == 1:
            weights[name] = torch.full(unset.shape, float(name.endswith(".weight")), dtype=torch.float32)
        elif name.endswith(("cross_attention.value.weight", "cross_attention.output.weight")):
            # The attended source vectors pass straight through to the logits.
            weights[name] = (
                roughened(torch.eye(width, dtype=torch.float32) * width**0.5) * width**-0.5 * IDENTITY_GAIN
            )
        else:
            weights[name] = normal(unset.shape) * LAYER_GAIN * unset.shape[1] ** -0.5
    return Transformer.from_weights(config, weights)
