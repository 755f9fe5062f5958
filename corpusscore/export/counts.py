"""What an export keeps and drops, by reason, length, corpus and language pair."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.export.criteria import Criteria
from corpusscore.export.selection import TEST_OVERLAP, Choice, Choices, batches_beside, is_kept
from corpusscore.progress import progress
from corpusscore.rank.cut import BETTER_CUT
from corpusscore.rank.reason_lists import has_reason
from corpusscore.run_files import CORPUS, SIDES
from corpusscore.store.comparison import OTHERS
from corpusscore.store.folder import LANGUAGES, RunFolder
from corpusscore.text.words import count_spaced_words

# The most words in each band but the last. A pair counts by its side of more words, since the other may be
# cut short, or in a script without spaces.
BAND_TOPS = (3, 9, 19, 39)
BAND_NAMES = ("0-3", "4-9", "10-19", "20-39", "40+")

# Causes that are not among a pair's reasons.
DECISION = "decision"
CUT = "cut"
REPEAT = "repeat"
FORMAT = "format"
WORD_LIMITS = "word_limits"

# The findings by which the pairs that pass are less clean, or the others less bad, than the counts suggest.
_DOUBTS = ("too_small", "too_noisy", "one_language", "model_languages", "minority")


@dataclass(frozen=True)
class Outcome:
    """What an export does with one corpus or language pair."""

    pairs: int
    kept: int
    by_reason: Mapping[str, int]


@dataclass(frozen=True)
class ExportCounts:
    """How many pairs and words an export keeps, and why it drops the others."""

    pairs: int
    kept: int
    by_reason: Mapping[str, int]  # each dropped pair once
    by_length: Mapping[str, tuple[int, int]]  # for each band of words: the pairs dropped, and all its pairs
    words: Mapping[str, int]  # kept, by side
    overruled: int  # flagged pairs kept by a decision or by --keep
    test_pairs: int  # kept, although they overlap a test set
    by_corpus: Mapping[str, Outcome]
    by_languages: Mapping[str, Outcome]
    doubts: tuple[str, ...]  # what the run found against its own cut


@dataclass(frozen=True)
class ExportResult:
    """What an export counted, the files that it wrote, and its notes for the user."""

    counts: ExportCounts
    files: tuple[Path, ...] = ()  # none after a dry run
    notes: tuple[str, ...] = ()


def count_export(folder: RunFolder, criteria: Criteria, choices: Choices) -> ExportCounts:
    """Count a run's pairs by the choices made for them, in one pass over the table."""
    causes: Counter[str] = Counter()
    words: Counter[str] = Counter()
    banded = np.zeros((2, len(BAND_NAMES)), np.int64)
    overruled = test_pairs = 0
    doubts = _DOUBTS if criteria.replaces_cut else (*_DOUBTS, BETTER_CUT)
    groups = {column: _Groups(folder, column) for column in (CORPUS, LANGUAGES)}
    with progress("Counting", len(choices)) as advance:
        for batch, own in batches_beside(
            folder, [*SIDES, "reasons", "flagged", *folder.label_columns], choices
        ):
            kept, lengths = is_kept(own), [count_spaced_words(batch[side]) for side in SIDES]
            bands = np.searchsorted(BAND_TOPS, np.maximum(*lengths))
            banded += [np.bincount(chosen, minlength=len(BAND_NAMES)) for chosen in (bands[~kept], bands)]
            words.update({side: int(each[kept].sum()) for side, each in zip(SIDES, lengths, strict=True)})
            why = causes_of(batch.select(["reasons", "flagged"]).filter(~kept), own[~kept], criteria)
            causes.update(why)
            for group in groups.values():
                group.add(batch, kept, why)
            overruled += int((kept & (own != Choice.KEPT) & np.asarray(batch["flagged"])).sum())
            test_pairs += int((kept & has_reason(batch["reasons"], TEST_OVERLAP)).sum())
            advance(len(batch))
    return ExportCounts(
        pairs=len(choices),
        kept=len(choices) - causes.total(),
        by_reason=dict(causes.most_common()),
        by_length=dict(zip(BAND_NAMES, zip(*banded.tolist(), strict=True), strict=True)),
        words=dict(words),
        overruled=overruled,
        test_pairs=test_pairs,
        by_corpus=groups[CORPUS].outcomes(),
        by_languages=groups[LANGUAGES].outcomes(),
        doubts=tuple(each.message for each in folder.manifest.findings if each.kind in doubts),
    )


class _Groups:
    """The counts of each corpus, or of each language pair, gathered batch by batch."""

    def __init__(self, folder: RunFolder, column: str) -> None:
        self._folder, self._column = folder, column
        self._listed = {tally.name for tally in folder.manifest.corpora if column == CORPUS}
        self._pairs: Counter[str] = Counter()
        self._causes: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, rows: pa.RecordBatch, kept: NDArray[np.bool_], causes: NDArray[np.object_]) -> None:
        names = self._folder.group_names(rows, self._column)
        if OTHERS in self._listed:
            names = [name if name in self._listed else OTHERS for name in names]
        self._pairs.update(names)
        for (name, cause), pairs in Counter(
            zip(compress(names, (~kept).tolist()), causes, strict=True)
        ).items():
            self._causes[name][cause] += pairs

    def outcomes(self) -> dict[str, Outcome]:
        return {
            name: Outcome(pairs, pairs - self._causes[name].total(), dict(self._causes[name].most_common()))
            for name, pairs in self._pairs.items()
        }


def causes_of(dropped: pa.RecordBatch, choices: Choices, criteria: Criteria) -> NDArray[np.object_]:
    """The one name that each dropped pair is counted under."""
    reasons = dropped["reasons"]
    causes = np.full(len(dropped), CUT, object)
    flagged = np.asarray(dropped["flagged"])
    causes[flagged] = np.asarray(reasons.values.take(reasons.offsets[:-1].filter(flagged)))
    for reason in reversed([*criteria.drop, TEST_OVERLAP]):
        causes[(choices == Choice.DROPPED_BY_REASON) & has_reason(reasons, reason)] = reason
    causes[choices == Choice.DROPPED_BY_DECISION] = DECISION
    causes[choices == Choice.DROPPED_AS_REPEAT] = REPEAT
    causes[choices == Choice.DROPPED_BY_FORMAT] = FORMAT
    causes[choices == Choice.DROPPED_BY_LENGTH] = WORD_LIMITS
    return causes
