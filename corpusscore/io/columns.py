"""Which two columns of a table are the sides.

Each ordered pair of columns is a hypothesis. It gains points where the data shows translations and where the
names hint at sides, and loses them where a column holds no sentences. The best one is read, unless another is
as good or the data speaks against it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise, product
from os.path import commonprefix
from statistics import median
from typing import Any, NamedTuple

from corpusscore.errors import InputError, UsageError
from corpusscore.io.contents import (
    ENOUGH_TO_DOUBT,
    NEARLY_ALL,
    Cells,
    Content,
    content_of,
    holds_languages,
    holds_sentences,
    parallelism,
    repeat_each_other,
    share_a_language,
)
from corpusscore.io.files import InputFile, NoCorpus
from corpusscore.io.headers import (
    RECORD_NAMES,
    REJECTED,
    SOURCE,
    TARGET,
    TRANSLATION,
    bare_name,
    is_metadata_name,
    is_name,
    is_text_name,
    language_of,
    same_name,
    side_of,
)
from corpusscore.io.languages import LanguagePair, best_matches, pair_in_name, settle
from corpusscore.io.options import InputOptions
from corpusscore.io.reader import as_cell
from corpusscore.io.records.shapes import CHAT, INSTRUCTIONS, TEXT, TRANSCRIPT, exchange_in, holds_turns
from corpusscore.io.records.templates import asks, given_templates, masked
from corpusscore.io.records.transcripts import find_reply_mark
from corpusscore.text.display import printable, shortened

# The points of a column: for a name that states its side or its language, for one such as "input" or
# "response", and for one such as "text". Against it count its `Content`, and a prompt's wording in a target.
_STATED, _HINTED, _FAINT, _WORDED = 2, 1, 0.5, 1.5
# The points of two columns: for lengths that agree, and for names that state both sides. Together, names such
# as source and target outweigh the data, so that a noisy corpus is read as it says.
_PARALLEL, _BOTH_STATED = 2, 2.5
# A whole chat goes before a prompt and a reply, and after the bare sentences.
_WHOLE_CHAT = 2.25
# Lengths that agree less than this share of the best agreement count for nothing.
_NEAR_BEST = 0.6

_JUDGED_ROWS, _JUDGED_COLUMNS, _LISTED_COLUMNS = 300, 30, 20
# Fewer rows than this may all be numbers by chance.
_ENOUGH_ROWS = 5
# Unrelated sentences hardly ever share so many characters at their ends.
_WORDING_CHARACTERS, _NOTICE_CHARACTERS = 8, 20


class Sides(NamedTuple):
    """The fields of a `Table` that follow its names."""

    source: int
    target: int
    languages: LanguagePair
    records: str | None
    is_guess: bool


class _Column:
    """A sample of one column, as a prompt and as a reply. The two differ only in a column of turns."""

    def __init__(self, at: int, name: str, values: Sequence[Any], options: InputOptions) -> None:
        self.at, self.name, self._options = at, name, options
        self.has_turns = not options.as_written and holds_turns(values)
        self.sides: Sequence[Cells]
        if self.has_turns:
            self.sides = list(zip(*(exchange_in(value)[1:3] for value in values), strict=True))
        else:
            self.sides = [[None if isinstance(each, list | dict) else as_cell(each) for each in values]] * 2
        self.contents = [content_of(self.sides[SOURCE])] * 2
        starts = [cell[:_NOTICE_CHARACTERS] for cell in self.sides[SOURCE] if cell]
        if not name and len(starts) > 2 and len(set(starts)) == 1:  # as the credits beside Tatoeba's pairs do
            self.contents = [max(Content.NOTICE, self.contents[SOURCE])] * 2
        if self.has_turns:
            self.contents = [Content.TEXT if any(side) else Content.NOTHING for side in self.sides]
        # "id" and "no" are Indonesian and Norwegian only above sentences.
        is_about = is_metadata_name(name) and not name.startswith(TRANSLATION)
        is_about = is_about and not (language_of(name) and holds_sentences(self.sides[SOURCE]))
        self.language = None if is_about or self.contents[SOURCE] is Content.DATA else language_of(name)
        self.is_about, self.is_barred = is_about, bool(REJECTED.search(name))
        self.is_barred |= "lang" in name.lower() and holds_languages(self.sides[SOURCE])
        self.stated = side_of(name, plainly=True)
        self.hints = [self._hint(side) for side in (SOURCE, TARGET)]

    def _hint(self, side: int) -> float:
        if self.stated == side:
            return _STATED
        if (name := self.name.lower().partition(".")[0]) in RECORD_NAMES[side]:
            return (_FAINT if name in INSTRUCTIONS else _HINTED) - RECORD_NAMES[side].index(name) / 100
        return _HINTED * (side_of(self.name) == side)

    def points(self, side: int) -> float:
        """What speaks for the column as this side."""
        points = self.hints[side] - self.hints[1 - side]
        if self.language:
            return _STATED + points / 10 + _FAINT * self.name.startswith(TRANSLATION)
        return points - self.contents[side] + _FAINT / 2 * is_text_name(self.name)

    def is_prompt_of(self, other: "_Column") -> bool:
        """Whether it has far more wording than the other, and no name or lack of names says otherwise."""
        may_be = self.name and not (self.hints[TARGET] or self.language or other.language or self.has_turns)
        return bool(may_be) and self._wording >= other._wording + _WORDING_CHARACTERS

    @cached_property
    def _wording(self) -> float:
        """The characters that most cells share at their ends, and more if they ask for something."""
        cells = sorted({cell for cell in self.sides[SOURCE] if cell}, key=len)
        shared = [
            len(commonprefix(two)) + len(commonprefix([cell[::-1] for cell in two]))  # noqa: RUF071
            for two in pairwise(cells)
        ]
        asking = [cell.rstrip()[-1:] == ":" or asks(masked(cell[:200] + cell[-200:])) for cell in cells[::5]]
        return median(shared or [0]) + 2 * _WORDING_CHARACTERS * (sum(asking) > NEARLY_ALL * len(asking))

    @cached_property
    def templated(self) -> float:
        """The share of the cells that have a template of the user's."""
        templates, cells = (
            [each.prompt for each in given_templates(self._options) if each.prompt],
            self.sides[SOURCE],
        )
        return sum(any(each.find(cell or "") for each in templates) for cell in cells) / max(len(cells), 1)


def find_sides(
    names: Sequence[str], samples: Sequence[Sequence[Any]], options: InputOptions, file: InputFile
) -> Sides:
    """The sides of a table. `names` has "" for a column without one, and `samples` has its first values."""
    step = max(map(len, samples), default=0) // _JUDGED_ROWS + 1
    columns = [_Column(at, name, samples[at][::step], options) for at, name in enumerate(names)]
    choice = _Choice(columns, options, file)
    source, target = choice.best()
    is_record = not (options.as_written or choice.given[SOURCE] or source.stated == SOURCE or source.language)
    is_record &= target.name.lower() in RECORD_NAMES[TARGET] or source.is_prompt_of(target)
    shape = TRANSCRIPT if source is target else TEXT if is_record else None
    languages = choice.languages(source, target)
    is_guess = not choice.is_plain(source, target)
    if is_record and source.name.lower() == "instruction":
        # The sentence stands beside it in Alpaca's and Dolly's records, if only in rows after the sample.
        beside = (
            ("input",) if parallelism(source.sides[SOURCE], target.sides[TARGET]) else ("input", "context")
        )
        source = next((each for each in columns if each.name.lower() in beside), source)
    return Sides(
        source.at, target.at, languages, CHAT if source.has_turns or target.has_turns else shape, is_guess
    )


def column_label(name: str, at: int) -> str:
    """A column as messages name it."""
    return f'"{printable(shortened(name, 40))}"' if name else str(at + 1)


class _Choice:
    """The choice of two among a table's columns."""

    def __init__(self, columns: list[_Column], options: InputOptions, file: InputFile) -> None:
        self.columns, self.file, self.options = columns, file, options
        self.tagged = [each for each in columns if each.language]
        if [each.name for each in self.tagged] == ["mt"]:  # a machine translation, and not Maltese
            self.tagged.pop().language = None
        wishes = options.source_column, options.target_column
        # A DataFrame's columns can be named 0, 1, 2.
        by_name = all(any(str(wish) == each.name for each in columns) for wish in wishes if wish is not None)
        self.given = [None if wish is None else self._named(wish, by_name) for wish in wishes]
        for side, wanted in enumerate((options.source_lang, options.target_lang)):
            if wanted and not self.given[side]:
                self.given[side] = self._in_language(wanted)

    def best(self) -> tuple[_Column, _Column]:
        """The hypothesis with the most points. Raises if there is none, or there are two."""
        ranked = sorted(self._hypotheses(), key=lambda entry: (-entry[0], entry[1].at, entry[2].at))
        points, source, target = ranked[0] if ranked else (0, None, None)
        texts = (source.sides[SOURCE], target.sides[TARGET]) if source and target else ((), ())
        fits = bool(parallelism(*texts))
        is_plain = source and target and self.is_plain(source, target)
        is_lone = not ranked or repeat_each_other(*texts)
        has_mark = any(each.reply_mark for each in given_templates(self.options))
        if has_mark or not (is_plain or self.options.as_written or (fits and not is_lone)):
            for each in self._candidates(TARGET):
                may_be = each.name and not each.has_turns and self.given[SOURCE] in (None, each)
                if may_be and find_reply_mark(each.sides[SOURCE], self.options, by_word=is_lone):
                    return each, each
        never_meet = all(map(any, texts)) and not any(map(all, zip(*texts, strict=True)))
        if not (source and target) or (never_meet and not source.name and not any(self.given)):
            if self.given[SOURCE] and self.given[SOURCE] is self.given[TARGET]:
                raise UsageError("--source-column and --target-column name the same column.")
            raise self._refusal("does not seem to have two columns of text", kind=NoCorpus)
        tied = {each for own, *both in ranked if own == points for each in both}
        if len(tied) > 2 and source is not target:
            kind = InputError if fits or self.tagged else NoCorpus
            raise self._refusal("has several columns that may hold the sentences", tied, kind)
        is_doubted = not (is_plain or fits or source.has_turns or source.is_prompt_of(target))
        if is_doubted and len(set(texts[SOURCE])) >= ENOUGH_TO_DOUBT and share_a_language(*texts):
            raise self._refusal("has no two columns that translate each other", kind=NoCorpus)
        return source, target

    def is_plain(self, source: _Column, target: _Column) -> bool:
        """Whether the options or the names state these sides, or a table without names has no others."""
        if source is target:
            return source is self.given[SOURCE]
        sides = enumerate((source, target))
        if all(each is self.given[side] or each.stated == side or each.language for side, each in sides):
            return True
        texts = [each for each in self.columns if each.contents[SOURCE] is Content.TEXT]
        return not (source.name or target.name) and {*texts} <= {source, target}

    def languages(self, source: _Column, target: _Column) -> LanguagePair:
        """The languages that the options, the columns' names or else the file's name give."""
        found = source.language, target.language
        role, texts = (
            side_of(source.name),
            sum(each.contents[SOURCE] is Content.TEXT for each in self.columns),
        )
        if not any(found) and (role is not None or texts <= 2 or source.hints[SOURCE] or source.has_turns):
            found = pair_in_name(self.file.first_name)
            is_reversed = role == TARGET or (source.at > target.at and not source.name)
            found = (found[1], found[0]) if is_reversed else found
        return settle(found, self.options)

    def _hypotheses(self) -> Iterator[tuple[float, _Column, _Column]]:
        pairs = [
            (source, target)
            for source, target in product(self._candidates(SOURCE), self._candidates(TARGET))
            if source is not target or source.has_turns
        ]
        fits = {(one, other): parallelism(one.sides[SOURCE], other.sides[TARGET]) for one, other in pairs}
        least = _NEAR_BEST * max(fits.values(), default=0)
        in_name = [self._matching(tag) for tag in pair_in_name(self.file.first_name)]
        for (source, target), fit in fits.items():
            whole = _WHOLE_CHAT - sum(source.contents)
            points = whole if source is target else source.points(SOURCE) + target.points(TARGET)
            points += _PARALLEL * bool(fit > least or (source.language and target.language))
            points += _BOTH_STATED * (
                (source.stated, target.stated) == (SOURCE, TARGET)
                and source.contents[SOURCE] <= Content.NOTICE
            )
            points += 2 * _STATED * source.templated - _WORDED * target.is_prompt_of(source)
            if len(self.tagged) > 2 and source in in_name[SOURCE] and target in in_name[TARGET]:
                points += _HINTED
            # A name such as "label" or "comment" counts against a column, and only the data can overrule it.
            doubted = sum(each.is_about and each not in self.given for each in (source, target))
            if fit > least or not doubted:
                yield round(points - _HINTED * doubted - _FAINT * source.is_about, 3), source, target

    def _candidates(self, side: int) -> list[_Column]:
        """The columns that may be this side. Numbers and ids beside text are none, unless named as one."""
        if given := self.given[side]:
            return [given]
        worst = max(Content.LABELS, min(Content.CODES, *(each.contents[side] for each in self.columns)))
        if len(self.columns) == 2 and len(self.columns[0].sides[side]) < _ENOUGH_ROWS:
            worst = Content.NOTHING
        found = [
            each
            for each in self.columns
            if ((each.contents[side] <= worst or each.has_turns) and not each.is_barred)
            or (not each.has_turns and (each.language or each.stated == side))
            or (len(self.columns) == 2 and each.contents[side] is Content.NOTHING and not each.has_turns)
        ]
        return sorted(found, key=lambda each: -each.points(side))[:_JUDGED_COLUMNS]

    def _named(self, wish: str | int, by_name: bool) -> _Column:
        if by_name or is_name(wish):
            matches = [each for each in self.columns if each.name == str(wish)]
            matches = matches or [each for each in self.columns if same_name(str(wish), each.name)]
        else:
            matches = [each for each in self.columns if each.at + 1 == int(wish)]
        if len(matches) != 1:
            raise self._refusal(f'has {"more than one" if matches else "no"} column "{wish}"')
        return matches[0]

    def _matching(self, wanted: str | None) -> list[_Column]:
        free = (each for each in self.columns if wanted and each not in self.given)
        tags = ((each.at, each.language or bare_name(each.name)) for each in free)
        return [self.columns[at] for at in best_matches(wanted or "", tags)]

    def _in_language(self, wanted: str) -> _Column | None:
        matches = self._matching(wanted)
        matches = [each for each in matches if each.name.startswith(TRANSLATION)] or matches
        if len(matches) > 1 or (not matches and len(self.tagged) >= 2):
            raise self._refusal(
                f"has {'more than one' if matches else 'no'} column for the language {wanted}"
            )
        return matches[0] if matches else None

    def _refusal(
        self, problem: str, among: set[_Column] | None = None, kind: type[InputError] = InputError
    ) -> InputError:
        listed = [each for each in self.columns if not among or each in among]
        otherwise = ", or with --source-lang and --target-lang" * (len(self.tagged) >= 2)
        otherwise += ", or give --template if one column holds both sides" * (kind is NoCorpus)
        lines = [
            f"{self.file.name} {problem}. Choose with --source-column and --target-column, by name or number"
            f"{otherwise}:"
        ]
        for each in listed[:_LISTED_COLUMNS]:
            example = next((cell for cell in each.sides[SOURCE] if cell and cell.strip()), "(empty)")
            name = f" {column_label(each.name, each.at)}" if each.name else ""
            lines.append(f"  {each.at + 1}{name}: {printable(shortened(example, 60))}")
        if len(listed) > _LISTED_COLUMNS:
            lines.append(f"  and {len(listed) - _LISTED_COLUMNS} more")
        return kind("\n".join(lines))
