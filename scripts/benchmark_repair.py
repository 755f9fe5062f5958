"""Damage clean corpora in known ways, and measure what `check` finds and what `repair` restores.

    python scripts/benchmark_repair.py DATA                  accuracy, over five seeds
    python scripts/benchmark_repair.py DATA --speed          time and memory, up to a million pairs

DATA is a folder with the line-aligned files that CORPORA names. Pairs are compared by their text.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import corpusscore
from corpusscore.progress import showing_progress

CORPORA = {
    "captions": ("captions-train.en", "captions-train.de"),
    "news": ("news.en", "news.de"),
    "ntrex-ps": ("ntrex.en", "ntrex.ps"),
    "ntrex-th": ("ntrex.en", "ntrex.th"),
    "ntrex-ar": ("ntrex.en", "ntrex.ar"),
    "tatoeba": ("tatoeba.en", "tatoeba.de"),
}
LINES_PER_SLIP = 500
LINES_PER_JUMP = 5000
LINES_PER_BLOCK = 250
SPEED_SIZES = (250_000, 500_000, 1_000_000)

Pair = tuple[str, str]


@dataclass
class Damaged:
    sides: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))
    surviving: list[Pair] = field(default_factory=list)  # the pairs that a perfect repair would write

    def add(self, pair: Pair) -> None:
        self.replace(pair, 0, [pair[0]])

    def replace(self, pair: Pair, side: int, lines: Sequence[str]) -> None:
        """Add `pair` with `lines` in the place of one of its sides."""
        self.sides[side].extend(lines)
        self.sides[1 - side].append(pair[1 - side])
        if lines:
            self.surviving.append(pair)


def lose_lines(pairs: Sequence[Pair], random: Random) -> Damaged:
    damaged = Damaged()
    for pair in pairs:
        if random.random() < 1 / LINES_PER_SLIP:
            damaged.replace(pair, random.randrange(2), [])
        else:
            damaged.add(pair)
    return damaged


def add_lines(pairs: Sequence[Pair], random: Random) -> Damaged:
    """Blank lines, page numbers, repeated lines, and lines from elsewhere in the corpus."""
    damaged = Damaged()
    for pair in pairs:
        if random.random() < 1 / LINES_PER_SLIP:
            side = random.randrange(2)
            extra = random.choice(
                ["", f"Page {random.randrange(100)}", pair[side], random.choice(pairs)[side]]
            )
            damaged.replace(pair, side, [pair[side], extra])
        else:
            damaged.add(pair)
    return damaged


def split_and_merge(pairs: Sequence[Pair], random: Random) -> Damaged:
    """Break a line at any space, or run two lines together."""
    damaged, remaining = Damaged(), iter(pairs)
    for pair in remaining:
        side, words = random.randrange(2), []
        if random.random() >= 1 / LINES_PER_SLIP:
            damaged.add(pair)
        elif random.random() < 0.5 and len(words := pair[side].split(" ")) > 1:
            cut = random.randrange(1, len(words))
            damaged.replace(pair, side, [" ".join(words[:cut]), " ".join(words[cut:])])
        elif following := next(remaining, None):
            merged = f"{pair[0]} {following[0]}", f"{pair[1]} {following[1]}"
            damaged.replace(merged, side, [pair[side], following[side]])
    return damaged


def jump(pairs: Sequence[Pair], random: Random) -> Damaged:
    """Lose 10 to 1,000 lines in a row from one side, once in every LINES_PER_JUMP."""
    damaged = Damaged()
    for first in range(0, len(pairs), LINES_PER_JUMP):
        part, side = pairs[first : first + LINES_PER_JUMP], random.randrange(2)
        length = min(random.choice([10, 30, 100, 300, 1000]), len(part) * 2 // 3)
        start = random.randrange(len(part) - length + 1)
        for index, pair in enumerate(part):
            damaged.replace(pair, side, [] if start <= index < start + length else [pair[side]])
    return damaged


DAMAGES: dict[str, Callable[[Sequence[Pair], Random], Damaged]] = {
    "lost": lose_lines,
    "added": add_lines,
    "split-merged": split_and_merge,
    "jumps": jump,
}


def shift_blocks(pairs: Sequence[Pair], random: Random) -> tuple[list[str], list[tuple[int, int, int]]]:
    """Targets with blocks of 8 to 30 lines moved by 1 to 3, and each block's two ends and offset.

    The lines that the move frees are filled with those that it pushed out, with their neighbours again, or
    with lines from elsewhere.
    """
    original = [target for _, target in pairs]
    targets, blocks = list(original), []
    for first in range(0, len(pairs) - LINES_PER_BLOCK, LINES_PER_BLOCK):
        start, length = first + random.randrange(20, LINES_PER_BLOCK - 50), random.randint(8, 30)
        offset, filling = random.choice([-3, -2, -1, 1, 2, 3]), random.randrange(3)
        for line in range(start, start + length):
            origin = line - offset
            if not start <= origin < start + length:
                origin = (start + (origin - start) % length, origin, random.randrange(len(pairs)))[filling]
            targets[line] = original[origin]
        blocks.append((start + 1, start + length, offset))
    return targets, blocks


def read_lines(path: Path) -> list[str]:
    return path.read_bytes().decode().split("\n")[:-1]


def read_pairs(paths: Sequence[Path]) -> list[Pair]:
    return list(zip(read_lines(paths[0]), read_lines(paths[1]), strict=True))


def write_sides(sides: Sequence[Sequence[str]], folder: Path) -> list[Path]:
    paths = [folder / "damaged.source", folder / "damaged.target"]
    for path, lines in zip(paths, sides, strict=True):
        path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return paths


def output_paths(folder: Path) -> list[Path]:
    return [folder / "repaired.source", folder / "repaired.target"]


def shifts_in(paths: Sequence[Path]) -> list[tuple[int, int, int]]:
    findings = corpusscore.check(*paths).findings
    return [(found.first_line, found.last_line, found.offset) for found in findings if found.kind == "shift"]


def tally(damaged: Damaged, written: Sequence[Pair]) -> Counter[str]:
    surviving = Counter(damaged.surviving)
    return Counter(
        surviving=len(damaged.surviving),
        restored=(Counter(written) & surviving).total(),
        written=len(written),
        wrong=sum(pair not in surviving for pair in written),
    )


def measure_repair(pairs: Sequence[Pair], damage: str, seeds: int, folder: Path) -> str:
    totals: Counter[str] = Counter()
    for seed in range(seeds):
        damaged = DAMAGES[damage](pairs, Random(seed))
        try:
            corpusscore.repair(*write_sides(damaged.sides, folder), to=output_paths(folder), overwrite=True)
        except corpusscore.CorpusScoreError:
            totals["refused"] += 1
        else:
            totals += tally(damaged, read_pairs(output_paths(folder)))
    return f"{describe(totals)}, refused {totals['refused']} of {seeds}"


def describe(totals: Counter[str]) -> str:
    return (
        f"restored {totals['restored'] / max(totals['surviving'], 1):.3%} of {totals['surviving']:,}, "
        f"wrong {totals['wrong'] / max(totals['written'], 1):.4%} ({totals['wrong']})"
    )


def measure_blocks(pairs: Sequence[Pair], seeds: int, folder: Path) -> str:
    planted = exact = false = 0
    for seed in range(seeds):
        targets, blocks = shift_blocks(pairs, Random(seed))
        found = shifts_in(write_sides([[source for source, _ in pairs], targets], folder))
        planted += len(blocks)
        exact += sum(
            any(abs(a - first) <= 2 and abs(b - last) <= 2 and c == offset for a, b, c in found)
            for first, last, offset in blocks
        )
        false += sum(not any(a <= last and first <= b for first, last, _ in blocks) for a, b, _ in found)
    return f"found {exact / planted:.1%} ({exact:,} of {planted:,}), findings outside any block {false}"


def measure_undamaged(paths: Sequence[Path], folder: Path) -> str:
    corpusscore.repair(*paths, to=output_paths(folder), overwrite=True)
    same = [path.read_bytes() for path in paths] == [path.read_bytes() for path in output_paths(folder)]
    return f"findings {shifts_in(paths) or 'none'}, byte for byte {'yes' if same else 'NO'}"


def measure_accuracy(data: Path, names: Sequence[str], seeds: int, folder: Path) -> None:
    for name in names:
        paths = [data / file for file in CORPORA[name]]
        pairs = read_pairs(paths)
        print(f"{name:9} {'undamaged':13}", measure_undamaged(paths, folder), flush=True)
        print(f"{name:9} {'blocks':13}", measure_blocks(pairs, seeds, folder), flush=True)
        if name == "captions":
            # Past 100,000 pairs, `check` reads words only where lengths and marks raise a suspicion.
            print(f"{name:9} {'blocks, 4x':13}", measure_blocks(pairs * 4, seeds, folder), flush=True)
        for damage in DAMAGES:
            print(f"{name:9} {damage:13}", measure_repair(pairs, damage, seeds, folder), flush=True)


def measure_speed(data: Path, folder: Path) -> None:
    """Repair captions and news, repeated to size, with lines lost. Each run is a process of its own."""
    pairs = [pair for name in ("captions", "news") for pair in read_pairs([data / f for f in CORPORA[name]])]
    # Linux counts a parent's memory in its child's peak, so a small process goes between and reports.
    reporter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    for size in SPEED_SIZES:
        damaged = lose_lines([pairs[index % len(pairs)] for index in range(size)], Random(0))
        arguments = [*write_sides(damaged.sides, folder), "--to", *output_paths(folder), "--overwrite"]
        command = [sys.executable, "-c", reporter, sys.executable, "-m", "corpusscore", "repair", *arguments]
        started = time.monotonic()
        kilobytes = int(subprocess.check_output(list(map(str, command))))
        seconds = time.monotonic() - started
        accuracy = describe(tally(damaged, read_pairs(output_paths(folder))))
        print(f"{size:>9,} pairs: {seconds:.1f} s, peak {kilobytes / 1024:.0f} MB, {accuracy}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, showing_progress(False):
        if arguments.speed:
            measure_speed(arguments.data, Path(folder))
        else:
            measure_accuracy(arguments.data, arguments.corpora, arguments.seeds, Path(folder))


if __name__ == "__main__":
    main()
