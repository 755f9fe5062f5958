"""How large a reference model is and how long it trains, for each preset and device. No torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from corpusscore.errors import UsageError

# The 256 bytes and the control tokens come first, and this leaves room for an alphabet after them.
SMALLEST_VOCABULARY = 320


@dataclass(frozen=True)
class Recipe:
    vocabulary: int
    width: int
    heads: int
    feed_forward: int
    encoder_layers: int
    decoder_layers: int
    # Training stops after this many target tokens, both directions counted, or after `max_epochs`.
    token_budget: int
    max_epochs: float
    # Target tokens in one step of the optimiser.
    step_tokens: int
    learning_rate: float

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            kinds, wanted = ((int,), "whole number") if field.type is int else ((int, float), "number")
            if type(value) not in kinds or not 0 < value < math.inf:
                raise UsageError(f"The recipe's {field.name} must be a positive {wanted}, not {value!r}.")
        if self.vocabulary < SMALLEST_VOCABULARY:
            raise UsageError(f"The recipe's vocabulary must be at least {SMALLEST_VOCABULARY}.")
        if self.width % (2 * self.heads):
            raise UsageError(
                f"The recipe's width ({self.width}) must be a multiple of twice its heads ({self.heads})."
            )

    def overridden(self, changes: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(self)]
        for name in changes:
            if name not in known:
                raise UsageError(f"A recipe has no setting {name!r}. It has: {', '.join(known)}.")
        return replace(self, **changes)


# fmt: off
_RECIPES = {
    #                            vocabulary, width, heads, feed-forward, layers, budget, epochs, step, rate
    ("fast", "cpu"):      Recipe( 1_500,  64, 2,  128, 1, 1,     500_000, 2,  1_024, 0.04),
    ("default", "cpu"):   Recipe( 3_000, 128, 4,  256, 1, 2,     900_000, 2,  2_048, 0.04),
    ("thorough", "cpu"):  Recipe( 4_000, 160, 4,  384, 2, 2,   2_500_000, 3,  2_048, 0.04),
    ("fast", "cuda"):     Recipe( 8_000, 256, 4, 1024, 2, 2,  10_000_000, 2,  8_192, 0.01),
    ("default", "cuda"):  Recipe(16_000, 384, 6, 1536, 3, 3,  60_000_000, 3, 16_384, 0.01),
    ("thorough", "cuda"): Recipe(32_000, 512, 8, 2048, 6, 4, 300_000_000, 3, 32_768, 0.01),
}
# fmt: on

PRESETS = tuple(dict.fromkeys(preset for preset, _ in _RECIPES))


def recipe_for(preset: str, device_type: str) -> Recipe:
    if preset not in PRESETS:
        raise UsageError(f"There is no preset {preset!r}. Choose one of: {', '.join(PRESETS)}.")
    return _RECIPES[preset, "cuda" if device_type == "cuda" else "cpu"]
