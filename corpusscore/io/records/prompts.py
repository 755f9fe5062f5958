"""How a file's records are read: the sentence in each prompt, its reply, and their languages."""

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, field, fields, replace
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, Self

from corpusscore.io.chunk import EXCHANGE_BREAK, Chunk
from corpusscore.io.languages import LanguagePair
from corpusscore.io.records.directions import likeliest
from corpusscore.io.records.shapes import (
    INSTRUCTIONS,
    MANY_TURNS,
    NEGATIVE,
    NO_EXCHANGE,
    NO_SENTENCE,
    PROBLEM,
    SYSTEM,
    Exchange,
    answer_in,
    exchanges_of,
    history_in,
    negatives,
)
from corpusscore.io.records.templates import QUOTES, TAG, Found, Template, languages_named, masked
from corpusscore.io.records.transcripts import cut
from corpusscore.io.records.wording import MAX_PIECE_CHARACTERS, find_templates
from corpusscore.reasons import Fault
from corpusscore.run_files import SOURCE_LANG, TARGET_LANG
from corpusscore.text.translation_words import speaks_of_translating

# In place of a template's number: a prompt that is all sentence, and one with an instruction of its own.
BARE, ITS_OWN = -1, -2

_QUOTED = re.compile(rf"[{QUOTES}].*[{QUOTES}]\.?", re.DOTALL)


class Kind(NamedTuple):
    """What records have in common that ask for the same thing."""

    template: int
    names: tuple[str, ...]  # the languages that the wording names, in its order
    instructs: bool  # whether a system prompt or an instruction speaks of translating


class _Pair(NamedTuple):
    """What an exchange comes to, or a whole chat."""

    source: str
    target: str
    direction: LanguagePair | None
    problem: str | None


def _as_one(exchanges: list[_Pair]) -> _Pair:
    """A chat's translations, all in the direction of the first. Its small talk is no part of them."""
    kept = [each for each in exchanges if each.problem != NO_SENTENCE] or exchanges
    direction = next((each.direction for each in kept if each.direction), None)
    back = direction and direction[::-1]
    is_mixed = any(each.direction not in (None, direction, back) for each in kept)
    sides = (each[1::-1] if each.direction == back != direction else each[:2] for each in kept)
    source, target = map(EXCHANGE_BREAK.join, zip(*sides, strict=True))
    return _Pair(source, target, direction, MANY_TURNS if is_mixed else kept[0].problem)


@dataclass
class Prompts:
    """The templates of a file, and the directions of each kind of record that holds a translation."""

    templates: list[Template] = field(default_factory=list)
    reply: Template = field(default_factory=Template)
    directions: dict[Kind, list[LanguagePair]] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    reply_mark: Template = field(default_factory=Template)  # where the reply starts, in a transcript
    is_given: bool = False  # the user gave the templates, and no others are looked for
    sentence_in_system: bool = False  # and the wording in the prompt
    is_plain: bool = False  # the rows are pairs, of which each is a translation, with or without wording
    has_answers: bool = False  # a reply may reason before it answers
    has_negatives: bool = False  # a column says which replies are not to be learnt
    keeps_wording: bool = False  # `pairs` leaves the text as it is written
    takes_chats: bool = True  # a chat of several exchanges is a pair, which it is not for a loss alone

    def __post_init__(self) -> None:
        self._chosen = array("H")  # where the text must show the direction, which is slow to ask twice
        self.add([])

    def add(self, templates: Iterable[Template]) -> None:
        """Add templates. Of all that fit a prompt, the one with the most wording counts."""
        self.templates += templates
        self._order = sorted(enumerate(self.templates), key=lambda entry: -len(entry[1]))

    def describe(self) -> dict[str, Any]:
        """The fields as JSON, with each template as a list."""
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        stored["directions"] = [(*kind, pairs) for kind, pairs in self.directions.items()]
        return dict(json.loads(json.dumps(stored, default=astuple)))

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        found = {name: value for name, value in stored.items() if name != "languages"}
        found |= {name: Template(*found.get(name, ())) for name in ("reply", "reply_mark")}
        found["templates"] = [Template(*each) for each in stored["templates"]]
        found["directions"] = {
            Kind(template, tuple(names), instructs): list(map(tuple, pairs))
            for template, names, instructs, pairs in stored["directions"]
        }
        return cls(**found)

    def pairs(self, chunks: Iterable[Chunk], *, again: bool = True) -> Iterator[Chunk]:
        """The chunks with the sentences in place of the prompts. `again` says that they start the file."""
        asked = count()
        if not again:
            del self._chosen[:]
        for chunk in chunks:
            pairs = replace(chunk, sources=[], targets=[], faults=dict(chunk.faults))
            tags: list[LanguagePair] = []
            for at, exchanges in enumerate(self.exchanges(chunk)):
                found = [self._pair(exchange, asked) for exchange in exchanges]
                source, target, direction, problem = found[0] if len(found) == 1 else _as_one(found)
                if len(found) > 1 and not self.takes_chats:
                    problem = MANY_TURNS
                if problem:
                    pairs.faults.setdefault(at, self.fault(problem))
                pairs.sources.append(source)
                pairs.targets.append(target)
                tags.append(direction or (None, None))
            labels = {SOURCE_LANG: [tag for tag, _ in tags], TARGET_LANG: [tag for _, tag in tags]}
            yield replace(pairs, labels=labels)

    def _pair(self, exchange: Exchange, asked: Iterator[int]) -> _Pair:
        """`asked` numbers the exchanges whose text must show their direction."""
        _, source, target, problem = exchange
        directions = None
        if source.strip() and problem in (None, NEGATIVE):
            kind, sentence, translation = self.read(exchange)
            if directions := self.directions.get(kind):
                source, target = sentence, translation
            problem = problem or (None if directions else NO_SENTENCE)
        if directions and len(directions) > 1:
            if (number := next(asked)) == len(self._chosen):
                self._chosen.append(likeliest(directions, self.aliases, source, target))
            directions = [directions[self._chosen[number]]]
        if self.keeps_wording:
            source, target = exchange.prompt, exchange.reply
        return _Pair(source, target, directions[0] if directions else None, problem)

    def fault(self, problem: str) -> Fault:
        """What becomes of a record that is no pair. Where none is a translation, the reading is wrong."""
        is_sound = problem == NEGATIVE or (problem != NO_EXCHANGE and self.directions)
        return Fault.UNJUDGED if is_sound else Fault.MALFORMED

    def exchanges(self, chunk: Chunk) -> Iterator[list[Exchange]]:
        """Each row's exchanges. An instruction beside a filled input counts as a system prompt."""
        blanks = [None] * len(chunk)
        meta = {} if self.is_plain else {name.lower(): cells for name, cells in chunk.meta.items()}
        turns, problems = (list(chunk.labels.get(name, blanks)) for name in (SYSTEM, PROBLEM))
        for at in negatives(chunk.meta) if self.has_negatives else ():
            problems[at] = problems[at] or NEGATIVE
        others = (meta.get(name, blanks) for name in (*INSTRUCTIONS, "history"))
        for prompt, reply, turn, problem, system, instruction, history in zip(
            chunk.sources, chunk.targets, turns, problems, *others, strict=True
        ):
            if self.reply_mark:
                prompt, reply = cut(prompt, self.reply_mark)
                problem = problem or (None if reply or not prompt else NO_EXCHANGE)
            if instruction and not prompt.strip():
                prompt, instruction = instruction, None
            system = (
                "\n".join(filter(None, (system, turn, instruction))) if system or instruction else turn or ""
            )
            if self.sentence_in_system and system:
                system, prompt = prompt, system
            earlier = history_in(history) if history else []
            problem = problem or (MANY_TURNS if earlier is None else None)
            own = [(prompt, reply)] if problem or self.is_plain else exchanges_of(prompt, reply)
            yield [Exchange(system, asked, said, problem) for asked, said in (*(earlier or ()), *own)]

    def read(self, exchange: Exchange) -> tuple[Kind, str, str]:
        """The kind of a record, and its prompt and its reply without their wording."""
        reply, tagged = self.translation(exchange.reply)
        number, (start, end, names) = self._match(exchange.prompt, reply)
        sentence = exchange.prompt[start:end]
        if tagged:
            names = tuple(dict.fromkeys(names + tagged))
        if self.is_plain:
            return Kind(number, names if len(names) <= 2 else (), False), sentence, reply
        instructs, in_system = _read_system(exchange.system)
        has_mark = ":" in sentence or "\n" in sentence
        may_have_more = bool(self.templates) or not instructs if number == BARE else has_mark
        # A template that stops at a word may be only the usual start of many instructions.
        is_open = number == BARE or self.templates[number].before.rstrip()[-1:].isalpha()
        text = exchange.prompt[:end] if is_open else sentence
        own = _own_instruction(text, reply, is_open) if may_have_more and not self.is_given else None
        if own and own.end - own.start < len(sentence):
            number, sentence = ITS_OWN, text[own.start : own.end]
            names = tuple(dict.fromkeys(names + own.languages))
        if len(names) < 2 and in_system and len({*names, *in_system}) <= 2:
            names = tuple(dict.fromkeys(in_system + names))
        return Kind(number, names if len(names) <= 2 else (), instructs), sentence, reply

    def template_of(self, kind: Kind) -> Template:
        return self.templates[kind.template] if kind.template >= 0 else Template()

    def translation(self, reply: str) -> tuple[str, tuple[str, ...]]:
        """A reply without its reasoning and the wording of most replies, and the language of any tag."""
        reply = answer_in(reply) if self.has_answers else reply
        if not (self.reply and (found := self.reply.find(reply))):
            return reply, ()
        return reply[found.start : found.end], found.languages if TAG in self.reply.before else ()

    def _match(self, prompt: str, reply: str) -> tuple[int, Found]:
        for number, template in self._order:
            if found := template.find(prompt):
                # Quotes that only the reply would have are the sentence's, if a template without them fits.
                has_quotes = _QUOTED.fullmatch(reply) and prompt[found.start : found.start + 1] not in QUOTES
                if not has_quotes or template.unquoted == template or template.unquoted not in self.templates:
                    return number, found
        return BARE, Found(0, len(prompt))


# A change in how a corpus's rows are read.
Revision = Callable[[Prompts], Prompts]


@lru_cache(maxsize=256)
def _read_system(system: str) -> tuple[bool, tuple[str, ...]]:
    """Whether a system prompt asks for a translation, and the languages that it names."""
    names = languages_named(system)
    return bool(names) or speaks_of_translating(system), names


def _own_instruction(prompt: str, reply: str, is_open: bool) -> Found | None:
    """The sentence beside an instruction that is too rare to be a template, but says what it is."""
    may_name = is_open and any(prompt.count(mark) > reply.count(mark) for mark in '\n:"')
    has_cue = speaks_of_translating(prompt) or (may_name and languages_named(prompt[:MAX_PIECE_CHARACTERS]))
    for template in find_templates([prompt], [reply]) if has_cue else ():
        # To compile an expression for each record would take most of the time, so look for the text first.
        sentence = masked(prompt).strip().removeprefix(template.before).removesuffix(template.after)
        if TAG in template.before or (start := prompt.find(sentence, len(template.before))) < 0:
            return template.find(prompt)
        end = start + len(sentence)
        return Found(start, end, languages_named(f"{prompt[:start]} {prompt[end:]}"))
    return None
