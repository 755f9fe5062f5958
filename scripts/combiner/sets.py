"""The labelled and the clean corpora of a data folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from random import Random

from benchmarks.corpora import Pair, read_lines, read_pairs
from planting import CLEAN, plant

UNKNOWN = "unknown"  # the label is ambiguous

# Under a non-commercial licence: measured, and never fitted on.
NON_COMMERCIAL = ("halomi", "mqm")
# Of a larger clean corpus, so many pairs are taken.
CLEAN_PAIRS = 12_000
SMALL_SIZES = (150, 300, 500)
_CLEAN = [
    *((stem, "en", "de") for stem in ("captions-train", "news", "tatoeba")),
    *(("ntrex", "en", language) for language in ("de", "ru", "th", "ps", "ar")),
    ("tico19-enzh", "en", "zh"),
    ("tico19-enhi", "en", "hi"),
    ("tico19-amti", "am", "ti"),
    ("bible-swzu", "sw", "zu"),
    ("kde4-entr", "en", "tr"),
    ("pontoon-ensw", "en", "sw"),
]

# The reasons that each published label allows.
_ALLOWED = {
    "A": "misaligned length",
    "L": "wrong_language untranslated",
    "0": "misaligned length untranslated wrong_language",
    "unrelated": "misaligned",
    "shifted": "misaligned",
    "copied": "untranslated",
    "truncated": "length",
    "overlong": "length",
    "shuffled": "garbled",
}


@dataclass(frozen=True)
class Corpus:
    name: str
    # Where its text comes from. To leave a set out of a fit is to leave out all that share a family with it.
    families: frozenset[str]
    pairs: list[Pair]
    labels: list[str]  # CLEAN, UNKNOWN, or the kind of noise
    by_people: bool = False
    fitted_on: bool = True
    originals: list[Pair] | None = None  # the pairs before they were damaged

    @property
    def languages(self) -> tuple[str, str] | None:
        """Those in a set's name. A planted set has none, so the network must tell languages apart."""
        named = re.search(r"\.([a-z]{2})-([a-z]{2})\b", self.name)
        return (named[1], named[2]) if named and not self.name.startswith(("planted/", "damaged/")) else None

    def part(self, name: str, size: int) -> "Corpus":
        """Up to so many random pairs, as a corpus of their own that no network is fitted on."""
        rows = sorted(Random(size).sample(range(len(self.pairs)), min(size, len(self.pairs))))
        pairs, labels = [self.pairs[row] for row in rows], [self.labels[row] for row in rows]
        return replace(self, name=name, pairs=pairs, labels=labels, fitted_on=False)

    def allowed(self, row: int) -> list[str]:
        """The right answers for a pair: CLEAN, or the reasons that its noise could have."""
        label = self.labels[row]
        if self.by_people and label not in (CLEAN, *_ALLOWED):
            return ["misaligned", "length", "garbled", "untranslated"]
        return _ALLOWED.get(label, label.partition(":")[0]).split()


def given_sets(data: Path) -> list[Corpus]:
    published, clean = list(_published(data)), list(_clean(data))
    return [*published, *clean, *_small(published, clean)]


def read_corpus(stem: Path, *languages: str) -> list[Pair]:
    return read_pairs([Path(f"{stem}.{language}") for language in languages])


def _published(data: Path) -> Iterator[Corpus]:
    for path in [*sorted(data.glob("planted/*.tsv")), *sorted(data.glob("labelled/*.tsv"))]:
        rows = [line.split("\t") for line in read_lines(path)[1:]]
        labels = [{"0": CLEAN, "1": row[2], "": f"{UNKNOWN}:{row[2]}"}[row[3]] for row in rows]
        by_people = path.parent.name == "labelled"
        source = re.split(r"[.-]", path.stem)[0]
        pairs = [(row[0], row[1]) for row in rows]
        yield Corpus(
            f"{path.parent.name}/{path.stem}",
            frozenset([source]),
            pairs,
            labels,
            by_people=by_people,
            fitted_on=source not in NON_COMMERCIAL,
        )


def _clean(data: Path) -> Iterator[Corpus]:
    for stem, source, target in _CLEAN:
        pairs, family = read_corpus(data / "clean" / stem, source, target), stem.partition("-")[0]
        corpus = Corpus(f"clean/{family}.{source}-{target}", frozenset([family]), pairs, [CLEAN] * len(pairs))
        yield corpus.part(corpus.name, CLEAN_PAIRS)


def _small(published: list[Corpus], clean: list[Corpus]) -> Iterator[Corpus]:
    """Random parts of the planted sets, and of the other clean corpora with the same noise planted."""
    planted = [corpus for corpus in published if not corpus.by_people]
    for corpus, size in product([*planted, *clean[3:]], SMALL_SIZES):
        part = corpus.part(f"small/{corpus.name.partition('/')[2]}.{size}", size)
        if corpus.name.startswith("clean/"):
            noisy = plant(*zip(*part.pairs, strict=True), share=0.12, seed=size)
            part = replace(
                part, pairs=list(zip(noisy.sources, noisy.targets, strict=True)), labels=noisy.kinds
            )
        yield part
