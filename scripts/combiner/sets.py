"""The corpora that the combiner is fitted and measured on, from a data folder."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from combiner.damage import plant_widely
from corpusscore.ranking.noise import CLEAN

UNKNOWN = "unknown"  # the label is ambiguous
Pair = tuple[str, str]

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
    presets: tuple[str, ...] = ("fast", "default")
    with_encoder: bool = False
    by_people: bool = False
    fitted_on: bool = True

    def allowed(self, row: int) -> list[str]:
        """The reasons that would be right for a noisy pair."""
        label = self.labels[row]
        return _ALLOWED.get(label, label.partition(":")[0]).split()


def all_sets(data: Path) -> list[Corpus]:
    published = list(_published(data))
    return [*published, *_clean(data), *_damaged(data, published), *_small(published)]


def _lines(path: Path) -> list[str]:
    return path.read_bytes().decode().rstrip("\n").split("\n")


def _files(stem: Path, source: str, target: str) -> list[Pair]:
    return list(zip(_lines(Path(f"{stem}.{source}")), _lines(Path(f"{stem}.{target}")), strict=True))


def _published(data: Path) -> Iterator[Corpus]:
    for path in [*sorted(data.glob("planted/*.tsv")), *sorted(data.glob("labelled/*.tsv"))]:
        rows = [line.split("\t") for line in _lines(path)[1:]]
        labels = [{"0": CLEAN, "1": row[2], "": f"{UNKNOWN}:{row[2]}"}[row[3]] for row in rows]
        by_people = path.parent.name == "labelled"
        family = path.stem if by_people else path.stem.partition(".")[0]
        pairs = [(row[0], row[1]) for row in rows]
        name = f"{path.parent.name}/{path.stem}"
        yield Corpus(name, frozenset([family]), pairs, labels, with_encoder=by_people, by_people=by_people)


def _clean(data: Path) -> Iterator[Corpus]:
    named = [("captions-train", "de"), ("news", "de"), ("tatoeba", "de")]
    for stem, language in [*named, *(("ntrex", language) for language in ("th", "ps", "ar"))]:
        pairs = _files(data / "clean" / stem, "en", language)
        labels = [CLEAN] * len(pairs)
        if stem == "tatoeba":
            labels = [CLEAN if len(source.split()) <= 3 else UNKNOWN for source, _ in pairs]
        yield Corpus(
            f"clean/{stem}.en-{language}", frozenset([stem.partition("-")[0]]), pairs, labels, ("default",)
        )


def _good_text(data: Path, published: list[Corpus]) -> dict[str, list[Pair]]:
    """Each name begins with its families."""
    clean, formats = data / "clean", data / "formats"
    (mixed,) = (corpus for corpus in published if "mixed" in corpus.families)
    chinese = [line.split(" ||| ") for line in _lines(formats / "fastalign/zhen.src-tgt")]
    europarl = _files(formats / "bpe/europarl.bpe", "en", "de")
    texts = {
        "captions": _files(clean / "captions-train", "en", "de"),
        "captions fr": _files(formats / "moses/multi30k-val.lc.norm.tok", "en", "fr"),
        "news": _files(clean / "news", "en", "de"),
        "tatoeba": _files(clean / "tatoeba", "en", "de"),
        "mixed": [pair for pair, label in zip(mixed.pairs, mixed.labels, strict=True) if label == CLEAN],
        "chinese": [(source.replace(" ", ""), target) for source, target in chinese],
        "europarl": [(source.replace("@@ ", ""), target.replace("@@ ", "")) for source, target in europarl],
    }
    for languages in ("en-th", "en-ps", "en-ar", "en-ru", "de-th", "ru-ar"):
        texts[f"ntrex {languages}"] = _files(clean / "ntrex", *languages.split("-"))
    for language in ("hau", "swa"):
        units = [
            json.loads(line)["translation"]
            for line in _lines(formats / f"jsonl/mafand-dev.en-{language}.json")
        ]
        texts[f"mafand {language}"] = [(unit["en"], unit[language]) for unit in units]
    parts = [Random(0).sample(texts[name], 3000) for name in ("captions", "news", "tatoeba")]
    texts["captions+news+tatoeba"] = [pair for part in parts for pair in part]
    return {
        name: [pair for pair in pairs if all(side.strip() for side in pair)] for name, pairs in texts.items()
    }


# The text, the pairs taken, the share damaged, and the dearest instruments to measure them with.
# fmt: off
_RECIPES = [
    ("captions", 9000, 0.2, "default"), ("captions", 3000, 0.55, "fast"), ("captions", 800, 0.12, "fast"),
    ("captions fr", 1000, 0.2, "encoder"),
    ("news", 9000, 0.2, "default"), ("news", 3000, 0.6, "fast"), ("news", 1200, 0.12, "encoder"),
    ("news", 600, 0.2, "fast"), ("news", 16000, 0.15, "fast"),
    ("tatoeba", 20000, 0.15, "default"), ("tatoeba", 5000, 0.4, "fast"), ("tatoeba", 1500, 0.12, "encoder"),
    ("captions+news+tatoeba", 9000, 0.15, "fast"), ("mixed", 7000, 0.2, "fast"), ("mixed", 1500, 0.45, "fast"),
    ("ntrex en-th", 2000, 0.2, "default"), ("ntrex en-ps", 1000, 0.15, "encoder"),
    ("ntrex en-ar", 2000, 0.25, "default"), ("ntrex en-ru", 2000, 0.12, "fast"),
    ("ntrex de-th", 2000, 0.1, "fast"), ("ntrex ru-ar", 2000, 0.15, "fast"),
    ("mafand hau", 1300, 0.15, "fast"), ("mafand swa", 1800, 0.15, "default"),
    ("europarl", 3200, 0.2, "default"), ("chinese", 450, 0.15, "fast"),
]
# fmt: on
# Of a corpus of long sentences, so that a short good pair is not learnt as noise.
_SHORT_SHARE = 0.01


def _damaged(data: Path, published: list[Corpus]) -> Iterator[Corpus]:
    texts = _good_text(data, published)
    short = [pair for pair in texts["tatoeba"] if len(pair[0].split()) <= 3]
    for seed, (name, size, share, dearest) in enumerate(_RECIPES):
        chance = Random(seed)
        pairs = [
            texts[name][row]
            for row in sorted(chance.sample(range(len(texts[name])), min(size, len(texts[name]))))
        ]
        if name in ("captions", "news"):
            for row in chance.sample(range(size), int(size * _SHORT_SHARE)):
                source, target = chance.choice(short)
                pairs[row] = (source, target) if row % 2 else (source.rstrip(".!?"), target.rstrip(".!?"))
        others = [other for other in ("captions fr", "mafand hau", "mafand swa") * 2 if other != name]
        others += [other for other in ("ntrex en-ru", "ntrex en-ar") if other[-2:] not in name]
        foreign = [target for other in chance.sample(others, 2) for _, target in texts[other]]
        planted = plant_widely(*zip(*pairs, strict=True), share, seed, foreign)
        yield Corpus(
            f"damaged/{name.replace(' ', '.')}.{size}",
            frozenset(name.split()[0].split("+")),
            list(zip(planted.sources, planted.targets, strict=True)),
            planted.kinds,
            ("fast",) if dearest == "fast" else ("fast", "default"),
            with_encoder=dearest == "encoder",
        )


def _small(published: list[Corpus]) -> Iterator[Corpus]:
    """Random parts of the planted sets, to see how few pairs are enough."""
    for corpus in published:
        for size in () if corpus.by_people else (200, 500, 1000, 3000):
            rows = sorted(Random(size).sample(range(len(corpus.pairs)), size))
            yield replace(
                corpus,
                name=f"small/{corpus.name.partition('/')[2]}.{size}",
                pairs=[corpus.pairs[row] for row in rows],
                labels=[corpus.labels[row] for row in rows],
                presets=("default",),
                fitted_on=False,
            )
