"""URLs and e-mail addresses, and whether both sides point to the same place."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple, Self
from urllib.parse import unquote

from corpusscore.guards.mismatch import NO_MISMATCH, Mismatch
from corpusscore.io.languages import language_tag

_COUNTRIES = (
    "at|au|br|ca|ch|cn|cz|de|dk|es|fi|fr|gb|gr|hu|ie|it|jp|kr|mx|nl|no|nz|pl|pt|ro|ru|se|tr|tw|ua|uk|us|za"
)
# A host without a scheme or www. must end in one of these, or "main.py" and "end.Next" would be hosts.
_DOMAINS = (
    "com|org|net|edu|gov|int|info|biz|app|dev|shop|store|online|site|blog|xyz|example|io|eu|tv|" + _COUNTRIES
)
# These belong to countries, and say nothing of a site's language.
_WORLDWIDE = ("ai", "cc", "co", "fm", "io", "ly", "me", "tv")
_HOST = r"(?:[A-Za-z0-9À-ÖØ-öø-ɏ-]{1,63}+\.){1,8}"
# Up to a space or a quote, and not into a script that sets no space after an address.
_PATH = r"""[^\s<>"'`|{}\[\]()\\«»\u0e00-\u17ff\u2010-\u206f\u3000-\ud7ff\uff00-\uffef]"""
_ADDRESS = re.compile(
    rf"""(?<![A-Za-z0-9_.+@-])(?:
        (?P<certain>(?i:https?|ftps?)://{_PATH}+
        | [A-Za-z0-9_.+-]{{1,64}}+@{_HOST}[A-Za-z]{{2,24}}
        | (?i:www)\.{_HOST}[A-Za-z]{{2,24}}(?:[/?]{_PATH}*)?)
        | {_HOST}(?:{_DOMAINS})(?![A-Za-z0-9])(?:/{_PATH}*)?
        | {_HOST}(?<=[a-z0-9]{{3}}\.)[a-z]{{2}}/{_PATH}+)""",
    re.VERBOSE,
)
_JOINT = re.compile(r"[.:](?:[A-Za-z]{2}|//)")  # every address has one, and it is far quicker to seek
_PREFIX = re.compile(r"^(?:[a-z]+://)?(?:www\.)?")
_ACCENT = re.compile("[\u0300-\u036f]")
_PUNCTUATION = ".,;:!?/،؛؟।"
_PART = re.compile(r"[^/.?&=#]+")
_LOCALE = re.compile(rf"[a-z]{{2}}[-_][a-z]{{2}}|{_COUNTRIES}")
_LANGUAGE_AT_THE_END = re.compile(r"(?<=\w{3})[-_]([a-z]{2})(?=\.[a-z]{3,4}\b|$)")  # index_de.htm
# Hungarian and Finnish join an ending or a noun to a host.
_JOINED_WORD = re.compile(r"^([^/]+\.[a-z]+)-[^\W\d]+$")
_LANGUAGE_KEYS = ("hl", "lang", "language", "locale")
# Matching them is quadratic, and a side with more is a list of links.
MAX_ADDRESSES = 20


def address_mismatch(source: str, target: str) -> Mismatch:
    """The addresses that a side has lost or changed. The same site in another language is no change."""
    found = [list(_ADDRESS.finditer(text)) if _JOINT.search(text) else [] for text in (source, target)]
    if not any(found):
        return NO_MISMATCH
    sources, targets = ({_normal(address[0]): address for address in side[:MAX_ADDRESSES]} for side in found)
    left = [
        [address for key, address in side.items() if not _is_kept(key, side, others, other_text)]
        for side, others, other_text in ((sources, targets, target), (targets, sources, source))
    ]
    # A bare host may be a firm's name, which a translation is free to shorten.
    if not all(left) and not any(address["certain"] for side in left for address in side):
        return NO_MISMATCH
    return Mismatch(*([address[0].rstrip(_PUNCTUATION) for address in side] for side in left))


def without_addresses(text: str) -> str:
    """The text with a space in place of each address."""
    return _ADDRESS.sub(" ", text) if _JOINT.search(text) else text


def _normal(address: str) -> str:
    """The address without its scheme, case, escapes and accents, or a word that is joined to it."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFD", unquote(address).lower().replace("&amp;", "&")))
    return _JOINED_WORD.sub(r"\1", _PREFIX.sub("", plain).rstrip(_PUNCTUATION))


def _is_kept(address: str, own: Collection[str], others: Collection[str], other_text: str) -> bool:
    """Whether the other side has this address: as it is, for its own language, or cut up by spaces."""
    if address in others or any(_is_localised(address, other) for other in others if other not in own):
        return True
    is_part_of_another = any(address in other for other in others)
    return not is_part_of_another and address in other_text.lower().replace(" ", "")


class _Parts(NamedTuple):
    """An address, taken apart."""

    site: list[str]  # the labels of the host, without its last and any that names a language
    domain: str
    locale: list[str]  # the parts of the host and the path that name a language
    path: list[str]  # of each other part of the path, its digits

    @classmethod
    def of(cls, address: str) -> Self:
        host, path = re.split(r"[/?#]|$", address, maxsplit=1)
        *labels, domain = re.sub(r"\.com?(?=\.[a-z]{2}$)", "", host).split(".")
        parts = _PART.findall(_LANGUAGE_AT_THE_END.sub(r"/\1", path))
        locale = list(filter(_names_a_language, [*labels[:-1], *parts]))
        site = [label for label in labels[:-1] if label not in locale] + labels[-1:]
        digits = [re.sub(r"\D", "", part) for part in parts if part not in (*locale, *_LANGUAGE_KEYS)]
        return cls(site, domain, locale, digits)


def _is_localised(address: str, other_address: str) -> bool:
    """Whether these are one page for two languages or countries. The words of its path may be translated."""
    one, other = _Parts.of(address), _Parts.of(other_address)
    if (one.site, one.path) != (other.site, other.path):
        return False
    if one.domain == other.domain:
        return one.locale != other.locale
    return any(len(each.domain) == 2 and each.domain not in _WORLDWIDE for each in (one, other))


def _names_a_language(part: str) -> bool:
    return bool(_LOCALE.fullmatch(part) or language_tag(part))
