"""The normal forms in which texts are compared: for duplicates, test overlap and copies."""

import unicodedata

from corpusscore.guards.markup import unescaped
from corpusscore.guards.preprocessing import without_byte_pieces, without_subwords


def plain_text(text: str) -> str:
    """The text without the traces of tools: subwords joined, references decoded, and in Unicode's NFKC.

    NFKC and not NFC, since SentencePiece applies it to a test set before it splits it.
    """
    if "▁" in text:
        text = without_byte_pieces(without_subwords(text))
    return unicodedata.normalize("NFKC", unescaped(without_subwords(text)))


def composed(text: str) -> str:
    """The one form of all texts that Unicode calls canonically equal."""
    return unicodedata.normalize("NFC", text)
