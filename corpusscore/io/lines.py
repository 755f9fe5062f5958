"""A text file's encoding and lines. Lines end at LF, or at CR in a file that has no LF at all."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain, starmap
from typing import IO

import charset_normalizer
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.errors import InputError, UsageError
from corpusscore.io.files import BLOCK_BYTES, InputFile, NoCorpus
from corpusscore.io.options import MAX_HELD_BYTES, MAX_RECORD_BYTES, MAX_SIDE_CHARACTERS, MIB
from corpusscore.io.reading import Reading
from corpusscore.reasons import Fault

# UTF-32 goes before UTF-16, since its BOM begins with that of UTF-16.
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# Where an XML file or a gettext catalogue names its encoding. One that can be read so is not UTF-16.
_DECLARED = re.compile(
    rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf|unicode)([\w.:-]+)|(?:\s*+#[^\r\n]*+)*+\s*+msgid\s*""\s*"""
    rb"""msgstr\s*(?:"[^\r\n]*"\s*)*?"[^\r\n]*?charset=(?!charset|utf)([\w.:-]+)""",
    re.IGNORECASE,
)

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


Line = tuple[str, Fault | None]


@dataclass
class Lines:
    """Consecutive lines without their ends. `faults` holds UNDECODABLE or TOO_LONG, by index."""

    utf8: list[bytes]  # valid, whatever the file's encoding
    faults: dict[int, Fault] = field(default_factory=dict)

    @cached_property
    def texts(self) -> list[str]:
        return list(map(bytes.decode, self.utf8))

    def with_faults(self) -> Iterator[Line]:
        return zip(self.texts, map(self.faults.get, range(len(self))), strict=True)

    def __len__(self) -> int:
        return len(self.utf8)

    def __getitem__(self, span: slice) -> "Lines":
        own = range(len(self))[span]
        return Lines(self.utf8[span], {at - own.start: each for at, each in self.faults.items() if at in own})


@dataclass(frozen=True)
class TextForm:
    """How text lies in bytes: its encoding, byte order mark and line end."""

    encoding: str = "utf-8"
    byte_order_mark: bool = False
    line_end: str = "\n"

    @property
    def bom(self) -> bytes:
        return "\ufeff".encode(self.encoding) if self.byte_order_mark else b""

    @property
    def newline(self) -> bytes:
        return self.line_end.encode(self.encoding)

    @property
    def lossless(self) -> str:
        """The error handler that gives back the very bytes that could not be decoded."""
        return "surrogatepass" if len(self.newline) > 1 else "surrogateescape"

    @property
    def lenient(self) -> str:
        """The error handler that never fails. It is `lossless` where that can be."""
        return "replace" if len(self.newline) > 1 else self.lossless

    def content(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """A file's blocks without the byte order mark."""
        return filter(None, chain([next(blocks, b"")[len(self.bom) :]], blocks))

    def ends(self, data: bytes) -> NDArray[np.int64]:
        """The offset after each line end."""
        width = len(self.newline)
        units = np.frombuffer(data, f"u{width}", len(data) // width)
        return (np.flatnonzero(units == np.frombuffer(self.newline, units.dtype)[0]) + 1) * width

    def last_end(self, data: bytes) -> int:
        return data.rfind(self.newline) + 1 if len(self.newline) == 1 else int(self.ends(data).max(initial=0))

    def split(self, data: bytes) -> list[bytes]:
        """The lines, each with its end."""
        ends = self.ends(data).tolist()
        lines = [data[start:end] for start, end in zip([0, *ends], [*ends, len(data)], strict=True)]
        return lines if lines[-1] else lines[:-1]

    def runs(self, blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
        """A file's whole lines with True, and the start of a line that is over the limit with False."""
        held: list[bytes] = []
        size = 0
        for block in self.content(blocks):
            start, end = 0, self.last_end(block)
            if not end:
                held += [block] * (size <= MAX_RECORD_BYTES)
                size += len(block)
                continue
            if size + end > MAX_RECORD_BYTES and size + self.ends(block)[0] > MAX_RECORD_BYTES:
                yield b"".join(held), False
                held, start = [], int(self.ends(block)[0])
            if start < end:
                yield b"".join([*held, block[start:end]]), True
            held, size = [block[end:]], len(block) - end
        if size:
            yield b"".join(held), size <= MAX_RECORD_BYTES

    def lines(self, data: bytes, whole: bool = True) -> Lines:
        """The lines of one of the `runs`. Bad bytes become U+FFFD, and are a fault of their own line only."""
        if not whole:
            start = data[: 4 * MAX_SIDE_CHARACTERS].decode(self.encoding, "replace")
            return Lines([start[:MAX_SIDE_CHARACTERS].encode()], {0: Fault.TOO_LONG})
        faults = {}
        try:
            data = _validated(data) if self.encoding == "utf-8" else data.decode(self.encoding).encode()
        except (UnicodeError, pa.ArrowInvalid):  # one by one, or half a character could swallow a line end
            raws = [raw.removesuffix(self.newline) for raw in self.split(data)]
            texts = [raw.decode(self.encoding, "replace") for raw in raws]
            for at, text in enumerate(texts):
                if "\ufffd" in text and text.encode(self.encoding, "replace") != raws[at]:
                    faults[at] = Fault.UNDECODABLE
            data = self.line_end.join([*texts, ""]).encode()
        lines = (data.replace(b"\r\n", b"\n") if b"\r" in data else data).split(self.line_end.encode())
        if last := lines.pop():
            lines.append(last.removesuffix(b"\r"))
        if codecs.BOM_UTF8[0] in data:  # files joined by `cat` keep each part's mark
            lines = [line.removeprefix(codecs.BOM_UTF8) for line in lines]
        return Lines(lines, faults)


def _validated(data: bytes) -> bytes:
    """The data, if it is UTF-8. Arrow tells that ten times faster than Python decodes it."""
    ends = pa.py_buffer(np.array([0, len(data)], np.int32))
    pa.Array.from_buffers(pa.string(), 1, [None, ends, pa.py_buffer(data)]).validate(full=True)
    return data


@dataclass(frozen=True)
class TextFile:
    """A file whose form is known, read as lines or as characters."""

    file: InputFile
    form: TextForm

    @property
    def name(self) -> str:
        return self.file.name

    def runs(self) -> Iterator[tuple[bytes, bool]]:
        return self.form.runs(self.file.blocks())

    def blocks(self) -> Iterator[Lines]:
        """The lines, about a megabyte at a time. Of one over `MAX_RECORD_BYTES`, only the start."""
        return starmap(self.form.lines, self.runs())

    def lines(self) -> Iterator[Line]:
        return chain.from_iterable(map(Lines.with_faults, self.blocks()))

    def start(self) -> str:
        """The first megabyte, by which to tell a format."""
        return self.file.head()[len(self.form.bom) :].decode(self.form.encoding, "replace")

    def decoded(self) -> Iterator[str]:
        """The characters, a block at a time, from which `encoded` gives the very bytes again."""
        try:
            yield from codecs.iterdecode(
                self.form.content(self.file.blocks()), self.form.encoding, self.form.lossless
            )
        except UnicodeError as error:
            cause = f"is cut short, or is not {self.form.encoding} ({error})"
            raise InputError(f"{self.name} {cause}; see --encoding.") from None

    def encoded(self, text: str) -> bytes:
        return text.encode(self.form.encoding, self.form.lossless)

    def whole(self) -> str:
        """All the characters, for a format that is read whole."""
        if any(size > MAX_HELD_BYTES for size in accumulate(map(len, self.file.blocks()))):
            raise InputError(
                f"{self.name} is over the limit of {MAX_HELD_BYTES // MIB} MiB for its format, which is read "
                "whole. Split it, and give the folder."
            )
        return "".join(self.decoded())

    def count(self) -> int:
        return sum(
            len(self.form.ends(data)) + (self.form.last_end(data) < len(data)) for data, _ in self.runs()
        )

    def sample(self) -> list[str]:
        """The first lines, on which a table's layout is judged."""
        texts, size = [], 0
        for text, _ in self.lines():
            if size + len(text) > _SAMPLE_CHARACTERS and len(text) > 2 * MAX_SIDE_CHARACTERS:
                text = text[:MAX_SIDE_CHARACTERS] + text[-MAX_SIDE_CHARACTERS:]  # with its closing quote
            texts.append(text)
            size += len(text)
            if len(texts) == SAMPLE_LINES or size > 2 * _SAMPLE_CHARACTERS:
                break
        return texts

    def copy(
        self, keep: NDArray[np.bool_], sink: IO[bytes], *, first: bool = True, last: bool = True
    ) -> None:
        """Write the kept lines byte for byte. Unless `first` and `last`, other files' lines surround them."""
        if first:
            sink.write(self.form.bom)
        padded, line, open_line = np.append(keep, False), 0, False
        for block in self.form.content(self.file.blocks()):
            ends = self.form.ends(block)
            if line + len(ends) > len(keep):
                raise changed_while_read(self.name)
            turns = np.flatnonzero(np.diff(padded[line : line + len(ends) + 1], prepend=False, append=False))
            spans = np.concatenate([[0], ends, [len(block)]])[turns].reshape(-1, 2).tolist()
            sink.write(b"".join([block[start:stop] for start, stop in spans]))
            line, open_line = line + len(ends), len(block) not in ends[-1:]
        if line + open_line != len(keep):
            raise changed_while_read(self.name)
        if open_line and keep[-1] and not last:
            sink.write(self.form.newline)


def open_text(file: InputFile, reading: Reading) -> TextFile:
    """The file as text, with its encoding and line end found from its start."""

    def guess() -> TextForm:
        form = find_form(file.name, head := file.head(), reading.options.encoding)
        old_mac, start = replace(form, line_end="\r"), head[len(form.bom) :]
        feeds, returns = len(form.ends(start)), len(old_mac.ends(start))
        if returns and not feeds and not any(map(form.last_end, form.content(file.blocks()))):
            return old_mac
        if returns > _MOSTLY_CR * max(feeds, 1):
            reading.note(
                "line_ends",
                f"{file.name} has far more CR than LF characters. Lines were ended at LF only; "
                "if CR is meant to end them, convert it with tr '\\r' '\\n'.",
            )
        return form

    return TextFile(file, reading.settle(TextForm, guess))


def find_form(name: str, head: bytes, given: str | None) -> TextForm:
    """The encoding of the file `name`, which starts with `head`. Raises for one that is no text in it.

    A BOM decides, then the `given` or declared encoding, and then charset-normalizer among Unicode's.
    """
    if not given and (declared := _DECLARED.match(head)):
        given = known_encoding((declared[1] or declared[2]).decode(), name)
    encoding = known_encoding(given or "utf-8")
    if marked := [each for each in _UNICODE if head.startswith("\ufeff".encode(each))]:
        return TextForm(marked[0], byte_order_mark=True)
    # Text has a line end, so the encodings without one in it are ruled out.
    wide = [each for each in _UNICODE[1:] if any(end.encode(each) in head for end in "\n\r")]
    if encoding in wide:
        return TextForm(encoding)
    found = wide and charset_normalizer.from_bytes(head, cp_isolation=["utf-8", *wide]).best()
    if found and found.encoding != "utf_8" and head.count(0) > 1:
        return TextForm(known_encoding(found.encoding))
    _refuse_binary(name, head)
    lines = head.splitlines()[: None if len(head) < BLOCK_BYTES else -1]  # the last may be cut
    bad = [at + 1 for at in TextForm().lines(b"\n".join(lines)).faults]
    half = sum(not line.isascii() for line in lines) / 2
    if not given and len(bad) > max(half, 2 + len(lines) / 50):
        raise (NoCorpus if b"\0" in head else InputError)(
            f"{name} is not UTF-8: {len(bad):,} of its first {len(lines):,} lines cannot be decoded, "
            f"starting with line {bad[0]}. Name its encoding, such as --encoding cp1252 (Latin-1), "
            "cp1251, gb18030, shift_jis or utf-16-le; or --encoding utf-8 to flag those lines."
        )
    # The given encoding may be meant for the other side of a corpus, so it is not forced on UTF-8.
    return TextForm("utf-8" if len(bad) < half or encoding.startswith("utf") else encoding)


def known_encoding(name: str, declared_by: str = "") -> str:
    """The canonical name of an encoding in which a line end can be found without decoding."""
    try:
        encoding = codecs.lookup(name).name.removesuffix("-sig")
        plain = "\r\n\\n+".encode(encoding) == b"\r\n\\n+" and encoding not in ("idna", "raw-unicode-escape")
    except (LookupError, ValueError):
        if declared_by:
            raise InputError(
                f"{declared_by} declares the unknown encoding {name}. Give --encoding."
            ) from None
        raise UsageError(
            f"--encoding {name} is unknown. Examples: utf-8, cp1252, latin-1, shift_jis."
        ) from None
    if not plain and not encoding.startswith(("utf-16", "utf-32")):
        raise UsageError(
            f"--encoding {name} cannot be read line by line. Convert the file to UTF-8 with iconv."
        )
    return encoding


def _refuse_binary(name: str, head: bytes) -> None:
    """Raise for a file that is known by its first bytes to be no text."""
    for magic, what in _NOT_TEXT.items():
        if re.match(magic, head):
            raise NoCorpus(f"{name} cannot be read as a corpus: it is {what}.")
    start = head[:_BINARY_SAMPLE_BYTES]
    runs = _CONTROL_RUN.findall(start)
    if len(runs) * _BINARY_BYTES_PER_RUN > max(len(start), _TOO_FEW_BYTES) and (
        len(set(b"".join(runs))) >= _BINARY_KINDS or b"\0\n\0" in start
    ):
        raise NoCorpus(
            f"{name} cannot be read as a corpus: it is binary, or UTF-16 without a byte order mark. "
            "For that, give --encoding utf-16-le or utf-16-be."
        )


def changed_while_read(name: str) -> InputError:
    return InputError(f"{name} changed while it was being read. Run the command again once it is at rest.")
