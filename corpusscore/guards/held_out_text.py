"""The sentences of a test set: its texts and the sentences of its paragraphs, less its prompts' wording."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby, pairwise, product
from os.path import commonprefix
from random import Random
from typing import NamedTuple, TypeVar

from corpusscore.io.held_out import Record
from corpusscore.io.records.templates import LANGUAGE, Template, languages_named, masked
from corpusscore.text.translation_words import speaks_of_translating

# Wording is in at least so many records and this share of them. Less would take in a sentence of a small
# test set that is asked for in several languages, or drawn as an example.
SHARED = ((3, 0.8), (10, 0.125))
# The same for a label or words on translating, and for what always has rarer text beside it.
LIKELY_SHARED, SHARED_BESIDE_RARER = (2, 0.02), (2, 0.08)
# Between doubtful ends, fewer characters are more often a name or a stock phrase than a sentence.
MIN_DOUBTFUL_CHARACTERS = 48
# A file holds prompts if more than this share of its records speak of translating.
PROMPTS_SHARE = 0.125
MIN_PARAGRAPH_CHARACTERS = 160
SAMPLE_RECORDS = 200

_COLONS = (":", "：")
_CLOSERS = r"""["'”“’»«)\]」』]*+"""
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
_LINE_END = r"[\n\r\t\u2028\u2029]|\\n|<br ?/?>|</p>"
_STOP = rf"[.!?…।॥؟۔።։။។᱾]++{_CLOSERS}(?=\s)|[。！？]++{_CLOSERS}"
_CLAUSE = re.compile(
    rf"""((?:{_LINE_END}|{_STOP}|:(?![\d/])|[：“”„«»「」『』"`→>\]】]|[-=–—|]\s|'(?!\w)|(?<!\w)'|(?=[<\[]))\s*)"""
)
# A full stop may end an abbreviation or an ordinal, and Thai has only a space between its sentences.
_END = re.compile(rf"{_LINE_END}|(?P<stop>{_STOP})|(?P<space> (?:(?<=[{_UNSPACED}] )|(?=.?[{_UNSPACED}])))")
_ABBREVIATION = re.compile(r"(?<!\w)(?:[A-ZÀ-ÞА-Я]\w?|\w|\d\d|Mrs|Prof|Gen|Sen|Rep|Gov)\Z")
_MAY_END = re.compile(rf"[\n\r\t\u2028\u2029\\<.!?…।॥؟۔።։᱾。！？{_UNSPACED}](?s:..)")
_PART_OF_A_WORD = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]{1,40}\Z")
_LABEL = re.compile(r"[a-z\d]+(?:[_.-][A-Za-z\d]+)*")

Item = TypeVar("Item")


class HeldOutText(NamedTuple):
    """What one file of a test set gives."""

    passages: list[str]  # its texts, less the wording
    inner: list[str]  # the sentences of those that have several, or that start or end alike
    paragraphs: list[str]  # those, and the long ones, in which a sentence's ends may not show
    doubtful: list[str]  # what else may be a sentence, or hold one: whole prompts, stretches of Thai
    wording: list[str]  # the commonest first


def held_out_text(records: Iterable[Record]) -> HeldOutText:
    distinct = list(dict.fromkeys(map(tuple, records)))
    wording, instructions = _wording(distinct), set(_own_instructions(distinct))
    # One that no colon ends may run on into its sentence, so it stays until templates have been sought.
    wording.update(sorted(each for each in instructions if each.endswith(_COLONS)))
    counts = Counter(chain.from_iterable(map(dict.fromkeys, distinct)))
    # Such as a role or a domain.
    texts = [text for text, count in counts.items() if count < 3 or not _LABEL.fullmatch(text)]
    within = {text: list(_passages(text, wording)) if wording else [text] for text in texts}
    passages = list(dict.fromkeys(chain.from_iterable(within.values())))
    unmarked = passages
    for template in dict.fromkeys(_unmarked_templates(passages, len(distinct))):
        found = ((text, template.find(text)) for text in unmarked)
        unmarked = [*unmarked, *(text[place.start : place.end] for text, place in found if place)]
    split = {text: _split(text) for text in unmarked if _MAY_END.search(text)}
    known = dict.fromkeys(text for text in passages if text not in instructions)
    inner = dict.fromkeys(chain(unmarked, *(sentences for sentences, _ in split.values())))
    several = {text for text, (sentences, _) in split.items() if len(sentences) > 1}
    prompts = (text for text, own in within.items() if own and text not in known)
    return HeldOutText(
        list(known),
        [text for text in inner if text not in known and text not in instructions],
        [text for text in known if text in several or len(text) >= MIN_PARAGRAPH_CHARACTERS],
        [*prompts, *(each for _, stretches in split.values() for each in stretches)],
        [clause for clause, _ in wording.most_common()],
    )


def _sample(items: Sequence[Item], size: int) -> list[Item]:
    """A random sample, since templates take turns and a stride could miss one."""
    return Random(0).sample(items, min(size, len(items)))


def _clauses(text: str) -> list[str]:
    """The text, cut after every mark that may part wording from a sentence."""
    pieces = [*_CLAUSE.split(text), ""]
    return [words + mark for words, mark in zip(pieces[::2], pieces[1::2], strict=True)]


def _clauses_in(record: Record) -> list[str]:
    clauses = (clause.strip() for text in record for clause in _clauses(text))
    return [clause for clause in dict.fromkeys(clauses) if _is_words(clause)]


def _is_words(clause: str) -> bool:
    return any(map(str.isalpha, clause)) and not _LABEL.fullmatch(clause)


def _wording(records: Sequence[Record]) -> Counter[str]:
    """The clauses that are wording, each with a count of its records."""
    sample = _sample(records, SAMPLE_RECORDS)
    sampled = list(map(_clauses_in, sample))
    counts = Counter(chain.from_iterable(sampled))
    likely = {
        clause for clause, count in counts.items() if count > 1 and (_is_label(clause) or _asks(clause))
    }
    rarest: set[str] = set()
    for text in chain.from_iterable(sample):
        clauses = [clause for clause in _clauses_in([text]) if clause not in likely]
        fewest = min(map(counts.__getitem__, clauses), default=0)
        rarest.update(clause for clause in clauses if counts[clause] < 2 * fewest)
    wording: Counter[str] = Counter()
    for clause, count in counts.items():
        bounds = SHARED if clause in rarest else [LIKELY_SHARED if clause in likely else SHARED_BESIDE_RARER]
        if any(count >= max(least, share * len(sample)) for least, share in bounds):
            wording[clause] = count
    if 2 * sum(not wording.keys().isdisjoint(clauses) for clauses in sampled) <= len(sample):
        wording.clear()  # running text, too, repeats a clause here and there
    return wording


def _own_instructions(records: Sequence[Record]) -> Iterator[str]:
    """In a file of prompts, each one's instruction, however rare: it comes first, or ends in a colon."""
    sample = _sample(records, SAMPLE_RECORDS)
    if sum(any(map(speaks_of_translating, record)) for record in sample) > PROMPTS_SHARE * len(sample):
        for clauses in map(_clauses_in, records):
            if len(asking := list(filter(_asks, clauses))) < len(clauses):
                yield from filter(languages_named, asking[:1])
                yield from (clause for clause in asking if clause.endswith(_COLONS))


_asks = lru_cache(maxsize=1024)(speaks_of_translating)


def _is_label(clause: str) -> bool:
    return clause.endswith((*_COLONS, ">")) or (len(clause.split()) < 6 and bool(languages_named(clause)))


def _passages(text: str, wording: Collection[str]) -> Iterator[str]:
    """What lies between the wording of a text."""
    for is_wording, clauses in groupby(_clauses(text), lambda clause: clause.strip() in wording):
        if not is_wording:
            yield "".join(clauses).strip()


def _unmarked_templates(texts: Sequence[str], records: int) -> Iterator[Template]:
    """The words that most texts start or end with, or some if they ask for a translation."""
    sample = [masked(text) for text in _sample(texts, SAMPLE_RECORDS * len(texts) // max(records, 1))]
    for way, size in product((1, -1), (2, 8)):
        groups = defaultdict(list)
        for text in sample:
            groups[text[::way][:size]].append(text[::way])
        for group in groups.values():
            shared = _PART_OF_A_WORD.sub("", commonprefix(group))[::way]  # noqa: RUF071
            is_usual = len(group) >= SHARED[0][1] * min(records, SAMPLE_RECORDS) and shared.strip()
            if len(group) >= SHARED[0][0] and (is_usual or LANGUAGE in shared or _asks(shared)):
                yield Template(shared) if way == 1 else Template(after=shared)


def _split(text: str) -> tuple[list[str], list[str]]:
    """A text's sentences, and where an end is in doubt, the shortest stretches that are long enough."""
    ends, firm = [0], [0]
    for end in _END.finditer(text):
        ends.append(end.end())
        goes_on = text[end.end() :][:3].lstrip()[:1].islower()
        is_abbreviation = end[0] == "." and _ABBREVIATION.search(text, max(end.start() - 4, 0), end.start())
        if not (end["space"] or (end["stop"] and (goes_on or is_abbreviation))):
            firm.append(end.end())
    sentences = [text[start:stop].strip() for start, stop in pairwise([*firm, len(text)])]
    ends = [*ends, len(text)] if len(ends) > len(firm) else []
    stops = (bisect_left(ends, start + MIN_DOUBTFUL_CHARACTERS) for start in ends)
    stretches = [text[start : ends[at]] for start, at in zip(ends, stops, strict=True) if at < len(ends)]
    return list(filter(None, sentences)), stretches
