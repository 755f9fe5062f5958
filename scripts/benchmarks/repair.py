"""Damage clean corpora in known ways, and measure what `check` finds and what `repair` restores.

    python scripts/benchmark.py repair DATA [--corpora news ntrex-th] [--seeds 5]

A cell of damage has the share of the surviving pairs that were restored, then the share of the output that is
wrong. Pairs are compared by their text. A block counts if `check` gives its offset, and its ends within two
lines.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random

import corpusscore
from benchmarks.corpora import Pair, read_pairs, write_lines
from benchmarks.tables import print_header, print_row

CORPORA = {
    "captions": ("captions-train.en", "captions-train.de"),
    **{name: (f"{name}.en", f"{name}.de") for name in ("news", "tatoeba")},
    **{f"ntrex-{language}": ("ntrex.en", f"ntrex.{language}") for language in ("ps", "th", "ar")},
}
LINES_PER_SLIP, LINES_PER_JUMP, LINES_PER_BLOCK = 500, 5000, 250

# A pair that a perfect repair would write unless it is lost, a side, and the lines in that side's place.
Slip = tuple[Pair, int, list[str]]
Damage = Callable[[Sequence[Pair], Random], Iterator[Slip]]
Block = tuple[int, int, int]  # its first line, its last, and its offset


def _intact(pair: Pair) -> Slip:
    return pair, 0, [pair[0]]


def lose_lines(pairs: Sequence[Pair], random: Random) -> Iterator[Slip]:
    for pair in pairs:
        yield (pair, random.randrange(2), []) if random.random() < 1 / LINES_PER_SLIP else _intact(pair)


def add_lines(pairs: Sequence[Pair], random: Random) -> Iterator[Slip]:
    """Blank lines, page numbers, repeated lines, and lines from elsewhere in the corpus."""
    for pair in pairs:
        if random.random() < 1 / LINES_PER_SLIP:
            side = random.randrange(2)
            extras = ["", f"Page {random.randrange(100)}", pair[side], random.choice(pairs)[side]]
            yield pair, side, [pair[side], random.choice(extras)]
        else:
            yield _intact(pair)


def split_and_merge(pairs: Sequence[Pair], random: Random) -> Iterator[Slip]:
    """Break a line at any space, or run two lines together."""
    for pair in (remaining := iter(pairs)):
        side = random.randrange(2)
        if random.random() >= 1 / LINES_PER_SLIP:
            yield _intact(pair)
        elif random.random() < 0.5 and len(words := pair[side].split(" ")) > 1:
            cut = random.randrange(1, len(words))
            yield pair, side, [" ".join(words[:cut]), " ".join(words[cut:])]
        elif following := next(remaining, None):
            merged = f"{pair[0]} {following[0]}", f"{pair[1]} {following[1]}"
            yield merged, side, [pair[side], following[side]]


def jump(pairs: Sequence[Pair], random: Random) -> Iterator[Slip]:
    """Lose 10 to 1,000 lines in a row from one side, once in every LINES_PER_JUMP."""
    for first in range(0, len(pairs), LINES_PER_JUMP):
        part, side = pairs[first : first + LINES_PER_JUMP], random.randrange(2)
        length = min(random.choice([10, 30, 100, 300, 1000]), len(part) * 2 // 3)
        start = random.randrange(len(part) - length + 1)
        for index, pair in enumerate(part):
            yield (pair, side, []) if start <= index < start + length else _intact(pair)


DAMAGES = {"Lost": lose_lines, "Added": add_lines, "Split or merged": split_and_merge, "Jumps": jump}


def shift_blocks(pairs: Sequence[Pair], random: Random) -> tuple[list[str], list[Block]]:
    """Targets with blocks of 8 to 30 lines moved by 1 to 3, and those blocks.

    The lines that the move frees are filled with those that it pushed out, with their neighbours again, or
    with lines from elsewhere.
    """
    targets, blocks = [target for _, target in pairs], []
    for first in range(0, len(pairs) - LINES_PER_BLOCK, LINES_PER_BLOCK):
        start, length = first + random.randrange(20, LINES_PER_BLOCK - 50), random.randint(8, 30)
        offset, filling = random.choice([-3, -2, -1, 1, 2, 3]), random.randrange(3)
        for line in range(start, start + length):
            origin = line - offset
            if not start <= origin < start + length:
                origin = (start + (origin - start) % length, origin, random.randrange(len(pairs)))[filling]
            targets[line] = pairs[origin][1]
        blocks.append((start + 1, start + length, offset))
    return targets, blocks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA))
    parser.add_argument("--seeds", type=int, default=5)


def run(arguments: argparse.Namespace, work: Path) -> None:
    print_header("Corpus", "Undamaged", *DAMAGES, "Blocks found", "Findings outside a block")
    for name in arguments.corpora:
        pairs = read_pairs([arguments.data / "clean" / file for file in CORPORA[name]])
        undamaged = "unchanged" if _repaired(list(zip(*pairs, strict=True)), work) == pairs else "CHANGED"
        restored = [_restored(pairs, damage, arguments.seeds, work) for damage in DAMAGES.values()]
        print_row(name, undamaged, *restored, *_blocks_found(pairs, arguments.seeds))


def _repaired(sides: Sequence[Sequence[str]], work: Path) -> list[Pair]:
    """The output of `repair`, or nothing if it refuses."""
    given = [work / write_lines(lines, work / f"damaged.{side}") for side, lines in enumerate(sides)]
    outputs = [work / "repaired.source", work / "repaired.target"]
    try:
        corpusscore.repair(*given, to=outputs, overwrite=True, progress=False)
    except corpusscore.CorpusScoreError as error:
        print(f"Refused: {error}")
        return []
    return read_pairs(outputs)


def _restored(pairs: Sequence[Pair], damage: Damage, seeds: int, work: Path) -> str:
    totals: Counter[str] = Counter()
    for seed in range(seeds):
        sides, surviving = ([], []), Counter()
        for pair, side, lines in damage(pairs, Random(seed)):
            sides[side].extend(lines)
            sides[1 - side].append(pair[1 - side])
            surviving[pair] += bool(lines)
        written = _repaired(sides, work)
        totals.update(surviving=surviving.total(), restored=(Counter(written) & surviving).total())
        totals.update(written=len(written), wrong=sum(not surviving[pair] for pair in written))
    return (
        f"{totals['restored'] / totals['surviving']:.3%}, {totals['wrong'] / max(totals['written'], 1):.3%}"
    )


def _blocks_found(pairs: Sequence[Pair], seeds: int) -> tuple[str, int]:
    planted = exact = false = 0
    for seed in range(seeds):
        targets, blocks = shift_blocks(pairs, Random(seed))
        findings = corpusscore.check([source for source, _ in pairs], targets, progress=False).findings
        found = [(each.first_line, each.last_line, each.offset) for each in findings if each.kind == "shift"]
        planted += len(blocks)
        exact += sum(
            any(abs(a - first) <= 2 and abs(b - last) <= 2 and c == offset for a, b, c in found)
            for first, last, offset in blocks
        )
        false += sum(not any(a <= last and first <= b for first, last, _ in blocks) for a, b, _ in found)
    return f"{exact / planted:.1%} of {planted:,}", false
