"""The corpora and the language pairs of a run, side by side: their sizes, faults and overlap."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.guards.duplicates import members_by_key
from corpusscore.run_files import CORPUS
from corpusscore.store.folder import LANGUAGES, RunFolder
from corpusscore.store.manifest import Tally
from corpusscore.store.repeats import repeat_keys

# A table's own column may name millions. Those after so many count as one.
LISTED_CORPORA = 1000
OTHERS = "(others)"
PARTNERS_NAMED = 3


def compare(folder: RunFolder) -> tuple[tuple[Tally, ...], tuple[Tally, ...]]:
    """A tally for each corpus, and one for each language pair. Of either, none if there is only one."""
    if not folder.label_columns:
        return (), ()
    numbers: dict[str, int] = {}
    corpus_of, start = np.empty(folder.manifest.pairs, np.uint16), 0
    counts: Counter[tuple[str, str, str | None]] = Counter()  # by corpus, languages and any first reason
    for batch in folder.batches([*folder.label_columns, "flagged", "reasons"]):
        corpora = folder.group_names(batch, CORPUS)
        for name in dict.fromkeys(corpora):
            numbers.setdefault(
                name if name in numbers or len(numbers) < LISTED_CORPORA else OTHERS, len(numbers)
            )
        corpora = [name if name in numbers else OTHERS for name in corpora]
        corpus_of[start : start + len(batch)] = [numbers[name] for name in corpora]
        start += len(batch)
        first = iter(pc.list_element(batch["reasons"].filter(batch["flagged"]), 0).to_pylist())
        reasons = [next(first) if flagged else None for flagged in batch["flagged"].to_pylist()]
        counts.update(zip(corpora, folder.group_names(batch, LANGUAGES), reasons, strict=True))
    by_corpus, by_languages = _tallies(counts, 0), _tallies(counts, 1)
    if len(by_corpus) > 1:
        by_corpus = _with_overlap(by_corpus, _overlap(folder, corpus_of, len(numbers)))
    return by_corpus if len(by_corpus) > 1 else (), by_languages if len(by_languages) > 1 else ()


def _tallies(counts: Counter[tuple[str, str, str | None]], by: int) -> tuple[Tally, ...]:
    languages: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for (*names, reason), pairs in counts.items():
        languages[str(names[by])][str(names[1])] += pairs
        reasons[str(names[by])].update({reason: pairs} if reason else {})
    return tuple(
        Tally(
            name,
            own.total(),
            reasons[name].total(),
            dict(reasons[name].most_common()),
            dict(own.most_common()),
        )
        for name, own in languages.items()
    )


def _overlap(folder: RunFolder, corpus_of: NDArray[np.uint16], corpora: int) -> NDArray[np.int64]:
    """[a, b]: the pairs of corpus a that b has too. [a, a]: those that any other has."""
    has_loss = np.concatenate([np.asarray(batch["loss"].is_valid()) for batch in folder.batches(["loss"])])
    keys, shared = repeat_keys(folder, "pair", has_loss), np.zeros((corpora, corpora), np.int64)
    for members in members_by_key(keys, has_loss.__getitem__):
        sets = np.unique(keys[members], return_inverse=True)[1]
        entries, pairs = np.unique(sets * corpora + corpus_of[members], return_counts=True)
        several = np.bincount(entries // corpora)[entries // corpora] > 1
        (sets, owners), pairs = np.divmod(entries[several], corpora), pairs[several]
        np.add.at(shared, (owners, owners), pairs)
        for gap in range(1, corpora):
            if not len(ones := np.flatnonzero(sets[gap:] == sets[:-gap])):
                break
            for own, other in ((ones, ones + gap), (ones + gap, ones)):
                np.add.at(shared, (owners[own], owners[other]), pairs[own])
    return shared


def _with_overlap(tallies: tuple[Tally, ...], shared: NDArray[np.int64]) -> tuple[Tally, ...]:
    def partners(own: int) -> dict[str, int]:
        found = Counter(
            {tallies[at].name: pairs for at, pairs in enumerate(shared[own].tolist()) if at != own}
        )
        return dict((+found).most_common(PARTNERS_NAMED))

    return tuple(
        replace(tally, shared=int(shared[own, own]), shared_with=partners(own))
        for own, tally in enumerate(tallies)
    )
