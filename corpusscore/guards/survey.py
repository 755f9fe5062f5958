"""The guards' passes over a whole corpus, which `check` and `score` share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.alignment.shifts import explain_unequal, find_shifts, in_the_input, sketch_chunk
from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.corpus import Corpus, UnequalLines
from corpusscore.corpus.languages import LanguagePair
from corpusscore.corpus.lines import changed_while_read
from corpusscore.errors import InputError
from corpusscore.findings import Finding
from corpusscore.guards.bad_characters import character_counters
from corpusscore.guards.broken_sides import garbled_finding
from corpusscore.guards.chinese_scripts import mark_other_script, script_finding
from corpusscore.guards.consistency import Translations, translation_entries
from corpusscore.guards.duplicates import mark_duplicates, near_keys, recomposed_hashes
from corpusscore.guards.language_id import language_findings
from corpusscore.guards.overlap import HeldOutSentences, read_held_out
from corpusscore.guards.pairs import MAX_WORDS, guard_and_scan
from corpusscore.guards.preprocessing import preprocessing_findings
from corpusscore.guards.profile import PROFILE_PAIRS, Profile
from corpusscore.guards.sample import PairSample
from corpusscore.guards.templates import mark_templates, template_keys
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.text.hashing import pair_hashes

# Languages and preprocessing are judged on a sample. This is enough to measure a share to within five points.
SAMPLE_PAIRS = 400

# Large enough to hide the cost of each call, and small enough for the code points to stay in cache.
CHUNK_PAIRS = 8192


@dataclass(frozen=True)
class Survey:
    """What the guards found in a whole corpus, with a hash of each pair."""

    pairs: int
    faults: NDArray[np.uint32]  # `Fault` bits; entry i is line i + 1
    hashes: NDArray[np.uint64]
    findings: tuple[Finding, ...]  # the reader's included
    profile: Profile = field(default_factory=Profile)  # what the pairs were held to


def survey(
    corpus: Corpus,
    *,
    against: Sequence[Path] | HeldOutSentences = (),
    workers: int,
    max_words: int = MAX_WORDS,
    profile: Profile | None = None,
) -> Survey:
    """Run every guard. A side of more than `max_words` words is too long for any tokenizer to save.

    The pairs are held to `profile`, or else to what is usual in this corpus, in their own languages.
    """
    held_out = against if isinstance(against, HeldOutSentences) else read_held_out(against, corpus)
    on_input = [*corpus.findings, *(held_out.findings if held_out and held_out is not against else ())]
    if corpus.language_pairs:
        survey_one = partial(survey, against=held_out or (), workers=workers, max_words=max_words)
        return _survey_language_pairs(corpus, survey_one, on_input, workers)
    names = "faults", "hashes", "near", "recomposed", "same_letters", "sketches", "templates"
    columns = {name: _GrowingArray() for name in names}
    sample, profiled = PairSample(SAMPLE_PAIRS), PairSample(PROFILE_PAIRS)
    translations, counters, pairs = Translations(), character_counters(), 0
    for part in _survey_chunks(corpus, held_out, max_words, workers):
        pairs += len(part.chunk)
        for name, column in columns.items():
            column.extend(getattr(part, name))
        sample.offer(part.chunk, part.hashes, part.faults & UNSCORABLE.value == 0)
        profiled.offer(part.chunk, part.hashes)
        translations.add(part.translations)
        for counter in counters:
            counter.add(part.chunk, part.faults)
    if not pairs:
        raise InputError(f"There are no pairs in {corpus.name}.")

    faults, hashes = columns["faults"].take(), columns["hashes"].take()
    profile = profile or Profile.learn(profiled, corpus)
    _mark_unusual(corpus, profile, faults, columns["same_letters"].take(), workers)
    mark_duplicates(faults, hashes, columns["near"].take(), columns["recomposed"].take(), corpus.turned())
    mark_templates(faults, columns["templates"].take())
    shifts = find_shifts(corpus, columns["sketches"].take(), workers)
    _mark_shifts(faults, shifts)
    sources, targets = sample.sides()
    sides = ("source", sources, corpus.source_lang), ("target", targets, corpus.target_lang)
    findings = (
        *on_input,
        *([] if sources else [Finding("no_usable_pairs", f"No pair of {corpus.name} has two usable sides.")]),
        *(garbled_finding(*side) for side in sides),
        *language_findings(sources, targets, corpus.source_lang, corpus.target_lang),
        *(script_finding(*side) for side in sides),
        *(in_the_input(shift, corpus, pairs) for shift in shifts),
        *preprocessing_findings(sources, targets),
        *(counter.finding(corpus) for counter in counters if counter.pairs),
        translations.finding(corpus, faults),
    )
    return Survey(pairs, faults, hashes, tuple(filter(None, findings)), profile)


@contextmanager
def explaining_unequal_lines(corpus: Corpus, workers: int) -> Iterator[None]:
    """A block whose `UnequalLines` says where the files part, and how to repair them."""
    try:
        yield
    except UnequalLines as error:
        message = explain_unequal(corpus, error, workers)
        raise UnequalLines(message, error.source_lines, error.target_lines) from None


def _survey_language_pairs(
    corpus: Corpus, survey_one: Callable[[Corpus], Survey], findings: list[Finding], workers: int
) -> Survey:
    """The surveys of each language pair on its own, as one."""
    from corpusscore.corpus.splitting import split_corpus

    with TemporaryDirectory(prefix="corpusscore-") as folder:
        with explaining_unequal_lines(corpus, workers):
            parts = split_corpus(corpus, corpus.language_pairs, Path(folder))
        pairs = sum(part.pairs for part in parts)
        faults, hashes = np.empty(pairs, np.uint32), np.empty(pairs, np.uint64)
        while parts:
            part = parts.pop(0)
            found = survey_one(part)
            faults[part.lines - 1], hashes[part.lines - 1] = found.faults, found.hashes
            findings += map(part.own_finding, found.findings)
    return Survey(pairs, faults, hashes, tuple(findings))


class _SurveyedChunk(NamedTuple):
    """A chunk with what the survey keeps of each of its pairs."""

    chunk: Chunk
    faults: NDArray[np.uint32]
    hashes: NDArray[np.uint64]
    near: NDArray[np.uint64]
    recomposed: NDArray[np.void]
    same_letters: NDArray[np.bool_]
    sketches: NDArray[Any]
    templates: NDArray[np.uint64]
    translations: NDArray[np.void]


def _survey_chunks(
    corpus: Corpus, held_out: HeldOutSentences | None, max_words: int, workers: int
) -> Iterator[_SurveyedChunk]:
    """Survey the chunks on threads, in order. Unequal line counts are explained before they are raised."""
    languages = corpus.source_lang, corpus.target_lang
    work = partial(_survey_chunk, languages=languages, held_out=held_out, max_words=max_words)
    with explaining_unequal_lines(corpus, workers), progress("Checking") as advance:
        for part in ordered_map(work, corpus.chunks(CHUNK_PAIRS), workers):
            advance(len(part.chunk))
            yield part


def _survey_chunk(
    chunk: Chunk, languages: LanguagePair, held_out: HeldOutSentences | None, max_words: int
) -> _SurveyedChunk:
    guarded = guard_and_scan(chunk, max_words)
    faults, hashes = guarded.faults, pair_hashes(chunk.sources, chunk.targets)
    mark_other_script(chunk, faults, languages)
    if held_out:
        faults[held_out.overlaps(chunk)] |= Fault.TEST_OVERLAP.value
    return _SurveyedChunk(
        chunk,
        faults,
        hashes,
        near_keys(guarded.source, guarded.target, hashes),
        recomposed_hashes(chunk, guarded),
        guarded.same_letters,
        sketch_chunk(chunk),
        template_keys(chunk.sources, chunk.targets, guarded.source, guarded.target),
        translation_entries(chunk, guarded),
    )


def _mark_unusual(
    corpus: Corpus,
    profile: Profile,
    faults: NDArray[np.uint32],
    same_letters: NDArray[np.bool_],
    workers: int,
) -> None:
    """Run the guards that rest on the profile, in a second and lighter pass."""

    def mark(chunk: Chunk) -> int:
        rows = slice(chunk.first_line - 1, chunk.first_line - 1 + len(chunk))
        if rows.stop > len(faults):
            raise changed_while_read(corpus.name)
        profile.mark_faults(chunk, faults[rows], same_letters[rows])
        return len(chunk)

    with progress("Checking letters", len(faults)) as advance:
        for pairs in ordered_map(mark, corpus.chunks(CHUNK_PAIRS), workers):
            advance(pairs)


def _mark_shifts(faults: NDArray[np.uint32], findings: Sequence[Finding]) -> None:
    for shift in findings:
        if shift.kind == "shift":
            faults[shift.first_line - 1 : shift.last_line] |= Fault.SHIFTED.value


class _GrowingArray:
    """An array that grows in place, where joining its parts would hold it twice."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def extend(self, part: NDArray[Any]) -> None:
        self._bytes += part.tobytes()
        self._dtype, self._shape = part.dtype, part.shape[1:]

    def take(self) -> NDArray[Any]:
        taken, self._bytes = self._bytes, bytearray()
        return np.frombuffer(taken, self._dtype).reshape(-1, *self._shape)
