"""Whether the sides are in the languages that the corpus declares, judged on a sample."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from corpusscore.findings import Finding
from corpusscore.guards.normalisation import without_subwords
from corpusscore.io.identifier import NO_LANGUAGE, identifier, known_group, language_group, likelihoods
from corpusscore.text.words import count_words

# Names and very short text belong to no language. The first words of a long text are enough.
MIN_WORDS = 3
CHARACTERS_READ = 300
MIN_CONFIDENCE = 0.6
USUAL_LINES = 50
# A side is in a language when this share of its identified lines is, and there are at least so many.
MAJORITY = 0.7
MIN_LINES = 2
# Well above the identifier's own rate of error.
MINORITY = 0.1
MIN_MINORITY_LINES = 10


class _SideLanguages:
    """A side's declared language, and how many of its sampled lines read as each language."""

    def __init__(self, name: str, declared: str | None, texts: Sequence[str]) -> None:
        self.name, self.declared, self.expected = name, declared, known_group(declared)
        self.labels = Counter(filter(None, identify(texts)))
        self.groups = Counter(map(language_group, self.labels.elements()))

    def is_in(self, group: str) -> bool:
        return self.groups[group] >= max(MIN_LINES, MAJORITY * self.groups.total())

    def commonest(self, besides: str | None = None) -> str | None:
        labels = (label for label, _ in self.labels.most_common())
        return next((label for label in labels if language_group(label) != besides), None)


def language_findings(
    sources: Sequence[str], targets: Sequence[str], source_lang: str | None, target_lang: str | None
) -> list[Finding]:
    """Findings for swapped sides, a side in another language, or one language on both sides."""
    sides = _SideLanguages("source", source_lang, sources), _SideLanguages("target", target_lang, targets)
    source, target = sides
    if _swapped(source, target):
        message = (
            f"The sides look swapped: they are declared as {source_lang or 'unknown'} and "
            f"{target_lang or 'unknown'}, and read as {source.commonest() or 'unknown'} and "
            f"{target.commonest() or 'unknown'}. Give them in the other order, or correct their names."
        )
        return [Finding("swapped", message, {"detected": [source.commonest(), target.commonest()]})]
    findings = [finding for side in sides if (finding := _other_language(side))]
    label = None if source_lang or target_lang else source.commonest()
    if label and label == target.commonest() and all(side.is_in(language_group(label)) for side in sides):
        message = f"Both sides read as {label}. Unless that is meant, check the files or the columns."
        findings.append(Finding("same_language", message, {"detected": label}))
    return findings


def identify(texts: Sequence[str]) -> list[str | None]:
    """The language that each text reads as, or None for a short or doubtful one."""
    texts = [without_subwords(text)[:CHARACTERS_READ] for text in texts]
    counts = count_words(texts).words.tolist()
    return [_label(text) if words >= MIN_WORDS else None for text, words in zip(texts, counts, strict=True)]


@lru_cache(maxsize=1 << 11)  # the findings' sample is the beginning of the profile's
def _label(text: str) -> str | None:
    label, confidence = identifier().classify(text)
    return label if confidence >= MIN_CONFIDENCE and label != NO_LANGUAGE else None


def usual_language(texts: Sequence[str]) -> str:
    """The `language_group` that a side reads as: its own, or else the nearest that the identifier knows."""
    chances = likelihoods(" ".join(text[:CHARACTERS_READ] for text in texts[:USUAL_LINES]))
    return max(chances, key=chances.__getitem__)


def _swapped(source: _SideLanguages, target: _SideLanguages) -> bool:
    crossed = [
        other.is_in(side.expected) and not side.is_in(side.expected)
        for side, other in ((source, target), (target, source))
        if side.expected
    ]
    return bool(crossed) and all(crossed)


def _other_language(side: _SideLanguages) -> Finding | None:
    """A finding if most of the side, or a large minority, is not in its declared language."""
    label = side.commonest(besides=side.expected)
    if not side.expected or not label:
        return None
    lines, total = side.groups[language_group(label)], side.labels.total()
    share = round(lines / total, 3)
    details = {"side": side.name, "declared": side.declared, "detected": label, "share": share}
    support = f"{lines} of the {total} sampled lines that could be identified"
    if side.is_in(language_group(label)):
        message = (
            f"The {side.name} side is declared as {side.declared}, but reads as {label} in {support}. "
            f"Check the input, or set --{side.name}-lang."
        )
        return Finding("wrong_language", message, details)
    if lines >= max(MIN_MINORITY_LINES, MINORITY * total):
        message = (
            f"About {lines / total:.0%} of the {side.name} side reads as {label} and not as {side.declared} "
            f"({support})."
        )
        return Finding("mixed_languages", message, details)
    return None
