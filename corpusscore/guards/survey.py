"""The survey, which `check`, `score` and `train` share: the guards on each shard, then what spans shards."""

import errno
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.shifts import explain_unequal, find_shifts, in_the_input
from corpusscore.align.sides import SOURCE, TARGET
from corpusscore.align.sketches import SKETCH_BYTES, sketch_lines
from corpusscore.checksums import read_checked
from corpusscore.errors import CorpusScoreError
from corpusscore.executors.executor import Executor
from corpusscore.executors.pool import local_executor
from corpusscore.findings import Finding
from corpusscore.guards.check_result import MAX_EXAMPLES
from corpusscore.guards.consistency import inconsistency_finding, source_keys
from corpusscore.guards.cuts import LENGTHS, add_cut_faults, lengths_of
from corpusscore.guards.duplicates import add_duplicate_faults, duplicate_keys
from corpusscore.guards.locations import locate_fault, short_places
from corpusscore.guards.overlap import HeldOutSentences, read_held_out
from corpusscore.guards.pairs import GuardedChunk, guard_and_scan, is_in_source, quote_fault
from corpusscore.guards.profile import PROFILE_PAIRS, Profile
from corpusscore.guards.sample import sample_sides
from corpusscore.guards.side_findings import side_findings
from corpusscore.guards.templates import add_template_faults, template_keys
from corpusscore.guards.unscorable import MAX_WORDS
from corpusscore.io.chunk import EXCHANGE_BREAK, Chunk
from corpusscore.io.corpus import Corpus, UnequalLines
from corpusscore.io.languages import LanguagePair
from corpusscore.io.options import MAX_SIDE_CHARACTERS
from corpusscore.io.records.shapes import exchanges_of
from corpusscore.io.sharding import shard_corpus
from corpusscore.io.shards import Partition, Rows, run_stage, shards_to_do
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.text.display import counted

if TYPE_CHECKING:
    from corpusscore.guards.training_setup import TrainingSetup, Unknown

# Languages and preprocessing are judged on a sample. This is enough to measure a share to within five points.
SAMPLE_PAIRS = 400
MAX_PAIRS_NAMED = 5

# What the guards keep of each pair of a shard.
_GUARDED = np.dtype(
    [
        ("faults", np.uint32),
        ("exact", np.uint64),
        ("near", np.uint64),
        ("template", np.uint64),
        ("sketches", np.uint8, (2, SKETCH_BYTES)),
        ("source", np.uint64),
        ("target", np.uint64),
        ("lengths", LENGTHS, 2),
    ]
)
# The characters that get a finding: its kind, and what it calls them.
_CHARACTERS = {
    Fault.LINE_SEPARATOR: ("line_separators", "a line separator, at which some readers end a line"),
    Fault.CONTROL: ("control_characters", "a control character"),
}


@dataclass(frozen=True)
class Survey:
    """What the guards found in a partition, or in a whole corpus."""

    faults: NDArray[np.uint32]  # each pair's `Fault` bits
    findings: tuple[Finding, ...]
    profile: Profile = field(default_factory=Profile)  # what a partition's pairs were held to
    # Of a whole corpus: the sides of the first pairs with each fault, by line.
    examples: Mapping[int, tuple[str, str]] = field(default_factory=dict)

    @property
    def pairs(self) -> int:
        return len(self.faults)


@dataclass(frozen=True)
class Guards:
    """What the pairs of one partition are held to."""

    languages: LanguagePair = (None, None)
    profile: Profile = field(default_factory=Profile)
    held_out: HeldOutSentences | None = None
    max_words: int = MAX_WORDS

    def on_pairs(self, chunk: Chunk) -> GuardedChunk:
        """The guards that need no other pair. A chat has the faults of its exchanges."""
        guarded = guard_and_scan(chunk, self.max_words)
        self.profile.add_faults(guarded, self.languages)
        rows = [row for row, source in enumerate(chunk.sources) if EXCHANGE_BREAK in source]
        chats = {
            row: exchanges
            for row in rows
            if len(exchanges := exchanges_of(chunk.sources[row], chunk.targets[row])) > 1
            and not guarded.faults[row] & UNSCORABLE.value
        }
        if chats:
            sources, targets = map(list, zip(*chain(*chats.values()), strict=True))
            firsts = np.cumsum([0, *map(len, chats.values())])[:-1]
            faults = self.on_pairs(Chunk(1, sources, targets)).faults
            guarded.faults[list(chats)] = np.bitwise_or.reduceat(faults, firsts)
        return guarded

    def on_shard(self, content: bytes) -> bytes:
        """A `_GUARDED` record for each pair."""
        rows = Rows.of(content)
        chunk, guarded = rows.chunk, self.on_pairs(rows.chunk)
        if self.held_out:
            overlaps = self.held_out.overlaps(chunk, guarded.source.holds, guarded.target.holds)
            guarded.faults[overlaps] |= Fault.TEST_OVERLAP.value
        found = np.empty(len(chunk), _GUARDED)
        found["faults"] = guarded.faults
        found["exact"], found["near"] = duplicate_keys(rows, guarded)
        found["template"] = template_keys(guarded.source, guarded.target)
        found["sketches"][:, SOURCE] = sketch_lines(guarded.source.packed)
        found["sketches"][:, TARGET] = sketch_lines(guarded.target.packed)
        found["source"], found["target"] = source_keys(chunk, guarded), guarded.target.key()
        found["lengths"] = np.column_stack([lengths_of(guarded.source), lengths_of(guarded.target)])
        return found.tobytes()


def survey(
    corpus: Corpus,
    *,
    against: Sequence[Path] = (),
    workers: int,
    max_words: int = MAX_WORDS,
    setup: "TrainingSetup | None" = None,
    original: Corpus | None = None,
) -> Survey:
    """The surveys of a corpus's language pairs as one. Its shards lie in a temporary folder meanwhile.

    A mended copy does not know which test sets its folder holds, and needs its `original` for that.
    """
    held_out = read_held_out(against, original or corpus)
    findings = list(input_findings(corpus, held_out))
    examples: dict[int, tuple[str, str]] = {}
    unknown: Unknown = Counter()
    with _temporary_folder() as scratch:
        partitions = shard_input(corpus, scratch, workers, with_rest=bool(held_out), with_locations=False)
        faults = np.empty(partitions[0].pairs_in_input, np.uint32)
        with closing(local_executor(partitions[0].work_in_input, workers, scratch)) as executor:
            for partition in partitions:
                guards = Guards(partition.tags, profile_of(partition, executor), held_out, max_words)
                found = survey_partition(partition, guards, scratch / partition.languages.name, executor)
                if setup:
                    unknown += setup.add_faults(partition, found.faults, executor)
                firsts = (
                    row
                    for fault in Fault
                    for row in np.flatnonzero(found.faults & fault.value)[:MAX_EXAMPLES].tolist()
                )
                examples |= {
                    line: (source, target) for line, source, target in partition.look_up(firsts).values()
                }
                faults[partition.numbers("line") - 1] = found.faults
                findings += map(partition.finding_on_input, found.findings)
    corpus.require_sound_reading(faults, len(faults))
    findings += setup.findings(unknown, len(faults)) if setup else ()
    return Survey(faults, tuple(findings), examples=examples)


def input_findings(corpus: Corpus, held_out: HeldOutSentences | None) -> tuple[Finding, ...]:
    """What came to light in opening the corpus and its test sets."""
    return *corpus.findings, *(held_out.findings if held_out else ())


def shard_input(corpus: Corpus, scratch: Path, workers: int, **options: Any) -> list[Partition]:
    """As `shard_corpus`, but its `UnequalLines` says where the files part, and how to repair them."""
    try:
        return shard_corpus(corpus, scratch, **options)
    except UnequalLines as error:
        message = explain_unequal(corpus, error, workers)
        raise UnequalLines(message, error.source_lines, error.target_lines) from None


def profile_of(partition: Partition, executor: Executor, known: Profile | None = None) -> Profile:
    """What is usual in the partition. To a profile that is `known` from elsewhere it adds only chatter."""
    sample = sample_sides(partition, PROFILE_PAIRS)
    return known.meeting(*sample, executor) if known else Profile.fit(*sample, partition.tags, executor)


def survey_partition(partition: Partition, guards: Guards, folder: Path, executor: Executor) -> Survey:
    """Run every guard. Each shard's result lies in `folder`, and one that is there already is used."""
    with executor.sharing(guards) as call:
        shards = shards_to_do(partition, folder)
        run_stage("Checking", lambda shard: call(Guards.on_shard, shard.read()), shards, folder, executor)

    def column(name: str) -> NDArray[Any]:
        """One field of every pair. Few are held at a time."""
        values = np.empty(partition.pairs, _GUARDED[name])
        for shard, part in zip(partition.shards, guard_results(partition, folder, name), strict=True):
            shard.part_of(values)[:] = part
        return values

    faults = column("faults")
    add_duplicate_faults(faults, column("exact"), column("near"))
    add_template_faults(faults, column("template"))
    cuts = add_cut_faults(faults, column("lengths"))
    shifts = find_shifts(partition, column("sketches"), executor.workers)
    for shift in shifts:
        faults[shift.first_line - 1 : shift.last_line] |= Fault.SHIFTED.value
    partition.corpus.require_sound_reading(faults, partition.pairs_in_input)
    sources, targets = sample_sides(partition, SAMPLE_PAIRS, faults & UNSCORABLE.value == 0)
    # A worker has the identifier loaded already.
    (on_sides,) = executor.gather(
        partial(side_findings, sources, targets, partition.tags, guards.profile.letters)
    )
    findings = (
        None if sources else Finding("no_usable_pairs", f"No pair of {partition.name} has two usable sides."),
        *in_the_input(shifts, partition),
        *cuts,
        _length_finding(faults, guards.max_words),
        *on_sides,
        *(_character_finding(partition, faults, fault) for fault in _CHARACTERS),
        inconsistency_finding(partition, column("source"), column("target"), faults),
    )
    return Survey(faults, tuple(filter(None, findings)), guards.profile)


def guard_results(partition: Partition, folder: Path, name: str) -> Iterator[NDArray[Any]]:
    """One field of what the guards found, for each shard in turn."""
    for shard in partition.shards:
        yield np.frombuffer(read_checked(shard.result_in(folder)), _GUARDED)[name]


def _length_finding(faults: NDArray[np.uint32], max_words: int) -> Finding | None:
    pairs = int(np.count_nonzero(faults & Fault.TOO_LONG.value))
    message = (
        f"{counted(pairs, 'pair')} with a side of over {counted(max_words, 'word')} or "
        f"{MAX_SIDE_CHARACTERS:,} characters: too_long, and not judged. --max-length sets the words."
    )
    return Finding("too_long", message, {"pairs": pairs, "max_words": max_words}) if pairs else None


def _character_finding(partition: Partition, faults: NDArray[np.uint32], fault: Fault) -> Finding | None:
    """How many pairs hold such a character, and where the first few are."""
    kind, meaning = _CHARACTERS[fault]
    rows = np.flatnonzero(faults & fault.value)
    lines, places, named = [], [], []
    for line, source, target in partition.look_up(rows[:MAX_PAIRS_NAMED].tolist()).values():
        lines.append(line)
        places.append(locate_fault(partition.corpus, line, in_source=is_in_source(fault, source, target)))
        named.append(quote_fault(fault, source, target).split()[0])
    listed = ", ".join(f"{name} at {place}" for name, place in zip(named, short_places(places), strict=True))
    message = (
        f"{counted(len(rows), 'pair')} with {meaning}: {listed}{' and more' * (len(rows) > len(lines))}."
    )
    return Finding(kind, message, {"pairs": len(rows), "lines": lines}) if lines else None


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    try:
        with TemporaryDirectory(prefix="corpusscore-") as folder:
            yield Path(folder)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise CorpusScoreError(
            f"there is no room in {gettempdir()} for a compressed copy of the corpus ({error.strerror}). "
            "Set TMPDIR to a folder with more."
        ) from error
