"""A user's own decisions to keep or drop pairs. Keyed by content, they outlive a run's line numbers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.atomic import updating, write_text
from corpusscore.errors import InputError, UsageError
from corpusscore.io.files import numbered_lines
from corpusscore.io.records.findings import TEMPLATES
from corpusscore.io.records.prompts import Revision
from corpusscore.io.records.templates import Template
from corpusscore.progress import say
from corpusscore.run_files import DECISIONS
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import printable, shortened, spreadsheet_cell
from corpusscore.text.hashing import pair_hashes

# The last three are there for a person to recognise the pair by. The report's script writes the same.
COLUMNS = ("decision", "pair", "line", "source", "target")
EXCERPT_CHARACTERS = 200

_MAY_HAVE_INLINE_CODES = ("tmx", "xliff", "mixed")
# A pair as it is written, and its sentence beside the whole reply.
_WITH_WORDING: tuple[Revision, ...] = (
    lambda prompts: replace(prompts, keeps_wording=True),
    lambda prompts: replace(prompts, has_answers=False, reply=Template()),
)
KEEP_OF_WORD = {"keep": True, "drop": False, "none": None}
WORD_OF_KEEP = {keep: word for word, keep in KEEP_OF_WORD.items()}
# An excerpt spells out its tabs and control characters, so these mark rows that damage has joined.
_SWALLOWED_ROW = re.compile(r"\x00|(keep|drop|none)\t0x[0-9a-f]{16}\t")

# A view reads the file for each list of pairs, and should warn of it once.
_last_warning: WeakKeyDictionary[RunFolder, str] = WeakKeyDictionary()


@dataclass(frozen=True)
class Decision:
    """One row of a decisions file, without its hash."""

    keep: bool | None  # None withdraws an earlier decision
    excerpt: str  # the rest of the file's row


def read_decisions(folder: RunFolder, files: Sequence[Path] = ()) -> dict[int, Decision]:
    """The run's own decisions, then those of `files`, by content hash. The last word on a pair holds."""
    latest = {pair: decision for path in decision_files(folder, files) for pair, decision in _read(path)}
    # People edit the run's own file, so it can have no checksum.
    for path in decision_files(folder):
        if not path.read_bytes().endswith((b"\n", b"\r")):
            _warn(folder, f"{path} lacks its last line end. If it was cut short, decisions are missing.")
    return {pair: decision for pair, decision in latest.items() if decision.keep is not None}


def decisions_to_show(folder: RunFolder) -> dict[int, Decision]:
    """The run's own decisions, or none after a warning. A broken file stops an export, but no view or run."""
    try:
        return read_decisions(folder)
    except InputError as error:
        _warn(folder, f"no decisions are shown. {error}")
        return {}


def carried_over(folder: RunFolder, decisions: dict[int, Decision]) -> dict[int, Decision]:
    """The decisions, with those saved on another reading of the same input keyed anew.

    A decision on the text as it is read now holds over such a one.
    """
    has_codes = folder.manifest.signature["input"]["format"] in _MAY_HAVE_INLINE_CODES
    has_wording = any(finding.kind == TEMPLATES for finding in folder.manifest.findings)
    if not (decisions and (has_codes or has_wording)):
        return decisions
    unused = set(decisions)
    for batch in folder.batches(["source", "target"]):
        unused.difference_update(content_hashes(batch).tolist())
    older: dict[int, int] = {}  # by a pair's hash, the one that it had
    if unused:
        with suppress(InputError):  # the input has moved, and the export says what it passes over
            corpus = folder.corpus()
            readings = [corpus.as_first_read()] if has_codes else []
            readings += map(corpus.revised, _WITH_WORDING if has_wording else ())
            for reading in readings:
                for chunks in zip(reading.rows(), corpus.rows(), strict=True):
                    old, new = (pair_hashes(chunk.sources, chunk.targets).tolist() for chunk in chunks)
                    older |= {now: then for then, now in zip(old, new, strict=True) if then in unused}
    moved = set(older.values())
    own = {pair: decision for pair, decision in decisions.items() if pair not in moved}
    return {now: decisions[then] for now, then in older.items()} | own


def decision_files(folder: RunFolder, files: Sequence[Path] = ()) -> list[Path]:
    """The run's own file, if it has one, and then `files`."""
    return [decisions_path(folder), *files] if decisions_path(folder).exists() else [*files]


def mark(folder: RunFolder, lines: Iterable[int], keep: bool | None) -> None:
    """Save a decision on these pairs in the run's own file. None withdraws one."""
    rows, marked = folder.rows(lines, ["line", "source", "target"]), {}
    for pair, row in zip(content_hashes(rows).tolist(), rows.to_pylist(), strict=True):
        sides = [spreadsheet_cell(shortened(row[side], EXCERPT_CHARACTERS)) for side in ("source", "target")]
        marked[pair] = Decision(keep, "\t".join([str(row["line"]), *sides]))
    _save(folder, marked)


def adopt(folder: RunFolder, files: Sequence[Path]) -> None:
    """Add the decisions in these files to the run's own."""
    _save(folder, {pair: decision for path in files for pair, decision in _read(path)})


def content_hashes(rows: pa.Table | pa.RecordBatch) -> NDArray[np.uint64]:
    """The hash of each row's source and target, by which decisions are keyed."""
    return pair_hashes(rows["source"].to_pylist(), rows["target"].to_pylist())


def hash_text(pair: int) -> str:
    """A hash as the file has it. The prefix stops a spreadsheet from reading it as a number."""
    return f"0x{pair:016x}"


def decisions_path(folder: RunFolder) -> Path:
    """The run's own decisions file, which every export applies."""
    return folder.table_path.with_name(DECISIONS)


def _warn(folder: RunFolder, message: str) -> None:
    if _last_warning.get(folder) != message:
        _last_warning[folder] = message
        say(f"Warning: {message}")


def _save(folder: RunFolder, decisions: dict[int, Decision]) -> None:
    path = decisions_path(folder)
    try:
        with updating(path):
            _write(read_decisions(folder) | decisions, path)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _write(decisions: Mapping[int, Decision], path: Path) -> None:
    rows = [
        f"{WORD_OF_KEEP[decision.keep]}\t{hash_text(pair)}\t{decision.excerpt}"
        for pair, decision in decisions.items()
        if decision.keep is not None
    ]
    write_text(path, "\n".join(["\t".join(COLUMNS), *rows]) + "\n")


def _read(path: Path) -> Iterator[tuple[int, Decision]]:
    for number, text in numbered_lines(path):
        word, pair, excerpt = [*text.rstrip("\n").split("\t", 2), "", ""][:3]
        if _SWALLOWED_ROW.search(excerpt):
            raise InputError(
                f"{path}:{number} is damaged, and runs on into other rows. Mend or delete the row."
            )
        if not text.strip() or (word, pair) == COLUMNS[:2]:
            continue
        try:
            yield _parsed_hash(pair), Decision(KEEP_OF_WORD[word.strip().lower()], excerpt)
        except (KeyError, ValueError):
            raise InputError(
                f"{path}:{number}: expected keep, drop or none, a tab and a pair's hash, and found "
                f'"{printable(shortened(text.strip(), 40))}". A decisions file comes from the report '
                "or from `run.mark`. For a file of line numbers, use --keep-lines or --drop-lines."
            ) from None


def _parsed_hash(text: str) -> int:
    if not text.startswith("0x") or len(text.strip()) != len(hash_text(0)):
        raise ValueError(text)
    return int(text, 16)
