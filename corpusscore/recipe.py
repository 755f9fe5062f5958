"""How large a reference model is and how long it trains, for each preset and device. No torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from corpusscore.errors import UsageError

# The 256 bytes and the control tokens come first, and this leaves room for an alphabet after them.
MIN_VOCABULARY = 320

# A model that is large for its corpus learns the pairs by heart, the bad ones too. So its vocabulary and its
# width are held to these multiples of the square root of the corpus's characters, down to a floor.
VOCABULARY_PER_ROOT, VOCABULARY_FLOOR = 1.6, 600
WIDTH_PER_ROOT, WIDTH_FLOOR = 0.07, 64
# A model that is narrowed loses heads, before they get narrower than this.
HEAD_WIDTH_FLOOR = 16
# A small corpus takes smaller steps, so that an epoch has at least some 150 of them.
CHARACTERS_PER_STEP_TOKEN, STEP_TOKENS_FLOOR = 500, 1024
# Characters drawn for each token of the budget. That is about three times what the steps read: the rest
# serves the counts that the weights start from, which cost far less.
CHARACTERS_PER_TOKEN = 10


@dataclass(frozen=True)
class Recipe:
    """A reference model's size and training. The sizes are upper limits, which `fitted_to` lowers."""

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
        for setting in fields(Recipe):
            value = getattr(self, setting.name)
            kinds, wanted = ((int,), "whole number") if setting.type is int else ((int, float), "number")
            if type(value) not in kinds or not 0 < value < math.inf:
                raise UsageError(f"The recipe's {setting.name} must be a positive {wanted}, not {value!r}.")
        if self.vocabulary < MIN_VOCABULARY:
            raise UsageError(f"The recipe's vocabulary must be at least {MIN_VOCABULARY}.")
        if self.width % (2 * self.heads):
            raise UsageError(
                f"The recipe's width ({self.width}) must be a multiple of twice its heads ({self.heads})."
            )

    @property
    def characters(self) -> int:
        """The most text that training draws, both sides counted."""
        return self.token_budget * CHARACTERS_PER_TOKEN

    def settings(self) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(Recipe)}

    def overridden(self, changes: Mapping[str, Any]) -> Self:
        known = self.settings()
        for name in changes:
            if name not in known:
                raise UsageError(f"A recipe has no setting {name!r}. It has: {', '.join(known)}.")
        return replace(self, **changes)

    def fitted_to(self, characters: int) -> "Recipe":
        """The recipe for a corpus of so many characters, both sides counted."""
        widest, heads = _widest(characters), self.heads
        if widest < self.width:
            heads = min(heads, int(widest // HEAD_WIDTH_FLOOR))
            while _multiple(8 * heads, widest) < WIDTH_FLOOR:
                heads -= 1
        # Heads of a multiple of 8 suit the vector units of CPUs and GPUs alike.
        width = min(self.width, _multiple(8 * heads, widest))
        vocabulary = max(math.sqrt(characters) * VOCABULARY_PER_ROOT, VOCABULARY_FLOOR)
        return replace(
            self,
            vocabulary=min(self.vocabulary, _multiple(8, vocabulary)),
            width=width,
            heads=heads,
            feed_forward=max(self.feed_forward * width // self.width, 1),
            step_tokens=min(
                self.step_tokens, _multiple(STEP_TOKENS_FLOOR, characters / CHARACTERS_PER_STEP_TOKEN)
            ),
        )


@dataclass(frozen=True)
class CudaRecipe(Recipe):
    """A GPU's recipe. A corpus that is too small for its width gets the recipe `small` instead.

    Narrowing alone would leave a deep model, with a learning rate that is meant for many more steps.
    """

    small: Recipe = field(compare=False)

    def overridden(self, changes: Mapping[str, Any]) -> Self:
        return replace(super().overridden(changes), small=self.small.overridden(changes))

    def fitted_to(self, characters: int) -> Recipe:
        if _widest(characters) < self.width:
            return self.small.fitted_to(characters)
        return super().fitted_to(characters)


def _widest(characters: int) -> float:
    return max(math.sqrt(characters) * WIDTH_PER_ROOT, WIDTH_FLOOR)


def _multiple(unit: int, limit: float) -> int:
    """The largest multiple of `unit` within `limit`, or `unit` itself."""
    return unit * max(int(limit // unit), 1)


# The CPU recipes are tuned for two cores. The CUDA ones are scaled up from them.
# fmt: off
_RECIPES = {
    #                        vocabulary, width, heads, feed-forward, layers, budget, epochs, step, rate
    ("fast", "cpu"):      Recipe(   800,  32, 2,   64, 1, 1,     150_000, 1,  2_048, 0.05),
    ("default", "cpu"):   Recipe( 1_500,  64, 2,  128, 1, 1,     350_000, 1,  2_048, 0.05),
    ("thorough", "cpu"):  Recipe( 4_000, 160, 4,  480, 1, 2,   3_000_000, 2,  4_096, 0.03),
    ("fast", "cuda"):     Recipe( 8_000, 256, 4,  768, 1, 2,   8_000_000, 1,  8_192, 0.02),
    ("default", "cuda"):  Recipe(16_000, 384, 6, 1536, 3, 3,  50_000_000, 1, 16_384, 0.015),
    ("thorough", "cuda"): Recipe(32_000, 512, 8, 2048, 4, 4, 200_000_000, 2, 32_768, 0.01),
}
# fmt: on

PRESETS = tuple(dict.fromkeys(preset for preset, _ in _RECIPES))


def recipe_for(preset: str, device_type: str) -> Recipe:
    """The recipe of a preset on this type of device."""
    if preset not in PRESETS:
        raise UsageError(f"There is no preset {preset!r}. Choose one of: {', '.join(PRESETS)}.")
    on_cpu, on_gpu = _RECIPES[preset, "cpu"], _RECIPES[preset, "cuda"]
    if device_type != "cuda":
        return on_cpu
    # The CPU's model, which a GPU has the time to show more of the corpus.
    return CudaRecipe(**on_gpu.settings(), small=replace(on_cpu, token_budget=on_gpu.token_budget))
