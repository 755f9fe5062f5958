"""Write the sample corpus: generated English-German pairs, with planted faults and a list of them.

Usage: python scripts/make_sample.py data_samples
"""

import argparse
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import sample_words
from sample_grammar import Pair, any_pair, compound, price, statement

SEED = 1
PAIRS = 2500
SHIFTED_LINES = range(1401, 1425)


class Kind(NamedTuple):
    name: str
    reason: str  # what corpusscore calls it
    pairs: int
    make: Callable[[Random], Pair]


def long_pair(random: Random, holding: str = "") -> Pair:
    while True:
        pair = any_pair(random)
        if len(pair.german.split()) >= 9 and re.search(holding, pair.german):
            return pair


def on_target(change: Callable[[Random, str], str], holding: str = "") -> Callable[[Random], Pair]:
    def make(random: Random) -> Pair:
        pair = long_pair(random, holding)
        return Pair(pair.english, change(random, pair.german))

    return make


def copied(random: Random) -> Pair:
    english = long_pair(random).english
    return Pair(english, english)


def truncated(random: Random) -> Pair:
    pair = compound(random)
    german = pair.german.split()
    return Pair(pair.english, " ".join(german[: len(german) // 3]))


def overlong(random: Random) -> Pair:
    pair = statement(random)
    return Pair(pair.english, f"{pair.german} {compound(random).german}")


def shuffled(random: Random, text: str) -> str:
    return " ".join(random.sample(text.split(), len(text.split())))


def too_long(random: Random) -> Pair:
    english, german = zip(*(any_pair(random) for _ in range(60)), strict=True)
    return Pair(" ".join(english), " ".join(german))


def other_number(random: Random) -> Pair:
    pair = price(random)
    return Pair(pair.english, re.sub(r"\d", lambda digit: str(int(digit[0]) % 9 + 1), pair.german, count=1))


def lost_placeholder(random: Random) -> Pair:
    pair = statement(random)
    return Pair(f"Message from {{sender}}: {pair.english}", f"Nachricht von {{Absender}}: {pair.german}")


def misread(_: Random, text: str) -> str:
    return re.sub("[äöüßÄÖÜ]", lambda letter: letter[0].encode().decode("cp1252"), text)


def latin_1(_: Random, text: str) -> str:
    """Each surrogate is written as the single byte that it stands for."""
    return re.sub("[äöüß]", lambda letter: chr(0xDC00 + ord(letter[0])), text)


def kinds() -> list[Kind]:
    foreign = iter(sample_words.FOREIGN)
    blanks = iter(["", " ", "\u200b"])
    tags = iter(['<span class="text">{}</span>', "{}<br />", "<p>{}</p>", "{}&nbsp;"])
    return [
        Kind("misaligned", "misaligned", 20, on_target(lambda random, _: long_pair(random).german)),
        Kind("wrong_language", "wrong_language", 8, on_target(lambda *_: next(foreign))),
        Kind("copied", "untranslated", 8, copied),
        Kind("truncated", "length", 8, truncated),
        Kind("overlong", "length", 8, overlong),
        Kind("shuffled", "garbled", 8, on_target(shuffled)),
        Kind("swapped", "swapped", 8, lambda random: Pair(*reversed(long_pair(random)))),
        Kind("empty", "empty", 3, on_target(lambda *_: next(blanks))),
        Kind("undecodable", "undecodable", 2, on_target(latin_1, "[äöü]")),
        Kind("too_long", "too_long", 1, too_long),
        Kind("mojibake", "garbled", 5, on_target(misread, "[äöü]")),
        Kind("repetition", "garbled", 4, on_target(lambda _, text: text[:-1] + " und so weiter" * 6)),
        Kind("numbers", "numbers", 6, other_number),
        Kind("placeholders", "placeholders", 2, lost_placeholder),
        Kind("markup", "markup", 4, on_target(lambda _, text: next(tags).format(text))),
        Kind("control", "control_characters", 2, on_target(lambda _, text: text.replace(" ", " \x07", 1))),
    ]


def distinct_pairs(random: Random) -> Iterator[Pair]:
    """No two are even near duplicates."""
    seen = set()
    while True:
        pair = any_pair(random)
        if (letters := re.sub(r"[\W\d]", "", pair.english.lower())) not in seen:
            seen.add(letters)
            yield pair


def make_sample() -> tuple[dict[int, Pair], dict[int, tuple[str, str]]]:
    """The pairs, and each fault's kind and reason, by line."""
    random = Random(SEED)
    pairs = dict(zip(range(1, PAIRS + 1), distinct_pairs(random), strict=False))
    faults = {}

    # The target file loses a line, and gains a stray one further down.
    for line in SHIFTED_LINES:
        german = pairs[line + 1].german if line + 1 in SHIFTED_LINES else any_pair(random).german
        pairs[line], faults[line] = Pair(pairs[line].english, german), ("shifted", "shifted")

    # The first lines stay sound for whoever opens the files, and the shift keeps sound neighbours.
    free = [
        line for line in range(11, PAIRS + 1) if not SHIFTED_LINES[0] - 5 <= line <= SHIFTED_LINES[-1] + 5
    ]
    random.shuffle(free)
    for kind in kinds():
        for _ in range(kind.pairs):
            line = free.pop()
            pairs[line], faults[line] = kind.make(random), (kind.name, kind.reason)
    for english, german in sample_words.SHORT_PAIRS:
        pairs[free.pop()] = Pair(english, german)
    for name in ["duplicate"] * 4 + ["near_duplicate"] * 2:
        first, line = sorted([free.pop(), free.pop()])
        pairs[line] = pairs[first] if name == "duplicate" else Pair(*(side[:-1] for side in pairs[first]))
        faults[line] = (name, "duplicate")
    return pairs, faults


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the sample corpus.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    pairs, faults = make_sample()
    rows = [f"{line}\t{kind}\t{reason}" for line, (kind, reason) in sorted(faults.items())]
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in {
        "sample.en": [pair.english for pair in pairs.values()],
        "sample.de": [pair.german for pair in pairs.values()],
        "faults.tsv": ["line\tkind\treason", *rows],
    }.items():
        (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode("utf-8", "surrogateescape"))


if __name__ == "__main__":
    main()
