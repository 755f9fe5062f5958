"""Why pairs of a run's table scored as they did: their words' scores, and what else is unusual. No torch."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from corpusscore.io.chunk import Chunk
from corpusscore.rank.network import shipped_weights
from corpusscore.rank.norms import Baseline, groups_of
from corpusscore.rank.signals.catalogue import SIGNALS
from corpusscore.rank.stored import Fitted, reading
from corpusscore.rank.unmatched import sides_of, word_log_odds, word_scores
from corpusscore.run_files import META_PREFIX
from corpusscore.text.ragged import Ragged

if TYPE_CHECKING:
    from corpusscore.rank.signals.statistics import Statistics

UNUSUAL_SPREADS = 3.0
MAX_SENTENCES = 3

# What a reader would notice where a signal lies far out: when it is high, and when it is low. The signals
# of translation are left out, since the unmatched words say that better.
_OF_PAIR = {
    "length_ratio": ("The target is long for its source.", "The target is short for its source."),
    "sentence_ratio": ("The target has more sentences.", "The source has more sentences."),
    "overlap": ("The sides have much of their spelling in common.", None),
    "copied_words": ("Many words are the same on both sides.", None),
    "number_conflict": ("Some numbers are on one side only.", None),
    "punctuation_mismatch": ("The punctuation differs.", None),
    "repeat_mismatch": ("One side repeats itself.", None),
    "similarity": (None, "The encoder finds the sides unlike in meaning."),
}
_FOREIGN = "The {side} does not look like the language of the other {side}s."
ABOUT_LANGUAGE = {_FOREIGN.format(side=side) for side in ("source", "target")}
_JUMBLED = "The words of the {side} do not follow each other naturally."
_OF_SIDE = {
    "spelling": (_FOREIGN, None),
    "language": (None, _FOREIGN),
    "borrowing": ("A stretch of the {side} looks like the other side's language.", None),
    "fluency": (None, _JUMBLED),
    "grammar": (None, _JUMBLED),
    "opening": (None, "The {side} seems to begin in mid-sentence."),
    "closing": ("The {side} seems to break off.", None),
    "letters": (None, "The {side} has few letters among its characters."),
}
_SENTENCES = _OF_PAIR | {
    f"{side}_{name}": tuple(sentence and sentence.format(side=side) for sentence in sentences)
    for side in ("source", "target")
    for name, sentences in _OF_SIDE.items()
}
# The signals of a run's table that an `Explainer` reads.
SIGNALS_READ = {"length", *_SENTENCES}


class Explainer:
    """The norms and lexicons of a fitted folder, each loaded when first needed. It takes scored rows.

    With `turned`, their sides are the other way round from what was fitted.
    """

    def __init__(self, folder: Path, turned: bool = False) -> None:
        self.folder, self._turned = folder, turned

    def oddities(self, rows: pa.Table) -> list[list[str]]:
        """For each row, sentences on what sets it apart from the corpus, the most striking first."""
        baselines = _mirrored(self._baselines(rows)) if self._turned else self._baselines(rows)
        found: list[list[tuple[float, str]]] = [[] for _ in range(len(rows))]
        for name in _SENTENCES.keys() & baselines.keys() & set(rows.column_names):
            z = (rows[name].to_numpy() - baselines[name].centre) / baselines[name].spread
            for row in np.flatnonzero(SIGNALS[name].suspicion(z) >= UNUSUAL_SPREADS).tolist():
                if sentence := _SENTENCES[name][0 if z[row] > 0 else 1]:
                    found[row].append((-abs(float(z[row])), sentence))
        return [list(dict.fromkeys(sentence for _, sentence in sorted(own)))[:MAX_SENTENCES] for own in found]

    def word_scores(self, rows: pa.Table) -> list[Ragged]:
        """The scores of the sources' words and of the targets', from the lexicons alone."""
        order = slice(None, None, -1 if self._turned else 1)
        sources, targets = [rows["source"].to_pylist(), rows["target"].to_pylist()][order]
        measured = self._statistics.measure(sources, targets, workers=1)
        network, baselines = shipped_weights().words, self._baselines(rows)
        return [
            word_scores(side.words, word_log_odds(network, side, measured.signals, baselines))
            for side in sides_of(measured)
        ][order]

    @cached_property
    def _fitted(self) -> Fitted:
        return Fitted.load(self.folder)

    @cached_property
    def _statistics(self) -> "Statistics":
        from corpusscore.rank.signals.statistics import Statistics

        with reading(self.folder):
            return Statistics.load(self.folder)

    def _baselines(self, rows: pa.Table) -> Mapping[str, Baseline]:
        column, blanks = self._fitted.metadata.group_by, [""] * len(rows)
        stored = [name for name in (f"{META_PREFIX}{column}", column) if name in rows.column_names]
        meta = {column: rows[stored[0]].to_pylist()} if column and stored else {}
        groups = groups_of(Chunk(1, blanks, blanks, meta=meta), column)
        return self._fitted.norms.baselines(rows["length"].to_numpy(), np.zeros(len(rows), bool), groups)


def _mirrored(baselines: Mapping[str, Baseline]) -> dict[str, Baseline]:
    """The baselines for pairs whose sides have changed places."""
    return {
        SIGNALS[name].mirror or name: Baseline(-centre if SIGNALS[name].signed else centre, spread)
        for name, (centre, spread) in baselines.items()
    }
