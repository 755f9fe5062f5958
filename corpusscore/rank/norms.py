"""What is usual for each signal among pairs of like length, by median and median absolute deviation.

Without the length bands, short pairs would fill both ends of the ranking.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.io.chunk import Chunk
from corpusscore.rank.signals.catalogue import MODEL_SIGNALS, SIGNALS, Columns
from corpusscore.text.ragged import Floats

# For Python's `re` and for Arrow alike, on lower-case text. Crawls often leave out the scheme.
HOST = (
    r"^\s*(?:[a-z][a-z0-9+.-]*://(?:[^/?#@\s]*@)?)?(?:www\.)?"
    r"(?P<host>[^/?#:\s]+\.[^/?#:\s]+)(?::[0-9]+)?(?:[/?#]|\s*$)"
)

# A band spans this much log length, and grows until it holds enough pairs that noise cannot fill it.
BAND_WIDTH = 0.25
BAND_PAIRS = 80
BAND_SHARE = 0.015
# Makes the median absolute deviation of a normal distribution its standard deviation.
MAD_TO_DEVIATION = 1.4826
# A smaller group is judged by the whole corpus's norms.
GROUP_PAIRS = 150
# With this many pairs to measure it on, half of a measured bias is believed.
BIAS_PAIRS = 50
# Noise would drag the norms towards itself, so pairs this many spreads out on one of these are left out.
OUTLIER_SIGNALS = [
    "length_ratio",
    *(
        f"{side}_{name}"
        for side in ("source", "target")
        for name in ("lexicon", "language", "grammar", "gap")
    ),
]
OUTLIER_SPREADS, FIRST_OUTLIER_SPREADS = 2.75, 2.0
TRIMMING_ROUNDS = 4

Groups = Sequence[str | None]
Mask = NDArray[np.bool_]


def groups_of(chunk: Chunk, column: str | None) -> list[str | None] | None:
    """The column's values, with each URL cut to its host. None if there is no such column."""
    columns = {**chunk.labels, **chunk.meta}
    if column is None or column not in columns:
        return None
    host = re.compile(HOST)
    return [
        match["host"] if value and "/" in value and (match := host.match(value.lower())) else value
        for value in columns[column]
    ]


class Norm(NamedTuple):
    """One signal's centre and spread at some lengths, between which they are interpolated."""

    lengths: list[float]
    centres: list[float]
    spreads: list[float]


class Baseline(NamedTuple):
    """For each pair, what its signal is compared with."""

    centre: Floats
    spread: Floats


@dataclass(frozen=True)
class Norms:
    """The norm of each signal: for the whole corpus, and for each large group."""

    overall: Mapping[str, Norm]
    groups: Mapping[str, Mapping[str, Norm]]
    # A model is kinder to the pairs that it trained on. In spreads: the bias of the others, then of those.
    biases: Mapping[str, Sequence[float]]

    @classmethod
    def fit(cls, columns: Columns, trained: Mask, groups: Groups | None, fair: Mapping[str, Mask]) -> Self:
        """Fit on these signals, less their NaNs. `fair` has, for each, the rows that are a random draw."""
        lengths = columns["length"]
        present = {name: ~np.isnan(values) for name, values in columns.items() if name in SIGNALS}

        def fit_rows(chosen: Mapping[str, Mask], fewest: int) -> dict[str, Norm]:
            inliers = _inliers(columns, present["length"] & chosen["length"])
            norms = {}
            for name, mask in present.items():
                rows = mask & chosen[name]
                if rows.sum() >= fewest:
                    rows = rows & inliers if 4 * (rows & inliers).sum() > rows.sum() else rows
                    norms[name] = _fit_norm(name, columns[name][rows], lengths[rows])
            return norms

        by_group = {}
        for group, rows in members(groups).items():
            inside = np.zeros(len(lengths), bool)
            inside[rows] = True
            if fitted := fit_rows(dict.fromkeys(present, inside), GROUP_PAIRS):
                by_group[group] = fitted
        norms = cls(fit_rows(fair, 1), by_group, {})
        baselines = norms.baselines(lengths, trained, groups)
        biases = {}
        for name in baselines.keys() & set(MODEL_SIGNALS):
            z = (columns[name] - baselines[name].centre) / baselines[name].spread
            biases[name] = [_bias(z[present[name] & mask]) for mask in (~trained, trained)]
        return replace(norms, biases=dict(sorted(biases.items())))

    def baselines(self, lengths: Floats, trained: Mask, groups: Groups | None) -> dict[str, Baseline]:
        """The baseline of each signal that has a norm. `trained` marks the pairs that the model saw."""
        baselines = {name: _at(norm, lengths) for name, norm in self.overall.items()}
        for group, rows in members(groups).items():
            for name, norm in self.groups.get(group, {}).items():
                baselines[name].centre[rows], baselines[name].spread[rows] = _at(norm, lengths[rows])
        for name, (of_others, of_trained) in self.biases.items():
            baselines[name].centre[:] += np.where(trained, of_trained, of_others) * baselines[name].spread
        return baselines

    def to_json(self) -> dict[str, Any]:
        return {"overall": self.overall, "groups": self.groups, "biases": self.biases}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        def read(norms: Mapping[str, Any]) -> dict[str, Norm]:
            return {name: Norm(*norm) for name, norm in norms.items()}

        groups = {group: read(norms) for group, norms in stored["groups"].items()}
        return cls(read(stored["overall"]), groups, stored["biases"])


def members(groups: Groups | None) -> dict[str, list[int]]:
    """The rows of each group."""
    rows = defaultdict(list)
    for row, group in enumerate(groups or ()):
        if group is not None:
            rows[group].append(row)
    return rows


def _at(norm: Norm, lengths: Floats) -> Baseline:
    centres, spreads = (np.interp(lengths, norm.lengths, knots) for knots in (norm.centres, norm.spreads))
    return Baseline(centres.astype(np.float32), spreads.astype(np.float32))


def _inliers(columns: Columns, rows: Mask) -> Mask:
    """The `rows` that are outliers on none of `OUTLIER_SIGNALS`, found by repeated trimming."""
    lengths, inliers = columns["length"], rows
    for number in range(TRIMMING_ROUNDS):
        if inliers.sum() < BAND_PAIRS:
            return rows
        near = rows.copy()
        for name in OUTLIER_SIGNALS if number else ["length_ratio"]:
            # Pairs that are cut short can fill the short bands, so the first round has no bands.
            baseline = _at(
                _fit_norm(name, columns[name][inliers], lengths[inliers], banded=number > 0), lengths
            )
            z = (columns[name] - baseline.centre) / baseline.spread
            near &= SIGNALS[name].suspicion(z) < (OUTLIER_SPREADS if number else FIRST_OUTLIER_SPREADS)
        inliers = near
    return inliers


def _bias(z: Floats) -> float:
    return float(np.median(z)) * len(z) / (len(z) + BIAS_PAIRS) if len(z) else 0.0


def _fit_norm(name: str, values: Floats, lengths: Floats, banded: bool = True) -> Norm:
    order = np.argsort(lengths, kind="stable")
    values, lengths = values[order], lengths[order]
    cuts = _band_cuts(lengths) if banded and name != "length" else []
    norm = Norm([], [], [])
    for band, band_lengths in zip(np.split(values, cuts), np.split(lengths, cuts), strict=True):
        centre = np.median(band)
        spread = np.hypot(MAD_TO_DEVIATION * np.median(np.abs(band - centre)), SIGNALS[name].min_spread)
        for knots, value in zip(norm, (np.median(band_lengths), centre, spread), strict=True):
            knots.append(round(float(value), 6))
    return norm


def _band_cuts(lengths: Floats) -> list[int]:
    """Where to cut the sorted lengths."""
    fewest = max(BAND_PAIRS, int(BAND_SHARE * len(lengths)))
    cuts = [0]
    while True:
        cut = max(cuts[-1] + fewest, int(np.searchsorted(lengths, lengths[cuts[-1]] + BAND_WIDTH)))
        if cut > len(lengths) - fewest:
            return cuts[1:]
        cuts.append(cut)
