"""A small grammar that says the same thing in English and in German."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

import sample_words as words

# By case, for masculine, feminine, neuter and plural.
DEFINITE = {"nom": "der die das die", "acc": "den die das die", "dat": "dem der dem den"}
EIN_ENDINGS = {"nom": "- e - e", "acc": "en e - e", "dat": "em er em en"}
WEAK_ENDINGS = {"nom": "e e e en", "acc": "en e e en", "dat": "en en en en"}
MIXED_ENDINGS = {"nom": "er e es en", "acc": "en e es en", "dat": "en en en en"}
POSSESSIVES = [("my", "mein"), ("our", "unser"), ("his", "sein"), ("her", "ihr"), ("your", "dein")]


class Pair(NamedTuple):
    english: str
    german: str


class Phrase(NamedTuple):
    english: str
    german: str
    plural: bool = False
    definite: bool = True


NOTHING = ("", "")


def join(*parts: str) -> str:
    return " ".join(part for part in parts if part)


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


def sentence(english: str, german: str, end: str = ".") -> Pair:
    return Pair(capital(english) + end, capital(german) + end)


def perhaps(random: Random, chance: float, choices: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    return random.choice(choices) if random.random() < chance else NOTHING


def noun_phrase(random: Random, kind: str, case: str, *, definite: bool = False) -> Phrase:
    noun, plural = random.choice(words.NOUNS[kind]), random.random() < 0.25
    column = 3 if plural else "mfn".index(noun.gender)
    english_adjective, stem = perhaps(random, 0.5, words.ADJECTIVES[kind])
    english = join(english_adjective, noun.english_plural if plural else noun.english)
    german = noun.german_plural if plural else noun.german
    if plural and case == "dat" and german[-1] not in "ns":
        german += "n"
    ein_ending = EIN_ENDINGS[case].split()[column].strip("-")
    ending = MIXED_ENDINGS[case].split()[column]
    form = random.choice(["the", "the", "the", "my"] + ([] if definite else ["a", "a", "a"]))
    if form == "the":
        articles, ending = ("the", DEFINITE[case].split()[column]), WEAK_ENDINGS[case].split()[column]
    elif form == "my":
        english_owner, german_owner = random.choice(POSSESSIVES)
        articles = (english_owner, german_owner + ein_ending)
    elif plural:
        count, anzahl = random.choice(words.COUNTS)
        articles = (count, anzahl + "n" if anzahl == "viele" and case == "dat" else anzahl)
        ending = ein_ending
    else:
        articles = ("an" if english[0] in "aeiou" and "useful" not in english else "a", "ein" + ein_ending)
        articles = ("an", articles[1]) if english.startswith("honest") else articles
    adjective = stem and stem.removesuffix("e") + ending
    return Phrase(join(articles[0], english), join(articles[1], adjective, german), plural, form != "a")


def subject(random: Random) -> Phrase:
    roll = random.random()
    if roll < 0.15:
        return random.choice([Phrase("we", "wir", True), Phrase("she", "sie"), Phrase("he", "er")])
    if roll < 0.3:
        name = random.choice(words.NAMES)
        return Phrase(name, name)
    if roll < 0.35:
        first, second = random.sample(words.NAMES, 2)
        return Phrase(f"{first} and {second}", f"{first} und {second}", True)
    return noun_phrase(random, "person", "nom")


def third_person(verb: str) -> str:
    head, _, particle = verb.partition(" ")
    if head.endswith(("sh", "ch")):
        return join(head + "es", particle)
    return join(head[:-1] + "ies" if head[-1] == "y" and head[-2] not in "au" else head + "s", particle)


@dataclass(frozen=True)
class Clause:
    """Its parts, which each language orders in its own way."""

    subject: Phrase
    english_verb: str
    english_question: tuple[str, str] | None  # the auxiliary and the rest; None where it reads badly
    english_rest: str
    finite: str
    middle: str
    prefix: str  # separated from the finite verb, except at the end of the clause
    final: str
    time: tuple[str, ...]

    def english(self) -> str:
        return join(self.subject.english, self.english_verb, self.english_rest, self.time[0])

    def main(self) -> str:
        return join(self.subject.german, self.finite, self.time[1], self.middle, self.prefix, self.final)

    def inverted(self) -> str:
        return join(self.finite, self.subject.german, self.time[1], self.middle, self.prefix, self.final)

    def subordinate(self) -> str:
        return join(self.subject.german, self.time[1], self.middle, self.final, self.prefix + self.finite)


def clause(random: Random, tense: str = "", *, detail: float = 0.35) -> Clause:
    tense = tense or random.choice(["present", "past", "past", "future", "modal"])
    who, verb = subject(random), random.choice(words.VERBS)
    what = noun_phrase(random, random.choice(verb.objects.split()), "acc")
    negated = what.definite and tense != "modal" and random.random() < 0.12
    place, manner = perhaps(random, detail, words.PLACES), perhaps(random, detail / 2, words.MANNERS)
    special = {"past": words.PAST_TIMES, "future": words.FUTURE_TIMES}.get(tense, [])
    time = perhaps(random, detail, words.TIMES + 2 * special)
    adverbs = join("nicht" if negated else "", manner[1], place[1])
    middle = join(what.german, adverbs) if what.definite else join(adverbs, what.german)
    prefix, _, stem = verb.german.rpartition("|")
    auxiliary, english, finite, final = verb_forms(random, verb, tense, who.plural)
    return Clause(
        who,
        f"{auxiliary} not {verb.english}" if negated else english,
        (auxiliary, verb.english) if auxiliary and not negated else None,
        join(what.english, manner[0], place[0]),
        finite or (stem if who.plural else verb.german_third_person),
        middle,
        prefix if tense == "present" else "",
        final,
        time,
    )


def verb_forms(random: Random, verb: words.Verb, tense: str, plural: bool) -> tuple[str, str, str, str]:
    """The English auxiliary and verb, then the German auxiliary and the verb that ends its clause."""
    infinitive = verb.german.replace("|", "")
    if tense == "present":
        return ("do", verb.english, "", "") if plural else ("does", third_person(verb.english), "", "")
    if tense == "past":
        return "did", verb.english_past, "haben" if plural else "hat", verb.participle
    if tense == "future":
        return "will", f"will {verb.english}", "werden" if plural else "wird", infinitive
    modal = random.choice(words.MODALS)
    return "", f"{modal[plural]} {verb.english}", modal[2 + plural], infinitive


def statement(random: Random) -> Pair:
    said = clause(random, detail=random.choice([0.1, 0.4, 0.7]))
    if said.time != NOTHING and random.random() < 0.5:
        rest = replace(said, time=NOTHING)
        return sentence(f"{said.time[0]}, {rest.english()}", f"{said.time[1]} {rest.inverted()}")
    return sentence(said.english(), said.main())


def question(random: Random) -> Pair:
    while not (asked := clause(random, detail=0.2)).english_question:
        pass
    auxiliary, verb = asked.english_question
    english, german = random.choice([NOTHING, NOTHING, ("why", "warum"), ("how often", "wie oft")])
    return sentence(
        join(english, auxiliary, asked.subject.english, verb, asked.english_rest, asked.time[0]),
        join(german, asked.inverted()),
        "?",
    )


def compound(random: Random) -> Pair:
    tense = random.choice(["present", "past"])
    first, second = clause(random, tense), clause(random, tense)
    english, german = random.choice(words.CONJUNCTIONS)
    shape = random.randrange(3)
    if shape == 0:
        english, german = random.choice([("and", "und"), ("but", "aber")])
        return sentence(
            f"{first.english()}, {english} {second.english()}", f"{first.main()}, {german} {second.main()}"
        )
    if shape == 1 and english != "so that":
        return sentence(
            f"{english} {first.english()}, {second.english()}",
            f"{german} {first.subordinate()}, {second.inverted()}",
        )
    return sentence(
        f"{first.english()} {english} {second.english()}", f"{first.main()}, {german} {second.subordinate()}"
    )


def report(random: Random) -> Pair:
    while (who := subject(random)).plural:
        pass
    if random.random() < 0.3:
        quoted = statement(random)
        return Pair(
            f'"{quoted.english[:-1]}," {who.english} said.', f"„{quoted.german[:-1]}“, sagte {who.german}."
        )
    (says, sagt), said = random.choice(words.SAYINGS), clause(random)
    return sentence(
        f"{who.english} {says} that {said.english()}", f"{who.german} {sagt}, dass {said.subordinate()}"
    )


def description(random: Random) -> Pair:
    kind = random.choice(list(words.NOUNS))
    what = noun_phrase(random, kind, "nom", definite=True)
    english, german = random.choice([pair for pair in words.ADJECTIVES[kind] if pair[0] not in what.english])
    degree = perhaps(
        random, 0.6, words.entries("very,sehr; too,zu; rather,ziemlich; not,nicht; really,wirklich")
    )
    verb = random.choice(
        [("are", "sind"), ("were", "waren")] if what.plural else [("is", "ist"), ("was", "war")]
    )
    return sentence(
        join(what.english, verb[0], degree[0], english), join(what.german, verb[1], degree[1], german)
    )


def request(random: Random) -> Pair:
    verb = random.choice([verb for verb in words.VERBS if verb.english not in ("lose", "find")])
    what = noun_phrase(random, random.choice(verb.objects.split()), "acc")
    prefix, _, stem = verb.german.rpartition("|")
    return sentence(
        f"please {verb.english} {what.english}", join(stem, "Sie bitte", what.german, prefix), "!"
    )


def journey(random: Random) -> Pair:
    who, company = subject(random), noun_phrase(random, "person", "dat")
    start, end = random.sample(words.CITIES, 2)
    verb = random.choice([("travelled", "gereist"), ("flew", "geflogen"), ("drove", "gefahren")])
    year = random.randrange(1965, 2024)
    return sentence(
        f"in {year}, {who.english} {verb[0]} from {start[0]} to {end[0]} with {company.english}",
        f"im Jahr {year} {'sind' if who.plural else 'ist'} {who.german} mit {company.german} "
        f"von {start[1]} nach {end[1]} {verb[1]}",
    )


def price(random: Random) -> Pair:
    kind, most = random.choice([("thing", 400), ("garment", 300), ("vehicle", 30_000)])
    what, city = noun_phrase(random, kind, "nom"), random.choice(words.CITIES)
    amount = f"{random.randrange(most // 10, most):,}{random.choice(['', '', '.50', '.99'])}"
    return sentence(
        f"{what.english} {'cost' if what.plural else 'costs'} {amount} euros in {city[0]}",
        f"{what.german} {'kosten' if what.plural else 'kostet'} in {city[1]} "
        f"{amount.translate(str.maketrans(',.', '.,'))} Euro",
    )


def announcement(random: Random) -> Pair:
    event, month, city = random.choice(words.EVENTS), random.choice(words.MONTHS), random.choice(words.CITIES)
    day, hour = random.randrange(1, 20), random.randrange(1, 10)
    if random.random() < 0.5:
        days = day + random.randrange(2, 9)
        return sentence(
            f"{event[0]} takes place in {city[0]} on {day}-{days} {month[0]}",
            f"{event[1]} findet vom {day}. bis {days}. {month[1]} in {city[1]} statt",
        )
    return sentence(
        f"{event[0]} begins on {day} {month[0]} at {hour} p.m",
        f"{event[1]} beginnt am {day}. {month[1]} um {hour + 12} Uhr",
    )


SHAPES: dict[Callable[[Random], Pair], int] = {
    statement: 36,
    compound: 17,
    report: 11,
    question: 10,
    description: 8,
    request: 5,
    journey: 4,
    price: 4,
    announcement: 2,
}


def any_pair(random: Random) -> Pair:
    (shape,) = random.choices(list(SHAPES), list(SHAPES.values()))
    return shape(random)
