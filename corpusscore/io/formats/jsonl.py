"""JSON Lines: an object on each line, flat or with Hugging Face's `translation` object."""

import re
from collections.abc import Iterator, Sequence

from corpusscore.errors import InputError
from corpusscore.io.chunk import Chunk
from corpusscore.io.files import InputFile
from corpusscore.io.formats.json_rows import JsonRows, fields_of
from corpusscore.io.lines import TextFile, open_text
from corpusscore.io.options import InputOptions, Resolved
from corpusscore.io.reader import LineReader

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_DOCUMENT = re.compile(r'\s*(\[\s*)*\{\s*"[^"\t]*"\s*:|\s*\[\s*\[\s*"')
# Not ["Yes", "Ja"], which is a row of JSON Lines even if it is broken.
_ARRAY = re.compile(r'\[(?:\s*(?:[{\]]|\[\s*"|null)| *\n)')


def json_format(text: TextFile) -> str | None:
    """The format: jsonl, json for one array, or None. Raises for other JSON, which would pass for CSV."""
    lines = [line for line in text.sample()[:200] if line.strip()]
    rows = sum(fields_of(line) is not None for line in lines)
    start = "\n".join(lines[:20]).lstrip()
    named = text.file.suffix in _SUFFIXES
    untabbed = 2 * sum("\t" in line.strip() for line in lines) < len(lines)
    is_document = untabbed and (_DOCUMENT.match(start) or (named and start[0] in "[{"))
    if is_document and _ARRAY.match(start) and fields_of(lines[0]) is None:
        return "json"
    if rows and (2 * rows >= len(lines) or (named and fields_of(lines[0]) is not None)):
        return "jsonl"
    if is_document:
        raise InputError(
            f"{text.name} is not JSON Lines, which has one whole object on each line, nor an array. "
            "Convert indented objects with: jq -c . or take an array out of one with: jq .KEY"
        )
    return "jsonl" if rows and named else None


def holds_objects(lines: Sequence[str]) -> bool:
    """Whether most of the first lines of a stream are JSON objects."""
    filled = [line for line in lines[:200] if line.strip()]
    return 2 * sum(line.lstrip()[0] == "{" and fields_of(line) is not None for line in filled) > len(filled)


class JsonLinesReader(LineReader):
    """A pair in each line's object."""

    def __init__(self, file: InputFile, options: InputOptions, resolved: Resolved | None = None) -> None:
        if resolved:
            self.text, self.json = TextFile.restore(file, resolved), JsonRows.restore(resolved)
        else:
            self.text = open_text(file, options.encoding)
            self.json = JsonRows.detect(self.text.sample(), self.text.texts, options, file)
        summary = f"JSON Lines in {self.text.form.encoding.upper()}"
        self.layout = self.json.layout("jsonl", summary, self.text.findings)

    def describe(self) -> Resolved:
        return {"reader": "jsonl", **self.text.form.describe(), **self.json.describe()}

    def rows(self) -> Iterator[Chunk]:
        return self.json.chunks(record for lines in self.text.blocks() for record in lines.with_faults())
