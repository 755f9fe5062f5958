"""Whether the sides are in the languages that the corpus declares, judged on a sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class _SideLanguages:
    """A side's declared language, and how many of its sampled lines read as each language."""

    name: str
    declared: str | None
    labels: Counter[str]

    @property
    def expected(self) -> str | None:
        """The declared language's group, if the identifier knows it."""
        return known_group(self.declared)

    def lines_in(self, group: str) -> int:
        return sum(count for label, count in self.labels.items() if language_group(label) == group)

    def is_in(self, group: str) -> bool:
        return self.lines_in(group) >= max(MIN_LINES, MAJORITY * self.labels.total())

    def commonest(self, besides: str | None = None) -> str | None:
        return next(
            (label for label, _ in self.labels.most_common() if language_group(label) != besides), None
        )


def language_findings(
    sources: Sequence[str], targets: Sequence[str], source_lang: str | None, target_lang: str | None
) -> list[Finding]:
    """Findings for swapped sides, a side in another language, or one language on both sides."""
    source, target = (
        _SideLanguages("source", source_lang, Counter(filter(None, identify(sources)))),
        _SideLanguages("target", target_lang, Counter(filter(None, identify(targets)))),
    )
    if not source.labels and not target.labels:
        return []
    if _swapped(source, target):
        message = (
            f"The sides look swapped: they are declared as {source_lang or 'unknown'} and "
            f"{target_lang or 'unknown'}, and read as {source.commonest() or 'unknown'} and "
            f"{target.commonest() or 'unknown'}. Give them in the other order, or correct their names."
        )
        return [Finding("swapped", message, {"detected": [source.commonest(), target.commonest()]})]
    findings = [finding for side in (source, target) if (finding := _other_language(side))]
    if not source_lang and not target_lang and (label := _shared_language(source, target)):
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
    lines, total = side.lines_in(language_group(label)), side.labels.total()
    details = {
        "side": side.name,
        "declared": side.declared,
        "detected": label,
        "share": round(lines / total, 3),
    }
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


def _shared_language(source: _SideLanguages, target: _SideLanguages) -> str | None:
    label = source.commonest()
    shared = label and all(
        side.commonest() == label and side.is_in(language_group(label)) for side in (source, target)
    )
    return label if shared else None
