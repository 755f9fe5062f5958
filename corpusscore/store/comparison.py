"""The corpora and the language pairs of a run, side by side: their sizes, faults and overlap."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.guards.duplicates import members_by_key
from corpusscore.run_files import CORPUS
from corpusscore.store.folder import RunFolder, or_no_value
from corpusscore.store.groups import count_groups
from corpusscore.store.manifest import Tally
from corpusscore.store.table import numbered

# A table's own column may name millions. Those after so many count as one.
LISTED_CORPORA = 1000
OTHERS = "(others)"
PARTNERS_NAMED = 3


def with_tallies(folder: RunFolder) -> RunFolder:
    """The staged run with its flagged pairs by group, corpus and language pair, and the noise left."""
    corpora, language_pairs = _compare(folder)
    return folder.staged(
        groups=count_groups(folder, folder.manifest.signature["settings"]["group_by"]),
        noise_left=folder.estimate_noise_left(),
        corpora=corpora,
        language_pairs=language_pairs,
    )


def _compare(folder: RunFolder) -> tuple[tuple[Tally, ...], tuple[Tally, ...]]:
    """A tally for each corpus, and one for each language pair. Of either, none if there is only one."""
    if not folder.label_columns:
        return (), ()
    corpora, reasons = dict[str, int](), dict[str | None, int]({None: 0})
    corpus_of, languages_of = np.empty((2, folder.manifest.pairs), np.uint16)
    counts: Counter[tuple[int, int, int]] = Counter()  # by corpus, languages and any first reason
    for rows in folder.batches(["line", *folder.label_columns, "flagged", "reasons"]):
        own, first = folder.numbering.indices(rows["line"]), np.zeros(len(rows), np.uint32)
        corpus_of[own] = numbered(or_no_value(rows[CORPUS]), corpora).clip(max=LISTED_CORPORA)
        corpora = dict(islice(corpora.items(), LISTED_CORPORA + 1))
        languages_of[own] = folder.languages_of(rows)[0]
        first[np.asarray(rows["flagged"])] = numbered(
            pc.list_element(rows["reasons"].filter(rows["flagged"]), 0), reasons
        )
        counts.update(zip(corpus_of[own].tolist(), languages_of[own].tolist(), first.tolist(), strict=True))
    names = [*list(corpora)[:LISTED_CORPORA], OTHERS]
    pairs, firsts = folder.language_pairs, list(reasons)
    named = Counter({(names[a], pairs[b].name, firsts[c]): size for (a, b, c), size in counts.items()})
    by_corpus, by_languages = _tallies(named, 0), _tallies(named, 1)
    if earlier := folder.manifest.corpora:  # no ranking changes what they share
        by_corpus = tuple(
            replace(each, shared=old.shared, shared_with=old.shared_with)
            for each, old in zip(by_corpus, earlier, strict=True)
        )
    elif len(by_corpus) > 1:
        by_corpus = _with_overlap(by_corpus, _overlap(folder, corpus_of, languages_of, len(by_corpus)))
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


def _overlap(
    folder: RunFolder, corpus_of: np.ndarray, languages_of: np.ndarray, corpora: int
) -> NDArray[np.int64]:
    """[a, b]: the pairs of corpus a that b has too. [a, a]: those that any other has."""
    has_loss = np.concatenate([np.asarray(batch["loss"].is_valid()) for batch in folder.batches(["loss"])])
    keys, shared = folder.keys()["near"] + languages_of, np.zeros((corpora, corpora), np.int64)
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
