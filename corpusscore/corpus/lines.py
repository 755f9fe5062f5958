"""One file's lines, raw and decoded. They end at LF, or at CR in a file that has no LF at all."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from corpusscore.corpus.decoding import Lines, TextForm, find_form, review_encoding
from corpusscore.corpus.files import InputFile
from corpusscore.corpus.limits import MAX_RECORD_BYTES, MAX_SIDE_CHARACTERS, MIB
from corpusscore.errors import InputError
from corpusscore.findings import Finding
from corpusscore.reasons import Fault

# What a table's layout is judged on.
SAMPLE_LINES = 2_000
_SAMPLE_CHARACTERS = 4 * MIB
# With so many lone CRs for each LF, it is the CRs that were meant to end the lines.
_MOSTLY_CR = 10

_NOT_TEXT = {
    rb"(?s).{257}ustar(\x0000|  \x00)": "a tar archive. Unpack it first",
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18": "a 7z, RAR or LZ4 archive. Unpack it first",
    rb"\x1f\x8b\x08|\xfd7zXZ\x00|\x28\xb5\x2f\xfd|BZh\d1AY&SY": "compressed twice. Unpack it first",
    rb"PK\x03\x04": "a zip or an xlsx workbook. Give it alone, with no further compression",
    rb"PAR1\x15": "a Parquet file. Give it alone, with no further compression",
    rb"\xd0\xcf\x11\xe0\xa1\xb1": "an old or password-protected Office file. Save it as xlsx or CSV",
    rb"ARROW1\x00|\xff\xff\xff\xff..\x00\x00": "an Arrow file. Save it as Parquet",
    rb"version https://git-lfs\.": "a Git LFS pointer. Fetch the file with git lfs pull",
    rb"%PDF-\d\.\d[\r\n]|\x89PNG\r\n|\xff\xd8\xff[\xe0\xe1]|SQLite format 3": "a PDF, picture or database",
}


@dataclass(frozen=True)
class TextFile:
    file: InputFile
    form: TextForm
    findings: tuple[Finding, ...] = ()

    @property
    def name(self) -> str:
        return self.file.name

    def blocks(self) -> Iterator[Lines]:
        """The lines, about a megabyte at a time. Of one over `MAX_RECORD_BYTES`, only the start."""
        for data, whole in runs_of_lines(self.form.content(self.file.blocks()), self.form):
            yield self.form.decode(data) if whole else start_of_line(data, self.form)

    def texts(self) -> Iterator[str]:
        for lines in self.blocks():
            yield from lines.texts

    def count(self) -> int:
        count, open_line = 0, False
        for block in self.form.content(self.file.blocks()):
            ends = self.form.ends(block)
            count, open_line = count + len(ends), len(block) not in ends[-1:]
        return count + open_line

    def sample(self) -> list[str]:
        texts, size = [], 0
        for text in self.texts():
            if size + len(text) > _SAMPLE_CHARACTERS and len(text) > 2 * MAX_SIDE_CHARACTERS:
                text = text[:MAX_SIDE_CHARACTERS] + text[-MAX_SIDE_CHARACTERS:]  # with its closing quote
            texts.append(text)
            size += len(text)
            if len(texts) == SAMPLE_LINES or size > 2 * _SAMPLE_CHARACTERS:
                break
        return texts

    def copy(
        self,
        keep: NDArray[np.bool_],
        sink: IO[bytes],
        *,
        first: bool = True,
        last: bool = True,
        joins: NDArray[np.bool_] | None = None,
    ) -> None:
        """Write the kept lines byte for byte. Where `joins` is true, a space stands for the line's end.

        `first` and `last` are false where other files' lines come before or after these.
        """
        if first:
            sink.write(self.form.mark)
        padded, line, open_line = np.append(keep, False), 0, False
        blocks = self.form.content(self.file.blocks())
        for block in blocks if joins is None else _with_whole_crlf(blocks, self.form):
            ends = self.form.ends(block)
            if line + len(ends) > len(keep):
                raise changed_while_read(self.name)
            lengths = np.diff(ends, prepend=0, append=len(block))
            kept = np.repeat(padded[line : line + len(lengths)], lengths)
            data = np.frombuffer(block, np.uint8)
            if joins is not None:
                data = self._joined(block, ends[joins[line : line + len(ends)]].tolist(), kept)
            sink.write(data[kept].tobytes())
            line, open_line = line + len(ends), bool(lengths[-1])
        if line + open_line != len(keep):
            raise changed_while_read(self.name)
        if open_line and keep[-1] and not last:
            sink.write(self.form.newline)

    def _joined(self, block: bytes, ends: list[int], kept: NDArray[np.bool_]) -> NDArray[np.uint8]:
        """The block with a space for each of these line ends. The CR of a CRLF is struck from `kept`."""
        space, carriage_return = (character.encode(self.form.encoding) for character in " \r")
        joined, width = bytearray(block), len(space)
        for end in ends:
            joined[end - width : end] = space
            if self.form.line_end == "\n" and block.endswith(carriage_return, 0, end - width):
                kept[end - 2 * width : end - width] = False
        return np.frombuffer(joined, np.uint8)


def open_text(file: InputFile | Path, encoding: str | None = None) -> TextFile:
    if isinstance(file, Path):
        file = InputFile(file, str(file), str(file))
    head = file.head()
    refuse_binary(file.name, head)
    form = find_form(head, encoding)
    findings = review_encoding(file.name, head, form, encoding)
    old_mac = form.ending_in_cr()
    start = head[len(form.mark) :]
    feeds, returns = len(form.ends(start)), len(old_mac.ends(start))
    if returns and not feeds and not any(map(form.last_end, form.content(file.blocks()))):
        form = old_mac
    elif returns > _MOSTLY_CR * max(feeds, 1):
        message = (
            f"{file.name} has far more CR than LF characters. Lines were ended at LF only; "
            "if CR is meant to end them, convert it with tr '\\r' '\\n'."
        )
        findings.append(Finding("line_ends", message))
    return TextFile(file, form, tuple(findings))


def refuse_binary(name: str, head: bytes) -> None:
    for magic, what in _NOT_TEXT.items():
        if re.match(magic, head):
            raise InputError(f"{name} cannot be read as a corpus: it is {what}.")


def changed_while_read(name: str) -> InputError:
    return InputError(f"{name} changed while it was being read. Run the command again once it is at rest.")


def runs_of_lines(blocks: Iterable[bytes], form: TextForm) -> Iterator[tuple[bytes, bool]]:
    """Yield whole lines with True, and the start of a line that is over the limit with False."""
    held: list[bytes] = []
    size = 0
    for block in blocks:
        start, end = 0, form.last_end(block)
        if not end:
            held += [block] * (size <= MAX_RECORD_BYTES)
            size += len(block)
            continue
        if size + end > MAX_RECORD_BYTES and size + form.ends(block)[0] > MAX_RECORD_BYTES:
            yield b"".join(held), False
            held, start = [], int(form.ends(block)[0])
        if start < end:
            yield b"".join([*held, block[start:end]]), True
        held, size = [block[end:]], len(block) - end
    if size:
        yield b"".join(held), size <= MAX_RECORD_BYTES


def start_of_line(data: bytes, form: TextForm) -> Lines:
    text = data[: 4 * MAX_SIDE_CHARACTERS].decode(form.encoding, "replace")
    return Lines([text[:MAX_SIDE_CHARACTERS]], {0: Fault.TOO_LONG})


def _with_whole_crlf(blocks: Iterable[bytes], form: TextForm) -> Iterator[bytes]:
    carriage_return, held = "\r".encode(form.encoding), b""
    for block in blocks:
        block, held = held + block, carriage_return if block.endswith(carriage_return) else b""
        if whole := block.removesuffix(held):
            yield whole
    if held:
        yield held
