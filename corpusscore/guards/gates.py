"""What makes `check` fail."""

from collections.abc import Iterable, Mapping, Sequence

from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.reasons import REASON_OF_FAULT, REASONS
from corpusscore.text import counted, share

GUARD_REASONS = tuple(dict.fromkeys(REASON_OF_FAULT.values()))
# Each of these can crash a trainer or misalign its data.
DEFAULT_GATES = ("shifted", "empty", "undecodable", "malformed")
# Judged on a sample, so a finding of one of these kinds stands in for a count.
_SAMPLED = {"swapped": ("swapped",), "wrong_language": ("wrong_language", "mixed_languages")}


def parse_gates(specs: Iterable[str], implied: Iterable[str] = ()) -> dict[str, float]:
    """The share of the pairs that each reason may reach. A spec adds a gate, or changes a default one."""
    gates = dict.fromkeys([*DEFAULT_GATES, *implied], 0.0)
    for spec in specs:
        reason, colon, limit = spec.partition(":")
        require_known(reason, "--fail-on", [*GUARD_REASONS, *_SAMPLED])
        gates[reason] = _parse_share(limit, spec) if colon else 0.0
    return gates


def require_known(reason: str, option: str, known: Sequence[str] = GUARD_REASONS) -> None:
    if reason not in known:
        cause = "only `corpusscore score` finds that pair by pair" if reason in REASONS else "no such reason"
        raise UsageError(f"{option} {reason}: {cause}. Choose from {', '.join(known)}.")


def failed_gates(
    gates: Mapping[str, float], pairs: int, counts: Mapping[str, int], findings: Sequence[Finding]
) -> dict[str, str]:
    """What was found, by the reason of each gate that it closed."""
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


def _parse_share(text: str, spec: str) -> float:
    try:
        limit = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        limit = -1.0
    if not 0 <= limit <= 1:
        raise UsageError(f"--fail-on {spec}: a share is a fraction or a percentage, such as 0.01 or 1%.")
    return limit
