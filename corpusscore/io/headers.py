"""What a column's name hints at, and which row of a table has the names.

A pair taken for a header is lost, whereas a header taken for a pair is one odd row. So a row is a header
only on evidence in its words, never for its shape alone.
"""

import re
from collections.abc import Sequence
from pathlib import PurePath

from corpusscore.io.contents import (
    Cells,
    Content,
    columns_of,
    content_of,
    holds_languages,
    holds_sentences,
    is_data,
)
from corpusscore.io.identifier import identifier
from corpusscore.io.languages import WORDLIKE, language_tag, pair_in_name, primary, subtags
from corpusscore.io.options import InputOptions

# How far down a header can stand, how many rows below it show what its columns hold, and its longest name.
_TOP_ROWS, _ROWS_BELOW, _NAME_CHARACTERS = 30, 100, 80

SOURCE, TARGET = 0, 1
# Hugging Face keeps the sides in an object of this name.
TRANSLATION = "translation."
# The names of a prompt and of a reply, the likeliest first, and of a reply that is not to be learnt.
RECORD_NAMES = (
    ("prompt", "input", "inputs", "instruction", "question", "query"),
    ("completion", "response", "output", "outputs", "answer", "chosen", "targets", "target"),
)
REJECTED = re.compile(r"rejected|(non|dis|un)_?preferred", re.IGNORECASE)

_FILLER = "text|string|sentence|segment|seg|sent|content|phrase|term|side"
_PLAIN = ("source|src", "target|tgt|trg")
_OTHER = (
    "original|orig|input|quelle|quell|ausgangs|origen",
    "translation|translated|output|reference|ziel|übersetzung|cible|traduction|destino|traducción",
)
_LANGUAGE = "(?:lang|language)(?:code|id)?|locale"
_DROPPED = re.compile(
    rf"(?<![^\W_])({'|'.join([_FILLER, *_PLAIN, *_OTHER, _LANGUAGE])})s?(?![^\W_])", re.IGNORECASE
)
_NUMBERED = re.compile(r"(text|sentence|sent|segment|lang|language|col|column|side|l)_?([012ab])")
_METADATA = re.compile(
    r"(\w*[ _.-])?(id|idx|index|key|no|nr|num|number|line|row|score|label|url|domain|date|status|comments?"
    r"|notes?|description|author|file|licen[cs]e|category)|(string|doc|sent|seg|segment|tu|u|uu)id|#"
)


def find_header(rows: Sequence[Sequence[str]], options: InputOptions, name: str) -> tuple[int | None, bool]:
    """The first row, from 0, that reads like the header of the file `name`, and whether it surely is one."""
    given = [str(column) for column in (options.source_column, options.target_column) if is_name(column)]
    declared = [tag for tag in (options.source_lang, options.target_lang, *pair_in_name(name)) if tag]
    for index, row in enumerate(rows[:_TOP_ROWS]):
        if given:
            if all(any(same_name(wanted, cell) for cell in row) for wanted in given):
                return index, True
            continue
        cells = [cell.strip() if len(cell) <= _NAME_CHARACTERS else "…" for cell in row]
        below = [other for other in rows[index + 1 : index + 1 + _ROWS_BELOW] if any(map(str.strip, other))]
        columns = columns_of(below, len(row))
        titled = all(_is_title(above, cells) for above in rows[:index])
        if _names_both_sides(cells, columns):
            return index, titled and not (_contradicts(cells, name) or _are_words(cells, columns, declared))
        if index == 0 and (rare := _code_beside_english(cells, columns)):
            return index, rare in declared or rare in re.split(r"[\W_]", PurePath(name).name)
        if titled and (_names_a_record(cells) or (below and _names_data(cells, columns))):
            return index, True
    return None, False


def side_of(name: str, *, plainly: bool = False) -> int | None:
    """SOURCE or TARGET for a name such as src, Target text, sourceString or "Source (en)"."""
    name = bare_name(name)
    for role in (SOURCE, TARGET):
        words = _PLAIN[role] if plainly else f"{_PLAIN[role]}|{_OTHER[role]}"
        if re.fullmatch(rf"({_FILLER})?({words})s?({_FILLER})?s?", _squashed(name)):
            return role
        if re.search(rf"(?<![^\W_])({words})(?![^\W_])", name.lower()) and language_of(name):
            return role
    return None


def language_of(name: str) -> str | None:
    """The language in a name such as de, en-US, German, text_fr or "Source (en)".

    Under `translation`, a code need not be in our table.
    """
    bare = bare_name(name)
    tag = language_tag(bare) or language_tag(_DROPPED.sub("", bare).strip(" _-.:#()[]"))
    is_rare = name.startswith(TRANSLATION) and re.fullmatch(r"(?!src|tgt|trg)[a-z]{2,3}([-_]\w+)*", bare)
    return tag or (bare if is_rare else None)


def declares_language(name: str) -> int | None:
    """SOURCE or TARGET for a name such as sourceLang or lang2."""
    name = _squashed(name.rpartition(".")[2])
    patterns = (rf"({words})({_LANGUAGE})|lang(uage)?{side + 1}" for side, words in enumerate(_PLAIN))
    return next((side for side, pattern in enumerate(patterns) if re.fullmatch(pattern, name)), None)


def is_metadata_name(name: str) -> bool:
    """Whether the name is one of those for what is known of a pair: id, score, comment."""
    return bool(_METADATA.fullmatch(bare_name(name).lower()))


def is_name(column: str | int | None) -> bool:
    """Whether a column option is a name, and not a number."""
    return isinstance(column, str) and not re.fullmatch(r"-?[0-9]{1,9}", column.strip())


def same_name(given: str, name: str) -> bool:
    return bare_name(given).casefold() == bare_name(name).casefold()


def bare_name(name: str) -> str:
    """A column's name without quotes, or the prefix of Hugging Face's `translation` object."""
    return name.removeprefix(TRANSLATION).strip().strip("\"'")


def is_text_name(name: str) -> bool:
    """Whether the name says only that the column is text."""
    return bool(re.fullmatch(_FILLER, bare_name(name).lower()))


def _is_title(row: Sequence[str], header: Sequence[str]) -> bool:
    filled = [cell.strip() for cell in row if cell.strip()]
    if len(filled) < 2 or len(row) < len(header):
        return True
    if any(_meaning(name) is not None and not cell.strip() for name, cell in zip(header, row, strict=False)):
        return True  # it lacks a side, as a row of headings over groups of columns does
    # Such as "Exported:" beside a date. A pair would end both its sides alike.
    return len(filled) == 2 and filled[0].endswith(":") and is_data(filled[1])


def _meaning(cell: str) -> object:
    if tag := language_of(cell):
        return subtags(tag)
    roles = (role for role in (side_of(cell), declares_language(cell)) if role is not None)
    return next(roles, "text" if is_text_name(cell) else None)


def _names_both_sides(row: Sequence[str], columns: Sequence[Cells]) -> bool:
    """Whether two cells name different sides. "German" beside "Deutsch" does not: it is a pair."""
    meanings = {at: meaning for at, cell in enumerate(row) if (meaning := _meaning(cell)) is not None}
    # A language code above language codes is a cell of the first row, and not a name.
    named = {meaning for at, meaning in meanings.items() if not holds_languages(columns[at])}
    if not meanings or {SOURCE, TARGET} <= named:
        return bool(meanings)
    if any(
        is_data(cell) or (cell and 2 * column.count(cell) > len(column))
        for cell, column in zip(row, columns, strict=True)
    ):
        return False
    about = any(is_metadata_name(cell) and at not in meanings for at, cell in enumerate(row))
    plain = any(side_of(cell, plainly=True) is not None or cell.lower() == "text" for cell in row)
    return len(named) >= 2 or (about and plain)


def _names_a_record(row: Sequence[str]) -> bool:
    """Whether it has two names such as prompt and completion, of which neither translates the other."""
    known = {*RECORD_NAMES[SOURCE], *RECORD_NAMES[TARGET], "rejected", "text", "prefix"}
    return len(known.intersection(map(str.lower, row))) >= 2


def _code_beside_english(row: Sequence[str], columns: Sequence[Cells]) -> str | None:
    """What may be the code of a rare language, or may be a word."""
    others = [cell for cell in row if cell not in ("en", "eng")]
    is_code = len(row) == 2 and len(others) == 1 and re.fullmatch("[a-z]{3}", others[0])
    return others[0] if is_code and all(map(holds_sentences, columns)) else None


def _names_data(row: Sequence[str], columns: Sequence[Cells]) -> bool:
    """Whether data is named: "id" above numbers, sentence1 beside sentence2, or pandas' 0 and 1."""
    stems = [found[1] for cell in set(row) if (found := _NUMBERED.fullmatch(bare_name(cell).lower()))]
    if len(stems) > len(set(stems)):
        return not any(_NUMBERED.fullmatch((column[0] or "").lower()) for column in columns)
    counted = list(row[1:] if row and not row[0] else row)
    if len(counted) >= 2 and counted == [str(at) for at in range(len(counted))]:
        return sum(map(holds_sentences, columns)) >= 2
    if len(row) < 3 or any(map(is_data, row)) or "…" in row:
        return False
    return (not row[0] and all(row[1:]) and columns[0][:2] == ["0", "1"]) or any(
        is_metadata_name(cell) and content_of(column) in (Content.DATA, Content.CODES)
        for cell, column in zip(row, columns, strict=True)
    )


def _contradicts(row: Sequence[str], file_name: str) -> bool:
    """Whether a row names other languages than the file does, as a pair from a language menu would."""
    in_name = {primary(tag) for tag in pair_in_name(file_name) if tag}
    in_row = {primary(tag) for cell in row if cell.isalpha() and len(cell) > 3 and (tag := language_of(cell))}
    return bool(in_name) and len(in_row) == len(row) == 2 and in_row != in_name


def _are_words(row: Sequence[str], columns: Sequence[Cells], declared: Sequence[str]) -> bool:
    """Whether a row such as "it", "es" may be a translation, since nothing shows Italian and Spanish."""
    filled = {at: cell for at, cell in enumerate(row) if cell}
    codes = {re.split("[-_]", cell.lower())[0] for cell in filled.values()}
    # Above single words, a short code beside a long one is as doubtful: a header keeps to one standard.
    mixed = {len(code) for code in codes} == {2, 3} and not any(map(holds_sentences, columns))
    if not (codes <= WORDLIKE or (mixed and codes & WORDLIKE and not codes & {"en", "eng"})):
        return False
    if {primary(cell) for cell in filled.values()} <= set(map(primary, declared)):
        return False
    texts = {at: " ".join(cell[:200] for cell in columns[at] if cell) for at in filled}
    return not all(text and identifier().classify(text)[0] == primary(row[at]) for at, text in texts.items())


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())
