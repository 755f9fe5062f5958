"""The characters of a file that is not read line by line, and the encoding that it declares."""

import codecs
import re
from collections.abc import Iterator

from corpusscore.errors import InputError, UsageError
from corpusscore.io.files import InputFile
from corpusscore.io.lines import TextForm, find_form, known_encoding, review_encoding
from corpusscore.io.options import Resolved

_XML_DECLARATION = re.compile(rb"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")


class DecodedText:
    """A file's characters, from which its very bytes can be written again.

    `declaration` finds the name of the encoding in the file's start.
    """

    def __init__(
        self,
        file: InputFile,
        encoding: str | None,
        resolved: Resolved | None,
        declaration: re.Pattern[bytes] = _XML_DECLARATION,
    ) -> None:
        self.file = file
        if resolved:
            self.form, findings = TextForm.restore(resolved), []
        else:
            head = file.head()
            self.form = find_form(head, encoding or _declared(file, declaration.search(head)))
            findings = review_encoding(file.name, head, self.form, encoding)
        self.findings = tuple(findings)

    def decoded(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.form.encoding)(self.form.lossless)
        try:
            yield from map(decoder.decode, self.form.content(self.file.blocks()))
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            message = (
                f"{self.file.name} is cut short, or is not {self.form.encoding} ({error}); see --encoding."
            )
            raise InputError(message) from None

    def whole(self) -> str:
        self.file.require_holdable()
        return "".join(self.decoded())

    def encoded(self, text: str) -> bytes:
        return text.encode(self.form.encoding, self.form.lossless)


def _declared(file: InputFile, declaration: re.Match[bytes] | None) -> str | None:
    # Readable as ASCII, so whatever it says it is not UTF-16: an editor saved it anew.
    if not declaration or declaration[1].lower().startswith((b"utf", b"unicode")):
        return None
    name = declaration[1].decode()
    try:
        return known_encoding(name)
    except UsageError:
        raise InputError(f"{file.name} declares the unknown encoding {name}. Give --encoding.") from None
