"""Write pairs in a format other than the one that they came in, and say what that changed."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import IO

from corpusscore.errors import UsageError
from corpusscore.io.chunk import EXCHANGE_BREAK, Chunk
from corpusscore.io.corpus import Corpus
from corpusscore.io.prompt import Prompt
from corpusscore.io.separators import LINE_SEPARATORS
from corpusscore.reasons import Fault
from corpusscore.run_files import CORPUS, LABELS, SOURCE_LANG, TARGET_LANG
from corpusscore.text.display import counted
from corpusscore.version import __version__

_LINE_BREAKS = re.compile(f"[{LINE_SEPARATORS}]+")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
# What some readers take for a line end, and JSON would leave raw.
_JSON_ESCAPES = {"\x85": r"\u0085", "\u2028": r"\u2028", "\u2029": r"\u2029"}
# Valid tags for sides whose language nobody stated.
_UNDETERMINED = ("und-x-source", "und-x-target")
_TRAINERS_KEYS = frozenset(
    {"messages", "conversations", "prompt", "completion", "chosen", "rejected", "label", "text"}
    | {"instruction", "system", "history"}
)


class Converter:
    """A writer of pairs in any output format. Afterwards `pairs` and `notes()` tell what it did."""

    def __init__(self, corpus: Corpus) -> None:
        self.languages, self._is_multilingual = (
            (corpus.source_lang, corpus.target_lang),
            bool(corpus.language_pairs),
        )
        self.label_names = LABELS if corpus.is_labelled else ()
        # The labels were taken from the input's columns of the same names, but for a folder's corpora.
        repeated = set(self.label_names) - ({CORPUS} if corpus.reader.layout.corpora else set())
        self.meta_names = [name for name in corpus.meta_names if name not in repeated]
        self.pairs, self._needs_labels = 0, corpus.needs_labels
        self._replaced: Counter[str] = Counter()
        self._removed_breaks = 0
        self._faults: Counter[Fault] = Counter()
        self._notes: list[str] = []

    def write(self, format: str, chunks: Iterable[Chunk], sinks: Sequence[IO[bytes]]) -> None:
        """Write all the chunks, to two sinks for "lines" and to one for any other format."""
        if format == "lines":
            self._lines(self._counting(chunks), sinks)
            return
        writers = {"csv": self._csv, "jsonl": self._jsonl, "parquet": self._parquet, "tmx": self._tmx}
        writers.get(format, self._tsv)(self._counting(chunks), sinks[0])

    def write_messages(self, chunks: Iterable[Chunk], prompt: Prompt, sink: IO[bytes]) -> None:
        """Write JSON Lines of `messages`, with the filled prompt as the user's turn and then the target."""
        # Trainers tell a record's shape by its keys.
        names = [f"meta_{name}" if name in _TRAINERS_KEYS else name for name in self._names()[2:]]

        @cache
        def wording(*languages: str | None) -> tuple[str, str]:
            try:
                return prompt.around(*languages)
            except UsageError:
                raise UsageError(
                    "--prompt has a field for a language that some kept pairs do not state. Leave it out."
                ) from None

        def record(source: str | None, target: str | None, *others: str | None) -> dict[str, object]:
            cells = dict(zip(names, others, strict=True))
            languages = (cells[SOURCE_LANG], cells[TARGET_LANG]) if self._is_multilingual else self.languages
            turns = {"user": (source or "").join(wording(*languages)), "assistant": target}
            return {"messages": [{"role": role, "content": text} for role, text in turns.items()], **cells}

        for chunk in self._counting(chunks):
            sink.write(json_lines(map(record, *self._columns(chunk))))

    def notes(self) -> list[str]:
        """Sentences on what the format changed or left out."""
        notes = [
            f"Replaced {counted(count, what)} inside sentences with a space, as the format cannot hold them."
            for what, count in self._replaced.items()
            if count
        ]
        if count := self._removed_breaks:
            notes.append(f"Left out {counted(count, 'line break')} beside a space or at a sentence's edge.")
        if count := self._faults[Fault.UNDECODABLE]:
            notes.append(f"Wrote {counted(count, 'undecodable pair')} with U+FFFD in place of the bad bytes.")
        if count := self._faults[Fault.MALFORMED]:
            notes.append(
                f"Wrote {counted(count, 'malformed row')} as the table shows them, not as the input has them."
            )
        return notes + self._notes

    def _counting(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            self.pairs += len(chunk)
            self._faults.update(single for fault in chunk.faults.values() for single in fault)
            for side in (chunk.sources, chunk.targets):
                side[:] = [text.replace(EXCHANGE_BREAK, "\n") for text in side]
            yield chunk

    def _lines(self, chunks: Iterator[Chunk], sinks: Sequence[IO[bytes]]) -> None:
        self._note_lost_columns()
        for chunk in chunks:
            for texts, sink in zip((chunk.sources, chunk.targets), sinks, strict=True):
                sink.write("\n".join([*self._on_one_line(texts), ""]).encode())

    def _tsv(self, chunks: Iterator[Chunk], sink: IO[bytes]) -> None:
        """Write two columns and no header, as trainers take it. Several language pairs need their labels."""
        self._note_lost_columns()
        names = self._names()[: 2 + len(LABELS) * self._needs_labels]
        if self._needs_labels:
            sink.write(("\t".join(names) + "\n").encode())
        row = "\t".join(["{}"] * len(names)) + "\n"
        for chunk in chunks:
            columns = [
                self._on_one_line([text or "" for text in texts])
                for texts in self._columns(chunk)[: len(names)]
            ]
            self._replaced["tab"] += sum("".join(texts).count("\t") for texts in columns)
            cells = ([text.replace("\t", " ") for text in texts] for texts in columns)
            sink.write("".join(map(row.format, *cells)).encode())

    def _csv(self, chunks: Iterator[Chunk], sink: IO[bytes]) -> None:
        def write(rows: Iterable[Sequence[str | None]]) -> None:
            text = io.StringIO()
            csv.writer(text).writerows(rows)
            sink.write(text.getvalue().encode())

        write([self._names()])
        for chunk in chunks:
            write(zip(*self._columns(chunk), strict=True))

    def _jsonl(self, chunks: Iterator[Chunk], sink: IO[bytes]) -> None:
        names = self._names()
        for chunk in chunks:
            rows = zip(*self._columns(chunk), strict=True)
            sink.write(json_lines(dict(zip(names, row, strict=True)) for row in rows))

    def _parquet(self, chunks: Iterator[Chunk], sink: IO[bytes]) -> None:
        import pyarrow as pa

        from corpusscore.io.formats.parquet import write_tables

        schema = pa.schema([(name, pa.string()) for name in self._names()])
        write_tables((pa.table(self._columns(chunk), schema=schema) for chunk in chunks), schema, sink)

    def _tmx(self, chunks: Iterator[Chunk], sink: IO[bytes]) -> None:
        tags = ['"*all*"'] if self._is_multilingual else self._tags(*self.languages)
        if not (all(self.languages) or self._is_multilingual):
            self._notes.append(
                f"TMX needs languages, so the sides are tagged {tags[0]} and {tags[1]}. "
                "Read the corpus with --source-lang and --target-lang to name them."
            )
        sink.write(
            f'<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
            '  <header creationtool="corpusscore" '
            f'creationtoolversion="{__version__}" segtype="sentence" o-tmf="corpusscore" adminlang="en" '
            f'srclang={tags[0]} datatype="plaintext"/>\n  <body>\n'.encode()
        )
        for chunk in chunks:
            sink.write(
                "".join(self._unit(tags, *row) for row in zip(*self._columns(chunk), strict=True)).encode()
            )
        sink.write(b"  </body>\n</tmx>\n")

    def _unit(self, tags: Sequence[str], source: str | None, target: str | None, *others: str | None) -> str:
        labels = dict(zip(self.label_names, others, strict=False))
        if self._is_multilingual:
            tags = self._tags(labels[SOURCE_LANG], labels[TARGET_LANG])
        columns = [*zip(self.meta_names, others[len(labels) :], strict=True), (CORPUS, labels.get(CORPUS))]
        meta = {name: value for name, value in columns if value}
        lines = [f"    <tu tuid={self._attribute(meta.pop('id'))}>" if "id" in meta else "    <tu>"]
        lines += [
            f"      <prop type={self._attribute(name)}>{self._xml(value)}</prop>"
            for name, value in meta.items()
        ]
        for tag, text in zip(tags, (source, target), strict=True):
            lines.append(f"      <tuv xml:lang={tag}><seg>{self._xml(text or '')}</seg></tuv>")
        return "\n".join([*lines, "    </tu>\n"])

    def _tags(self, *languages: str | None) -> list[str]:
        return [
            self._attribute((tag or other).replace("_", "-"))
            for tag, other in zip(languages, _UNDETERMINED, strict=True)
        ]

    def _xml(self, text: str) -> str:
        text, count = _NOT_IN_XML.subn(" ", text)
        self._replaced["control character"] += count
        return text.translate(_XML_ESCAPES)

    def _attribute(self, text: str) -> str:
        return '"' + self._xml(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;") + '"'

    def _on_one_line(self, texts: list[str]) -> list[str]:
        joined = "".join(texts)
        if not any(character in joined for character in LINE_SEPARATORS):
            return texts
        return [_LINE_BREAKS.sub(self._in_place_of, text) for text in texts]

    def _in_place_of(self, breaks: re.Match[str]) -> str:
        """A space where line breaks are all that parts two words, and otherwise nothing."""
        text, (start, end) = breaks.string, breaks.span()
        count = len(breaks[0].replace("\r\n", "\n"))
        if start and end < len(text) and not (text[start - 1].isspace() or text[end].isspace()):
            self._replaced["line break"] += count
            return " "
        self._removed_breaks += count
        return ""

    def _names(self) -> list[str]:
        """The column names. Another column that has the name of a side or of a label gets a prefix."""
        names = ["source", "target", *self.label_names]
        for name in self.meta_names:
            while name.lower() in ("source", "target") or name in names:
                name = f"meta_{name}"
            names.append(name)
        return names

    def _columns(self, chunk: Chunk) -> list[Sequence[str | None]]:
        missing = [None] * len(chunk)
        labels = (chunk.labels.get(name, missing) for name in self.label_names)
        return [
            chunk.sources,
            chunk.targets,
            *labels,
            *(chunk.meta.get(name, missing) for name in self.meta_names),
        ]

    def _note_lost_columns(self) -> None:
        if self.meta_names:
            self._notes.append(
                f"Left out the other columns ({', '.join(self.meta_names)}), "
                "which .csv, .jsonl and .parquet keep."
            )


def json_lines(rows: Iterable[Mapping[str, object]]) -> bytes:
    """The rows as JSON Lines in UTF-8, such that every reader finds one row to a line."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    text = "".join(encode(row) + "\n" for row in rows)
    for character, escape in _JSON_ESCAPES.items():
        text = text.replace(character, escape)
    return text.encode()
