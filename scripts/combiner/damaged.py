"""Corpora of many languages, sizes and noise rates, made by damaging good text."""

import re
from collections.abc import Iterator
from gettext import GNUTranslations
from importlib.metadata import distribution
from pathlib import Path
from random import Random
from typing import NamedTuple

from combiner.kinds import plant_widely
from combiner.sets import Corpus, Pair, read_corpus, read_lines
from planting import CLEAN

CATALOGUE_LANGUAGES = ("ja", "zh_Hans", "ko", "th", "fi", "ar")
CLOSE_LANGUAGES = (("cs", "sk"), ("es", "gl"), ("da", "nb"))
_MORE_CLEAN = [
    ("tico19-enzh", "en", "zh"),
    ("tico19-enhi", "en", "hi"),
    ("tico19-amti", "am", "ti"),
    ("bible-swzu", "sw", "zu"),
    ("kde4-entr", "en", "tr"),
    ("pontoon-ensw", "en", "sw"),
]
_CIPHER = str.maketrans(
    "aeioubcdfghklmnprstvwzAEIOUBDFGHKLMNPRSTVWZ", "ouaeizwvtsrpnmlkhgfdcbOUAEIZWTSRPNMLKHGFDCB"
)


def _good_text(data: Path, published: list[Corpus]) -> dict[str, list[Pair]]:
    """Each name begins with its families."""
    clean, formats = data / "clean", data / "formats"
    (mixed,) = (corpus for corpus in published if corpus.name == "planted/mixed.en-ps")
    chinese = [line.split(" ||| ") for line in read_lines(formats / "fastalign/zhen.src-tgt")]
    europarl = read_corpus(formats / "bpe/europarl.bpe", "en", "de")
    texts = {
        "captions": read_corpus(clean / "captions-train", "en", "de"),
        "captions fr": read_corpus(formats / "moses/multi30k-val.lc.norm.tok", "en", "fr"),
        "news": read_corpus(clean / "news", "en", "de"),
        "tatoeba": read_corpus(clean / "tatoeba", "en", "de"),
        "mixed": [pair for pair, label in zip(mixed.pairs, mixed.labels, strict=True) if label == CLEAN],
        "chinese": [(source.replace(" ", ""), target) for source, target in chinese],
        "europarl": [(source.replace("@@ ", ""), target.replace("@@ ", "")) for source, target in europarl],
    }
    for languages in ("en-th", "en-ps", "en-ar", "en-ru", "en-de", "de-th", "ru-ar"):
        texts[f"ntrex {languages}"] = read_corpus(clean / "ntrex", *languages.split("-"))
    for stem, source, target in _MORE_CLEAN:
        texts[stem.replace("-", " ")] = read_corpus(clean / stem, source, target)
    for name, rows in (("news", slice(9000, 13000)), ("tatoeba", slice(90000, 160000, 20))):
        chance = Random(0)
        texts[f"{name} dialect"] = [(text, _in_dialect(text, chance)) for _, text in texts[name][rows]]
        texts[f"{name} casual"] = [(_casual(source, chance), target) for source, target in texts[name][rows]]
    texts |= {f"catalogue {language}": list(_catalogue(language).items()) for language in CATALOGUE_LANGUAGES}
    for languages in CLOSE_LANGUAGES:
        one, other = map(_catalogue, languages)
        texts[f"catalogue {'-'.join(languages)}"] = [(one[key], other[key]) for key in one if key in other]
    texts |= {"news early": texts["news"][5000:6200], "news late": texts["news"][30000:30900]}
    parts = [Random(0).sample(texts[name], 3000) for name in ("captions", "news", "tatoeba")]
    texts["captions+news+tatoeba"] = [pair for part in parts for pair in part]
    return {
        name: [pair for pair in pairs if all(side.strip() for side in pair)] for name, pairs in texts.items()
    }


def _catalogue(language: str) -> dict[str, str]:
    """Django's interface strings, which are short, in more scripts than the data folder has."""
    pairs, root = {}, Path(str(distribution("django").locate_file("django")))
    for path in sorted(root.rglob(f"locale/{language}/LC_MESSAGES/*.mo")):
        with path.open("rb") as file:
            messages = GNUTranslations(file)._catalog
        for source, target in messages.items():
            if source and isinstance(source, str) and source != target:
                pairs[" ".join(source.rpartition("\x04")[2].split())] = " ".join(target.split())
    return pairs


def _in_dialect(text: str, chance: Random) -> str:
    """The text in a made-up dialect: a word stays, is respelt or is another, and not always in one way."""

    def word(found: re.Match[str]) -> str:
        own = Random(found[0].lower() + str(chance.random() < 0.2))
        if (way := own.random()) < 0.35 + 0.3 * found[0][0].isupper():
            return found[0] if chance.random() < 0.95 else ""
        if way > 0.9:
            return found[0].translate(_CIPHER)
        return re.sub("e[nr]?$|[aeiou]+", lambda part: own.choice([part[0], "a", "o", "oa"]), found[0])

    return " ".join(re.sub(r"[^\W\d]+", word, text).split())


def _casual(text: str, chance: Random) -> str:
    """The text as it might be typed in a forum: with slips, and perhaps without capitals or marks."""
    for pattern, typed, share in (
        ("[A-Z]", str.lower, 0.4),
        ("[,.'’\"]", lambda _: "", 0.4),
        ("[a-z]", lambda letter: chance.choices([letter, "", letter * 2], [40, 1, 1])[0], 0.5),
        ("[.!]$", lambda _: chance.choice(["...", "!!!", " :)", " lol"]), 0.2),
    ):
        if chance.random() < share:
            text = re.sub(pattern, lambda found, typed=typed: typed(found[0]), text)
    return text


class Recipe(NamedTuple):
    text: str
    size: int
    share: float  # of the pairs, to damage
    mostly: str = ""  # a kind that makes up most of the noise


_RECIPES = [
    Recipe("captions", 7000, 0.2),
    Recipe("captions", 2500, 0.55, "misaligned"),
    Recipe("captions", 800, 0.12),
    Recipe("captions", 2000, 0.3, "length"),
    Recipe("captions", 3000, 0.25, "partial"),
    Recipe("captions fr", 600, 0.3),
    Recipe("news", 5000, 0.25, "partial"),
    Recipe("news", 2500, 0.6, "misaligned"),
    Recipe("news", 8000, 0.2),
    Recipe("news", 600, 0.35, "partial"),
    Recipe("news", 800, 0.3),
    Recipe("news", 2000, 0.3, "wrong_language"),
    Recipe("news dialect", 1500, 0.4, "misaligned:related"),
    Recipe("news dialect", 400, 0.1),
    Recipe("tatoeba dialect", 2000, 0.06, "misaligned"),
    Recipe("news casual", 1200, 0.15, "partial"),
    Recipe("tatoeba casual", 2000, 0.12),
    Recipe("tatoeba", 8000, 0.15),
    Recipe("tatoeba", 4000, 0.4, "misaligned"),
    Recipe("tatoeba", 2500, 0.3, "swapped"),
    Recipe("tatoeba", 600, 0.25),
    Recipe("captions+news+tatoeba", 6000, 0.15),
    Recipe("mixed", 5000, 0.25, "partial"),
    Recipe("mixed", 1500, 0.45, "misaligned"),
    Recipe("mixed", 2000, 0.3, "garbled"),
    Recipe("ntrex en-th", 2000, 0.2),
    Recipe("ntrex en-ps", 300, 0.15, "partial"),
    Recipe("ntrex en-ps", 700, 0.25),
    Recipe("ntrex en-ar", 2000, 0.3, "partial"),
    Recipe("ntrex en-ru", 2000, 0.3, "untranslated"),
    Recipe("ntrex en-ru", 200, 0.3),
    Recipe("bible swzu", 300, 0.1),
    Recipe("tico19 amti", 400, 0.1),
    Recipe("ntrex de-th", 1200, 0.1),
    Recipe("ntrex ru-ar", 2000, 0.15),
    Recipe("tico19 enzh", 3000, 0.25, "partial"),
    Recipe("tico19 enhi", 1500, 0.2),
    Recipe("tico19 amti", 2000, 0.15),
    Recipe("bible swzu", 4000, 0.2),
    Recipe("kde4 entr", 5000, 0.15),
    Recipe("kde4 entr", 600, 0.2),
    Recipe("pontoon ensw", 3000, 0.15),
    Recipe("europarl", 3200, 0.25, "partial"),
    Recipe("europarl", 400, 0.4, "partial"),
    Recipe("chinese", 450, 0.2),
    *(Recipe(f"catalogue {language}", 2500, 0.1) for language in CATALOGUE_LANGUAGES),
    *(Recipe(f"catalogue {one}-{other}", 2500, 0.1) for one, other in CLOSE_LANGUAGES),
    # Mined pairs are often wrong about the sentence and right about the topic, as neighbouring lines are.
    Recipe("news early", 1200, 0.3, "misaligned:neighbour"),
    Recipe("news late", 900, 0.35, "misaligned:related"),
    Recipe("ntrex en-de", 2000, 0.3, "misaligned:related"),
]
# Of a corpus of long sentences, so that a short good pair is not learnt as noise.
_SHORT_SHARE = 0.01


def damaged_sets(data: Path, published: list[Corpus]) -> Iterator[Corpus]:
    texts = _good_text(data, published)
    short = [pair for pair in texts["tatoeba"] if len(pair[0].split()) <= 3]
    for seed, (name, size, share, mostly) in enumerate(_RECIPES):
        chance = Random(seed)
        pairs = [
            texts[name][row]
            for row in sorted(chance.sample(range(len(texts[name])), min(size, len(texts[name]))))
        ]
        if name in ("captions", "news"):
            for row in chance.sample(range(size), int(size * _SHORT_SHARE)):
                source, target = chance.choice(short)
                pairs[row] = (source, target) if row % 2 else (source.rstrip(".!?"), target.rstrip(".!?"))
        others = [other for other in ("captions fr", "bible swzu", "catalogue fi") * 2 if other != name]
        others += [other for other in ("ntrex en-ru", "ntrex en-ar") if other[-2:] not in name]
        if name.startswith("catalogue"):
            others = [
                f"catalogue {language}" for language in CATALOGUE_LANGUAGES if language not in name.split()
            ]
        foreign = [target for other in chance.sample(others, 2) for _, target in texts[other]]
        planted = plant_widely(*zip(*pairs, strict=True), share, mostly, seed, foreign)
        yield Corpus(
            f"damaged/{name.replace(' ', '.')}.{size}",
            frozenset(name.split()[0].split("+")),
            list(zip(planted.sources, planted.targets, strict=True)),
            planted.kinds,
            originals=pairs,
        )
