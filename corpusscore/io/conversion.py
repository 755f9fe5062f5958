"""Write pairs in a format other than the one that they came in, and say what that changed."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import IO

from corpusscore.errors import UsageError
from corpusscore.io.chunk import EXCHANGE_BREAK, Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.prompt import Prompt
from corpusscore.io.separators import JSON_ESCAPES, LINE_SEPARATORS
from corpusscore.io.sinks import Notes
from corpusscore.reasons import Fault
from corpusscore.run_files import CORPUS, LABELS, SOURCE_LANG, TARGET_LANG
from corpusscore.version import __version__

# Consecutive pairs by column: the source, the target, any labels, and the others.
Batches = Iterator[list[Sequence[str | None]]]

_LINE_BREAKS = re.compile(f"[{LINE_SEPARATORS}]+")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
# Valid tags for sides whose language nobody stated.
_UNDETERMINED = ("und-x-source", "und-x-target")
_TRAINERS_KEYS = frozenset(
    {"messages", "conversations", "prompt", "completion", "chosen", "rejected", "label", "text"}
    | {"instruction", "system", "history"}
)
_REPLACED = "Replaced {} inside sentences with a space, as the format cannot hold them."
_NOTES_ON_FAULTS = {
    Fault.UNDECODABLE: ("Wrote {} with U+FFFD in place of the bad bytes.", "undecodable pair"),
    Fault.MALFORMED: ("Wrote {} as the table shows them, not as the input has them.", "malformed row"),
}


class Converter:
    """A writer of a corpus's pairs in any output format. With a `prompt`, JSON Lines are chat records."""

    def __init__(self, corpus: Corpus, notes: Notes, prompt: Prompt | None = None) -> None:
        self._corpus, self._notes, self._prompt = corpus, notes, prompt
        self._languages = corpus.source_lang, corpus.target_lang
        self._labels = LABELS if corpus.is_labelled else ()
        # The labels were taken from the input's columns of the same names, but for a folder's corpora.
        repeated = set(self._labels) - ({CORPUS} if corpus.reader.layout.corpora else set())
        self._meta = [name for name in corpus.meta_names if name not in repeated]
        self._names = ["source", "target", *self._labels]
        for name in self._meta:
            while name.lower() in ("source", "target") or name in self._names:
                name = f"meta_{name}"
            self._names.append(name)

    def write(self, format: str, chunks: Iterable[Chunk], sinks: Sequence[IO[bytes]]) -> None:
        """Write all the chunks, to two sinks for "lines" and to one for any other format."""
        batches = map(self._columns, chunks)
        writers = {"csv": self._csv, "jsonl": self._jsonl, "tmx": self._tmx, "parquet": None}
        if format == "parquet":
            import pyarrow as pa

            from corpusscore.io.formats.parquet import write_tables

            schema = pa.schema([(name, pa.string()) for name in self._names])
            write_tables((pa.table(columns, schema=schema) for columns in batches), schema, sinks[0])
        elif format == "lines":
            for columns in batches:
                for texts, sink in zip(columns[:2], sinks, strict=True):
                    sink.write("\n".join([*self._on_one_line(texts), ""]).encode())
        else:
            sinks[0].writelines(map(str.encode, (writers.get(format) or self._tsv)(batches)))
        if self._meta and format not in writers:
            others = ", ".join(self._meta)
            self._notes.add(f"Left out the other columns ({others}), which .csv, .jsonl and .parquet keep.")

    def _columns(self, chunk: Chunk) -> list[Sequence[str | None]]:
        for fault, note in _NOTES_ON_FAULTS.items():
            self._notes.add(*note, sum(fault in each for each in chunk.faults.values()))
        missing = [None] * len(chunk)
        return [
            *(
                [text.replace(EXCHANGE_BREAK, "\n") for text in side]
                for side in (chunk.sources, chunk.targets)
            ),
            *(chunk.labels.get(name, missing) for name in self._labels),
            *(chunk.meta.get(name, missing) for name in self._meta),
        ]

    def _tsv(self, batches: Batches) -> Iterator[str]:
        """Two columns and no header, as trainers take it. Several language pairs need their labels."""
        width = 2 + len(LABELS) * self._corpus.needs_labels
        row = "\t".join(["{}"] * width) + "\n"
        if width > 2:
            yield row.format(*self._names)
        for columns in batches:
            cells = list(map(self._on_one_line, columns[:width]))
            self._notes.add(_REPLACED, "tab", sum("".join(texts).count("\t") for texts in cells))
            yield "".join(map(row.format, *([text.replace("\t", " ") for text in texts] for texts in cells)))

    def _csv(self, batches: Batches) -> Iterator[str]:
        for rows in chain([[self._names]], (zip(*columns, strict=True) for columns in batches)):
            csv.writer(text := io.StringIO()).writerows(rows)
            yield text.getvalue()

    def _jsonl(self, batches: Batches) -> Iterator[str]:
        # Trainers tell a record's shape by its keys.
        names = [f"meta_{name}" if self._prompt and name in _TRAINERS_KEYS else name for name in self._names]
        wording = cache(self._wording)

        def messages(cells: dict[str, str | None]) -> dict[str, object]:
            user = (cells.pop("source") or "").join(wording(*self._languages_of(cells)))
            turns = {"user": user, "assistant": cells.pop("target")}
            return {"messages": [{"role": role, "content": text} for role, text in turns.items()], **cells}

        for columns in batches:
            rows = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
            yield json_lines(map(messages, rows) if self._prompt else rows)

    def _wording(self, *languages: str | None) -> tuple[str, str]:
        assert self._prompt
        try:
            return self._prompt.around(*languages)
        except UsageError:
            raise UsageError(
                "--prompt has a field for a language that some kept pairs do not state. Leave it out."
            ) from None

    def _languages_of(self, labels: Mapping[str, str | None]) -> tuple[str | None, str | None]:
        return (labels[SOURCE_LANG], labels[TARGET_LANG]) if self._corpus.language_pairs else self._languages

    def _tmx(self, batches: Batches) -> Iterator[str]:
        tags_of = cache(self._tags)

        def unit(source: str | None, target: str | None, *others: str | None) -> str:
            labels = dict(zip(self._labels, others, strict=False))
            columns = [*zip(self._meta, others[len(labels) :], strict=True), (CORPUS, labels.get(CORPUS))]
            meta = {name: value for name, value in columns if value}
            lines = [f"    <tu tuid={self._attribute(meta.pop('id'))}>" if "id" in meta else "    <tu>"]
            for name, value in meta.items():
                lines.append(f"      <prop type={self._attribute(name)}>{self._xml(value)}</prop>")
            for tag, text in zip(tags_of(*self._languages_of(labels)), (source, target), strict=True):
                lines.append(f"      <tuv xml:lang={tag}><seg>{self._xml(text or '')}</seg></tuv>")
            return "\n".join([*lines, "    </tu>\n"])

        tags = ['"*all*"'] if self._corpus.language_pairs else tags_of(*self._languages)
        yield (
            f'<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
            '  <header creationtool="corpusscore" '
            f'creationtoolversion="{__version__}" segtype="sentence" o-tmf="corpusscore" adminlang="en" '
            f'srclang={tags[0]} datatype="plaintext"/>\n  <body>\n'
        )
        yield from ("".join(map(unit, *columns)) for columns in batches)
        yield "  </body>\n</tmx>\n"
        if not (all(self._languages) or self._corpus.language_pairs):
            self._notes.add(
                f"TMX needs languages, so the sides are tagged {tags[0]} and {tags[1]}. "
                "Read the corpus with --source-lang and --target-lang to name them."
            )

    def _tags(self, *languages: str | None) -> list[str]:
        tags = (tag or other for tag, other in zip(languages, _UNDETERMINED, strict=True))
        return [self._attribute(tag.replace("_", "-")) for tag in tags]

    def _xml(self, text: str) -> str:
        text, count = _NOT_IN_XML.subn(" ", text)
        self._notes.add(_REPLACED, "control character", count)
        return text.translate(_XML_ESCAPES)

    def _attribute(self, text: str) -> str:
        return '"' + self._xml(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;") + '"'

    def _on_one_line(self, cells: Sequence[str | None]) -> list[str]:
        joined = "".join(texts := [cell or "" for cell in cells])
        if not any(character in joined for character in LINE_SEPARATORS):
            return texts
        return [_LINE_BREAKS.sub(self._in_place_of, text) for text in texts]

    def _in_place_of(self, breaks: re.Match[str]) -> str:
        """A space where line breaks are all that parts two words, and otherwise nothing."""
        text, (start, end) = breaks.string, breaks.span()
        parts_words = start and end < len(text) and not (text[start - 1].isspace() or text[end].isspace())
        note = _REPLACED if parts_words else "Left out {} beside a space or at a sentence's edge."
        self._notes.add(note, "line break", len(breaks[0].replace("\r\n", "\n")))
        return " " if parts_words else ""


def json_lines(rows: Iterable[Mapping[str, object]]) -> str:
    """The rows as JSON Lines, such that every reader finds one row to a line."""
    text = "\n".join([*map(json.JSONEncoder(ensure_ascii=False).encode, rows), ""])
    for character in "\x85\u2028\u2029":  # the line separators that JSON would leave raw
        text = text.replace(character, JSON_ESCAPES[ord(character)])
    return text
