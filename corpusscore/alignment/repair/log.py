"""The log of a repair: every input line, once, with what became of it."""

from collections.abc import Iterator

from corpusscore.alignment.repair.fates import Fate, Realignment

COLUMNS = ("output_line", "source_lines", "target_lines", "outcome")


def log_rows(realignment: Realignment) -> Iterator[str]:
    """Tab-separated rows, in the order of the input. A line that was set aside has no output line."""
    yield "\t".join(COLUMNS) + "\n"
    names = [fate.name.lower() for fate in Fate]
    # One more paired line ends each side, so that the loops need no bounds.
    sources, targets = (fates.tobytes() + bytes([Fate.PAIRED]) for fates in realignment.fates)
    source = target = written = 0
    while True:
        while sources[source] < Fate.PAIRED:
            source += 1
            yield f"\t{source}\t\t{names[sources[source - 1]]}\n"
        while targets[target] < Fate.PAIRED:
            target += 1
            yield f"\t\t{target}\t{names[targets[target - 1]]}\n"
        if source == len(realignment.sources):
            return
        source_joined, target_joined = sources[source] == Fate.JOINED, targets[target] == Fate.JOINED
        outcome = names[Fate.JOINED if target_joined else sources[source]]
        written += 1
        yield f"{written}\t{_numbers(source, source_joined)}\t{_numbers(target, target_joined)}\t{outcome}\n"
        source, target = source + 1 + source_joined, target + 1 + target_joined


def _numbers(line: int, joined: bool) -> str:
    return f"{line + 1}+{line + 2}" if joined else f"{line + 1}"
