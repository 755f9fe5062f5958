"""Signs that a side is no longer raw text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from corpusscore.findings import Finding

_BPE = re.compile(r"\S@@ \S")
_SENTENCEPIECE = re.compile(r"(?:^| )▁\S")
_JOINT = re.compile(r"@@ | @(?=[.,-]@ )|(?<= @[.,-])@ ")
_ESCAPE = re.compile(r"&(?:apos|quot|amp|lt|gt|#91|#93|#124);")
_ESCAPABLE = re.compile("['\"&<>]")
# French sets a space before ? ! : and ; in raw text too, so only the full stop and the comma tell.
_SPACED_STOP = re.compile(r" [.,。，](?: |$)")
_STOP = re.compile(r"[.,](?: |$)|[。，]")


@dataclass(frozen=True)
class _Treatment:
    kind: str
    description: str
    shows: Callable[[str], object]
    could_show: Callable[[str], object]
    least_share: float  # of the lines that could show it; a stray line or two is no treatment


_TREATMENTS = (
    _Treatment("sentencepiece", "split into SentencePiece pieces (▁)", _SENTENCEPIECE.search, bool, 0.5),
    _Treatment("bpe", "split into BPE subwords (@@)", _BPE.search, bool, 0.05),
    _Treatment("tokenised", "tokenised (a space before punctuation)", _SPACED_STOP.search, _STOP.search, 0.7),
    _Treatment("moses_escaped", "Moses-escaped (&apos;, &quot;)", _ESCAPE.search, _ESCAPABLE.search, 0.7),
)


def preprocessing_findings(sources: Sequence[str], targets: Sequence[str]) -> list[Finding]:
    findings = []
    for treatment in _TREATMENTS:
        sides = [name for name, texts in (("source", sources), ("target", targets)) if _had(texts, treatment)]
        if sides:
            subject = "Both sides are" if len(sides) == 2 else f"The {sides[0]} side is"
            message = (
                f"{subject} already {treatment.description}. The text is judged and exported as it stands. "
                "A pretrained model expects raw text."
            )
            findings.append(Finding(treatment.kind, message, {"sides": sides}))
    return findings


def _had(texts: Sequence[str], treatment: _Treatment) -> bool:
    telling = [text for text in texts if treatment.could_show(text)]
    showing = sum(1 for text in telling if treatment.shows(text))
    return showing > 0 and showing >= max(treatment.least_share * len(telling), len(texts) / 200)


def without_subwords(text: str) -> str:
    """The text with its subwords joined again."""
    if "▁" in text:
        return text.replace(" ", "").replace("▁", " ")
    return _JOINT.sub("", text) if "@" in text else text
