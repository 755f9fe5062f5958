"""What the user is told of a file's wording, and of its records that are no pair."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from corpusscore.findings import Finding
from corpusscore.io.languages import LanguagePair, english_name, primary
from corpusscore.io.records.detection import LISTED_LINES, RecordCount, RecordKinds
from corpusscore.io.records.prompts import BARE, ITS_OWN
from corpusscore.io.records.shapes import MANY_TURNS, NEGATIVE, NO_EXCHANGE, NO_SENTENCE
from corpusscore.io.records.templates import Template, masked
from corpusscore.reasons import Fault
from corpusscore.text.display import counted, printable

TEMPLATES = "prompt_templates"

_SHOWN_TEMPLATES, _SHOWN_CHARACTERS = 12, 160
_PROBLEMS = {
    NEGATIVE: "a label of false, as a negative example has",
    MANY_TURNS: "turns that are not prompts and replies in alternation",
    NO_EXCHANGE: "no user's turn with a reply after it",
    NO_SENTENCE: "no template of a translation, and so no sentence to find",
}
_OUTCOMES = {
    Fault.MALFORMED: "counts as malformed",
    Fault.UNJUDGED: "is not judged, and stays in an export of this format unless you add --drop unjudged",
}


def wording_findings(detected: RecordKinds, name: str, earlier: int = 0) -> list[Finding]:
    """The templates, and the records that give no pair. A stream may have had `earlier` records."""
    prompts = detected.prompts
    unread = [count for kind, count in detected.kinds.items() if kind not in prompts.directions]
    lines = sorted(line for count in unread for line in count.lines)[:LISTED_LINES]
    problems = detected.problems | {NO_SENTENCE: RecordCount(sum(count.records for count in unread), lines)}
    has_wording = not prompts.is_plain or prompts.templates or prompts.reply or prompts.has_answers
    findings = (
        [_templates_finding(detected, name)] if has_wording and len(unread) < len(detected.kinds) else []
    )
    for problem, meaning in _PROBLEMS.items():
        if (count := problems.get(problem)) and count.records:
            lines = [earlier + line for line in count.lines]
            places = ", ".join(map(str, lines)) + (" and more" if count.records > len(lines) else "")
            has, numbers = ("has", "number") if count.records == 1 else ("have", "numbers")
            message = (
                f"{counted(count.records, 'record')} of {name} {has} {meaning}: {numbers} {places}. "
                f"Such a record {_OUTCOMES[prompts.fault(problem)]}."
            )
            findings.append(Finding(problem, message, {"records": count.records, "lines": lines}))
    return findings


def usual_wording(findings: Iterable[Finding], languages: LanguagePair) -> Template:
    """The commonest wording around the sources of one direction, as an input's findings have it."""
    wanted = [tag and primary(tag) for tag in languages]

    def fit(entry: dict[str, Any]) -> tuple[int, int]:
        shared = (
            bool(tag) and primary(tag) == own for tag, own in zip(entry["languages"], wanted, strict=True)
        )
        return sum(shared), entry["records"]

    entries = [entry for finding in findings for entry in finding.details.get("usual", ())]
    return Template(*max(entries, key=fit)["wording"]) if entries else Template()


def has_plain_wording(findings: Iterable[Finding]) -> bool:
    """Whether the input has plain pairs with wording, which is part of any export of them."""
    return any(finding.kind == TEMPLATES and finding.details.get("plain") for finding in findings)


def listed_templates(findings: Iterable[Finding]) -> Iterator[str]:
    """Lines that list the templates of all the parts of an input, with the number of records of each."""
    counts: Counter[str] = Counter()
    for finding in findings:
        for each in finding.templates if finding.kind == TEMPLATES else ():
            counts[each["template"]] += each["records"]
    for wording, records in counts.most_common(_SHOWN_TEMPLATES):
        yield f"{records:>11,}  {_brief(wording)}"
    if len(counts) > _SHOWN_TEMPLATES:
        yield f"  and {len(counts) - _SHOWN_TEMPLATES:,} more, which check --json lists"


def _templates_finding(detected: RecordKinds, name: str) -> Finding:
    counts = _wordings(detected).most_common()
    listed = [{"template": wording, "records": records} for wording, records in counts]
    message = f"The sentences of {name} were found under {counted(len(counts), 'template')}."
    details = {"templates": listed, "usual": _usual_wordings(detected), "plain": detected.prompts.is_plain}
    if detected.answers:
        message += (
            f" In {counted(detected.answers, 'record')} the answer is judged without what surrounds it."
        )
    if (reply := detected.prompts.reply.shown("{target}")).strip() != "{target}":
        message += f" Most targets are read as {_brief(reply.strip())}, and keep that wording in an export."
        details["reply"] = reply
    return Finding(TEMPLATES, f"{message} The commonest template: {_brief(counts[0][0])}", details)


def _usual_wordings(detected: RecordKinds) -> list[dict[str, Any]]:
    """For each direction, the text around the sentence in a prompt of its commonest kind."""
    usual: dict[LanguagePair, dict[str, Any]] = {}
    for kind, count in sorted(detected.kinds.items(), key=lambda entry: -entry[1].records):
        prompt = detected.examples[kind]
        found = detected.prompts.template_of(kind).find(prompt)
        wording = [prompt[: found.start], prompt[found.end :]] if found and kind.template >= 0 else ["", ""]
        for pair in detected.prompts.directions.get(kind, ()):
            usual.setdefault(pair, {"languages": list(pair), "records": count.records, "wording": wording})
    return list(usual.values())


def _wordings(detected: RecordKinds) -> Counter[str]:
    """The records of each template. One that always names the same languages shows their names."""
    prompts = detected.prompts
    counts: dict[str, Counter[tuple[str, ...]]] = {}
    for kind, count in detected.kinds.items():
        if kind in prompts.directions and kind.template != BARE:
            is_own = kind.template == ITS_OWN
            shown = "(an instruction of their own)" if is_own else prompts.template_of(kind).shown()
            counts.setdefault(shown, Counter())[kind.names] += count.records
    for (kind, system), records in detected.systems.items():
        if kind in prompts.directions:
            shown = Template(system and f"{masked(system)}\n").shown()
            counts.setdefault(shown, Counter())[kind.names] += records
    return Counter({_with_names(shown, list(names)): names.total() for shown, names in counts.items()})


def _with_names(shown: str, names: list[tuple[str, ...]]) -> str:
    """A template with the names of its languages, if they never vary."""
    slots = shown.count("{language}")
    if len(names) == 1 and names[0] and slots % len(names[0]) == 0:
        for tag in names[0] * (slots // len(names[0])):
            shown = shown.replace("{language}", english_name(tag) or tag, 1)
    return shown


def _brief(wording: str) -> str:
    half = _SHOWN_CHARACTERS // 2
    return printable(
        wording if len(wording) <= _SHOWN_CHARACTERS else f"{wording[:half]} … {wording[-half:]}"
    )
