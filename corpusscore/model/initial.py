"""The reference model's shape, and its weights before training."""

import numpy as np
import torch

from corpusscore.model.config import StackConfig, TransformerConfig
from corpusscore.model.examples import Examples
from corpusscore.model.recipe import Recipe
from corpusscore.model.transformer import Transformer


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
        tied_output=False,
    )


def initial_transformer(
    config: TransformerConfig, examples: Examples, rng: np.random.Generator
) -> Transformer:
    weights = {}
    for name, unset in Transformer(config).weights().items():
        if name == "output.bias":
            counts = np.bincount(examples.targets.trimmed(head=1).ids, minlength=len(unset)) + 0.5
            values = np.log(counts / counts.sum())
        elif unset.ndim == 1:
            values = np.full(unset.shape, name.endswith(".weight"))
        else:
            spread = 1.0 if "embedding" in name else 0.5 * unset.shape[1] ** -0.5
            values = rng.normal(0, spread, unset.shape)
        weights[name] = torch.tensor(values, dtype=torch.float32)
    return Transformer.from_weights(config, weights)
