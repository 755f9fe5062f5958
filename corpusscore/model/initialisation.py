"""The reference model's shape, and its weights before training, which come from co-occurrence counts."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from corpusscore.compiled import compiled
from corpusscore.model.examples import Examples
from corpusscore.model.transformer import StackConfig, Transformer, TransformerConfig
from corpusscore.recipe import Recipe
from corpusscore.text.ragged import Ragged

# The tables are dense, so only the commonest tokens get a row. The rest start at random.
COUNTED_TYPES = 4096
# More text than this hardly changes the tables.
COUNTED_TOKENS = 3_000_000
SLICE_PAIRS = 1024
# A target token may align with the source tokens this near to the diagonal.
BAND = 7
# The first round counts by nearness alone, and each further one sharpens the counts.
ALIGNMENT_ROUNDS = 3
# Added to a source token's total, or a rare one would claim every word of its sentence.
RARE_SOURCE_COUNT = 10.0
# Taken off each count, as in leave-one-out: what only one pair shows is not learnt.
OWN_COUNT = 1.0
# Added to each count and to what chance would give, so that small counts say little.
SMOOTHING = 1.0
# How much translation weighs against succession in the factorisation.
TRANSLATION_WEIGHT = 3.0
POWER_ITERATIONS = 2
# Vectors are brought to one length, except those much shorter than this share of it, which are mostly noise.
SHORT_VECTOR = 0.3

# The size of each kind of starting weight, where 1 keeps a signal's size.
EMBEDDING_GAIN = 3.0
OUTPUT_GAIN = 0.7
LAYER_GAIN = 0.25
IDENTITY_GAIN = 2.0
# Randomness beside a counted start, which tells apart the tokens that the counts do not.
NOISE = 0.15


def reference_config(recipe: Recipe, vocabulary: int) -> TransformerConfig:
    """The architecture that `recipe` gives a reference model."""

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
    """The model before training, which already predicts from the last token and the source nearby."""
    width, vocabulary = config.width, config.target_vocabulary
    source, target, output = token_vectors(examples, vocabulary, width, rng)
    counts = np.bincount(examples.targets.trimmed(head=1).values, minlength=vocabulary) + 0.5

    def normal(shape: torch.Size) -> Tensor:
        return torch.from_numpy(rng.standard_normal(shape, np.float32))

    def with_noise(start: Tensor) -> Tensor:
        return start + NOISE * normal(start.shape)

    weights = {
        "encoder.embedding.weight": with_noise(source) * EMBEDDING_GAIN,
        "decoder.embedding.weight": with_noise(target) * EMBEDDING_GAIN,
        "output.weight": with_noise(output) * OUTPUT_GAIN * width**-0.5,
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
                with_noise(torch.eye(width, dtype=torch.float32) * width**0.5) * width**-0.5 * IDENTITY_GAIN
            )
        else:
            weights[name] = normal(unset.shape) * LAYER_GAIN * unset.shape[1] ** -0.5
    return Transformer.from_weights(config, weights)


def token_vectors(examples: Examples, vocabulary: int, width: int, rng: np.random.Generator) -> list[Tensor]:
    """The starting embeddings of the encoder, the decoder and the output projection.

    Their products tell how a token goes with a source token, and with the token before it. Each is float32
    [vocabulary, width], with entries of about 1, or zeros where the counts say nothing.
    """
    frequencies = np.bincount(examples.targets.values, minlength=vocabulary)
    common = np.argsort(-frequencies, kind="stable")[:COUNTED_TYPES]
    # One more row and column gather the other tokens.
    rows = np.full(vocabulary, len(common), np.int32)
    rows[common] = np.arange(len(common))
    size = len(common) + 1
    pairs = len(examples) // 2
    counted = np.arange(max(min(pairs, pairs * COUNTED_TOKENS // len(examples.targets.values)), 1))

    forward = _alignment_counts(examples, counted, rows, size)
    expected = _expected_counts(forward)
    translation = _pmi(forward + forward.T, expected + expected.T).clamp_(min=0)
    bigrams = _bigram_counts(examples, np.concatenate([counted, counted + pairs]), rows, size)
    succession = _pmi(bigrams, _expected_counts(bigrams))

    table = torch.cat([translation.mul_(TRANSLATION_WEIGHT), succession], dim=1)
    output, inputs = _factorise(table, width, rng)
    return [_normalised(vectors)[rows] for vectors in (*inputs.split(size), output)]


def _alignment_counts(examples: Examples, counted: np.ndarray, rows: np.ndarray, size: int) -> Tensor:
    """float32 [target token, source token]: how often they align, by IBM model 2 within the band."""
    slices = np.split(counted, range(SLICE_PAIRS, len(counted), SLICE_PAIRS))
    bands = [_band_cells(examples, pairs, rows, size) for pairs in slices]
    nearness = 1 - np.abs(np.arange(-BAND, BAND + 1, dtype=np.float32)) / (BAND + 1)
    counts, probabilities = (torch.ones(size, size, dtype=torch.float32) for _ in range(2))
    for _ in range(ALIGNMENT_ROUNDS):
        torch.div(counts, counts.sum(0) + RARE_SOURCE_COUNT, out=probabilities)[-1, -1] = 0
        counts.zero_()
        for cells in bands:
            _add_shares(cells, nearness, probabilities.view(-1).numpy(), counts.view(-1).numpy())
    return counts


@compiled()
def _add_shares(
    cells: np.ndarray, nearness: np.ndarray, probabilities: np.ndarray, counts: np.ndarray
) -> None:
    """Share out each target token's count of 1 among the cells of its band."""
    shares = np.empty_like(nearness)
    for token in range(len(cells)):
        total = np.float32(1e-30)
        for place in range(len(shares)):
            shares[place] = probabilities[cells[token, place]] * nearness[place]
            total += shares[place]
        for place in range(len(shares)):
            counts[cells[token, place]] += shares[place] / total


def _band_cells(examples: Examples, pairs: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """int32 [target tokens, band]: cells of the table. A place outside the source gets the last cell."""
    sources, targets = examples.sources.select(pairs), examples.targets.select(pairs).trimmed(head=1)
    pair = np.repeat(np.arange(len(pairs)), targets.lengths)
    diagonal = (targets.positions + 0.5) * (sources.lengths / targets.lengths)[pair]
    last = size * size - 1
    fenced = Ragged(rows[sources.values], sources.starts).framed([last] * BAND, [last] * BAND)
    windows = sliding_window_view(fenced.values, 2 * BAND + 1)[
        fenced.starts[pair] + diagonal.astype(np.int64)
    ]
    return np.minimum(windows + rows[targets.values, None] * size, last)


def _bigram_counts(examples: Examples, counted: np.ndarray, rows: np.ndarray, size: int) -> Tensor:
    """float32 [token, the token before it]: how often one follows the other."""
    targets = examples.targets.select(counted)
    cells = torch.from_numpy(
        rows[targets.trimmed(head=1).values] * size + rows[targets.trimmed(tail=1).values]
    )
    counts = torch.zeros(size * size, dtype=torch.float32)
    return counts.index_add_(0, cells, counts.new_ones(len(cells))).view(size, size)


def _expected_counts(counts: Tensor) -> Tensor:
    """The counts if rows and columns were independent."""
    return torch.outer(counts.sum(1), counts.sum(0) / counts.sum())


def _pmi(counts: Tensor, expected: Tensor) -> Tensor:
    """Smoothed pointwise mutual information. It overwrites both arguments."""
    association = counts.sub_(OWN_COUNT).clamp_(min=0).add_(SMOOTHING).div_(expected.add_(SMOOTHING)).log_()
    association[-1] = association[:, -1] = 0
    return association


def _factorise(table: Tensor, width: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Vectors for the rows and for the columns whose products come near to `table`: a randomised SVD."""
    left = torch.tensor(rng.normal(size=(len(table), width)), dtype=torch.float32)
    for _ in range(POWER_ITERATIONS):
        left = torch.linalg.qr(table @ (table.T @ left)).Q
    right, values, rotation = torch.linalg.svd(table.T @ left, full_matrices=False)
    # Rotating both at random spreads the strong directions over all the coordinates and heads.
    mixing = torch.linalg.qr(torch.tensor(rng.normal(size=(width, len(values))), dtype=torch.float32)).Q.T
    return (left @ rotation.T * values.sqrt()) @ mixing, (right * values.sqrt()) @ mixing


def _normalised(vectors: Tensor) -> Tensor:
    squares = vectors.square().mean(1, keepdim=True)
    return vectors / (squares + SHORT_VECTOR**2 * squares.mean() + 1e-12).sqrt()
