"""JSON values as the rows of a table: objects, flat or with Hugging Face's `translation`, or arrays."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import starmap, tee
from typing import Any, Self

from corpusscore.findings import Finding
from corpusscore.io.chunk import Chunk
from corpusscore.io.columns import Columns, choose_columns
from corpusscore.io.files import InputFile
from corpusscore.io.formats.translations import Translations, find_translations, restore_translations
from corpusscore.io.lines import SURROGATE, Lines
from corpusscore.io.options import MAX_COLUMNS, InputOptions, Resolved
from corpusscore.io.reader import Layout, Row, as_cell, batched, with_rest
from corpusscore.io.records.shapes import CHAT, PROBLEM, SYSTEM, exchange_in, holds_turns
from corpusscore.reasons import Fault

# Objects within objects become columns down to here: translation.en, meta.origin.url.
_FLATTENED_DEPTH = 3

# Not strict, since a raw tab in a string can mean only one thing.
DECODER = json.JSONDecoder(strict=False)


class JsonRows:
    """The pair and the other columns in each record's JSON. `keys` are as the file spells them."""

    def __init__(self, keys: Sequence[str], columns: Columns, varying: Translations | None = None) -> None:
        self.keys, self.columns, self.varying = keys, replace(columns, names=_names(keys)), varying
        self.sides = keys[columns.source], keys[columns.target]
        self.others = [keys[at] for at in self.columns.meta.values()]

    @classmethod
    def detect(
        cls,
        sample: Sequence[str],
        records: Callable[[], Iterable[str]],
        options: InputOptions,
        file: InputFile,
    ) -> Self:
        """The sides that the first records show, and the keys of all."""
        objects = [fields for line in sample if (fields := fields_of(line))]
        # The keys' order may give the direction, so the usual order counts, and not the first row's.
        orders = Counter(map(tuple, objects)).most_common()
        keys = list(dict.fromkeys(key for order, _ in orders for key in order))
        # `"translation": null` in one row is no column beside translation.en.
        parents = {key.rpartition(".")[0] for key in keys}
        keys = [key for key in keys if key not in parents or any(row.get(key) for row in objects)]
        del keys[MAX_COLUMNS:]
        samples = [[_sampled(fields.get(key)) for fields in objects] for key in keys]
        every_key = keys + _further_keys(records(), keys)
        filled = (list(_texts_of(fields)) for fields in map(fields_of, records()) if fields)
        if varying := find_translations(every_key, filled, options):
            return cls(every_key, varying.columns(every_key), varying)
        chats = [at for at, key in enumerate(keys) if holds_turns(fields.get(key) for fields in objects)]
        return cls(every_key, choose_columns(_names(keys), samples, options, file, chats))

    @classmethod
    def restore(cls, resolved: Resolved) -> Self:
        keys, varying = resolved["columns"], restore_translations(resolved)
        return cls(keys, varying.columns(keys) if varying else Columns.restore(resolved), varying)

    def describe(self) -> Resolved:
        varying = self.varying.describe() if self.varying else {}
        return {**replace(self.columns, names=tuple(self.keys)).describe(), **varying}

    def layout(self, format: str, summary: str, findings: Sequence[Finding]) -> Layout:
        directions = self.varying.directions if self.varying else ()
        return replace(self.columns.layout(format, summary, findings), directions=directions)

    def chunks(self, records: Iterable[tuple[str, Fault | None]]) -> Iterator[Chunk]:
        """The rows of these records, each with what the file's reader found wrong with it."""
        records, again = tee(records)
        rows, names, lines = (
            starmap(self._row, records),
            tuple(self.columns.meta),
            (line for line, _ in again),
        )
        if self.columns.records == CHAT:
            return with_rest(batched(rows, names, (SYSTEM, PROBLEM)), lines)
        return with_rest(batched(rows, names), lines)

    def of_lines(self, lines: Lines) -> Iterator[Chunk]:
        return self.chunks(lines.with_faults())

    def _row(self, line: str, fault: Fault | None) -> Row:
        fields = fields_of(line)
        if fields is None:
            blank = not line.strip()
            return (
                "" if blank else line,
                "",
                fault or (None if blank else Fault.MALFORMED),
                [None] * (len(self.others) + 2 * bool(self.varying or self.columns.records == CHAT)),
            )
        others = [as_cell(fields.get(key)) for key in self.others]
        if self.varying:
            texts = {key: text for key, text in _texts_of(fields).items() if key in self.varying}
            source, target, *languages = self.varying.sides(texts)
            source, target, others = source or "", target or "", others + languages
        elif self.columns.records == CHAT:
            system, source, target, problem = exchange_in(*map(fields.get, dict.fromkeys(self.sides)))
            others += [system, problem]
        else:
            source, target = fields.get(self.sides[0]), fields.get(self.sides[1])
        if type(source) is not str or type(target) is not str:
            needed = self.sides[1:] if self.columns.records and fields.get("instruction") else self.sides
            if any(key not in fields or isinstance(fields[key], list | dict | bool) for key in needed):
                fault = fault or Fault.MALFORMED
            source, target = as_cell(source) or "", as_cell(target) or ""
        if "\\ud" in line or "\\uD" in line:
            (source, lone_in_source), (target, lone_in_target) = (
                SURROGATE.subn("\ufffd", text) for text in (source, target)
            )
            fault = Fault.UNDECODABLE if lone_in_source or lone_in_target else fault
            others = [value and SURROGATE.sub("\ufffd", value) for value in others]
        return source, target, fault, others


def _texts_of(fields: dict[str, Any]) -> dict[str, str]:
    return {key: value for key, value in fields.items() if value and isinstance(value, str)}


def _names(keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(SURROGATE.sub("\ufffd", key) for key in keys)


def _further_keys(records: Iterable[str], known: Sequence[str]) -> list[str]:
    """The keys that the sample lacks. Every chunk has the same columns, so this takes a pass of its own."""
    seen = set(known)
    further: dict[str, Any] = {}
    for fields in filter(None, map(fields_of, records)):
        if not seen.issuperset(fields):
            # A key is settled once it has had a value: one that never has may be an absent object.
            further |= {key: value for key, value in fields.items() if key not in seen}
            seen.update(key for key, value in fields.items() if value)
            if len(known) + len(further) >= MAX_COLUMNS:
                break
    parents = {key.rpartition(".")[0] for key in (*known, *further)}
    return [key for key, value in further.items() if value or key not in parents][: MAX_COLUMNS - len(known)]


def fields_of(line: str) -> dict[str, Any] | None:
    """A line's values by column name, or None if it holds no row. Those of an array are numbered from 1."""
    try:
        value = DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict):
        return _flattened(value, _FLATTENED_DEPTH)
    if (
        isinstance(value, list)
        and len(value) >= 2
        and not any(isinstance(item, list | dict) for item in value)
    ):
        return {str(number): item for number, item in enumerate(value, 1)}
    return None


def _flattened(fields: dict[str, Any], depth: int) -> dict[str, Any]:
    flat = {}
    for key, value in fields.items():
        if type(value) is dict and depth > 1:
            for inner, inner_value in _flattened(value, depth - 1).items():
                flat[f"{key}.{inner}"] = inner_value
        else:
            flat[key] = value
    return flat


def _sampled(value: Any) -> str | None:
    return None if isinstance(value, list | dict) else as_cell(value)
