"""Findings on a whole side, from a sample: its script, letters that it has lost, and the traces of tools."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from corpusscore.findings import Finding
from corpusscore.guards.alphabets import alphabet_of, folded, scripts_of_tag
from corpusscore.guards.escapes import find_escapes
from corpusscore.guards.language_id import identify, language_findings, usual_language
from corpusscore.guards.letters import SideLetters
from corpusscore.guards.markup import unescaped
from corpusscore.guards.mojibake import find_mojibake
from corpusscore.guards.normalisation import composed
from corpusscore.guards.spelling import find_ill_formed
from corpusscore.guards.wrong_language import scripts_of_lines
from corpusscore.io.identifier import language_group
from corpusscore.io.languages import LanguagePair, primary
from corpusscore.text.scripts import CHINESE, name_of_script, script_of, with_han

# A few lines in another script are quotations. This share, of at least so many lines, is a second source.
MINORITY, MIN_LINES = 0.02, 3
# Of the lines beyond ASCII.
MIN_MISREAD_SHARE = 0.3
# A letter is lost if the side has under this share of the uses that its language leads one to expect.
MAX_LEFT = 0.05
# Together the lost ones are this share of the language's letters, and so many. Swiss German lacks less.
MIN_LOST_SHARE, MIN_LOST = 0.005, 40
# The published text is short, so it says of one letter that it is common only if it has it so often.
MIN_PUBLISHED_USES = 3
# Few sound lines have no accent where so many are expected. It is a finding if this share has none, and as
# large a share of all lines has some.
MIN_EXPECTED_ACCENTS, MIN_BARE_SHARE, MIN_BARE_LINES = 5, 0.2, 10

_ACCENTED = re.compile("[À-ÖØ-öø-ɏḀ-ỿ]")
_FIX = "`corpusscore check --fix` mends what can be reversed."
_ANEW = "Get the text from before the step that did this."
_STOP, _MOSES = "[.,。，](?: |$)", "&(?:apos|quot|amp|lt|gt|#91|#93|#124);"
_AS_IT_STANDS = "The text is judged and exported as it stands. Most pretrained models expect raw text."


class _Trace(NamedTuple):
    """What a tool leaves in a side that has been through it."""

    kind: str
    description: str
    shows: Callable[[str], object]
    could_show: Callable[[str], object]
    min_share: float  # of the lines that could show it; a stray line or two proves nothing
    remedy: str = _AS_IT_STANDS


def _has(pattern: str) -> Callable[[str], object]:
    return re.compile(pattern).search


_BEYOND_ASCII = _has(r"[^\x00-\x7f]")
_TRACES = (
    _Trace("garbled", "mojibake", find_mojibake, _BEYOND_ASCII, 0.3, _FIX),
    _Trace("garbled", "misplaced marks or look-alike letters", find_ill_formed, _BEYOND_ASCII, 0.1, _ANEW),
    _Trace("escaped", "another format's escapes", find_escapes, _has(r"""["'\\%=]|[^ -~]"""), 0.1, _FIX),
    _Trace("escaped", "the quotation marks of CSV", _has(r'\A".*"\Z'), _has('[,"]'), 0.9, _ANEW),
    _Trace("sentencepiece", "SentencePiece's pieces (▁)", _has(r"(?:^| )▁\S"), bool, 0.5),
    _Trace("bpe", "BPE subwords (@@)", _has(r"\S@@ \S"), bool, 0.05),
    # French sets a space before ? ! : and ; in raw text too, so only the full stop and the comma tell.
    _Trace("tokenised", "a tokeniser's spaces", _has(f" {_STOP}"), _has(f"{_STOP}|[。，]"), 0.7),
    _Trace("moses_escaped", "Moses's escapes (&apos;, &quot;)", _has(_MOSES), _has("['\"&<>]"), 0.7),
)


class _Side(NamedTuple):
    name: str
    texts: Sequence[str]
    partners: Sequence[str]
    tag: str | None
    letters: SideLetters

    def garbled(self, message: str, **details: object) -> list[Finding]:
        where = {"side": self.name, "sides": [self.name]}
        return [Finding("garbled", f"The {self.name} side {message}", where | details)]


def side_findings(
    sources: Sequence[str], targets: Sequence[str], tags: LanguagePair, letters: Sequence[SideLetters]
) -> list[Finding]:
    """What a sample shows of whole sides."""
    sides = list(map(_Side, ("source", "target"), (sources, targets), (targets, sources), tags, letters))
    traces = [finding for trace in _TRACES for finding in _trace_finding(trace, sides)]
    traces += [finding for side in sides for finding in _code_page_finding(side)]
    broken = {name for each in traces if each.kind in ("garbled", "escaped") for name in each.sides}
    findings = language_findings(sources, targets, *tags)
    if any(finding.kind == "swapped" for finding in findings):
        return findings + traces
    # A side in another language has other letters, and a broken one has any.
    for side in (side for side in sides if side.name not in broken):
        findings += _script_finding(side)
        if not any(each.kind == "wrong_language" and each.side == side.name for each in findings):
            findings += _lost_letters_finding(side) or _bare_lines_finding(side)
    return findings + traces


def _trace_finding(trace: _Trace, sides: Sequence[_Side]) -> Iterator[Finding]:
    shares = {}
    for side in sides:
        telling = list(filter(trace.could_show, side.texts))
        showing = sum(1 for text in telling if trace.shows(text))
        least = 1 if trace.remedy == _AS_IT_STANDS else MIN_LINES
        if showing >= max(trace.min_share * len(telling), len(side.texts) / 200, least):
            shares[side.name] = showing / len(side.texts)
    if shares:
        names, share = list(shares), max(shares.values())
        subject = "Both sides have" if len(names) == 2 else f"The {names[0]} side has"
        message = f"{subject} {trace.description}, in {share:.0%} of a sample. {trace.remedy}"
        yield Finding(trace.kind, message, {"side": names[0], "sides": names, "share": round(share, 3)})


def _code_page_finding(side: _Side) -> list[Finding]:
    telling = [pair for pair in zip(side.texts, side.partners, strict=True) if not pair[0].isascii()]
    misreadings = (side.letters.misreading(*pair) for pair in telling if not find_mojibake(pair[0]))
    found = Counter(filter(None, misreadings))
    if found.total() < max(MIN_LINES, MIN_MISREAD_SHARE * len(telling)):
        return []
    (read_as, written_in), share = found.most_common()[0][0], found.total() / len(side.texts)
    message = (
        f"has {written_in} that was read as {read_as}, in {share:.0%} of a sample. Read the original with "
        f"--encoding {written_in}, or convert it back: iconv -f utf-8 -t {read_as} | iconv -f {written_in}"
    )
    return side.garbled(message, share=round(share, 3), encoding=written_in)


def _script_finding(side: _Side) -> list[Finding]:
    """A finding if the side is in another script than its tag's, or mixes two."""
    scripts, allowed = [script_of(text) for text in side.texts], scripts_of_tag(side.tag)
    counts = Counter(script for script in scripts if script not in ("", "Hani"))
    usual = max(sorted(allowed or counts), key=counts.__getitem__, default="Hani")
    rows = [row for row, script in enumerate(scripts) if script not in with_han([usual, ""])]
    others = Counter(scripts_of_lines(side.texts, side.partners, rows, [usual]).values()) - Counter(
        {usual: len(rows)}
    )
    other, lines = max(others.items(), key=itemgetter(1), default=("", 0))
    if lines < MIN_LINES or (share := lines / (lines + counts[usual])) < MINORITY:
        return []
    detected, expected = name_of_script(other), name_of_script(usual)
    details = {"side": side.name, "declared": side.tag, "detected": detected, "share": round(share, 3)}
    message = f"About {share:.0%} of the {side.name} side is in the {detected} script"
    if allowed and other not in with_han(allowed):
        return [Finding("wrong_language", f"{message}, but its tag {side.tag} means {expected}.", details)]
    language = primary(side.tag) if side.tag else "zh" if usual in CHINESE else None
    remedy = f" To flag those pairs, add --{side.name}-lang {language}-{usual}." if language else ""
    return [Finding("mixed_scripts", f"{message}, and the rest in {expected}.{remedy}", details)]


def _lost_letters_finding(side: _Side) -> list[Finding]:
    """A finding if the side all but lacks letters that are common in its language."""
    text = " ".join(side.texts)
    letters, sample = alphabet_of(side.tag, script_of(text[::7]))
    own, published = _letters_of_words(unescaped(text)), _letters_of_words(sample)
    scale = sum(own[each] for each in letters) / max(published.total(), 1)

    def is_lost(*group: str) -> bool:
        return sum(own[each] for each in group) <= MAX_LEFT * scale * sum(published[each] for each in group)

    lost = sorted((each for each in letters if not each.isascii()), key=lambda each: (-published[each], each))
    if not is_lost(*lost):
        lost = [each for each in lost if published[each] >= MIN_PUBLISHED_USES and is_lost(each)]
    uses = sum(published[each] for each in lost)
    if uses * scale < MIN_LOST or uses < MIN_LOST_SHARE * published.total():
        return []
    message = (
        f"has lost letters of {side.tag}, such as {' '.join(lost[:6])}. Its sample's words should have about "
        f"{uses * scale:,.0f} of them, and have {sum(own[each] for each in lost):,}. {_ANEW}"
    )
    return side.garbled(message, letters=lost)


def _bare_lines_finding(side: _Side) -> list[Finding]:
    """A finding if many long lines lack the accents of the other lines, though they are in their language."""
    accented = [text for text in side.texts if _ACCENTED.search(text)]
    rate = len(_ACCENTED.findall("".join(accented))) / max(sum(map(len, accented)), 1)
    long = [text for text in side.texts if rate * len(text) >= MIN_EXPECTED_ACCENTS]
    bare, least = list(filter(str.isascii, long)), max(MIN_BARE_LINES, MIN_BARE_SHARE * len(long))
    if len(bare) < least or len(accented) < MIN_BARE_SHARE * len(side.texts):
        return []
    own = usual_language(accented)
    lines = sum(not label or language_group(label) == own for label in identify(bare))
    message = f"has lost its accented letters in about {lines / len(long):.0%} of its longer lines. {_ANEW}"
    return side.garbled(message, share=round(lines / len(long), 3)) if lines >= least else []


def _letters_of_words(text: str) -> Counter[str]:
    """The letters of a text's distinct words, so that its subject and its repeats count for little."""
    return Counter("".join(set(folded(composed(text)).split())))
