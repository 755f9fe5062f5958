"""A finished run on disk. Nothing here holds more than one row group of the table at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusscore import run_files
from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.io.language_pairs import LanguageIndex, Languages, group_directions
from corpusscore.rank.cut import BETTER_CUT, NoiseLeft, estimate_noise_left
from corpusscore.rank.reason_lists import has_reason
from corpusscore.reasons import REASONS
from corpusscore.store.integrity import CheckedFiles, state_of
from corpusscore.store.manifest import Fit, Manifest, read_manifest
from corpusscore.store.numbering import Numbering
from corpusscore.store.replacement import move_in
from corpusscore.text.display import as_text

if TYPE_CHECKING:
    from corpusscore.io.corpus import Corpus


_UNSOUND_SCORES = {"too_small", "model_languages", "one_language"}
# What holds for a language pair with less than this share of the input says little of the whole.
_TELLING_SHARE = 0.1

# What pairs can be grouped by, beside a column: their language pair, whichever way round it comes.
LANGUAGES = "languages"
# The name of the group of pairs that have no value.
NO_VALUE = "(none)"
# A pair's keys among exact and near repeats in its language pair, its faults, and its first evidence.
KEYS = np.dtype([("exact", "<u8"), ("near", "<u8"), ("faults", "<u4"), ("evidence", "<f4")])

Rows: TypeAlias = pa.Table | pa.RecordBatch


class RunFolder:
    """The files of one run: its manifest, its table and its token losses."""

    def __init__(
        self, path: str | os.PathLike[str], manifest: Manifest | None = None, stage: Path | None = None
    ) -> None:
        """Open the run at `path`, or as it will be with this `manifest` and the files in `stage`."""
        self.path = Path(path)
        self.manifest = manifest or _finished_manifest(self.path)
        # A notebook may change its working directory while it holds a run.
        self._root = self.path.absolute()
        self.stage = stage.absolute() if stage else self._root
        self._files = CheckedFiles(self._root, self.manifest, self.stage)
        self.numbering = Numbering(self.manifest.pairs, self.manifest.gaps)
        self._followed: tuple[object, ...] = ()

    def follow_learning(self) -> None:
        """Take up the ranking that `learn` has given this same run since it was opened."""
        with suppress(InputError, OSError):
            if (state := state_of(self.table_path)) == self._followed:
                return
            now, self._followed = _finished_manifest(self._root), state
            if now.signature == self.manifest.signature and now.checksums != self.manifest.checksums:
                self.manifest, self._files = now, CheckedFiles(self._root, now, self.stage)
                vars(self).pop("schema", None)

    def staged(self, stage: Path | None = None, **entries: Any) -> "RunFolder":
        """This run as it will be with these entries of its manifest, and with the files in `stage`."""
        folder = RunFolder(self._root, replace(self.manifest, **entries), stage or self.stage)
        folder.path = self.path
        return folder

    @property
    def table_path(self) -> Path:
        return self._root / run_files.TABLE

    @property
    def fitted_folder(self) -> Path:
        """Where the lexicon and the norms are. It lies outside the run if `--model` came from `train`."""
        return self._files.place(self.manifest.fitted)

    @property
    def spool(self) -> Path:
        return self._files.place(run_files.SPOOL)

    def folder_of(self, fit: Fit) -> Path:
        """The `fitted_folder` of one language pair."""
        return self._files.place(fit.fitted)

    @cached_property
    def fits(self) -> tuple[Fit, ...]:
        """What was fitted for each language pair. The manifest lists them only if rows differ in that."""
        manifest = self.manifest
        (languages,) = group_directions([(manifest.source_lang, manifest.target_lang)])
        hashes = {name: value for name, value in manifest.signature.items() if "hash" in name}
        is_small = any(each.kind == "too_small" for each in manifest.findings)
        return manifest.fits or (Fit(languages, manifest.fitted, hashes, manifest.self_test, is_small),)

    @cached_property
    def schema(self) -> pa.Schema:
        with self._files.parquet(run_files.TABLE) as file:
            return file.schema_arrow

    @property
    def label_columns(self) -> list[str]:
        """The columns of languages and corpus, if the input has several of either."""
        return [name for name in run_files.LABELS if name in self.schema.names]

    @property
    def other_columns(self) -> list[str]:
        """The columns of what the input says of a pair, beside its text."""
        return [
            *self.label_columns,
            *(name for name in self.schema.names if name.startswith(run_files.META_PREFIX)),
        ]

    @property
    def shown_columns(self) -> list[str]:
        """The `other_columns`, and then the location if the input is a folder. That is never exported."""
        return [*self.other_columns, *(name for name in self.schema.names if name == run_files.LOCATION)]

    @property
    def corpus_name(self) -> str:
        """What an input of one corpus is called. In a folder, that is its name once others join it."""
        read = self.manifest.signature.get("input", {})
        parts = read["resolved"].get("found", {}).values() if read.get("folder") else ()
        return next((as_text(part["corpus"]) for part in parts), self.manifest.name)

    @cached_property
    def language_pairs(self) -> list[Languages]:
        return group_directions(
            tags for fit in self.fits for tags in (*fit.languages.forward, *fit.languages.backward)
        )

    def languages_of(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number among `language_pairs`, and whether it runs the other way."""
        return self._look_up(self.language_pairs, rows)

    def fits_of(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number among the `fits`, and whether it was turned for that."""
        return self._look_up([fit.languages for fit in self.fits], rows)

    def _look_up(self, pairs: Sequence[Languages], rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        if not self.manifest.fits:
            return np.zeros(len(rows), np.int32), np.zeros(len(rows), bool)
        tags = (rows[name].to_pylist() for name in (run_files.SOURCE_LANG, run_files.TARGET_LANG))
        return LanguageIndex(pairs).look_up(*tags)

    def group_names(self, rows: Rows, column: str) -> list[str]:
        """Each row's value in a column, or its `LANGUAGES`. Without labels, the corpus is the input."""
        if column == LANGUAGES:
            names = [pair.name for pair in self.language_pairs]
            return [names[number] for number in self.languages_of(rows)[0].tolist()]
        if column == run_files.CORPUS and not self.label_columns:
            return [self.manifest.name] * len(rows)
        return [value or NO_VALUE for value in rows[column].to_pylist()]

    def verify_table(self) -> None:
        """Check all of the table, as whatever reads all of it must. Raises DamagedFile."""
        self._files.verified(run_files.TABLE)

    def keys(self) -> np.ndarray:
        """The `KEYS` of each pair, which only a run of a folder or of several corpora has."""
        return np.fromfile(self._files.verified(run_files.KEYS), KEYS)

    def damaged_files(self) -> dict[str, str]:
        """What is wrong with each of the run's files that is not as it was written, by name."""
        return self._files.damaged()

    def corpus(self, moved: Sequence[Path] = ()) -> "Corpus":
        """The scored input, as `--mend` left it, checked against its hashes. `moved` gives its new place."""
        from corpusscore.io.corpus import reopen_corpus

        signature = self.manifest.signature
        if not (mended := signature.get("mended")):
            return reopen_corpus(signature["input"], self.spool, moved)
        files = mended["input"]["files"]
        if moved and not all(entry["copied"] for entry in files):
            found = reopen_corpus(signature["input"], self.spool, moved).inputs.files
            files = [
                entry if entry["copied"] else {**entry, "path": each.file.path}
                for entry, each in zip(files, found, strict=True)
            ]
        return reopen_corpus({**mended["input"], "files": files}, self.spool)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The table in input order, a piece at a time."""
        return self.batches_of(run_files.TABLE, columns)

    def batches_of(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        with self._files.parquet(name) as file:
            for group in range(file.num_row_groups):
                yield from file.read_row_group(group, columns, use_threads=False).to_batches()

    def column(self, name: str) -> np.ndarray:
        """One column of numbers or booleans, in input order. A null among floats reads as NaN."""
        values = np.empty(0)
        start = 0
        for batch in self.batches([name]):
            piece = batch.column(0).to_numpy(zero_copy_only=False)
            if start == 0:
                values = np.empty(self.manifest.pairs, piece.dtype)
            # Integers come as floats from a batch that has nulls.
            values = values.astype(np.result_type(values, piece), copy=False)
            values[start : start + len(piece)] = piece
            start += len(piece)
        return values

    def rows(self, lines: Iterable[int], columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of these pair numbers, in the order given."""
        wanted = lines if isinstance(lines, np.ndarray) else np.array(list(lines), object)
        # Clipped, since a user's number may be too large for numpy.
        missing = wanted[~self.numbering.exists(wanted.clip(0, self.numbering.last + 1))]
        if len(missing):
            raise UsageError(self.numbering.why_missing(missing[0]))
        return self._take(run_files.TABLE, self.numbering.indices(wanted), columns)

    def worst_lines(self, n: int, reason: str | None = None) -> np.ndarray:
        """The numbers of the `n` worst pairs, or of the worst that carry `reason`, worst first."""
        if reason is not None and reason not in REASONS:
            raise UsageError(f"there is no reason {reason!r}. There are: {', '.join(REASONS)}.")
        lines = ranks = np.empty(0, np.int64)
        for batch in self.batches(["line", "rank", "reasons"] if reason else ["line", "rank"]):
            rank = batch["rank"].to_numpy()
            chosen = has_reason(batch["reasons"], reason) if reason else rank <= n
            lines = np.concatenate([lines, batch["line"].to_numpy()[chosen]])
            ranks = np.concatenate([ranks, rank[chosen]])
            if len(ranks) > 2 * n:
                worst = np.argsort(ranks)[: max(n, 0)]
                lines, ranks = lines[worst], ranks[worst]
        return lines[np.argsort(ranks)[: max(n, 0)]]

    def estimate_noise_left(self) -> NoiseLeft | None:
        """How much noise the default cut likely keeps. None if a finding says that the scores cannot tell."""
        findings, learnt = self.manifest.findings, self.manifest.learnt
        doubts = (each for each in findings if each.kind in _UNSOUND_SCORES)
        if any(each.details.get("input_share", 1) >= _TELLING_SHARE for each in doubts):
            return None
        cuts = [each for each in findings if each.kind == BETTER_CUT]

        def kept() -> Iterator[tuple[np.ndarray, np.ndarray | float]]:
            for batch in self.batches(["score", "flagged", *(["line", *self.label_columns] if cuts else [])]):
                rows = batch.filter(pc.invert(batch["flagged"]))
                shifts = np.dot([each.shift for each in cuts], [*self.subjects(cuts, rows)]) if cuts else 0.0
                yield rows["score"].to_numpy(), -learnt.lean if learnt else shifts

        return estimate_noise_left(kept())

    def subjects(self, findings: Sequence[Finding], rows: Rows) -> Iterator[np.ndarray]:
        """For each finding, which rows lie in its language pair and its span of lines, if it names those."""
        lines, fits = rows["line"].to_numpy(), self.fits_of(rows)[0]
        for each in findings:
            first, last = each.details.get("span", (1, self.numbering.last))
            is_meant = [each.details.get("languages") in (None, fit.languages.name) for fit in self.fits]
            yield (first <= lines) & (lines <= last) & np.array(is_meant)[fits]

    @cached_property
    def token_lines(self) -> np.ndarray:
        """The numbers of the pairs whose token losses were kept, ascending."""
        with self._files.parquet(run_files.TOKENS) as file:
            return file.read(["line"])["line"].to_numpy()

    def with_tokens(self, rows: pa.Table, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows with their tokens' end offsets and losses, and their words' scores. Null if not kept."""
        lines = rows["line"].to_numpy()
        is_kept = np.isin(lines, self.token_lines)
        kept = self._take(run_files.TOKENS, self.token_lines.searchsorted(lines[is_kept]), columns)
        kept = kept if is_kept.all() else kept.take(pa.array(is_kept.cumsum() - 1, mask=~is_kept))
        for name in kept.column_names:
            rows = rows if name == "line" else rows.append_column(name, kept[name])
        return rows

    def _take(self, name: str, indices: np.ndarray, columns: Sequence[str] | None) -> pa.Table:
        """Rows by index, reading only the row groups that hold them."""
        distinct, order = np.unique(indices, return_inverse=True)
        with self._files.parquet(name) as file:
            empty = file.schema_arrow.empty_table()
            pieces = [empty if columns is None else empty.select(columns)]
            start = 0
            for group in range(file.num_row_groups):
                end = start + file.metadata.row_group(group).num_rows
                first, last = np.searchsorted(distinct, [start, end])
                if last > first:
                    piece = file.read_row_group(group, columns, use_threads=False)
                    is_whole = last - first == len(piece)
                    pieces.append(piece if is_whole else piece.take(distinct[first:last] - start))
                start = end
        rows = pa.concat_tables(pieces)
        return rows if np.array_equal(distinct, indices) else rows.take(order)


def or_no_value(names: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(names.fill_null(""), ""), NO_VALUE, names)


def _finished_manifest(path: Path) -> Manifest:
    move_in(path)
    if (path / run_files.MANIFEST).is_file():
        return read_manifest(path / run_files.MANIFEST)
    if (path / run_files.UNFINISHED).is_dir():
        raise InputError(
            f"the run in {path} is not finished. If it has stopped, give the same `corpusscore score` "
            "command again, and it goes on from where it was."
        )
    state = f"holds no {run_files.MANIFEST}" if path.is_dir() else "is not a folder"
    raise InputError(f"{path} {state}. Give the folder that `corpusscore score -o` wrote.")
