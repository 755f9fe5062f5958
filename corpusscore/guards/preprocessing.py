"""Signs that a text is already tokenised or split into subwords, and how to join them again."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from corpusscore.findings import Finding

_BPE = re.compile(r"\S@@ \S")
_SENTENCEPIECE = re.compile(r"(?:^| )▁\S")
_JOINT = re.compile(r"@@ | @(?=[.,-]@ )|(?<= @[.,-])@ ")
_BYTE_PIECES = re.compile(r"(?:<0x[0-9A-F]{2}>)+")
_ESCAPE = re.compile(r"&(?:apos|quot|amp|lt|gt|#91|#93|#124);")
_ESCAPABLE = re.compile("['\"&<>]")
# French sets a space before ? ! : and ; in raw text too, so only the full stop and the comma tell.
_SPACED_STOP = re.compile(r" [.,。，](?: |$)")
_STOP = re.compile(r"[.,](?: |$)|[。，]")


@dataclass(frozen=True)
class _Preprocessing:
    """A step that a corpus may already have been through, and the signs that it leaves."""

    kind: str
    description: str
    shows: Callable[[str], object]
    could_show: Callable[[str], object]
    min_share: float  # of the lines that could show it; a stray line or two proves nothing


_PREPROCESSING = (
    _Preprocessing("sentencepiece", "split into SentencePiece pieces (▁)", _SENTENCEPIECE.search, bool, 0.5),
    _Preprocessing("bpe", "split into BPE subwords (@@)", _BPE.search, bool, 0.05),
    _Preprocessing(
        "tokenised", "tokenised (a space before punctuation)", _SPACED_STOP.search, _STOP.search, 0.7
    ),
    _Preprocessing("moses_escaped", "Moses-escaped (&apos;, &quot;)", _ESCAPE.search, _ESCAPABLE.search, 0.7),
)


def preprocessing_findings(sources: Sequence[str], targets: Sequence[str]) -> list[Finding]:
    """A finding for each kind of tokenising or escaping that a sample of the corpus shows."""
    findings = []
    for step in _PREPROCESSING:
        sides = [
            name for name, texts in (("source", sources), ("target", targets)) if _went_through(texts, step)
        ]
        if sides:
            subject = "Both sides are" if len(sides) == 2 else f"The {sides[0]} side is"
            message = (
                f"{subject} already {step.description}. The text is judged and exported as it stands. "
                "Most pretrained models expect raw text."
            )
            findings.append(Finding(step.kind, message, {"sides": sides}))
    return findings


def _went_through(texts: Sequence[str], step: _Preprocessing) -> bool:
    telling = [text for text in texts if step.could_show(text)]
    showing = sum(1 for text in telling if step.shows(text))
    return showing > 0 and showing >= max(step.min_share * len(telling), len(texts) / 200)


def without_subwords(text: str) -> str:
    """The text with its subwords joined again."""
    if "▁" in text:
        return text.replace(" ", "").replace("▁", " ")
    return _JOINT.sub("", text) if "@" in text else text


def without_byte_pieces(text: str) -> str:
    """The text with characters in place of SentencePiece's pieces for bytes, such as <0xC3><0xA9>."""
    return _BYTE_PIECES.sub(
        lambda pieces: bytes.fromhex(pieces[0].replace("<0x", "").replace(">", "")).decode(errors="replace"),
        text,
    )
