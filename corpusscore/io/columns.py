"""A table's header, width, and source and target columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.io.files import InputFile
from corpusscore.io.headers import (
    SOURCE,
    TARGET,
    TRANSLATION,
    Cells,
    Content,
    bare_name,
    columns_of,
    content_of,
    declares_language,
    find_header,
    holds_languages,
    holds_sentences,
    is_metadata_name,
    is_name,
    language_of,
    same_name,
    side_of,
    translation_language,
)
from corpusscore.io.languages import LanguagePair, best_matches, language_tag, pair_in_name, settle
from corpusscore.io.options import InputOptions, Resolved
from corpusscore.io.reader import Layout
from corpusscore.io.records.shapes import CHAT, INSTRUCTIONS, TEXT, record_columns
from corpusscore.text.display import printable, shortened

# Fewer rows than this may all be numbers by chance.
_ENOUGH_ROWS = 5
_LISTED_COLUMNS = 20
# Where this share of the rows stops short of the last columns, their writer leaves out empty last cells.
_OFTEN_SHORT = 0.2


@dataclass(frozen=True)
class Columns:
    """A table's columns, and which two of them, by index from 0, are the sides."""

    names: tuple[str, ...]  # "" for a column without one
    source: int
    target: int
    languages: LanguagePair
    varying: frozenset[int] = frozenset()  # the columns of which each row has another two as its sides
    records: str | None = None  # TEXT or CHAT, if the sides are a prompt and its reply

    @cached_property
    def meta(self) -> dict[str, int]:
        """The index of each column that is no side, under a name of its own."""
        meta: dict[str, int] = {}
        for at, name in enumerate(self.names):
            if at not in (self.source, self.target) and at not in self.varying:
                name = bare_name(name) or f"column_{at + 1}"
                while name in meta:
                    name = f"{name}_{at + 1}"
                meta[name] = at
        return meta

    def layout(self, format: str, summary: str, findings: Sequence[Finding] = ()) -> Layout:
        source, target = _label(self.names, self.source), _label(self.names, self.target)
        if self.varying:
            summary = f'{summary}; the sides in "{TRANSLATION[:-1]}"'
        elif self.records == CHAT:
            summary = f"{summary}; turns in {' and '.join(dict.fromkeys((source, target)))}"
        else:
            summary = f"{summary}; source in column {source}, target in column {target}"
        meta, found = tuple(self.meta), tuple(findings)
        return Layout(format, summary, self.languages, (source, target), meta, found, records=self.records)

    def describe(self) -> Resolved:
        return {
            "columns": list(self.names),
            "source_index": self.source,
            "target_index": self.target,
            "languages": list(self.languages),
            **({"records": CHAT} if self.records == CHAT else {}),
        }

    @classmethod
    def restore(cls, resolved: Resolved) -> "Columns":
        names, languages = tuple(resolved["columns"]), tuple(resolved["languages"])
        return cls(
            names,
            resolved["source_index"],
            resolved["target_index"],
            languages,
            records=resolved.get("records"),
        )


@dataclass(frozen=True)
class Table:
    """Where the pairs are in rows of cells, such as those of a TSV file or a sheet."""

    first_row: int  # the number of rows that are title or header
    headed: bool
    min_width: int  # a row with fewer cells is malformed
    columns: Columns
    findings: tuple[Finding, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns.names

    def describe(self) -> Resolved:
        """The header's row counts from 1, and is None without one."""
        rows = {"header_row": self.first_row if self.headed else None, "skipped_rows": self.first_row}
        return {**rows, "min_width": self.min_width, **self.columns.describe()}

    @classmethod
    def restore(cls, resolved: Resolved) -> "Table":
        headed = resolved["header_row"] is not None
        return cls(resolved["skipped_rows"], headed, resolved["min_width"], Columns.restore(resolved))

    def layout(self, format: str, summary: str, findings: Sequence[Finding] = ()) -> Layout:
        header = "a header" if self.first_row == 1 else f"a header in row {self.first_row}"
        header = header if self.headed else "no header"
        return self.columns.layout(format, f"{summary} with {header}", [*findings, *self.findings])


def find_table(
    rows: Sequence[Sequence[str]],
    options: InputOptions,
    file: InputFile,
    inherited: Sequence[str] = (),
    hints: int = 0,
) -> Table:
    """The header and the columns of a table that starts with `rows`.

    `inherited` names the columns of an earlier part, for a later one that lacks the header.
    The first `hints` rows are known to be no pairs.
    """
    header = find_header(rows, options, file.first_name)
    first_row = hints if header.row is None else header.row + 1
    body = [row for row in rows[first_row:] if any(map(str.strip, row))]
    width = usual_width(body)
    if header.row is not None:
        names = _fitted([name.strip() for name in rows[header.row]], body, width)
    else:
        names = list(inherited) if len(inherited) == width else [""] * width
    fitting = [row for row in body if len(row) <= len(names)]
    columns = choose_columns(names, columns_of(fitting, len(names)), options, file)

    needed = max(columns.source, columns.target) + 1
    short = sum(needed <= len(row) < len(names) for row in body)
    min_width = needed if short >= max(2, _OFTEN_SHORT * len(body)) or 0 < short == len(body) else len(names)
    findings = []
    if header.doubtful_row is not None:
        message = (
            f"Row {header.doubtful_row + 1} of {file.name} may be a header, but was read as a pair. "
            "If it is one, give its names to --source-column and --target-column."
        )
        findings.append(Finding("header", message))
    return Table(first_row, header.row is not None, min_width, columns, tuple(findings))


def choose_columns(
    names: Sequence[str],
    samples: Sequence[Cells],
    options: InputOptions,
    file: InputFile,
    chats: Collection[int] = (),
) -> Columns:
    """The source and target columns.

    `names` has "" for a column without one, and `samples` has each column's first cells. The columns
    `chats` hold lists of turns.
    """
    chooser = _ColumnChooser(names, samples, file)
    given = (options.source_column, options.target_column)
    # A DataFrame's columns can be named 0, 1, 2.
    by_name = all(str(column) in names for column in given if column is not None)
    sides = [None if column is None else chooser.index_of(column, by_name) for column in given]
    if not options.as_written and (record := chooser.record(sides, chats)):
        kind = CHAT if {*record} & {*chats} else TEXT
        return Columns(tuple(names), *record, settle(pair_in_name(file.first_name), options), records=kind)
    if sides[SOURCE] is not None and sides[SOURCE] == sides[TARGET]:
        raise UsageError("--source-column and --target-column name the same column.")
    source, target = chooser.complete(sides, options)
    return Columns(tuple(names), source, target, settle(chooser.languages_of(source, target), options))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest number of cells in a row, leaving out rows of one."""
    widths = Counter(len(row) for row in rows if len(row) >= 2)
    return min(widths, key=lambda width: (-widths[width], width), default=2)


class _ColumnChooser:
    """The rules that tell the source and target columns from the others."""

    def __init__(self, names: Sequence[str], samples: Sequence[Cells], file: InputFile) -> None:
        self.names, self.samples, self.file = names, samples, file
        self.contents = [content_of(cells) for cells in samples]
        translations = [at for at, name in enumerate(names) if name.startswith(TRANSLATION)]
        self.pool = translations if len(translations) >= 2 else list(range(len(names)))
        self.languages = {at: tag for at in range(len(names)) if (tag := self._language_of(at))}

    def index_of(self, column: str | int, by_name: bool) -> int:
        if by_name or is_name(column):
            matches = [at for at, name in enumerate(self.names) if name == str(column)] or [
                at for at, name in enumerate(self.names) if same_name(str(column), name)
            ]
        else:
            matches = [int(column) - 1] if 1 <= int(column) <= len(self.names) else []
        if len(matches) != 1:
            raise self._refusal(f'has {"more than one" if matches else "no"} column "{column}"')
        return matches[0]

    def record(self, sides: Sequence[int | None], chats: Collection[int]) -> tuple[int, int] | None:
        """The columns of a prompt and its reply, unless others hold the bare sentences.

        A column of text that the user names as the source holds plain pairs.
        """
        source, target = sides
        found = record_columns(self.names, chats)
        if source is not None:
            partner = found[TARGET] if found and found[SOURCE] == source else source
            return (source, partner if target is None else target) if source in chats else None
        if found is None or (target == found[SOURCE] and target not in chats):
            return None
        if self._has_plain_sides(found, chats):
            return None
        return found[SOURCE], found[TARGET] if target is None else target

    def _has_plain_sides(self, record: tuple[int, int], chats: Collection[int]) -> bool:
        """Whether other columns are named as the sides, or hold the sentences beside a few fixed prompts."""
        prompt = record[SOURCE]
        texts = [
            at for at, kind in enumerate(self.contents) if kind is Content.TEXT and at not in (prompt, *chats)
        ]
        if len(self.pool) < len(self.names) or sum(at in self.languages for at in texts) >= 2:
            return True
        if {side_of(self.names[at]) for at in texts} >= {SOURCE, TARGET}:
            return True
        prompts = self.samples[prompt]
        is_fixed = prompt not in chats and all(prompts) and 2 * len(set(prompts)) <= len(prompts)
        return is_fixed and any(
            at not in record and self.names[at].lower() not in INSTRUCTIONS for at in texts
        )

    def complete(self, sides: list[int | None], options: InputOptions) -> tuple[int, int]:
        """Fill the open sides: by the languages asked for, then by name, then by what the columns hold."""
        for side, wanted in enumerate((options.source_lang, options.target_lang)):
            if wanted and sides[side] is None:
                sides[side] = self._by_language(wanted, sides)
        for side in (SOURCE, TARGET):
            if sides[side] is None:
                sides[side] = self._by_side_name(side, sides)
        rest = iter(self._by_content(sides) if None in sides else ())
        source, target = (next(rest) if at is None else at for at in sides)
        return source, target

    def languages_of(self, source: int, target: int) -> LanguagePair:
        if source in self.languages or target in self.languages:
            return self.languages.get(source), self.languages.get(target)
        found = self._declared(SOURCE), self._declared(TARGET)
        role = side_of(self.names[source])
        if not any(found) and (role is not None or self.contents.count(Content.TEXT) <= 2):
            found = pair_in_name(self.file.first_name)
        is_reversed = role == TARGET or (role is None and source > target)
        return (found[1], found[0]) if is_reversed else found

    def _language_of(self, at: int) -> str | None:
        name = self.names[at]
        if name.startswith(TRANSLATION):
            return translation_language(name)
        # "id" and "no" are Indonesian and Norwegian only above sentences.
        if is_metadata_name(name) and not holds_sentences(self.samples[at]):
            return None
        return language_of(name)

    def _declared(self, side: int) -> str | None:
        """The one value of a column such as sourceLang."""
        for name, cells in zip(self.names, self.samples, strict=True):
            if declares_language(name) == side:
                values = {cell.strip() for cell in cells if cell and cell.strip()}
                return language_tag(values.pop()) if len(values) == 1 else None
        return None

    def _free(self, sides: Sequence[int | None]) -> list[int]:
        return [at for at in self.pool if at not in sides]

    def _by_language(self, wanted: str, sides: Sequence[int | None]) -> int | None:
        tags = {at: self.languages.get(at) or bare_name(self.names[at]) for at in self._free(sides)}
        matches = best_matches(wanted, tags.items())
        if len(matches) > 1 or (not matches and len(self.languages) >= 2):
            raise self._refusal(
                f"has {'more than one' if matches else 'no'} column for the language {wanted}"
            )
        return matches[0] if matches else None

    def _by_side_name(self, side: int, sides: Sequence[int | None]) -> int | None:
        for plainly in (True, False):
            matches = [at for at in self._free(sides) if side_of(self.names[at], plainly=plainly) == side]
            matches = [at for at in matches if not self._tells_the_origin(at)]
            if len(matches) > 1:
                raise self._refusal(f"has more than one column that may be the {('source', 'target')[side]}")
            if matches:
                return matches[0]
        return None

    def _tells_the_origin(self, at: int) -> bool:
        """Whether a column named "source" says where the pair was found, as it often does."""
        if side_of(self.names[at]) != SOURCE or at in self.languages:
            return False
        others = [other for other in self.pool if other != at and self._may_be_text(other, Content.TEXT)]
        if len(self.languages) >= 2 and not holds_sentences(self.samples[at]):
            return True
        return len(others) >= 2 and self.contents[at] not in (Content.TEXT, Content.NOTHING)

    def _may_be_text(self, at: int, *contents: Content) -> bool:
        name = self.names[at]
        is_tags = "lang" in name.lower() and holds_languages(self.samples[at])
        about = (is_metadata_name(name) and at not in self.languages) or is_tags
        return self.contents[at] in contents and not about

    def _by_content(self, sides: Sequence[int | None]) -> list[int]:
        free, needed = self._free(sides), sides.count(None)
        named = [at for at in free if at in self.languages]
        if len(named) > needed == 2:
            named = self._in_the_files_name() or named
        possible = [at for at in free if self._may_be_text(at, *Content)]
        if len(free) == needed and (named == free or (possible == free and not self._is_one_side(free))):
            return free
        texts = [at for at in possible if self.contents[at] is Content.TEXT]
        words = [at for at in possible if self.contents[at] in (Content.TEXT, Content.LABELS)]
        codes = [] if words else [at for at in possible if self.contents[at] is Content.CODES]
        filled = [at for at in possible if self.contents[at] is not Content.NOTHING]
        for candidates in (named, texts, words, codes, [] if self._is_one_side(filled) else filled):
            if len(candidates) == needed:
                return candidates
            if len(candidates) > needed:
                raise self._refusal("has several columns that may hold the sentences", candidates)
        raise self._refusal("does not seem to have two columns of text")

    def _in_the_files_name(self) -> list[int]:
        """Of many languages' columns, those of a file named like corpus.en-de.tsv."""
        matches = [
            best_matches(tag, self.languages.items()) for tag in pair_in_name(self.file.first_name) if tag
        ]
        return [at for each in matches for at in each] if all(matches) else []

    def _is_one_side(self, columns: Sequence[int]) -> bool:
        """Whether the columns are text beside its ids, which is one side of a corpus."""
        contents = {self.contents[at] for at in columns if len(self.samples[at]) >= _ENOUGH_ROWS}
        return Content.TEXT in contents and bool(contents & {Content.DATA, Content.CODES})

    def _refusal(self, problem: str, candidates: Sequence[int] = ()) -> InputError:
        listed = list(candidates or range(len(self.names)))
        lines = [
            f"{self.file.name} {problem}. Choose with --source-column and --target-column, by name or number"
        ]
        lines[0] += ", or with --source-lang and --target-lang:" if len(self.languages) >= 2 else ":"
        for at in listed[:_LISTED_COLUMNS]:
            example = next((cell for cell in self.samples[at] if cell and cell.strip()), "(empty)")
            name = f" {_label(self.names, at)}" if self.names[at] else ""
            lines.append(f"  {at + 1}{name}: {printable(shortened(example, 60))}")
        if len(listed) > _LISTED_COLUMNS:
            lines.append(f"  and {len(listed) - _LISTED_COLUMNS} more")
        return InputError("\n".join(lines))


def _label(names: Sequence[str], at: int) -> str:
    """A column as messages name it."""
    return f'"{printable(shortened(names[at], 40))}"' if names[at] else str(at + 1)


def _fitted(names: list[str], body: Sequence[Sequence[str]], width: int) -> list[str]:
    """Widen a header over columns that it leaves unnamed, unless they hold text."""
    if width <= len(names):
        return names
    contents = [content_of(cells) for cells in columns_of([row for row in body if len(row) == width], width)]
    if (
        width == len(names) + 1
        and contents[0] in (Content.DATA, Content.CODES)
        and contents[-1] is Content.TEXT
    ):
        return ["", *names]  # R writes no name above its row numbers
    if Content.TEXT not in contents[len(names) :]:
        return names + [""] * (width - len(names))
    return names
