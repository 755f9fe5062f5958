"""A user's own decisions to keep or drop pairs. Keyed by content, they outlive a run's line numbers.

The latest word on a pair holds, wherever it was said. So each has its time, and a withdrawal stays on record.
"""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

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

# The line and the sides are there for a person to recognise the pair by. The pages' script writes the same.
COLUMNS = ("decision", "pair", "line", "source", "target", "time")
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
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")

# A view reads the file for each list of pairs, and should warn of it once.
_last_warning: WeakKeyDictionary[RunFolder, str] = WeakKeyDictionary()


@dataclass(frozen=True)
class Decision:
    """One row of a decisions file, without its hash."""

    keep: bool | None  # None withdraws an earlier decision
    excerpt: str  # the row's other cells
    time: int = 0  # in milliseconds since 1970, or 0 if the row has none


def read_decisions(folder: RunFolder, files: Sequence[Path] = ()) -> dict[int, Decision]:
    """The run's own decisions and those of `files`, by content hash: the last word on each pair."""
    latest: dict[int, Decision] = {}
    # People edit the run's own file, so it can have no checksum.
    for path in decision_files(folder):
        latest = _read(path)
        if not path.read_bytes().endswith((b"\n", b"\r")):
            _warn(folder, f"{path} lacks its last line end. If it was cut short, decisions are missing.")
    for path in files:
        latest = _joined(latest, _read(path))
    return latest


def decisions_to_show(folder: RunFolder) -> dict[int, Decision]:
    """The run's own decisions, or none after a warning. A broken file stops an export, but no view or run."""
    try:
        return read_decisions(folder)
    except InputError as error:
        _warn(folder, f"no decisions are shown. {error}")
        return {}


def carried_over(folder: RunFolder, decisions: dict[int, Decision]) -> dict[int, Decision]:
    """The decisions that are in force, under today's hashes."""
    return {pair: each for pair, each in keyed_anew(folder, decisions).items() if each.keep is not None}


def keyed_anew(folder: RunFolder, decisions: dict[int, Decision]) -> dict[int, Decision]:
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
    _save(folder, [marked])


def adopt(folder: RunFolder, files: Sequence[Path]) -> None:
    """Add the decisions in these files to the run's own."""
    _save(folder, list(map(_read, files)))


def adopt_rows(folder: RunFolder, rows: Sequence[str]) -> None:
    """Add these rows of a decisions file to the run's own."""
    _save(folder, [_parse("the page", enumerate(rows, 1))])


def content_hashes(rows: pa.Table | pa.RecordBatch) -> NDArray[np.uint64]:
    """The hash of each row's source and target, by which decisions are keyed."""
    sides = (rows[side].cast(pa.large_binary()) for side in ("source", "target"))
    joined = pc.binary_join_element_wise(*sides, pa.scalar(b"\xff", pa.large_binary()))
    # As `pair_hashes`, without decoding the text.
    return np.fromiter(map(xxh3_64_intdigest, joined.to_numpy(zero_copy_only=False)), np.uint64, len(rows))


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


def _joined(earlier: Mapping[int, Decision], given: Mapping[int, Decision]) -> dict[int, Decision]:
    """The later decision on each pair, and of equals the given. One given without a time is of now."""
    latest, now = dict(earlier), time.time_ns() // 1_000_000
    for pair, decision in given.items():
        known = latest[pair].time if pair in latest else 0
        if not decision.time:
            latest[pair] = Decision(decision.keep, decision.excerpt, max(now, known + 1))
        elif decision.time >= known:
            latest[pair] = decision
    return latest


def _save(folder: RunFolder, given: Sequence[Mapping[int, Decision]]) -> None:
    path = decisions_path(folder)
    try:
        with updating(path):
            rows = map(_row, reduce(_joined, given, read_decisions(folder)).items())
            write_text(path, "\n".join(["\t".join(COLUMNS), *rows]) + "\n")
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _row(item: tuple[int, Decision]) -> str:
    pair, decision = item
    moment = datetime.fromtimestamp(decision.time / 1000, UTC).isoformat(timespec="milliseconds")
    cells = (decision.excerpt + "\t" * (2 - decision.excerpt.count("\t"))).split("\t")
    cells[3:3] = [moment.replace("+00:00", "Z")] if decision.time else []
    return "\t".join([WORD_OF_KEEP[decision.keep], hash_text(pair), *cells])


def _read(path: Path) -> dict[int, Decision]:
    return _parse(path, numbered_lines(path))


def _parse(name: Path | str, lines: Iterable[tuple[int, str]]) -> dict[int, Decision]:
    """Within a file, a pair's last row is the latest, whatever time it gives."""
    found: dict[int, Decision] = {}
    for number, text in lines:
        word, hashed, excerpt = [*text.rstrip("\n").split("\t", 2), "", ""][:3]
        if _SWALLOWED_ROW.search(excerpt):
            raise InputError(
                f"{name}:{number} is damaged, and runs on into other rows. Mend or delete the row."
            )
        if not text.strip() or (word, hashed) == COLUMNS[:2]:
            continue
        cells, moment = excerpt.split("\t"), 0
        try:
            pair, keep = _parsed_hash(hashed), KEEP_OF_WORD[word.strip().lower()]
        except (KeyError, ValueError):
            raise InputError(
                f"{name}:{number}: expected keep, drop or none, a tab and a pair's hash, and found "
                f'"{printable(shortened(text.strip(), 40))}". A decisions file comes from the report '
                "or from `run.mark`. For a file of line numbers, use --keep-lines or --drop-lines."
            ) from None
        if len(cells) > 3 and _TIME.fullmatch(cells[3].strip()):
            with suppress(ValueError):
                moment = round(datetime.fromisoformat(cells.pop(3).strip()).timestamp() * 1000)
        if pair in found and found[pair].time:
            moment = max(moment, found[pair].time + 1)
        found[pair] = Decision(keep, "\t".join(cells), moment)
    return found


def _parsed_hash(text: str) -> int:
    if not text.startswith("0x") or len(text.strip()) != len(hash_text(0)):
        raise ValueError(text)
    return int(text, 16)
