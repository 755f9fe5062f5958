"""The passes over a file of records that find its templates and directions."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random

from xxhash import xxh3_64_intdigest

from corpusscore.errors import InputError, UsageError
from corpusscore.io.chunk import Chunk
from corpusscore.io.contents import length_agreement
from corpusscore.io.languages import LanguagePair, primary, settle
from corpusscore.io.options import MAX_LANGUAGE_PAIRS, MAX_RECORD_BYTES, InputOptions
from corpusscore.io.records.directions import Wording, find_directions
from corpusscore.io.records.prompts import BARE, ITS_OWN, Kind, Prompts
from corpusscore.io.records.shapes import TEXT, TRANSCRIPT, VERDICTS, Exchange, answer_in
from corpusscore.io.records.templates import LANGUAGE, TAGS, Template, asks, given_templates, masked
from corpusscore.io.records.transcripts import find_reply_mark
from corpusscore.io.records.wording import (
    HALF,
    MIN_SENTENCES,
    MIN_SHARE,
    NEARLY_ALL,
    find_shared,
    find_templates,
)
from corpusscore.text.display import printable, shortened
from corpusscore.text.translation_words import speaks_of_translating

# Templates are learnt from so many records, and then from as many of those that are left, so many times.
SAMPLE_RECORDS, MAX_ROUNDS = 3000, 4
MAX_TEMPLATES = 1000
MAX_KINDS = 5 * MAX_LANGUAGE_PAIRS
# Wording is looked for in this much at either end of a prompt.
END_CHARACTERS = 3000
# The pairs whose languages are identified: of one kind of record, and of all kinds together.
PAIRS_OF_A_KIND, PAIRS_OF_ALL_KINDS = 1000, 3000
# Columns of text are plain pairs unless this share of the prompts has wording.
MIN_WORDED_SHARE = 0.1
# Records that do not say what they are hold translations if so many have lengths that agree this well.
MIN_MEASURED, MIN_AGREEMENT = 8, 0.5

# Among more records, wording that only one has is no template, though it is still taken off.
_FEW_RECORDS = 12

# Plain pairs are searched for wording among so many first ones, if the ends of a few of those hint at some.
FIRST_PAIRS = 20_000
_GLANCED_ROWS, _GLANCED_CHARACTERS = 200, 3
# What most replies have shows in so many.
_GLANCED_REPLIES = 500
LISTED_LINES = 5
# Such as "between English and German", or "English to German, or German to English".
_EITHER_WAY = re.compile(
    rf"{LANGUAGE} ?(?:/|↔|⇄|<[-=]>|&|\b(?:and|or|und|oder|et|ou|y|o|e|и|или)\b|[和与或と]) ?{LANGUAGE}"
    r"|vice.versa|umgekehrt"
    rf"|\bif\b[^.]*{LANGUAGE}",
    re.IGNORECASE,
)

Rows = Callable[[], Iterable[Chunk]]


class _Sample:
    """The distinct exchanges with the lowest hashes, so that the order of the file plays no part."""

    def __init__(self, size: int) -> None:
        self.size, self._limit = size, 1 << 64
        self._by_hash: dict[int, Exchange] = {}

    def offer(self, system: str, prompt: str, reply: str) -> None:
        if (key := xxh3_64_intdigest((prompt + reply).encode())) <= self._limit:
            self._by_hash[key] = Exchange(_ends(system), _ends(prompt), _ends(reply))
            if len(self._by_hash) > 2 * self.size:
                self.cut(self.size)

    def cut(self, size: int) -> list[Exchange]:
        """Keep no more than `size` from now on, and return them."""
        kept = sorted(self._by_hash)[:size]
        self._limit = kept[-1] if len(kept) == size else self._limit
        self.size, self._by_hash = size, {key: self._by_hash[key] for key in kept}
        return list(self._by_hash.values())


@dataclass
class RecordCount:
    """A number of records, and where the first few are."""

    records: int = 0
    lines: list[int] = field(default_factory=list)

    def add(self, line: int) -> None:
        self.records += 1
        if len(self.lines) < LISTED_LINES:
            self.lines.append(line)


class RecordKinds:
    """The records of each kind, as `prompts` reads them, and samples of their pairs."""

    def __init__(self, prompts: Prompts, rows: Rows, name: str) -> None:
        self.prompts = prompts
        self.kinds: dict[Kind, RecordCount] = {}
        self.problems: dict[str, RecordCount] = {}
        self.unworded = _Sample(SAMPLE_RECORDS)
        self.systems: Counter[tuple[Kind, str]] = Counter()  # of bare prompts
        self.examples: dict[Kind, str] = {}  # a prompt of each kind
        self.answers = 0  # the replies that hold more than their answer
        self._samples: dict[Kind, _Sample] = {}
        self._sample_size = PAIRS_OF_A_KIND
        for line, exchange in _numbered(prompts, rows):
            if exchange.problem:
                self.problems.setdefault(exchange.problem, RecordCount()).add(line)
                continue
            kind, sentence, translation = prompts.read(exchange)
            if kind not in self.kinds:
                self._add_kind(kind, name)
                self.examples[kind] = exchange.prompt
            self.kinds[kind].add(line)
            self.answers += prompts.has_answers and answer_in(exchange.reply) != exchange.reply
            self._samples[kind].offer(exchange.system, sentence, translation)
            if kind.template < 0:
                self.unworded.offer(*exchange[:3])
            if kind.template == BARE:
                system = kind, exchange.system[:END_CHARACTERS]
                is_listed = system in self.systems or len(self.systems) < MAX_TEMPLATES
                self.systems[system if is_listed else (kind, "…")] += 1

    def _add_kind(self, kind: Kind, name: str) -> None:
        if len(self.kinds) == MAX_KINDS:
            raise InputError(f"The prompts of {name} ask for over {MAX_KINDS:,} different things. Split it.")
        self.kinds[kind], self._samples[kind] = RecordCount(), _Sample(self._sample_size)
        if self._sample_size > 2 and len(self.kinds) * self._sample_size > PAIRS_OF_ALL_KINDS:
            self._sample_size = max(self._sample_size // 2, 2)
            for sample in self._samples.values():
                sample.cut(self._sample_size)

    def decide(self, options: InputOptions, stated: LanguagePair, by_row: bool) -> None:
        """Give `prompts` the directions of each kind of record that holds translations."""
        prompts = self.prompts
        wordings = {kind: self._wording(kind, stated, by_row) for kind in self.kinds}
        # Where the wording leaves the direction open, each block of a stream shows its own.
        settled = {kind for kind in prompts.directions if kind in wordings and wordings[kind].asks_one_way}
        wordings = {kind: each for kind, each in wordings.items() if kind not in settled}
        if prompts.is_plain and not any(kind.names or prompts.template_of(kind).asks for kind in self.kinds):
            prompts.directions |= {kind: [stated] for kind in wordings}
            return
        translating = {kind: each for kind, each in wordings.items() if self._translates(kind, each)}
        if not (translating or prompts.directions or prompts.is_given):  # noisy, or in two close languages
            translating = {
                kind: each
                for kind, each in wordings.items()
                if _lengths_agree(each) or not each.stays_in_one_language
            }
        if by_row:
            prompts.directions |= {kind: [stated] for kind in translating}
            return
        known = (pair for pairs in prompts.directions.values() for pair in pairs)
        directions, aliases = find_directions(list(translating.values()), known)
        prompts.directions |= zip(translating, directions, strict=True)
        prompts.aliases |= aliases
        is_one = len({pair for pairs in prompts.directions.values() for pair in pairs}) == 1
        for kind in translating:
            told = (_as_told(pair, options, is_one) for pair in prompts.directions[kind])
            prompts.directions[kind] = list(dict.fromkeys(told))

    def _wording(self, kind: Kind, stated: LanguagePair, by_row: bool) -> Wording:
        """A kind's sample, with its languages: those that it names, completed by those of the file."""
        sample, template = self._samples[kind].cut(self._sample_size), self.prompts.template_of(kind)
        systems = [each.system for each in sample]
        says = (f"{masked(system)}\n{template.before} {template.after}" for system in set(systems))
        is_one_way = bool(kind.names) and not any(map(_EITHER_WAY.search, says))
        is_one_way |= self.prompts.is_plain and not template.asks  # by its columns
        names, of_file = kind.names, {primary(tag): tag for tag in stated if tag}
        if len(names) < len(of_file) == 2 and all(primary(name) in of_file for name in names):
            names = tuple((of_file | {primary(name): name for name in names}).values())
        pairs = [(each.prompt, each.reply) for each in sample]
        return Wording(names, pairs, self.kinds[kind].records, systems, is_one_way, by_row)

    @cached_property
    def _worded_and_instructed(self) -> int:
        return sum(each.records for kind, each in self.kinds.items() if kind.instructs and kind.template >= 0)

    def _translates(self, kind: Kind, wording: Wording) -> bool:
        template = self.prompts.template_of(kind)
        if self.prompts.is_given and not self.prompts.is_plain:
            return kind.template != BARE
        if self.prompts.is_plain or kind.template == ITS_OWN or speaks_of_translating(template.shown()):
            return True
        if wording.stays_in_one_language:
            return False
        if kind.instructs and kind.template == BARE:
            # Where such a system prompt mostly comes with a template, a few without one have a rare wording.
            return wording.records >= min(MIN_MEASURED, self._worded_and_instructed)
        if kind.names or len(wording.pairs) < MIN_MEASURED:
            return kind.template != BARE
        return _lengths_agree(wording)

    def directions(self) -> list[LanguagePair]:
        """The directions of the records, the commonest first."""
        counts: Counter[LanguagePair] = Counter()
        for kind, each in self.kinds.items():
            counts.update(dict.fromkeys(self.prompts.directions.get(kind, ()), each.records))
        return [pair for pair, _ in counts.most_common()]

    def completed(self, found: LanguagePair, stated: LanguagePair) -> LanguagePair:
        """The only direction. What the file's name or the options state wins over a guess from the text."""
        named = {name for kind in self.kinds for name in kind.names}
        source, target = (tag and primary(tag) for tag in stated)
        if (source and source == primary(found[1] or "")) or (target and target == primary(found[0] or "")):
            stated = stated[1], stated[0]
        source, target = (
            own if own in named and primary(own) != primary(other or "") else other or own
            for own, other in zip(found, stated, strict=True)
        )
        return source, target

    def guessed(self, directions: Iterable[LanguagePair], stated: LanguagePair) -> str:
        """The languages that only the language identifier gave."""
        named = {None, *stated, *(name for kind in self.kinds for name in kind.names)}
        return ", ".join(
            dict.fromkeys(tag for pair in directions for tag in pair if tag and tag not in named)
        )


def read_records(
    rows: Rows,
    options: InputOptions,
    name: str,
    shape: str | None,
    stated: LanguagePair = (None, None),
    known: Prompts | None = None,
    by_row: bool = False,
) -> RecordKinds | None:
    """Learn the wording of these rows, or None if they have none. A stream adds to what is `known`.

    `shape` is that of records, or None for plain pairs. `stated` are the file's languages, and
    `by_row` says that columns give each row its own.
    """
    prompts = known or Prompts(has_answers=True, has_negatives=True)
    if shape == TRANSCRIPT and not known:
        prompts.reply_mark = find_reply_mark(next(iter(rows())).sources, options) or Template()
    if not known and options.template:
        _as_given(prompts, rows, options, shape, name)
    elif not (known or (shape and _as_records(prompts, rows, shape))):
        if not (plain := _as_plain_pairs(rows, shape)):
            return None
        prompts = plain
    detected = RecordKinds(prompts, rows, name)
    for _ in range(0 if prompts.is_given else MAX_ROUNDS):
        if not _add_templates(prompts, detected.unworded.cut(SAMPLE_RECORDS), is_first=False):
            break
        detected = RecordKinds(prompts, rows, name)
    detected.decide(options, stated, by_row)
    return detected


def _as_given(prompts: Prompts, rows: Rows, options: InputOptions, shape: str | None, name: str) -> None:
    """Take the user's templates. Raises if no prompt has one."""
    given = given_templates(options)
    prompts.add(each.prompt for each in given)
    prompts.is_given, prompts.is_plain = True, not shape
    prompts.has_answers = prompts.has_negatives = bool(shape)
    exchanges = _first_sample(prompts, rows)
    if exchanges and all(prompts.read(each)[0].template == BARE for each in exchanges):
        example = printable(shortened(exchanges[0].prompt, 300))
        raise UsageError(f"--template fits no source of {name}. One of them is: {example}")
    if prompts.reply_mark:
        prompts.reply = next(each.reply for each in given if each.reply_mark == prompts.reply_mark)
    elif any(prompts.templates):
        prompts.reply = _reply_template(prompts, exchanges)


def _as_records(prompts: Prompts, rows: Rows, shape: str) -> bool:
    """Learn the wording of a sample of records. False if they are columns of text that hardly have any."""
    exchanges = _first_sample(prompts, rows)
    _add_templates(prompts, exchanges)
    worded = sum(prompts.read(each)[0].template != BARE or bool(each.system) for each in exchanges)
    if shape == TEXT and worded <= MIN_WORDED_SHARE * len(exchanges):
        return False
    prompts.reply = _reply_template(prompts, exchanges)
    return True


def _as_plain_pairs(rows: Rows, shape: str | None) -> Prompts | None:
    """The wording that most of the first pairs have, or their tags. Other corpora cost only a glance."""
    first: list[tuple[str, str]] = []
    prompts, size = Prompts(is_plain=True), 0
    for chunk in rows():
        prompts.has_negatives = bool(shape) and any(name.lower() in VERDICTS for name in chunk.meta)
        first += zip(chunk.sources, chunk.targets, strict=True)
        for at in chunk.faults:
            first[at - len(chunk)] = "", ""
        if len(first) >= FIRST_PAIRS or (size := size + sum(map(len, chunk.sources))) > MAX_RECORD_BYTES:
            break
    drawn = Random(0).sample(first, min(len(first), PAIRS_OF_A_KIND))
    exchanges = [Exchange("", _ends(source), _ends(target)) for source, target in drawn if source.strip()]
    answers = sum(answer_in(each.reply) != each.reply for each in exchanges)
    prompts.has_answers = answers > (0 if shape else MIN_WORDED_SHARE * len(exchanges))
    if _may_share_wording([each.prompt for each in exchanges]):
        _add_templates(prompts, exchanges)
    if 2 * sum(prompts.read(each)[0].template != BARE for each in exchanges) <= len(exchanges):
        # The guards judge such wording, but many a corpus tags only a part.
        prompts = replace(prompts, templates=[each for each in prompts.templates if each.is_tags])
    if _may_share_wording([prompts.translation(each.reply)[0] for each in exchanges]):
        reply = _reply_template(prompts, exchanges)
        prompts.reply = reply if _has_words(reply) else Template()
    return (
        prompts
        if prompts.templates or prompts.reply or prompts.has_answers or prompts.has_negatives
        else None
    )


def _may_share_wording(texts: Sequence[str]) -> bool:
    """Whether most texts open alike, close alike or ask for a translation, or a fair share have tags."""
    texts = [masked(text) for text in texts[:_GLANCED_ROWS]]
    openings = Counter(text[:_GLANCED_CHARACTERS] for text in texts)
    closings = Counter(text[-_GLANCED_CHARACTERS:] for text in texts)
    alike = max(sum(map(asks, texts)), *openings.values(), *closings.values(), 0)
    return alike > HALF * len(texts) or sum(bool(TAGS.match(text)) for text in texts) > MIN_SHARE * len(texts)


def _has_words(template: Template) -> bool:
    """Marks alone, such as quotes or a dash on one side of plain pairs, are for the guards to judge."""
    return any(map(str.isalpha, template.shown("")))


def _reply_template(prompts: Prompts, exchanges: Sequence[Exchange]) -> Template:
    """The wording that most replies have, such as tags, a label or a space. Of several, the longest."""
    read = list(map(prompts.read, exchanges[:_GLANCED_REPLIES]))
    sentences, replies = [each[1] for each in read], [each[2] for each in read]
    found = find_shared(replies, sentences) if len(replies) >= MIN_SENTENCES else []
    usual = (
        each for each in found if sum(each.find(reply) is not None for reply in replies) > HALF * len(replies)
    )
    is_spaced = sum(reply.startswith(" ") for reply in replies) > NEARLY_ALL * len(replies)
    return max(usual, key=len, default=Template(" " * is_spaced))


def _first_sample(prompts: Prompts, rows: Rows) -> list[Exchange]:
    """A sample of the exchanges. It also settles where the sentence is: in the part that varies."""
    sample = _Sample(SAMPLE_RECORDS)
    for _, exchange in _numbered(prompts, rows):
        if not exchange.problem:
            sample.offer(*exchange[:3])
    exchanges = sample.cut(SAMPLE_RECORDS)
    systems = {masked(each.system) for each in exchanges[:_GLANCED_ROWS]}
    asked = {masked(each.prompt) for each in exchanges[:_GLANCED_ROWS]}
    if (
        not prompts.is_given
        and len(systems) > 2 * len(asked)
        and any(LANGUAGE in each or speaks_of_translating(each) for each in asked)
    ):
        prompts.sentence_in_system = True
        return [Exchange(prompt, system, reply) for system, prompt, reply, _ in exchanges if system]
    return exchanges


def _add_templates(prompts: Prompts, exchanges: list[Exchange], *, is_first: bool = True) -> bool:
    """Add the templates that several of these have, and say whether any is new."""
    sides = [each.prompt for each in exchanges], [prompts.translation(each.reply)[0] for each in exchanges]
    if prompts.is_plain:
        shared = find_shared(*sides)
        found = [each for each in shared if each.asks or each.is_tags or (is_first and _has_words(each))]
    else:
        least = 2 if len(exchanges) > _FEW_RECORDS else 1
        found = [each for each, count in find_templates(*sides).items() if count >= least]
    new = [template for template in found if template not in prompts.templates]
    prompts.add(new[: MAX_TEMPLATES - len(prompts.templates)])
    return bool(new) and len(prompts.templates) < MAX_TEMPLATES


def _numbered(prompts: Prompts, rows: Rows) -> Iterator[tuple[int, Exchange]]:
    """The exchanges of the rows that could be read and are not blank, with their numbers from 1."""
    done = 0
    for chunk in rows():
        for at, exchanges in enumerate(prompts.exchanges(chunk)):
            for exchange in exchanges:
                if exchange.problem or (at not in chunk.faults and exchange.prompt.strip()):
                    yield done + at + 1, exchange
        done += len(chunk)


def _lengths_agree(wording: Wording) -> bool:
    return length_agreement(*zip(*wording.pairs, strict=True)) >= MIN_AGREEMENT


def _as_told(found: LanguagePair, options: InputOptions, is_only: bool) -> LanguagePair:
    """A direction as the options name it. Beside others, one that runs the other way round stays so."""
    source, target = options.source_lang, options.target_lang
    if is_only:
        return settle(found, options)
    if not (source and target):
        return found
    is_back = [primary(tag or "") for tag in found] == [primary(target), primary(source)]
    return (target, source) if is_back else (source, target)


def _ends(text: str) -> str:
    return text if len(text) <= 2 * END_CHARACTERS else f"{text[:END_CHARACTERS]} {text[-END_CHARACTERS:]}"
