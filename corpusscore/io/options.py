"""What governs reading: the user's options, and the limits that keep memory bounded.

Each limit is far above real use; docs/inputs.md lists them.
"""

from dataclasses import dataclass, field
from typing import Any

from corpusscore.options import Options, option, repeated

MIB = 1 << 20

# A long chapter of a book has a tenth of this. A longer side is `too_long`, and cut in the table.
MAX_SIDE_CHARACTERS = 1_000_000
# A line, or an XML unit, is held in memory whole up to here.
MAX_RECORD_BYTES = 16 * MIB
# WMT's files and gettext catalogues are held in memory, at several times their size.
MAX_HELD_BYTES = 512 * MIB
# A quote that is still open after so many lines was never meant to hold them.
MAX_LINES_IN_CELL = 1_000
MAX_COLUMNS = 1_000
# The largest public collections have under 3,000.
MAX_LANGUAGE_PAIRS = 10_000
# Inline tags in real translation memories nest less than ten deep.
MAX_XML_DEPTH = 100
# Text compresses 3 to 10 times, and XML up to 50. Small files are let off, since they cannot do harm.
MAX_DECOMPRESSION_RATIO = 500
HARMLESS_BYTES = 128 * MIB

INLINE_CODES = ("keep", "drop")
# No choice for users: the text without codes or spaces in their place, on which older decisions were saved.
CODES_AS_FIRST_READ = "as first read"


@dataclass(frozen=True)
class InputOptions(Options):
    """How to read a corpus. What is None is found from the input."""

    source_column: str | int | None = option(
        "the source's column: a name, or a number from 1",
        "COLUMN",
        heading="input: Each is found from the input where that is unambiguous.",
    )
    target_column: str | int | None = option("the target's column", "COLUMN")
    source_lang: str | None = option("the source's language, such as en, pt-BR or eng_Latn", "TAG")
    target_lang: str | None = option("the target's language", "TAG")
    encoding: str | None = option("for text that is not Unicode, such as cp1252", "NAME")
    quoting: str | None = option(
        "whether a table's cells are quoted as in CSV, or a quote is text", choices=("csv", "none")
    )
    inline_codes: str | None = option(
        "whether the placeholders and tags of TMX and XLIFF are part of the text (default: keep)",
        choices=INLINE_CODES,
    )
    template: tuple[str, ...] = repeated(
        "the wording around each source, such as 'Translate into {language}: {source}'. Add {target} where "
        "one column holds the reply too. '{source}' alone reads each side as it is written",
        "TEXT",
    )
    # No option for users: look for no records and no wording, and give each side as it is written.
    as_written: bool = field(default=False, compare=False, repr=False)

    def describe(self) -> dict[str, Any]:
        """The options that a user can give, as JSON."""
        return {name: getattr(self, name) for name in self.names() if getattr(self, name) != ()}
