"""Shaded text: by how likely each word is unmatched, or by each token's loss."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.store.folder import RunFolder
from corpusscore.text.characters import SPACE, characters, marks, pack
from corpusscore.text.display import ELLIPSIS, printable
from corpusscore.text.ragged import Floats, Starts
from corpusscore.views.document import ShadedText, Stretch
from corpusscore.views.words import ScoredWords, stored_lists

SHADINGS = ("words", "loss")
# The score of a word from which each shade begins.
WORD_STEPS = (0.35, 0.5, 0.7, 0.85)

# Shades of loss are relative to the run's own kept pairs, since a loss that is routine for a small model on
# news is alarming for a large one on captions. Most tokens of a good pair stay unshaded.
QUANTILES = (0.80, 0.90, 0.96, 0.99)
# Enough pairs to place the highest quantile within a tenth of a nat or so.
SCALE_PAIRS = 1000
# A loss under this, a chance of better than one in three, is no surprise under any model.
MIN_SURPRISE = 1.0
MIN_STEP = 0.5
FALLBACK_STEPS = (4.0, 6.0, 8.0, 10.0)

# One hue that only deepens, so that it reads without colour vision, over a light page or a dark one.
SHADE_RGB = (235, 125, 0)
SHADE_OPACITIES = (0.0, 0.14, 0.30, 0.47, 0.64)
# The least shade of a piece at fault.
PIECE_SHADE = 2

END_MARK = "¶"
LEGENDS = {
    "words": "How likely it is that the other side has nothing for a word",
    "loss": "Token loss, in nats",
}


class Scale(NamedTuple):
    """What the shades stand for."""

    by: str  # one of SHADINGS
    steps: tuple[float, ...]  # the value above which each shade begins


WORD_SCALE = Scale("words", WORD_STEPS)


class ShadedSpans(NamedTuple):
    """What is shaded on one side of many pairs, end to end. The span of an end token is empty."""

    starts: Starts
    spans: np.ndarray  # [spans, 2]: character offsets
    shades: np.ndarray
    values: Floats

    def shaded(
        self, row: int, text: str, limit: int, faults: Sequence[tuple[int, int, float]] = ()
    ) -> ShadedText:
        """At most `limit` characters of a row's text. The first of the pieces at fault is among them."""
        first = max(0, min(faults[0][0] - limit // 5, len(text) - limit)) if faults else 0
        last, own = min(len(text), first + limit), slice(*self.starts[row : row + 2])
        looks: list[tuple[int, float | None]] = [(0, None)] * (last - first + 1)
        shown = [*text[first:last], ""]
        # The brackets hold where there is no colour, and show the place of what a side lacks.
        for at, bracket in ((faults[0][1], "⟧"), (faults[0][0], "⟦")) if faults else ():
            shown[min(at, last) - first] = bracket + shown[min(at, last) - first]
        spans = zip(
            *self.spans[own].T.tolist(), self.shades[own].tolist(), self.values[own].tolist(), strict=True
        )
        end_token = None
        for start, end, shade, value in [*((*each[:2], PIECE_SHADE, each[2]) for each in faults), *spans]:
            if start == end == last == len(text) and not faults:
                end_token = Stretch(END_MARK, shade, value)
            for at in range(max(start, first) - first, min(end, last) - first):
                looks[at] = looks[at] if shade < looks[at][0] else (shade, value)
        cut_before, cut_after = (Stretch(ELLIPSIS * is_cut) for is_cut in (first > 0, last < len(text)))
        stretches = [
            Stretch(printable("".join(character for character, _ in run)), *look)
            for look, run in groupby(zip(shown, looks, strict=True), lambda each: each[1])
        ]
        return ShadedText(tuple(each for each in (cut_before, *stretches, cut_after) if each.text), end_token)


def loss_scale(folder: RunFolder) -> Scale:
    """The scale that the token losses of the run's kept pairs give."""
    lines = folder.token_lines
    rows = folder.rows(lines[:: max(1, len(lines) // SCALE_PAIRS)], ["line", "flagged"])
    rows = folder.with_tokens(rows.filter(~np.asarray(rows["flagged"])), ["target_losses"])
    losses = stored_lists(rows, "target_losses").values
    losses = losses[np.isfinite(losses)]
    if not len(losses):
        return Scale("loss", FALLBACK_STEPS)
    steps: list[float] = []
    for quantile in np.quantile(losses, QUANTILES).tolist():
        steps.append(round(max(quantile, steps[-1] + MIN_STEP if steps else MIN_SURPRISE), 1))
    return Scale("loss", tuple(steps))


def word_marks(words: ScoredWords) -> ShadedSpans:
    """A span for each run of words of one shade."""
    shades = np.array([words.unmatched > step for step in WORD_STEPS]).sum(0, np.uint8)
    first, end = words.runs(shades)
    highest = np.maximum.reduceat(np.where(shades, words.unmatched, 0), first)
    spans = np.column_stack([words.spans[first, 0], words.spans[end - 1, 1]])
    return ShadedSpans(first.searchsorted(words.starts), spans, shades[first], highest)


def loss_marks(rows: pa.Table, side: str, scale: Scale) -> ShadedSpans:
    """A span for each surprising token of rows that come with their tokens. A row's last is its end token."""
    text, ends = pack(rows[side].to_pylist()), stored_lists(rows, f"{side}_ends")
    codes, owners = np.append(text.values, 0), np.arange(len(rows)).repeat(ends.lengths)
    begin, finish = text.starts[owners], text.starts[owners + 1]
    is_last = np.diff(owners, append=-1) != 0
    end = np.maximum.accumulate(
        np.where(is_last, finish, np.minimum(begin + ends.values.astype(int), finish))
    )
    # A vowel sign or accent cannot be drawn apart from its letter.
    _advance(end, finish, np.isin(codes, marks(), kind="table"))
    start = np.where(is_last, finish, np.maximum(np.roll(end, 1) * (ends.positions > 0), begin))
    # A token that has no character of its own merges into the one before.
    own = np.flatnonzero((end > start) | is_last | (ends.positions == 0))
    losses = np.maximum.reduceat(stored_lists(rows, f"{side}_losses").values, own)
    shades = np.searchsorted(scale.steps, losses)
    own, losses, shades = own[shades > 0], losses[shades > 0], shades[shades > 0]
    start, end = start[own], end[own]
    _advance(start, end, characters().classes[codes] & SPACE > 0)
    drawn = (end > start) | is_last[own]
    spans = np.column_stack([start, end]) - begin[own, None]
    starts = owners[own[drawn]].searchsorted(np.arange(len(rows) + 1))
    return ShadedSpans(starts, spans[drawn], shades[drawn], losses[drawn])


def css_colour(shade: int) -> str:
    return "rgba({},{},{},{})".format(*SHADE_RGB, SHADE_OPACITIES[shade])


def _advance(places: np.ndarray, limits: np.ndarray, passed: NDArray[np.bool_]) -> None:
    """Move each place on over the characters that are `passed`, up to its limit."""
    moving = np.arange(len(places))
    while len(moving := moving[(places[moving] < limits[moving]) & passed[places[moving]]]):
        places[moving] += 1
