"""Escapes of another format that were left in the text: those of CSV, JSON, SQL, URLs, e-mail and more."""

import re
from contextlib import suppress
from itertools import islice

from corpusscore.guards.addresses import without_addresses
from corpusscore.guards.mismatch import Mismatch

# Seeking each on the other side is quadratic.
MAX_ESCAPES = 50

_HEX = "[0-9A-Fa-f]"
_ESCAPE = re.compile(
    rf"""(?P<codes>(?:\\u{_HEX}{{4}} | \\U00{_HEX}{{6}} | _x{_HEX}{{4}}_ | <U\+(?:00)?{_HEX}{{4,6}}>)+)
    | (?P<bytes>(?:(?:\\x|[%=]){_HEX}{{2}})+) | (?P<octal>(?:\\[23][0-7]{{2}}){{2,}})
    | (?:\\|(?<=[A-Za-zà-ÿ])'(?='\w))(?P<mark>["'/]) | -(?P<bracket>[LR][RSC])B-""",
    re.VERBOSE,
)
# Part of every escape, which is far quicker to look for.
_SIGN = re.compile(rf"\\|_x|<U\+|[%=]{_HEX}{{2}}|''|\"\"|B-")
_BRACKETS = {"LR": "(", "RR": ")", "LS": "[", "RS": "]", "LC": "{", "RC": "}"}  # of the Penn Treebank
# A field in which every quotation mark is doubled, with or without its own.
_DOUBLED = r'[^"]*+(?:""[^"\s][^"]*+""[^"]*+)++'
_CSV_FIELD = re.compile(rf'"(?=.*"")((?:[^"]|"")++)"|({_DOUBLED})', re.DOTALL)
_LINE_BREAK = re.compile(r"\\[nt]")
_DRIVE = re.compile(r"\b[A-Z]:\\")
# In LaTeX and RTF these are accents.
_MAY_BE_AN_ACCENT = re.compile(r"""\w\\"\w|\\'(?:[aeiouAEIOU]|[\da-f]{2})|\A[^"]*+(?<=\\)"[^"]*+\Z""")


def escape_mismatch(source: str, target: str) -> Mismatch:
    return Mismatch(find_escapes(source, target), find_escapes(target, source))


def find_escapes(text: str, partner: str = "") -> list[str]:
    """A text's escapes. A code or a line break that its partner has too may be what the pair is about."""
    if not _SIGN.search(text):
        return []
    found = ['""'] if '""' in text and _CSV_FIELD.fullmatch(text) else []
    escapes = {each[0]: each for each in _ESCAPE.finditer(without_addresses(text))}
    for written, escape in islice(escapes.items(), MAX_ESCAPES):
        if mark := escape["mark"]:  # code has both " and \"
            found += [written] * (mark not in text.replace(written, ""))
        elif written not in partner and _is_evidence(escape):
            found.append(written)
    breaks = _LINE_BREAK.findall(text) if "\\" not in partner else []
    # A path or a formula has other backslashes.
    if len(breaks) == text.count("\\") and not _DRIVE.search(text):
        found += breaks
    return list(dict.fromkeys(found))


def without_escapes(text: str, partner: str = "") -> str:
    """The text as it was before it was escaped, if all of it decodes."""
    if not find_escapes(text, partner):
        return text
    field = _CSV_FIELD.fullmatch(text)
    bare = (field[1] or field[2]).replace('""', '"') if field else text
    if "''" in find_escapes(bare):
        bare = bare.replace("''", "'")
    if not find_escapes(bare, partner):
        return bare
    with suppress(ValueError):
        decoded = _ESCAPE.sub(_decoded, bare)
        if not ("\\" in decoded or _MAY_BE_AN_ACCENT.search(bare) or without_addresses(bare) != bare):
            return decoded
    return text


def _is_evidence(escape: re.Match[str]) -> bool:
    """Whether it can be nothing but an escape, as x=25 and Turkish's %20 can."""
    if escape[0] == "%20":
        return " " not in escape.string and escape.string.count("%20") > 1
    with suppress(ValueError):
        return escape[0][0] not in "%=" or not _decoded(escape).isascii()
    return False


def _decoded(escape: re.Match[str]) -> str:
    if escape["codes"]:
        units = "".join(chr(int(code, 16)) for code in re.findall(f"{_HEX}+", escape[0]))
        return units.encode("utf-16", "surrogatepass").decode("utf-16")
    if plain := escape["mark"] or _BRACKETS.get(escape["bracket"]):
        return plain
    base = 8 if escape["octal"] else 16
    return bytes(int(byte, base) for byte in re.findall(f"{_HEX}+", escape[0])).decode()
