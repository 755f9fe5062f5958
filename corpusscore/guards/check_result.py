"""What `check` found: counts, examples, and the gates that failed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.guards.locations import locate_fault
from corpusscore.guards.mending import FIXES, Change
from corpusscore.guards.pairs import is_in_source
from corpusscore.io.corpus import Corpus
from corpusscore.reasons import FLAGGING, REASON_OF_FAULT, REASONS, Fault, faults_behind
from corpusscore.text.display import counted, share

MAX_EXAMPLES = 3

GUARD_REASONS = tuple(dict.fromkeys(REASON_OF_FAULT.values()))
# The gate on lines that not every reader would take for one line.
LINE_SEPARATORS = "line_separators"
# Each of these can crash a trainer or misalign its data.
DEFAULT_GATES = ("shifted", "empty", "undecodable", "malformed", LINE_SEPARATORS)
# Judged on a sample, so a finding of one of these kinds stands in for a count.
_SAMPLED = {
    "swapped": ("swapped",),
    "wrong_language": ("wrong_language", "mixed_languages"),
    "garbled": ("garbled",),
}

UNEQUAL_LINES = "unequal_lines"


class Example(NamedTuple):
    """A pair that has a fault, and where it is."""

    line: int
    place: str  # for people
    source: str
    target: str


@dataclass(frozen=True)
class FaultCount:
    """How many pairs have one fault, and the first few of them."""

    fault: Fault
    pairs: int
    examples: tuple[Example, ...]

    @property
    def reason(self) -> str:
        return REASON_OF_FAULT[self.fault]


@dataclass(frozen=True)
class FixCount:
    """How many pairs one kind of fix changed, and its first few changes."""

    fix: str
    pairs: int
    examples: tuple[Change, ...]


@dataclass(frozen=True)
class CheckResult:
    """Everything that `check` reports on a corpus."""

    name: str
    pairs: int
    findings: tuple[Finding, ...]
    failures: Mapping[str, str]  # what was found, by the reason of each gate that failed
    counts: Mapping[str, int] = field(default_factory=dict)  # pairs, by reason
    fault_counts: tuple[FaultCount, ...] = ()
    faults: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(0, np.uint32))
    written: int | None = None  # the pairs that --to wrote
    fix_counts: tuple[FixCount, ...] | None = None  # None without --fix

    @property
    def fixed(self) -> dict[str, int] | None:
        """The number of pairs that each kind of fix changed."""
        return None if self.fix_counts is None else {count.fix: count.pairs for count in self.fix_counts}

    @property
    def flagged(self) -> int:
        return int(np.count_nonzero(self.faults & FLAGGING.value))

    def lines(self, reason: str) -> list[int]:
        """The numbers, from 1, of the pairs with this reason."""
        check_reason(reason, "lines")
        return list((np.flatnonzero(self.faults & faults_behind(reason)) + 1).tolist())

    def to_json(self) -> dict[str, Any]:
        examples: dict[str, set[int]] = {reason: set() for reason in self.counts}
        for count in self.fault_counts:
            examples[count.reason].update(example.line for example in count.examples)
        return {
            "pairs": self.pairs,
            "flagged": self.flagged,
            "counts": dict(self.counts),
            "examples": {reason: sorted(lines) for reason, lines in examples.items()},
            "findings": [finding.to_json() for finding in self.findings],
            "passed": not self.failures,
            "failures": dict(self.failures),
            "written": self.written,
            "fixed": self.fixed,
        }


def count_reasons(faults: NDArray[np.uint32]) -> dict[str, int]:
    """The number of pairs with each reason that occurs, strongest first. A pair may have several."""
    counts = {
        reason: int(np.count_nonzero(faults & faults_behind(reason))) for reason in REASON_OF_FAULT.values()
    }
    return {reason: count for reason, count in counts.items() if count}


def count_faults(
    corpus: Corpus, faults: NDArray[np.uint32], texts: Mapping[int, tuple[str, str]]
) -> tuple[FaultCount, ...]:
    """A count for each fault that occurs. `texts` has the sides of the first pairs with each, by line."""
    counts = []
    for fault in REASON_OF_FAULT:
        if len(found := np.flatnonzero(faults & fault.value)):
            lines = (found[:MAX_EXAMPLES] + 1).tolist()
            counts.append(
                FaultCount(
                    fault, len(found), tuple(_example(corpus, fault, line, *texts[line]) for line in lines)
                )
            )
    return tuple(counts)


def count_fixes(changes: Iterable[Change]) -> tuple[FixCount, ...]:
    """A count for each kind of fix that the changes hold."""
    pairs, last_line = Counter[str](), dict.fromkeys(FIXES, 0)
    examples: dict[str, list[Change]] = {fix: [] for fix in FIXES}
    for change in changes:
        for fix in change.fixes:
            if last_line[fix] != change.line:
                pairs[fix] += 1
                last_line[fix] = change.line
                examples[fix] = [*examples[fix], change][:MAX_EXAMPLES]
    return tuple(FixCount(fix, pairs[fix], tuple(examples[fix])) for fix in FIXES if pairs[fix])


def _example(corpus: Corpus, fault: Fault, line: int, source: str, target: str) -> Example:
    place = locate_fault(corpus, line, in_source=is_in_source(fault, source, target))
    return Example(line, place, source, target)


def parse_gates(specs: Iterable[str], implied: Iterable[str] = ()) -> dict[str, float]:
    """The share of the pairs that each reason may reach. A spec adds a gate, or changes a default one."""
    gates = dict.fromkeys([*DEFAULT_GATES, *implied], 0.0)
    for spec in specs:
        reason, colon, limit = spec.partition(":")
        check_reason(reason, "--fail-on", list(dict.fromkeys([*GUARD_REASONS, *_SAMPLED, *DEFAULT_GATES])))
        gates[reason] = _parse_share(limit, spec) if colon else 0.0
    return gates


def _parse_share(text: str, spec: str) -> float:
    try:
        limit = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        limit = -1.0
    if not 0 <= limit <= 1:
        raise UsageError(f"--fail-on {spec}: a share is a fraction or a percentage, such as 0.01 or 1%.")
    return limit


def check_reason(reason: str, option: str, known: Sequence[str] = GUARD_REASONS) -> None:
    """Refuse a reason, given to `option`, that the guards cannot find."""
    if reason not in known:
        cause = "only `corpusscore score` finds that pair by pair" if reason in REASONS else "no such reason"
        raise UsageError(f"{option} {reason}: {cause}. Choose from {', '.join(known)}.")


def failed_gates(
    gates: Mapping[str, float], pairs: int, counts: Mapping[str, int], findings: Sequence[Finding]
) -> dict[str, str]:
    """What was found, by the reason of each gate that failed."""
    failed = {}
    for reason, limit in gates.items():
        kinds = _SAMPLED.get(reason, ())
        sampled = [finding.details.get("share", 1.0) for finding in findings if finding.kind in kinds]
        count = counts.get(reason, 0)
        allowed = f", over {100 * limit:g}%" if limit else ""
        if max(sampled, default=0.0) > limit:
            failed[reason] = f"about {max(sampled):.0%} of a sample{allowed}"
        elif count / pairs > limit:
            failed[reason] = f"{share(count, pairs)}{allowed}" if limit else counted(count, "pair")
    return failed
