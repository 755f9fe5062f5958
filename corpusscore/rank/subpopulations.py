"""Notice a large part of a corpus that is written differently from the rest, in any language."""

import numpy as np
from numpy.typing import NDArray

from corpusscore.findings import Finding
from corpusscore.rank.sample import Sample
from corpusscore.rank.signals.texts import letters_of
from corpusscore.run_files import SIDES

EXAMINED_PAIRS = 2000
# Shorter text has too few letters to show its language.
MIN_CHARACTERS = 25
MIN_TEXTS = 200
MIN_SHARE = 0.1
# The distance between two clusters, in their own deviations. Cutting one population in two gives up to 3.5,
# and two languages of one script give about twice that.
SEPARATION = 5.0
BUCKETS = 1021
DIRECTIONS = 3


def find_minority(sample: Sample) -> list[Finding]:
    findings = []
    for side, texts in zip(SIDES, (sample.sources, sample.targets), strict=True):
        rows = [row for row, text in enumerate(texts[:EXAMINED_PAIRS]) if len(text) >= MIN_CHARACTERS]
        if len(rows) < MIN_TEXTS:
            continue
        apart = _set_apart(_profiles([texts[row] for row in rows]))
        if apart is not None:
            share, lines = (
                float(apart.mean()),
                sorted(sample.lines[rows[at]] for at in np.flatnonzero(apart)[:3]),
            )
            message = (
                f"About {share:.0%} of the {side}s are unlike the rest, in another language or style, "
                f"such as lines {', '.join(map(str, lines))}. They may pass as normal. If they "
                "belong here, give them norms of their own with --group-by. If not, use --trusted."
            )
            findings.append(Finding("minority", message, {"side": side, "share": share, "lines": lines}))
    return findings


def _profiles(texts: list[str]) -> NDArray[np.float32]:
    """Unit vectors of each text's letter pairs."""
    codes, starts = letters_of(texts)
    rows = np.repeat(np.arange(len(texts)), np.diff(starts))[1:]
    buckets = (codes[:-1].astype(np.int64) * 40503 + codes[1:]) % BUCKETS
    counts = np.bincount(rows * BUCKETS + buckets, minlength=len(texts) * BUCKETS).reshape(-1, BUCKETS)
    return np.sqrt(counts / np.maximum(counts.sum(1, keepdims=True), 1)).astype(np.float32)


def _set_apart(profiles: NDArray[np.float32]) -> NDArray[np.bool_] | None:
    """The smaller of two clusters that lie far apart along one of the main directions of variation."""
    centred = profiles - profiles.mean(0)
    basis = np.random.default_rng(0).normal(size=(BUCKETS, DIRECTIONS)).astype(np.float32)
    for _ in range(12):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    for along in (centred @ basis).T:
        upper = along > 0
        for _ in range(20):
            if upper.all() or not upper.any():
                break
            upper = along > (along[upper].mean() + along[~upper].mean()) / 2
        if MIN_SHARE <= upper.mean() <= 1 - MIN_SHARE:
            deviation = np.sqrt((along[upper].var() + along[~upper].var()) / 2)
            if along[upper].mean() - along[~upper].mean() > SEPARATION * deviation:
                return upper if upper.mean() < 0.5 else ~upper
    return None
