"""The first step of `score --mend`: what `repair` and `check --fix` do, to a copy that keeps every line.

The copy is the same corpus, read in the same way, with a file in the run in place of each one that changed.
So all that follows, exports included, knows nothing of mending.
"""

import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from corpusscore.align.realigning import Arrangement, LineOutcome
from corpusscore.align.sides import SOURCE, TARGET
from corpusscore.commands.repair import realign_corpus
from corpusscore.errors import DamagedFile, InputError
from corpusscore.export.mended_files import MENDED, can_edit, copy_mended, has_records
from corpusscore.export.repaired_files import arranged_chunks, can_rearrange, copy_arranged
from corpusscore.findings import Finding
from corpusscore.guards.mending import FIXES, MendedCorpus
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus, open_corpus, reopen_corpus
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.options import InputOptions
from corpusscore.io.outputs import open_outputs
from corpusscore.io.sinks import Notes
from corpusscore.io.writing import Output, guarded
from corpusscore.progress import showing_progress
from corpusscore.text.display import counted, printable
from corpusscore.text.hashing import hash_files

# The file in the spool that has a line for each row, and its columns, which the table gains.
ORIGINS = "origins.tsv"
COLUMNS = ("source_lines", "target_lines", MENDED)
# What can be done to a row, as the last of those columns and the summary name it.
_DONE = {
    "realigned": "paired a source with another line's target",
    "joined": "joined two lines of one side",
    "unpaired": "found no partner for a line, which stays beside an empty side",
    **FIXES,
}
_BITS = {name: 1 << place for place, name in enumerate(_DONE)}


def mend_corpus(
    original: Corpus,
    counts: Sequence[int | None],
    spool: Path,
    scratch: Path,
    workers: int,
    earlier: Mapping[str, Any],
) -> dict[str, Any]:
    """Put the mended files into `spool`. Returns what `TracedCorpus` needs, as JSON.

    `earlier` describes, by name, the mended files that an update keeps.
    """
    reader, described = original.reader, original.describe()
    parts, turned, shared = [original], [False], set[str]()
    if original.inputs.folder and isinstance(reader, PartsReader):
        parts, turned = original.parts(), [name in reader.turned for name in reader.parts]
        uses = Counter(file for part in reader.found.values() for file in part.files)
        shared = {file for file in uses if uses[file] > 1}
    copies, done, findings = dict(earlier), Counter[str](), []
    spool.mkdir(exist_ok=True)
    with (spool / ORIGINS).open("w", encoding="utf-8") as origins:
        for part, is_turned in zip(parts, turned, strict=True):
            is_shared = any(each.part in shared for each in part.inputs.files)
            mending = _Mending(part, part.name, scratch, is_shared, may_convert=part is original)
            rows = mending.realign(counts, workers)
            bits = mending.fix(len(rows.outcomes)) | _moves(rows)
            origins.writelines(_origins(rows, bits, is_turned))
            done.update({name: int(np.count_nonzero(bits & bit)) for name, bit in _BITS.items()})
            findings += mending.findings
            own = mending.corpus.describe()
            own["files"] = [_kept(entry, spool, scratch) for entry in own["files"]]
            copies |= {entry["part"]: entry for entry in own["files"]}
    if original.inputs.folder:
        own = {**described, "files": [copies.get(entry["part"], entry) for entry in described["files"]]}
    return {
        "input": own,
        "origins": hash_files([spool / ORIGINS]),
        "findings": [each.to_json() for each in (_summary(+done), *findings)],
    }


class TracedCorpus(Corpus):
    """A mended copy whose pairs say where they stood in the original, and what was done to them."""

    def __init__(self, original: Corpus, mended: Mapping[str, Any], spool: Path) -> None:
        copy = reopen_corpus(mended["input"], spool)
        super().__init__(copy.reader, copy.inputs, copy.options)
        self.whole = copy
        if original.inputs.folder and isinstance(original.reader, PartsReader):
            # An update has only the new parts, with the numbers, labels and directions of its run.
            self.reader = copy.only(list(original.reader.parts), original.first_line).reader
            self.first_line, self.is_labelled = original.first_line, original.is_labelled
            self.language_pairs = original.language_pairs
            self.source_lang, self.target_lang = original.source_lang, original.target_lang
        self._original, self._origins = original, spool / ORIGINS
        if not self._origins.is_file() or hash_files([self._origins]) != mended["origins"]:
            raise DamagedFile(f"{self._origins} is damaged or missing.")
        self.findings = (*map(Finding.from_json, mended["findings"]), *original.findings)
        self._columns = [f"{name}_" if name in self.meta_names else name for name in COLUMNS]

    @property
    def name(self) -> str:
        return self._original.name

    def rows(self) -> Iterator[Chunk]:
        with self._origins.open(encoding="utf-8") as origins:
            for chunk in super().rows():
                cells = [line[:-1].split("\t") for line in islice(origins, len(chunk))]
                added = {name: [row[at] or None for row in cells] for at, name in enumerate(self._columns)}
                yield replace(chunk, meta={**chunk.meta, **added})

    def locate(self, line: int) -> str:
        return f"pair {line}"

    def locator(self) -> Callable[[Chunk], list[str | None]]:
        """Locations in the original, by the first of a part's files. A row with no line of that has none."""
        reader = self._original.reader
        assert isinstance(reader, PartsReader)
        parts = {name: enumerate(each, 1) for name, each in self._original.locations_by_part().items()}

        def find(name: str, *sides: str | None) -> str | None:
            line = int((sides[name in reader.turned] or "0").partition("+")[0])
            return next(place for at, place in parts[name] if at == line) if line else None

        columns = self.meta_names[0], *self._columns[:2]
        return lambda chunk: list(map(find, *(chunk.meta[name] for name in columns)))


@dataclass
class _Mending:
    """One corpus on its way through the steps. A step that cannot be taken leaves a finding."""

    corpus: Corpus
    name: str
    scratch: Path
    is_shared: bool  # another corpus of the folder has one of its files
    may_convert: bool
    findings: list[Finding] = field(default_factory=list)

    def realign(self, counts: Sequence[int | None], workers: int) -> Arrangement:
        corpus = self.corpus
        try:
            if not (corpus.language_pairs or isinstance(corpus.reader, PartsReader)):
                rows = realign_corpus(corpus, workers, counts, with_doubtful=True)
                every = np.ones(len(rows.outcomes), bool)
                if not rows.changes_nothing:
                    self._rewrite(
                        (lambda sinks: copy_arranged(corpus, rows, every, sinks))
                        if can_rearrange(corpus)
                        else None,
                        arranged_chunks(corpus, rows, every),
                    )
                return rows
        except InputError as error:
            if any(counts) or len({side.count() for side in corpus.sides or ()}) > 1:
                raise
            self._note(f"{self.name} was not realigned. {error}")
        pairs = corpus.reader.count()
        return Arrangement(np.ones((2, pairs), np.uint8), np.full(pairs, LineOutcome.PAIRED, np.uint8))

    def fix(self, pairs: int) -> NDArray[np.uint32]:
        """The `_BITS` of each pair."""
        corpus, bits = MendedCorpus(self.corpus), np.zeros(pairs, np.uint32)
        for change in corpus.changes():
            bits[change.line - 1] |= sum(_BITS[fix] for fix in change.fixes)
        is_own = can_edit(corpus) and not (corpus.reader.layout.format == "parquet" and has_records(corpus))
        try:
            if bits.any():
                self._rewrite(
                    (lambda sinks: copy_mended(corpus, np.ones(pairs, bool), sinks)) if is_own else None,
                    corpus.as_written().rows(),
                )
        except InputError as error:
            self._note(f"The text of {self.name} was not mended. {error}")
            bits[:] = 0
        return bits

    def _rewrite(self, copy: Callable[[list[IO[bytes]]], object] | None, chunks: Iterable[Chunk]) -> None:
        """Go on with the files that `copy` writes in the corpus's own format, or else with the chunks."""
        corpus, folder = self.corpus, Path(mkdtemp(dir=self.scratch))
        if self.is_shared:
            raise InputError("It shares a file with another corpus. Score it by itself.")
        if copy:
            self.corpus = _copied(corpus, copy, folder)
            return
        # A format that an export would keep is not given up, unless it is only a table.
        format, path = corpus.reader.layout.format, folder / "mended.parquet"
        if not self.may_convert or has_records(corpus) or (corpus.reader.can_copy() and format != "parquet"):
            raise InputError("That cannot be done in its format. Save it as JSON Lines, and score that.")
        Output(corpus, [path]).convert(chunks)
        options = InputOptions(source_lang=corpus.source_lang, target_lang=corpus.target_lang)
        with showing_progress(False):
            self.corpus = open_corpus(
                [path], replace(options, source_column="source", target_column="target"), folder
            )
        if format == "parquet" and not corpus.inputs.files[0].file.from_memory:
            self._note("To be realigned, the table became source, target and its other columns as text.")

    def _note(self, message: str) -> None:
        self.findings.append(Finding(MENDED, printable(message)))


def _copied(corpus: Corpus, copy: Callable[[list[IO[bytes]]], object], folder: Path) -> Corpus:
    """The corpus, with what `copy` writes in place of its files or of its zip's members."""
    files = [side.file for side in corpus.sides] if corpus.sides else [corpus.inputs.files[0].file]
    paths = [folder / str(at) for at in range(len(files))]
    with open_outputs(paths) as sinks, guarded(corpus, sinks, Notes()) as own:
        copy(own)
    places: dict[Path, Path] = {}
    for file, path in zip(files, paths, strict=True):
        place = places.setdefault(file.path, path.with_suffix(".zip") if file.member else path)
        if file.member:
            with zipfile.ZipFile(place, "a") as archive:
                archive.write(path, file.member)
    described = corpus.describe()
    for entry, each in zip(described["files"], corpus.inputs.files, strict=True):
        path = places[each.file.path].absolute()
        entry |= {
            "path": str(path),
            "hash": hash_files([path]),
            "bytes": path.stat().st_size,
            "copied": False,
        }
    return reopen_corpus(described, folder)


def _kept(entry: dict[str, Any], spool: Path, scratch: Path) -> dict[str, Any]:
    """The description of a file, once it has moved into the spool if it is one of ours."""
    if not Path(entry["path"]).is_relative_to(scratch.absolute()):
        return entry
    kept = Path(entry["path"]).replace(spool / f"input-{entry['hash']}")
    return {**entry, "path": kept.name, "copied": True}


def _moves(rows: Arrangement) -> NDArray[np.uint32]:
    """The `_BITS` of each row."""
    firsts = rows.sizes.cumsum(axis=1, dtype=np.int64) - rows.sizes
    moves = {
        "realigned": rows.is_pair & (firsts[SOURCE] != firsts[TARGET]),
        "joined": rows.outcomes == LineOutcome.JOINED.value,
        "unpaired": ~rows.is_pair,
    }
    return np.sum([where * _BITS[name] for name, where in moves.items()], axis=0, dtype=np.uint32)


def _origins(rows: Arrangement, bits: NDArray[np.uint32], is_turned: bool) -> Iterator[str]:
    """A line of `COLUMNS` for each row."""
    names = {each: ",".join(name for name in _BITS if each & _BITS[name]) for each in np.unique(bits)}
    sides = rows.numbers(TARGET if is_turned else SOURCE), rows.numbers(SOURCE if is_turned else TARGET)
    return map("{}\t{}\t{}\n".format, *sides, map(names.get, bits))


def _summary(done: Mapping[str, int]) -> Finding:
    listed = "; ".join(f"{_DONE[name]} ({counted(rows, 'row')})" for name, rows in done.items())
    message = f"--mend {listed}. Rows are numbered anew: source_lines and target_lines are the input's."
    return Finding(MENDED, message if done else "--mend changed nothing.", {"rows": dict(done)})
