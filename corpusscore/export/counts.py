"""What an export keeps and drops, by reason, length, corpus and language pair."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.export.criteria import Criteria
from corpusscore.export.selection import DROPPED_BY, TEST_OVERLAP, Choice, Choices, batches_beside, is_kept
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

# The verdict on a pair that stays, and the causes that are not among a pair's reasons.
KEPT, CUT, DECISION, REPEAT, FORMAT, WORD_LIMITS = (
    "kept",
    "cut",
    "decision",
    "repeat",
    "format",
    "word_limits",
)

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
    words: Counter[str] = Counter()
    banded = np.zeros((2, len(BAND_NAMES)), np.int64)
    overruled = test_pairs = 0
    doubts = _DOUBTS if criteria.replaces_cut else (*_DOUBTS, BETTER_CUT)
    tallies = {column: Counter[tuple[str, str]]() for column in (CORPUS, LANGUAGES)}
    columns = [*SIDES, "reasons", "flagged", *folder.label_columns]
    with progress("Counting", len(choices)) as advance:
        for batch, own in batches_beside(folder, columns, choices):
            kept, lengths = is_kept(own), [count_spaced_words(batch[side]) for side in SIDES]
            bands = np.searchsorted(BAND_TOPS, np.maximum(*lengths))
            banded += [np.bincount(chosen, minlength=len(BAND_NAMES)) for chosen in (bands[~kept], bands)]
            words.update({side: int(each[kept].sum()) for side, each in zip(SIDES, lengths, strict=True)})
            verdicts = verdicts_of(batch, own, criteria).tolist()
            for column, tally in tallies.items():
                tally.update(zip(folder.group_names(batch, column), verdicts, strict=True))
            overruled += int((kept & (own != Choice.KEPT) & np.asarray(batch["flagged"])).sum())
            test_pairs += int((kept & has_reason(batch["reasons"], TEST_OVERLAP)).sum())
            advance(len(batch))
    listed = {each.name for each in folder.manifest.corpora}
    (whole,) = _outcomes(tallies[LANGUAGES], lambda _: "").values()
    return ExportCounts(
        pairs=whole.pairs,
        kept=whole.kept,
        by_reason=whole.by_reason,
        by_length=dict(zip(BAND_NAMES, zip(*banded.tolist(), strict=True), strict=True)),
        words=dict(words),
        overruled=overruled,
        test_pairs=test_pairs,
        by_corpus=_outcomes(
            tallies[CORPUS], lambda name: name if name in listed or OTHERS not in listed else OTHERS
        ),
        by_languages=_outcomes(tallies[LANGUAGES], str),
        doubts=tuple(each.message for each in folder.manifest.findings if each.kind in doubts),
    )


def _outcomes(tally: Counter[tuple[str, str]], group_of: Callable[[str], str]) -> dict[str, Outcome]:
    """The outcome for each group, given the pairs by their name and their verdict."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for (name, verdict), pairs in tally.items():
        groups[group_of(name)][verdict] += pairs
    return {
        name: Outcome(own.total(), own.pop(KEPT, 0), dict(own.most_common())) for name, own in groups.items()
    }


def verdicts_of(rows: pa.RecordBatch, choices: Choices, criteria: Criteria) -> NDArray[np.object_]:
    """KEPT for each pair that stays, and the one name that each dropped pair is counted under."""
    reasons, verdicts = rows["reasons"], np.array([name or KEPT for name in DROPPED_BY], object)[choices]
    by_reasons = np.isin(choices, (Choice.DROPPED_BY_REASON, Choice.DROPPED_BY_STATUS, Choice.DROPPED_BY_CUT))
    flagged = by_reasons & np.asarray(rows["flagged"])
    verdicts[by_reasons] = CUT
    verdicts[flagged] = np.asarray(reasons.values.take(reasons.offsets[:-1].filter(flagged)))
    for reason in reversed([*criteria.drop, TEST_OVERLAP]):
        verdicts[(choices == Choice.DROPPED_BY_REASON) & has_reason(reasons, reason)] = reason
    return verdicts
