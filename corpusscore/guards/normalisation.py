"""The normal forms in which texts are compared: for duplicates, test overlap and copies."""

import re
import unicodedata

from corpusscore.guards.markup import unescaped

_JOINT = re.compile(r"@@ | @(?=[.,-]@ )|(?<= @[.,-])@ ")
_BYTE_PIECES = re.compile(r"(?:<0x[0-9A-F]{2}>)+")


def plain_text(text: str) -> str:
    """The text without the traces of tools: subwords joined, references decoded, and in Unicode's NFKC.

    NFKC and not NFC, since SentencePiece applies it to a test set before it splits it.
    """
    if "▁" in text:
        text = _without_byte_pieces(without_subwords(text))
    return unicodedata.normalize("NFKC", unescaped(without_subwords(text)))


def composed(text: str) -> str:
    """The one form of all texts that Unicode calls canonically equal."""
    return unicodedata.normalize("NFC", text)


def without_subwords(text: str) -> str:
    """The text with its subwords joined again."""
    if "▁" in text:
        return text.replace(" ", "").replace("▁", " ")
    return _JOINT.sub("", text) if "@" in text else text


def _without_byte_pieces(text: str) -> str:
    """The text with characters in place of SentencePiece's pieces for bytes, such as <0xC3><0xA9>."""
    return _BYTE_PIECES.sub(
        lambda pieces: bytes.fromhex(pieces[0].replace("<0x", "").replace(">", "")).decode(errors="replace"),
        text,
    )
