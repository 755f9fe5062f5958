"""Text that is in no language: rules, numbers, dates, addresses, file names, markers and placeholders."""

import re

import numpy as np
from numpy.typing import NDArray

from corpusscore.guards import scan
from corpusscore.guards.addresses import without_addresses
from corpusscore.guards.markup import without_tags
from corpusscore.guards.normalisation import plain_text
from corpusscore.guards.placeholders import without_placeholders

_LETTER = re.compile(r"[^\W\d_]")
# The letters of a time stamp, hashes, other hexadecimal numbers, versions and sizes.
_STAMP = re.compile(
    r"(?<=\d)T(?=\d)|(?<=:\d\d)\s?(?:[AaPp]\.?[Mm]\b\.?\s?)?(?:Z|UTC|GMT|[CEMP]E?[SD]?T)?\b"
    r"|\b(?=[a-fA-F-]{0,40}\d)[0-9a-fA-F]{8,}(?:-[0-9a-fA-F]{4,}){0,4}\b"
    r"|(?:#|\b0x)(?=[a-fA-F]*\d)[0-9a-fA-F]+\b|\bv(?=\d+\.\d)|(?<=\d)x(?=\d)"
)
# File names, markers and dates are made of words, and are language where a translation changes them.
_KEPT_AS_IT_IS = re.compile(
    r"""(?<!\S)(?:
        [\w./\\:~-]{1,200}\.(?i:png|jpe?g|gif|svg|bmp|tiff?|webp|pdf|docx?|xlsx?|pptx?|txt|csv|xml|json|html?|php
            |css|zip|t?gz|bz2|xz|7z|tar|rar|exe|dll|apk|deb|rpm|iso|mp[34]|wav|ogg|flac|avi|mov|mkv|webm
            |heic|ico|od[pst]|rtf|srt|ttf|py|cpp|ini|cfg|conf|log|ya?ml)
        | <[^<>]{1,30}> | \[\[?[\w -]{1,30}\]\]? | \#[A-Z/0]{3,6}[!?]
        | \#?N/A | \\N | NULL | null | NaN | nan | undefined
        | (?:~?/|[A-Z]:\\)[\w.-]+[/\\]\S*
        | [A-Za-z]{1,8}_\d\w* | [A-Z]{1,8}-?\d{5}[\dA-Z-]*
        | (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),?\ )?(?:\d\d?[ -])?
            (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[ -]\d[\d:,]*
    )(?!\S)""",
    re.VERBOSE,
)
_YEAR, _TIME = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)"), re.compile(r"\d:\d\d")
_WORD = re.compile(r"[^\W\d_]{2,}")
# A weekday, a month and an "at", in whatever language.
MAX_DATE_WORDS, MAX_DATE_WORD_LETTERS = 3, 12
# A date and a time, with its zone, take no more words than this.
MAX_STAMP_WORDS = 6


def may_lack_words(side: scan.TextScan) -> NDArray[np.bool_]:
    """True for each text whose letters may all lie in addresses, tags, placeholders or a time stamp."""
    has_codes = side.having(scan.ADDRESS_SIGN | scan.MARKUP_SIGN | scan.PLACEHOLDER_SIGN)
    may_be_stamp = side.having(scan.DIGITS) & (side.spaced_words <= MAX_STAMP_WORDS)
    return np.asarray(has_codes | may_be_stamp | ~side.having(scan.LETTERS))


def is_non_linguistic(source: str, target: str) -> bool:
    """Whether neither side has a word of any language."""
    plain = plain_text(source)
    if source != target and plain.partition(" ")[0].isalpha() and not _KEPT_AS_IT_IS.match(plain):
        return False  # most texts open with a word, which is quicker to see
    words = _words_left(plain)
    if source == target and _YEAR.search(source) and _TIME.search(source):
        names = _WORD.findall(words)
        if len(names) <= MAX_DATE_WORDS and all(len(name) <= MAX_DATE_WORD_LETTERS for name in names):
            return True
    if _LETTER.search(_KEPT_AS_IT_IS.sub(" ", words)):
        return False
    other = _words_left(plain_text(target))
    return _LETTER.findall(words.lower()) == _LETTER.findall(other.lower())


def _words_left(text: str) -> str:
    return _STAMP.sub(" ", without_placeholders(without_addresses(without_tags(text))))
