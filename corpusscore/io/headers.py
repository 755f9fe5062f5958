"""A table's header row, and what its columns' names and cells say about them.

A pair taken for a header is lost, whereas a header taken for a pair is one odd row. So a row is a header
only on evidence in its words, never for its shape alone.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePath

from corpusscore.io.languages import WORDLIKE, language_tag, pair_in_name, primary, subtags
from corpusscore.io.options import InputOptions
from corpusscore.io.records.shapes import record_columns

# How far down a header can stand, how many rows below it show what its columns hold, and its longest name.
_TOP_ROWS = 30
_ROWS_BELOW = 100
_NAME_CHARACTERS = 80

SOURCE, TARGET = 0, 1
# Hugging Face keeps the sides in an object of this name.
TRANSLATION = "translation."

_FILLER = "text|string|sentence|segment|seg|sent|content|phrase|term|side"
_PLAIN = ("source|src", "target|tgt|trg")
_OTHER = (
    "original|orig|input|quelle|quell|ausgangs|origen",
    "translation|translated|output|reference|ziel|übersetzung|cible|traduction|destino|traducción",
)
_LANGUAGE = "lang|language|locale|langcode|languagecode"
_DROPPED = re.compile(
    rf"(?<![^\W_])({'|'.join([_FILLER, *_PLAIN, *_OTHER, _LANGUAGE])})s?(?![^\W_])", re.IGNORECASE
)
_NUMBERED = re.compile(r"(text|sentence|sent|segment|lang|language|col|column|side|l)_?([012ab])")
_METADATA = re.compile(
    r"(\w*[ _.-])?(id|idx|index|key|no|nr|num|number|line|row|score|label|url|domain|date|status|comments?"
    r"|notes?|description|context|author|file|licen[cs]e|category)|(string|doc|sent|seg|segment|tu|u|uu)id|#"
)

Cells = Sequence[str | None]

_NEARLY_ALL = 0.9
# The start of a cell tells its kind, and keeps the patterns quick on any line.
_JUDGED_CHARACTERS = 200
# A column that is filled less often than this holds remarks.
_SPARSE = 0.25
# Labels are short, and each occurs this often on average. Sentences seldom repeat.
_LABEL_CHARACTERS = 24
_LABEL_REPEATS = 3
# Cells that all start alike for so long are a notice, such as a licence.
_NOTICE_CHARACTERS = 20

_NUMBER = re.compile(
    r"[\W\d_]*\d[\W\d_]*|[-+]?[\d.]+e[-+]?\d+|\d{4}-\d\d-\d\dt[\d:.+z-]+|true|false", re.IGNORECASE
)
_ADDRESS = re.compile(r"(\w+://|www\.)\S+")
_CODE = re.compile(r"(?=.*[\d_/])[!-~]+")


@dataclass(frozen=True)
class Header:
    """Where a table's header is, if it has one."""

    row: int | None = None  # from 0
    doubtful_row: int | None = None  # reads like a header, but was kept as a pair


class Content(Enum):
    """The kind of values in a column."""

    TEXT = auto()
    LABELS = auto()  # words, but repeated or seldom there: text only if nothing else is
    CODES = auto()  # such as doc7_12
    DATA = auto()  # numbers, dates, addresses, language tags
    NOTHING = auto()


def find_header(rows: Sequence[Sequence[str]], options: InputOptions, file_name: str) -> Header:
    """The header among a table's first rows. Rows above it are a title."""
    given = [str(column) for column in (options.source_column, options.target_column) if is_name(column)]
    declared = [tag for tag in (options.source_lang, options.target_lang, *pair_in_name(file_name)) if tag]
    for index, row in enumerate(rows[:_TOP_ROWS]):
        if given:
            if all(any(same_name(name, cell) for cell in row) for name in given):
                return Header(index)
            continue
        cells = [cell.strip() if len(cell) <= _NAME_CHARACTERS else "…" for cell in row]
        below = [other for other in rows[index + 1 : index + 1 + _ROWS_BELOW] if any(map(str.strip, other))]
        titled = all(_is_title(above, cells) for above in rows[:index])
        if _names_both_sides(cells, below):
            doubted = not titled or _contradicts(cells, file_name) or _may_be_words(cells, below, declared)
            return Header(doubtful_row=index) if doubted else Header(index)
        if index == 0 and (rare := _code_beside_english(cells, below)):
            confirmed = rare in declared or rare in re.split(r"[\W_]", PurePath(file_name).name)
            return Header(index) if confirmed else Header(doubtful_row=index)
        if titled and (_names_data(cells, below) or _names_a_record(cells)):
            return Header(index)
    return Header()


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
    """The language in a name such as de, en-US, German, text_fr or "Source (en)"."""
    name = bare_name(name)
    return language_tag(name) or language_tag(_DROPPED.sub("", name).strip(" _-.:#()[]"))


def translation_language(name: str) -> str | None:
    """The language of a key of the `translation` object, where a code need not be in our table."""
    rare = re.fullmatch(r"[a-z]{2,3}([-_]\w+)*", bare_name(name)) and side_of(name) is None
    return language_of(name) or (bare_name(name) if rare else None)


def declares_language(name: str) -> int | None:
    """SOURCE or TARGET for a name such as sourceLang."""
    matches = [re.fullmatch(rf"({words})({_LANGUAGE})", _squashed(name)) for words in _PLAIN]
    return next((role for role, match in enumerate(matches) if match), None)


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


def content_of(cells: Cells) -> Content:
    """The kind of a column, judged by a sample of its cells."""
    filled = [text for cell in cells if cell and (text := cell[:_JUDGED_CHARACTERS].strip())]
    if not filled:
        return Content.NOTHING
    enough, distinct = _NEARLY_ALL * len(filled), set(filled)
    if sum(_is_data(text) for text in filled) >= enough:
        return Content.DATA
    if (len(distinct) == 1 or 2 * len(distinct) <= len(filled)) and all(map(_is_code_of_language, distinct)):
        return Content.DATA
    if sum(bool(_CODE.fullmatch(text)) for text in filled) >= enough:
        return Content.CODES
    short = sum(len(text) <= _LABEL_CHARACTERS for text in filled) >= enough
    if (short and len(filled) >= _LABEL_REPEATS * len(distinct)) or len(filled) < _SPARSE * len(cells):
        return Content.LABELS
    if len(filled) >= _LABEL_REPEATS and len({text[:_NOTICE_CHARACTERS] for text in filled}) == 1:
        return Content.LABELS
    return Content.TEXT


def holds_sentences(cells: Cells) -> bool:
    """Whether most cells have several words, by their spaces or by a script that needs none."""
    filled = [cell.strip() for cell in cells if cell and cell.strip()]
    return 2 * sum(" " in cell or max(cell[:20]) >= "\u0e00" for cell in filled) > len(filled)


def columns_of(rows: Sequence[Cells], width: int) -> list[list[str | None]]:
    return [[row[at] if at < len(row) else None for row in rows] for at in range(width)]


def _is_title(row: Sequence[str], header: Sequence[str]) -> bool:
    filled = [cell.strip() for cell in row if cell.strip()]
    if len(filled) < 2 or len(row) < len(header):
        return True
    if any(_meaning(name) is not None and not cell.strip() for name, cell in zip(header, row, strict=False)):
        return True  # it lacks a side, as a row of headings over groups of columns does
    # Such as "Exported:" beside a date. A pair would end both its sides alike.
    return len(filled) == 2 and filled[0].endswith(":") and _is_data(filled[1])


def _names_both_sides(row: Sequence[str], below: Sequence[Cells]) -> bool:
    """Whether two cells name different sides. "German" beside "Deutsch" does not: it is a pair."""
    meanings = {at: meaning for at, cell in enumerate(row) if (meaning := _meaning(cell)) is not None}
    if not meanings:
        return False
    columns = columns_of(below, len(row))
    # A language code above language codes is a cell of the first row, and not a name.
    named = {meaning for at, meaning in meanings.items() if not holds_languages(columns[at])}
    if {SOURCE, TARGET} <= named:
        return True
    if any(
        _is_data(cell) or (cell and 2 * column.count(cell) > len(column))
        for cell, column in zip(row, columns, strict=True)
    ):
        return False
    about = any(is_metadata_name(cell) and at not in meanings for at, cell in enumerate(row))
    plain = any(side_of(cell, plainly=True) is not None or cell.lower() == "text" for cell in row)
    return len(named) >= 2 or (about and plain)


def _code_beside_english(row: Sequence[str], below: Sequence[Cells]) -> str | None:
    """What may be the code of a rare language, or may be a word."""
    others = [cell for cell in row if cell not in ("en", "eng")]
    if len(row) == 2 and len(others) == 1 and re.fullmatch("[a-z]{3}", others[0]):
        return others[0] if all(map(holds_sentences, columns_of(below, 2))) else None
    return None


def _meaning(cell: str) -> object:
    if tag := language_of(cell):
        return subtags(tag)
    for role in (side_of(cell), declares_language(cell)):
        if role is not None:
            return role
    return "text" if _is_plain_text_name(cell) else None


def holds_languages(column: Cells) -> bool:
    return 2 * sum(bool(cell and language_tag(cell.strip())) for cell in column) > len(column)


def _names_data(row: Sequence[str], below: Sequence[Cells]) -> bool:
    """Whether data is named: "id" above numbers, sentence1 beside sentence2, or pandas' 0 and 1."""
    if len(row) < 2 or not below:
        return False
    stems = [stem for cell in dict.fromkeys(row) if (stem := _numbered_stem(cell))]
    if len(stems) > len(set(stems)) and not any(_numbered_stem(cell or "") for cell in below[0]):
        return True
    columns = columns_of(below, len(row))
    counted = list(row[1:] if not row[0] else row)
    if len(counted) >= 2 and counted == [str(at) for at in range(len(counted))]:
        return sum(map(holds_sentences, columns)) >= 2
    if len(row) < 3 or any(map(_is_data, row)) or "…" in row:
        return False
    if not row[0] and all(row[1:]) and columns[0][:2] == ["0", "1"]:
        return True
    return any(
        is_metadata_name(cell) and content_of(column) in (Content.DATA, Content.CODES)
        for cell, column in zip(row, columns, strict=True)
    )


def _names_a_record(row: Sequence[str]) -> bool:
    """Whether it has names such as prompt and completion. Neither translates the other."""
    return record_columns(row) is not None


def _contradicts(row: Sequence[str], file_name: str) -> bool:
    """Whether a row names other languages than the file does, as a pair from a language menu would."""
    in_name = {primary(tag) for tag in pair_in_name(file_name) if tag}
    spelt = [language_of(cell) for cell in row if cell.isalpha() and len(cell) > 3]
    in_row = {primary(tag) for tag in spelt if tag}
    return bool(in_name) and len(in_row) == len(row) == 2 and in_row != in_name


def _may_be_words(row: Sequence[str], below: Sequence[Cells], declared: Sequence[str]) -> bool:
    """Whether a row such as "it", "es" may be a translation, since nothing shows Italian and Spanish."""
    filled = {at: cell for at, cell in enumerate(row) if cell}
    columns = columns_of(below, len(row))
    codes = {re.split("[-_]", cell.lower())[0] for cell in filled.values()}
    # Above single words, a short code beside a long one is as doubtful: a header keeps to one standard.
    mixed = {len(code) for code in codes} == {2, 3} and not any(map(holds_sentences, columns))
    if not (codes <= WORDLIKE or (mixed and codes & WORDLIKE and not codes & {"en", "eng"})):
        return False
    if {primary(cell) for cell in filled.values()} <= set(map(primary, declared)):
        return False
    import py3langid

    texts = {at: " ".join(cell[:200] for cell in columns[at] if cell) for at in filled}
    return not all(text and py3langid.classify(text)[0] == primary(row[at]) for at, text in texts.items())


def _is_plain_text_name(name: str) -> bool:
    return bool(re.fullmatch(_FILLER, bare_name(name).lower()))


def _numbered_stem(name: str) -> str | None:
    """The stem of a numbered name: "sentence" for sentence1 or sentence_b."""
    match = _NUMBERED.fullmatch(bare_name(name).lower())
    return match[1] if match else None


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def _is_data(cell: str) -> bool:
    cell = cell[:_JUDGED_CHARACTERS]
    return bool(_NUMBER.fullmatch(cell) or _ADDRESS.fullmatch(cell))


def _is_code_of_language(cell: str) -> bool:
    return cell[:2].islower() and language_tag(cell) is not None
