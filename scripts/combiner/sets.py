"""The labelled and the clean corpora of a data folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from benchmarks.corpora import Pair, read_lines
from corpusscore.rank.stored import MIN_PAIRS
from planting import CLEAN

UNKNOWN = "unknown"  # the label is ambiguous

LABSE = "sentence-transformers/LaBSE"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Under a non-commercial licence: measured, and never fitted on.
NON_COMMERCIAL = ("halomi", "mqm")
# An encoder is slow, so of a larger set it gets so many labelled pairs, as a corpus of their own.
ENCODED_PAIRS = 1000
_FEWER_ENCODED = {
    **dict.fromkeys(["raw-crawl.en-de", *(f"paracrawl.en-{code}" for code in ("cs", "de", "fi", "fr"))], 500),
    **dict.fromkeys(["captions.en-de", "news.en-de", "mixed.en-ps"], 250),
    **dict.fromkeys(["paracrawl.en-el", "paracrawl.en-nn", "paracrawl.es-ca", "mqm-ted.en-de"], 0),
}
# Of a clean corpus, so many pairs are judged, under a fit on the whole.
JUDGED_CLEAN_PAIRS = 5000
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
    presets: tuple[str, ...] = ("default",)
    encoder: str | None = None
    by_people: bool = False
    fitted_on: bool = True
    weight: float = 1.0  # less for a set that says much the same as others
    originals: list[Pair] | None = None  # the pairs before they were damaged

    @property
    def needs_encoder(self) -> bool:
        """Whether its faults are fluent mistranslations, which would teach the counts to doubt every pair."""
        return "mlqe" in self.families

    @property
    def sets_the_cut(self) -> bool:
        """Whether the cut is fitted on it. A clean corpus teaches no network, and does hold the cut back."""
        return not (self.needs_encoder or self.families.intersection(NON_COMMERCIAL))

    @property
    def is_whole(self) -> bool:
        """Whether it is as it was published, and large enough for a cut without an encoder."""
        return self.name.startswith(("labelled/", "planted/")) and len(self.pairs) >= MIN_PAIRS

    @property
    def languages(self) -> tuple[str, str] | None:
        """Those in the name of a set that was not damaged here."""
        named = re.search(r"\.([a-z]{2})-([a-z]{2})\b", self.name)
        return (named[1], named[2]) if named and self.originals is None else None

    def part(self, name: str, rows: list[int]) -> "Corpus":
        """Some of the pairs, as a corpus of their own."""
        pairs, labels = [self.pairs[row] for row in rows], [self.labels[row] for row in rows]
        return replace(self, name=name, pairs=pairs, labels=labels, presets=("default",))

    def allowed(self, row: int) -> list[str]:
        """The right answers for a pair: CLEAN, or the reasons that its noise could have."""
        label = self.labels[row]
        if self.by_people and label not in (CLEAN, *_ALLOWED):
            return ["misaligned", "length", "garbled", "untranslated"]
        return _ALLOWED.get(label, label.partition(":")[0]).split()


def given_sets(data: Path) -> list[Corpus]:
    published = list(_published(data))
    return [*published, *_clean(data), *_small(published), *_encoded(published)]


def read_pairs(stem: Path, source: str, target: str) -> list[Pair]:
    return list(zip(read_lines(Path(f"{stem}.{source}")), read_lines(Path(f"{stem}.{target}")), strict=True))


def _published(data: Path) -> Iterator[Corpus]:
    for path in [*sorted(data.glob("planted/*.tsv")), *sorted(data.glob("labelled/*.tsv"))]:
        rows = [line.split("\t") for line in read_lines(path)[1:]]
        labels = [{"0": CLEAN, "1": row[2], "": f"{UNKNOWN}:{row[2]}"}[row[3]] for row in rows]
        by_people = path.parent.name == "labelled"
        source = re.split(r"[.-]", path.stem)[0]
        pairs = [(row[0], row[1]) for row in rows]
        yield Corpus(
            f"{path.parent.name}/{path.stem}",
            frozenset([source, path.stem]),
            pairs,
            labels,
            encoder=LABSE if len(pairs) <= 1.1 * ENCODED_PAIRS else None,
            by_people=by_people,
            fitted_on=source not in NON_COMMERCIAL,
            weight=0.6 if source == "paracrawl" else 1.0,
        )


def _clean(data: Path) -> Iterator[Corpus]:
    for stem, source, target in _CLEAN:
        pairs = read_pairs(data / "clean" / stem, source, target)
        judged = set(Random(0).sample(range(len(pairs)), min(len(pairs), JUDGED_CLEAN_PAIRS)))
        labels = [CLEAN if row in judged else UNKNOWN for row in range(len(pairs))]
        family = stem.partition("-")[0]
        name = f"clean/{family}.{source}-{target}"
        yield Corpus(name, frozenset([family]), pairs, labels, fitted_on=False)


def _encoded(published: list[Corpus]) -> Iterator[Corpus]:
    """Random labelled pairs of each set that is too large to encode whole."""
    for corpus in published:
        name = corpus.name.partition("/")[2]
        size = _FEWER_ENCODED.get(name, ENCODED_PAIRS)
        if size and not corpus.encoder:
            labelled = [row for row, label in enumerate(corpus.labels) if not label.startswith(UNKNOWN)]
            part = corpus.part(f"encoded/{name}", sorted(Random(0).sample(labelled, size)))
            yield replace(part, encoder=LABSE, weight=corpus.weight / 2)


def _small(published: list[Corpus]) -> Iterator[Corpus]:
    """Random parts of the planted sets, to see how few pairs are enough."""
    for corpus in published:
        for size in () if corpus.by_people else (200, 500, 1000):
            rows = sorted(Random(size).sample(range(len(corpus.pairs)), size))
            yield replace(corpus.part(f"small/{corpus.name.partition('/')[2]}.{size}", rows), fitted_on=False)
