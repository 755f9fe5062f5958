"""How many flagged pairs `--mend` would save, by a trial on a sample of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.shifts import REPAIR_ADVICE
from corpusscore.findings import Finding
from corpusscore.guards.mending import mend_text
from corpusscore.guards.survey import Guards, Survey
from corpusscore.io.chunk import Chunk
from corpusscore.io.shards import Partition
from corpusscore.rank.scorer import NoiseScorer
from corpusscore.reasons import faults_behind
from corpusscore.store.folder import RunFolder
from corpusscore.views.card import score_command

MENDABLE = "mendable"
# The trial scores at most this share of the pairs again, and at most so many.
TRIED_SHARE, TRIED_PAIRS = 0.1, 500
# With fewer pairs to save, or a smaller share of those that pass, a second run is not worth its time.
MIN_SAVED, MIN_SAVED_SHARE = 20, 0.005


def try_mending(partition: Partition, survey: Survey, scorer: NoiseScorer) -> list[Finding]:
    """How many pairs that are shifted or have broken text would pass once mended, for `with_advice`."""
    rows = np.flatnonzero(survey.faults & faults_behind("shifted", "garbled", "markup"))
    if len(rows) < max(MIN_SAVED, MIN_SAVED_SHARE * partition.pairs):
        return []
    tried = np.random.default_rng(0).permutation(rows)[: min(int(TRIED_SHARE * partition.pairs), TRIED_PAIRS)]
    partners = (tried + _offsets(partition.numbers("line")[tried], survey)).clip(0, partition.pairs - 1)
    found = partition.look_up([*tried.tolist(), *partners.tolist()], as_given=False)
    sources = [mend_text(found[row][1])[0] for row in tried.tolist()]
    targets = [mend_text(found[row][2])[0] for row in partners.tolist()]
    chunk, guards = Chunk(1, sources, targets), Guards(partition.tags, survey.profile)
    flagged = scorer.score_records(chunk, guards.on_pairs(chunk).faults, guards)["flagged"].to_numpy()
    return [Finding(MENDABLE, "", {"pairs": len(rows) * float(1 - flagged.mean())})]


def _offsets(lines: NDArray[np.int64], survey: Survey) -> NDArray[np.int64]:
    """How far from each line the target stands that belongs with its source."""
    shifts = [
        (each.first_line, each.last_line, each.offset) for each in survey.findings if each.kind == "shift"
    ]
    firsts, lasts, offsets = np.array([(0, 0, 0), *shifts]).T
    own = firsts.searchsorted(lines, "right") - 1
    return np.where(lines <= lasts[own], offsets[own], 0)


def with_advice(folder: RunFolder, was_mended: bool, is_temporary: bool) -> tuple[Finding, ...]:
    """The run's findings, led by one on `--mend` if that would save many pairs. `repair` is then no news."""
    manifest = folder.manifest
    saved = sum(each.pairs for each in manifest.findings if each.kind == MENDABLE)
    own = tuple(each for each in manifest.findings if each.kind != MENDABLE)
    if not was_mended and saved < max(MIN_SAVED, MIN_SAVED_SHARE * (manifest.pairs - manifest.flagged)):
        return own
    own = tuple(replace(each, message=each.message.replace(REPAIR_ADVICE, "")) for each in own)
    if was_mended:
        return own
    how = f"`{score_command(folder, Path(f'{folder.path}-mended'), mend=True)}`"
    # What is copied was a pipe, or in memory.
    if is_temporary or any(file["copied"] for file in manifest.signature["input"]["files"]):
        how = "add --mend, or in Python mend=True."
    pairs = int(float(f"{saved:.2g}"))
    message = f"Realigning and mending would save about {pairs:,} flagged pairs: {how}"
    return (Finding(MENDABLE, message, {"pairs": pairs}), *own)
