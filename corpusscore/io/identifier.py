"""The language identifier, and the languages that it can tell apart."""

from functools import cache
from itertools import takewhile
from threading import Lock
from typing import Any

from corpusscore.io.languages import primary

NO_LANGUAGE = "zxx"
# One sentence is too little to tell these apart, so each group counts as one language: its first.
_CLOSE = """ar ary arz acm aeb apc; hr bs sr sh; id ms; no nb nn da; zh wuu yue; es gl ext an; en pcm; el grc;
    he hbo; fr gcf gcr; zu xh; st nso; lv ltg; fa prs; tl fil; gn gug; kok gom; bcl bik"""
_LOADING = Lock()
_HEAD_OF_GROUP = {label: group.split()[0] for group in _CLOSE.split(";") for label in group.split()}


@cache
def language_group(tag: str) -> str:
    """The language that stands for this tag and for those too close to tell from it."""
    return _HEAD_OF_GROUP.get(primary(tag), primary(tag))


def known_group(tag: str | None) -> str | None:
    """The tag's `language_group`, if the identifier knows it."""
    group = language_group(tag) if tag else None
    return group if group and group in _known_groups() else None


def likelihoods(text: str, negligible: float = 1e-4) -> dict[str, float]:
    """The probability of each `language_group`. Those that are next to impossible are left out."""
    chances: dict[str, float] = {}
    for label, chance in takewhile(lambda entry: entry[1] >= negligible, identifier().rank(text)):
        chances[language_group(label)] = chances.get(language_group(label), 0.0) + chance
    return chances


@cache
def _known_groups() -> frozenset[str]:
    return frozenset(map(language_group, identifier().nb_classes))


def identifier() -> Any:
    with _LOADING:  # it takes half a second, which each thread would spend again
        return _load_identifier()


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE

    from corpusscore.io.compiled_identifier import CompiledIdentifier

    # OpusFilter holds py3langid at 0.3, which has the second name.
    load = getattr(CompiledIdentifier, "from_model_file", None) or CompiledIdentifier.from_pickled_model
    return load(MODEL_FILE, norm_probs=True)
