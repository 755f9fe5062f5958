"""What exactly a guard saw in a pair, in a few words."""

from corpusscore.corpus.chunk import Chunk
from corpusscore.guards.controls import CONTROLS, LINE_SEPARATORS, code_points
from corpusscore.guards.markup import lone_markup
from corpusscore.guards.mojibake import REPLACEMENT, find_mojibake
from corpusscore.guards.numbers import compare_numbers
from corpusscore.guards.pairs import guard_chunk
from corpusscore.guards.placeholders import lone_placeholders
from corpusscore.reasons import Fault

MOST_NAMED = 3
_PLAIN = "text"


def evidence(fault: Fault, source: str, target: str) -> str:
    """Empty where the pair speaks for itself. It quotes the user's text, so make it safe to show."""
    match fault:
        case Fault.NUMBERS:
            unmatched = compare_numbers(source, target).unmatched_texts()
            return " against ".join(" and ".join(side[:MOST_NAMED]) for side in unmatched)
        case Fault.PLACEHOLDERS:
            return " ".join(lone_placeholders(source, target)[:MOST_NAMED])
        case Fault.MARKUP:
            return lone_markup(source, target) or ""
        case Fault.MOJIBAKE:
            return find_mojibake(source) or find_mojibake(target) or ""
        case Fault.CONTROL | Fault.LINE_SEPARATOR:
            among = CONTROLS if fault == Fault.CONTROL else LINE_SEPARATORS
            return " ".join(code_points(source + target, among)[:MOST_NAMED])
        case Fault.TOO_LONG:
            return f"{len(source):,} and {len(target):,} characters"
    return ""


def in_target(fault: Fault, source: str, target: str) -> bool:
    """Whether the target alone shows the fault. False for one that lies between the sides."""
    if fault == Fault.UNDECODABLE:
        return REPLACEMENT in target and REPLACEMENT not in source
    if fault == Fault.TOO_LONG:
        return len(target) > len(source)
    if fault == Fault.MARKUP:
        return evidence(fault, source, target) not in source
    source_alone, target_alone = guard_chunk(Chunk(1, [source, _PLAIN], [_PLAIN, target])).tolist()
    return bool(fault.value & target_alone & ~source_alone)
