"""A text file's encoding and lines. Lines end at LF, or at CR in a file that has no LF at all."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.io.files import BLOCK_BYTES, InputFile
from corpusscore.io.options import MAX_RECORD_BYTES, MAX_SIDE_CHARACTERS, MIB, Resolved
from corpusscore.reasons import Fault

SURROGATE = re.compile("[\ud800-\udfff]")

# UTF-32 goes first, since its BOM begins with that of UTF-16.
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# With no more zero bytes than this, a few lines of UTF-8 could pass for Chinese in UTF-16.
_STRAY_NULS = 3
# A file is in another encoding, and not UTF-8 with a few faults, when its undecodable lines outnumber those
# that are valid and not ASCII so many times, and are more than a few and this share.
_OVERWHELMING, _FEW_LINES, _THROUGHOUT = 10, 2, 0.02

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
    rb"\xde\x12\x04\x95|\x95\x04\x12\xde": "a binary gettext catalogue. Give its .po file, or run msgunfmt",
    rb"\x80[\x02\x03][\]}c(]|\x80[\x04\x05]\x95|\x93NUMPY": "a binary pickle or array. Save it as text",
}
# Any other file is binary if its start has a run of control characters for every so many bytes, of so many
# kinds or with NULs around a line end. Text has few kinds, and a crash leaves one long run of zeros.
_CONTROL_RUN = re.compile(rb"[\x00-\x08\x0e-\x1f]+")
_BINARY_KINDS, _BINARY_BYTES_PER_RUN = 8, 25
_BINARY_SAMPLE_BYTES, _TOO_FEW_BYTES = 65_536, 512


@dataclass
class Lines:
    """Consecutive lines without their ends. `faults` holds UNDECODABLE or TOO_LONG, by index."""

    texts: list[str]
    faults: dict[int, Fault] = field(default_factory=dict)

    def with_faults(self) -> Iterator[tuple[str, Fault | None]]:
        return zip(self.texts, map(self.faults.get, range(len(self.texts))), strict=True)

    def after(self, count: int) -> "Lines":
        return Lines(
            self.texts[count:], {at - count: fault for at, fault in self.faults.items() if at >= count}
        )


@dataclass(frozen=True)
class TextForm:
    """How text lies in bytes: its encoding, byte order mark and line end."""

    encoding: str = "utf-8"
    bom: bytes = b""
    line_end: str = "\n"

    def describe(self) -> Resolved:
        return {"encoding": self.encoding, "byte_order_mark": bool(self.bom), "line_end": self.line_end}

    @classmethod
    def restore(cls, resolved: Resolved) -> "TextForm":
        bom = "\ufeff".encode(resolved["encoding"]) if resolved["byte_order_mark"] else b""
        return cls(resolved["encoding"], bom, resolved["line_end"])

    @property
    def newline(self) -> bytes:
        return self.line_end.encode(self.encoding)

    @property
    def lossless(self) -> str:
        """The error handler that gives back the very bytes that could not be decoded."""
        return "surrogatepass" if len(self.newline) > 1 else "surrogateescape"

    def ending_in_cr(self) -> "TextForm":
        return TextForm(self.encoding, self.bom, "\r")

    def content(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """The blocks without the byte order mark, and cut between code units."""
        width, skip, rest = len(self.newline), len(self.bom), b""
        for block in blocks:
            block, skip = rest + block[skip:], 0
            whole = len(block) - len(block) % width
            block, rest = block[:whole], block[whole:]
            if block:
                yield block
        if rest:
            yield rest

    def ends(self, data: bytes) -> NDArray[np.int64]:
        """The offset after each line end."""
        width = len(self.newline)
        units = np.frombuffer(data, f"u{width}", len(data) // width)
        return (np.flatnonzero(units == np.frombuffer(self.newline, units.dtype)[0]) + 1) * width

    def last_end(self, data: bytes) -> int:
        if len(self.newline) == 1:
            return data.rfind(self.newline) + 1
        return int(self.ends(data).max(initial=0))

    def split(self, data: bytes) -> list[bytes]:
        """The lines, each with its end."""
        ends = self.ends(data).tolist()
        lines = [data[start:end] for start, end in zip([0, *ends], [*ends, len(data)], strict=True)]
        return lines if lines[-1] else lines[:-1]

    def decode(self, data: bytes) -> Lines:
        """Decode whole lines at once, or one by one if there is a fault, which then stays in its line."""
        try:
            text = data.decode(self.encoding)
        except UnicodeError:
            return self._decode_each(data)
        texts = (text.replace("\r\n", "\n") if "\r" in text else text).split(self.line_end)
        if last := texts.pop():
            texts.append(last.removesuffix("\r"))
        if "\ufeff" in text:  # files joined by `cat` keep each part's mark
            texts = [line.removeprefix("\ufeff") for line in texts]
        return Lines(texts)

    def _decode_each(self, data: bytes) -> Lines:
        lines, newline = Lines([]), self.newline
        ended = self.last_end(data) == len(data)
        raws = self.split(data)
        for index, raw in enumerate(raws):
            content = raw[: -len(newline)] if ended or index < len(raws) - 1 else raw
            try:
                text = content.decode(self.encoding)
            except UnicodeError:
                text = content.decode(self.encoding, "replace")
                lines.faults[index] = Fault.UNDECODABLE
            lines.texts.append(text.removesuffix("\r").removeprefix("\ufeff"))
        return lines


@dataclass(frozen=True)
class TextFile:
    """A file whose form is known, read as lines."""

    file: InputFile
    form: TextForm
    findings: tuple[Finding, ...] = ()

    @classmethod
    def restore(cls, file: InputFile, resolved: Resolved) -> "TextFile":
        return cls(file, TextForm.restore(resolved))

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
        """The first lines, on which a table's layout is judged."""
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
            sink.write(self.form.bom)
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


def open_text(file: InputFile, encoding: str | None = None) -> TextFile:
    """The file as lines, with its encoding and line end found from its start."""
    head = file.head()
    form = find_form(head, encoding)
    refuse_binary(file.name, head, form)
    findings = review_encoding(file.name, head, form, encoding)
    old_mac = form.ending_in_cr()
    start = head[len(form.bom) :]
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


def start_of(file: InputFile, encoding: str | None) -> str:
    """The first megabyte as text, by which to tell a format."""
    head = file.head()
    form = find_form(head, encoding)
    return head[len(form.bom) :].decode(form.encoding, "replace")


def find_form(head: bytes, given: str | None) -> TextForm:
    """The encoding of a file that starts with `head`: its BOM's, the `given` one, or one of Unicode's.

    `given` may be meant for the other side of a corpus, so it is not forced on text in UTF-8.
    """
    encoding = known_encoding(given or "utf-8")
    for name in ("utf-8", *_WIDE_ENCODINGS):
        if head.startswith(bom := "\ufeff".encode(name)):
            return TextForm(name, bom)
    if given and not encoding.startswith(("utf-16", "utf-32")):
        bad, valid, _ = _count_lines(head)
        return TextForm("utf-8" if valid > len(bad) else encoding)
    wide = [name for name in _WIDE_ENCODINGS if name.startswith(encoding if given else "")]
    wide = [name for name in wide if _fits_line_ends(name, head)]
    if wide and encoding not in wide:
        found = charset_normalizer.from_bytes(head, cp_isolation=["utf-8", *wide], preemptive_behaviour=False)
        return TextForm(known_encoding(match.encoding) if (match := found.best()) else "utf-8")
    return TextForm(encoding if wide else "utf-8")


def _fits_line_ends(encoding: str, head: bytes) -> bool:
    """Whether the zero bytes of this wide encoding stand beside a line end, if there is one."""
    ends = [end.encode(encoding) for end in "\n\r"]
    return head.count(0) > _STRAY_NULS and (b"\n" not in head or any(end in head for end in ends))


def known_encoding(name: str) -> str:
    """The canonical name of an encoding in which a line end can be found without decoding."""
    try:
        encoding = codecs.lookup(name).name.removesuffix("-sig")
        plain = "\r\n\\n+".encode(encoding) == b"\r\n\\n+" and encoding not in ("idna", "raw-unicode-escape")
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding {name} is unknown. Examples: utf-8, cp1252, latin-1, shift_jis."
        ) from None
    if not plain and not encoding.startswith(("utf-16", "utf-32")):
        raise UsageError(
            f"--encoding {name} cannot be read line by line. Convert the file to UTF-8 with iconv."
        )
    return encoding


def review_encoding(name: str, head: bytes, form: TextForm, given: str | None) -> list[Finding]:
    """Refuse a file that was taken for UTF-8 and is something else throughout."""
    if form.encoding != "utf-8" or form.bom:
        return []
    if given:
        if known_encoding(given) == "utf-8":
            return []
        return [Finding("encoding", f"{name} is UTF-8, so it was read as that and not as {given}.")]
    bad, valid, total = _count_lines(head)
    if len(bad) < 2 or len(bad) < _OVERWHELMING * valid:
        return []
    seen = f"{len(bad):,} of its first {total:,} lines cannot be decoded, starting with line {bad[0]}"
    remedy = "Name its encoding, such as --encoding cp1252 (Latin-1), cp1251, gb18030, shift_jis or utf-16-le"
    if len(bad) > _FEW_LINES + _THROUGHOUT * total:
        raise InputError(f"{name} is not UTF-8: {seen}. {remedy}; or --encoding utf-8 to flag those lines.")
    return [Finding("encoding", f"{name} may not be UTF-8: {seen}. {remedy}.")]


def _count_lines(head: bytes) -> tuple[list[int], int, int]:
    """The numbers of the lines that are not UTF-8; how many are UTF-8 beyond ASCII; how many there are."""
    lines = head.rstrip(b"\r\n").split(b"\n" if b"\n" in head else b"\r")
    bad, valid, whole = [], 0, len(head) < BLOCK_BYTES
    for number, line in enumerate(lines, 1):
        if not line.isascii():
            try:  # the head may end inside a character
                valid += not codecs.utf_8_decode(line, "strict", number < len(lines) or whole)[0].isascii()
            except UnicodeError:
                bad.append(number)
    return bad, valid, len(lines)


def refuse_binary(name: str, head: bytes, form: TextForm) -> None:
    """Raise for a file that is known by its first bytes to be no text."""
    for magic, what in _NOT_TEXT.items():
        if re.match(magic, head):
            raise InputError(f"{name} cannot be read as a corpus: it is {what}.")
    start = head[:_BINARY_SAMPLE_BYTES]
    runs = _CONTROL_RUN.findall(start) if len(form.newline) == 1 else []
    if len(runs) * _BINARY_BYTES_PER_RUN > max(len(start), _TOO_FEW_BYTES) and (
        len(set(b"".join(runs))) >= _BINARY_KINDS or b"\0\n\0" in start
    ):
        raise InputError(
            f"{name} cannot be read as a corpus: it is binary, or UTF-16 without a byte order mark. "
            "For that, give --encoding utf-16-le or utf-16-be."
        )


def runs_of_lines(blocks: Iterable[bytes], form: TextForm) -> Iterator[tuple[bytes, bool]]:
    """Yield whole lines with True, and the start of a line that is over the limit with False."""
    held: list[bytes] = []
    size = 0
    for block in blocks:
        start, end = 0, form.last_end(block)
        if not end:
            if size <= MAX_RECORD_BYTES:
                held.append(block)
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
    """What stands for a line that is too long to hold."""
    text = data[: 4 * MAX_SIDE_CHARACTERS].decode(form.encoding, "replace")
    return Lines([text[:MAX_SIDE_CHARACTERS]], {0: Fault.TOO_LONG})


def changed_while_read(name: str) -> InputError:
    return InputError(f"{name} changed while it was being read. Run the command again once it is at rest.")


def _with_whole_crlf(blocks: Iterable[bytes], form: TextForm) -> Iterator[bytes]:
    carriage_return, held = "\r".encode(form.encoding), b""
    for block in blocks:
        block, held = held + block, carriage_return if block.endswith(carriage_return) else b""
        if whole := block.removesuffix(held):
            yield whole
    if held:
        yield held
