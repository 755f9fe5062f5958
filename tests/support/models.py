"""Small random Transformers of every family, and random pairs for them."""

from dataclasses import replace

import numpy as np
import torch

from corpusscore.model.batch import Batch
from corpusscore.model.encoded import Encoded
from corpusscore.model.transformer import StackConfig, Transformer, TransformerConfig
from corpusscore.text.ragged import Ragged

VOCABULARY = 97

_BASE = TransformerConfig(VOCABULARY, VOCABULARY, 32, StackConfig(2, 4, 24, 48), StackConfig(2, 2, 16, 40))
_T5 = replace(
    _BASE,
    encoder=StackConfig(2, 3, 20, 48),
    decoder=StackConfig(1, 3, 16, 48),
    norm="rms",
    norm_epsilon=1e-6,
    linear_bias=False,
    positions="relative",
    relative_buckets=8,
    relative_max_distance=20,
    scaled_attention=False,
)
CONFIGS = {
    "reference": replace(
        _BASE,
        linear_bias=False,
        shared_embeddings=False,
        attention_prior=True,
        logit_bias=True,
        tied_output=False,
    ),
    "marian": replace(
        _BASE,
        norm_first=False,
        activation="silu",
        embedding_scale=32**0.5,
        logit_bias=True,
        shared_embeddings=False,
    ),
    "m2m100": replace(_BASE, positions="fairseq", embedding_scale=32**0.5, activation="gelu"),
    "t5": replace(_T5, output_scale=32**-0.5),
    "mt5": replace(_T5, activation="gelu_tanh", gated=True, tied_output=False),
}


def random_transformer(config=CONFIGS["reference"], seed=0):
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, unset in Transformer(config).weights().items():
        noise = torch.randn(unset.shape, generator=generator)
        if unset.ndim == 2:
            weights[name] = noise * unset.shape[1] ** -0.5
        else:
            weights[name] = 0.1 * noise + name.endswith("norm.weight")
    return Transformer.from_weights(config, weights)


def random_pairs(lengths, prefix=1, seed=0, vocabulary=VOCABULARY):
    """`lengths` holds each pair's source tokens and scored tokens. Id 0 is never drawn."""
    rng = np.random.default_rng(seed)
    sources = [rng.integers(1, vocabulary, source) for source, _ in lengths]
    targets = [rng.integers(1, vocabulary, prefix + scored) for _, scored in lengths]
    return Encoded(Ragged.of(sources), Ragged.of(targets), prefix)


def model_losses(transformer, encoded):
    """Each pair's token losses by the module's own forward pass, all in one batch."""
    batch = Batch.of(encoded, transformer.output.weight.device)
    with torch.no_grad():
        logits = transformer.output(transformer(batch)).float()
    losses = torch.nn.functional.cross_entropy(logits, batch.labels, reduction="none")
    return np.split(losses.cpu().numpy(), np.cumsum(encoded.target_tokens)[:-1])
