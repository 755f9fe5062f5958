"""Shaded text: by how likely each word is unmatched, or by each token's loss."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from corpusscore.store.folder import RunFolder
from corpusscore.text.display import ELLIPSIS, printable
from corpusscore.views.words import ScoredWords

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

END_MARK = "¶"
LEGENDS = {
    "words": "How likely it is that the other side has nothing for a word",
    "loss": "Token loss, in nats",
}

_FIRST_MARK = "\u0300"
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U0001e900-\U0001e95f]")


class Scale(NamedTuple):
    """What the shades stand for."""

    by: str  # one of SHADINGS
    steps: tuple[float, ...]  # the value above which each shade begins


WORD_SCALE = Scale("words", WORD_STEPS)


class Piece(NamedTuple):
    text: str
    shade: int = 0
    value: float | None = None  # the loss, or the highest score of its words


@dataclass(frozen=True)
class ShadedText:
    """One side of a pair, safe to print. `end` is the end token, when the model did not expect it."""

    pieces: tuple[Piece, ...]
    end: Piece | None = None

    @property
    def plain(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @property
    def direction(self) -> str:
        """The direction of writing: "rtl" if a third of the letters are. The first is often a name's."""
        text = self.plain
        right_to_left = len(_RIGHT_TO_LEFT.findall(text))
        return "rtl" if right_to_left and 3 * right_to_left > sum(map(str.isalpha, text)) else "ltr"


def loss_scale(folder: RunFolder) -> Scale:
    """The scale that the token losses of the run's kept pairs give."""
    lines = folder.token_lines
    lines = lines[:: max(1, len(lines) // SCALE_PAIRS)]
    flagged = folder.rows(lines, ["flagged"])["flagged"].to_numpy()
    tokens = folder.token_losses(lines[~flagged]).values()
    losses = np.array([loss for each in tokens for loss in each.target_losses or ()], float)
    losses = losses[np.isfinite(losses)]
    if not len(losses):
        return Scale("loss", FALLBACK_STEPS)
    steps: list[float] = []
    for quantile in np.quantile(losses, QUANTILES).tolist():
        steps.append(round(max(quantile, steps[-1] + MIN_STEP if steps else MIN_SURPRISE), 1))
    return Scale("loss", tuple(steps))


def shade_words(text: str, words: ScoredWords | None, limit: int) -> ShadedText:
    """`text`, or its first `limit` characters, with neighbouring words of one shade as one piece."""
    shown = text[:limit]
    pieces: list[Piece] = []
    done = 0
    scores = zip(words.spans.tolist(), words.unmatched.tolist(), strict=True) if words else ()
    for level, group in groupby(scores, lambda word: _shade_of(word[1], WORD_SCALE)):
        spans, values = zip(*group, strict=True)
        start, end = spans[0][0], spans[-1][1]
        if level:
            pieces += [
                Piece(printable(shown[done:start])),
                Piece(printable(shown[start:end]), level, max(values)),
            ]
            done = end
    pieces.append(Piece(printable(shown[done:]) + ("" if len(shown) == len(text) else ELLIPSIS)))
    return ShadedText(tuple(piece for piece in pieces if piece.text))


def shade_losses(
    text: str, ends: Sequence[int] | None, losses: Sequence[float] | None, scale: Scale, limit: int
) -> ShadedText:
    """Cut `text`, or its first `limit` characters, at its tokens' ends. The last token is the end token."""
    shown = text[:limit]
    whole = len(shown) == len(text)
    pieces: list[Piece] = []
    done = start = 0
    for end, loss in _visible_tokens(shown, ends[:-1], losses[:-1]) if ends and losses else ():
        if not loss <= scale.steps[0] and (word := shown[start:end].lstrip()):
            start = end - len(word)
            pieces += [
                Piece(printable(shown[done:start])),
                Piece(printable(word), _shade_of(loss, scale), loss),
            ]
            done = end
        start = end
    pieces.append(Piece(printable(shown[done:]) + ("" if whole else ELLIPSIS)))
    mark = Piece(END_MARK, _shade_of(losses[-1], scale), losses[-1]) if losses and whole else None
    return ShadedText(tuple(piece for piece in pieces if piece.text), mark if mark and mark.shade else None)


def css_colour(shade: int) -> str:
    return "rgba({},{},{},{})".format(*SHADE_RGB, SHADE_OPACITIES[shade])


def _visible_tokens(text: str, ends: Sequence[int], losses: Sequence[float]) -> list[tuple[int, float]]:
    """The end and loss of each token. One that has no character of its own merges into the one before."""
    tokens: list[tuple[int, float]] = []
    length, may_have_marks = len(text), max(text, default="") >= _FIRST_MARK
    for end, loss in zip(ends, losses, strict=True):
        # A vowel sign or accent cannot be drawn apart from its letter.
        while may_have_marks and end < length and unicodedata.category(text[end])[0] == "M":
            end += 1
        if end > length:
            break
        if tokens and end <= tokens[-1][0]:
            tokens[-1] = (tokens[-1][0], max(tokens[-1][1], loss))
        elif end:
            tokens.append((end, loss))
    return tokens


def _shade_of(value: float, scale: Scale) -> int:
    return bisect_left(scale.steps, value) if value == value else len(scale.steps)
