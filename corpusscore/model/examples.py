"""The training examples, and their division into steps, which follows from the pairs and the seed alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from corpusscore.model.encoded import Encoded
from corpusscore.model.tokenizer import BLANK, ReferenceTokenizer
from corpusscore.recipe import Recipe
from corpusscore.text.ragged import Ragged

# The share of examples whose source is blanked, so that the model also knows each language by itself.
BLANKED_SHARE = 0.1
# Training reads only the start of a longer side, because attention costs the square of the length.
MAX_SIDE_TOKENS = 256
# Examples are sorted by length this many microbatches at a time: few enough that each epoch mixes them anew.
SORTED_MICROBATCHES = 64


@dataclass(frozen=True)
class Microbatch:
    """The part of a step that one thread works on."""

    examples: np.ndarray  # int64
    blanked: np.ndarray  # bool

    @classmethod
    def joined(cls, microbatches: Sequence[Self]) -> Self:
        examples = np.concatenate([microbatch.examples for microbatch in microbatches])
        return cls(examples, np.concatenate([microbatch.blanked for microbatch in microbatches]))

    def split(self, parts: int) -> list[Self]:
        """The microbatch in so many parts, in order, or in one for each example if those are fewer."""
        parts = min(parts, len(self.examples))
        return list(
            map(type(self), np.array_split(self.examples, parts), np.array_split(self.blanked, parts))
        )


@dataclass(frozen=True)
class Examples:
    """Every pair in both directions: of n pairs, pair i is examples i and n + i."""

    sources: Ragged  # one for each example, then the blank source
    targets: Ragged
    lines: np.ndarray  # int64 [examples]

    @classmethod
    def of(cls, pairs: Encoded, tokenizer: ReferenceTokenizer, lines: np.ndarray) -> Self:
        reverse = tokenizer.swap_sides(pairs)
        sources = Ragged.concatenate([pairs.source, reverse.source, Ragged.of([[BLANK]])])
        targets = Ragged.concatenate([pairs.target, reverse.target])
        return cls(sources.clipped(MAX_SIDE_TOKENS), targets.clipped(MAX_SIDE_TOKENS + 1), np.tile(lines, 2))

    def __len__(self) -> int:
        return self.targets.row_count

    def encoded(self, microbatch: Microbatch) -> Encoded:
        sources = self.sources.select(np.where(microbatch.blanked, len(self), microbatch.examples))
        return Encoded(sources, self.targets.select(microbatch.examples), target_prefix=1)


def plan_steps(
    examples: Examples, recipe: Recipe, per_step: int, rng: np.random.Generator
) -> list[list[Microbatch]]:
    """The microbatches of each step. They hold about equally many tokens, so threads finish together."""
    tokens, source_lengths = examples.targets.lengths - 1, examples.sources.lengths
    order = _reading_order(tokens, recipe, rng)
    microbatch_tokens = max(recipe.step_tokens // per_step, 1)
    microbatches = []
    for window in _split_by_tokens(order, tokens, microbatch_tokens * SORTED_MICROBATCHES):
        blanked = rng.random(len(window)) < BLANKED_SHARE
        by_length = np.argsort(np.maximum(tokens[window], source_lengths[window]), kind="stable")
        parts = _split_by_tokens(by_length, tokens[window], microbatch_tokens)
        microbatches += [Microbatch(window[parts[i]], blanked[parts[i]]) for i in rng.permutation(len(parts))]
    return [microbatches[first : first + per_step] for first in range(0, len(microbatches), per_step)]


def _reading_order(tokens: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """The numbers of the examples, in shuffled epochs up to the recipe's limits. There is at least one."""
    budget = min(recipe.token_budget, recipe.max_epochs * tokens.sum())
    order = np.concatenate([rng.permutation(len(tokens)) for _ in range(math.ceil(budget / tokens.sum()))])
    return order[: np.searchsorted(np.cumsum(tokens[order]), budget) + 1]


def _split_by_tokens(order: np.ndarray, tokens: np.ndarray, size: int) -> list[np.ndarray]:
    """`order` in runs of about `size` tokens, none empty."""
    runs = (np.cumsum(tokens[order]) - 1) // size
    return np.split(order, np.flatnonzero(np.diff(runs)) + 1)
