"""Time `corpusscore check` beside OpusFilter's nearest rules.

    python scripts/benchmark_check.py clean.en clean.de [--opusfilter ENV/bin/opusfilter]

The corpus is the given pairs, shuffled and repeated up to size. Both tools read two files, use the same
number of cores, and write the pairs that pass. Times are those of whole processes, start-up included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from corpusscore.parallel import available_cores

# OpusFilter has no rule for shifts, placeholders or test overlap, and its language filters read every line
# where `check` reads a sample. All of those are left out of its run.
RULES = [
    {"LengthFilter": {"unit": "word", "min_length": 1, "max_length": 512}},
    {
        "RegExpFilter": {
            "regexps": "[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\\u2028\\u2029\\ufffd]|[ÂÃ][\\x80-\\xbf]|â€"
        }
    },
    {"HtmlTagFilter": {}},
    {"NonZeroNumeralsFilter": {}},
    {"SimilarityFilter": {}},
    {"RepetitionFilter": {}},
]


def write_corpus(given: list[Path], pairs: int, folder: Path) -> list[str]:
    names = [f"corpus{side}{path.suffix}" for side, path in enumerate(given)]
    for path, name in zip(given, names, strict=True):
        lines, random = path.read_bytes().removesuffix(b"\n").split(b"\n"), Random(0)
        with (folder / name).open("wb") as file:
            for start in range(0, pairs, len(lines)):
                random.shuffle(lines)
                file.writelines(line + b"\n" for line in lines[: pairs - start])
    return names


def measure(label: str, pairs: int, command: list[str], folder: Path) -> float:
    """Print the cost of a command, and return its pairs a second."""
    with (folder / "log").open("w+") as log:
        began = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{label} failed:\n{(folder / 'log').read_text()[-2000:]}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"{label:36}{pairs:>10,} pairs {seconds:7.1f} s {pairs / seconds:>9,.0f}/s {megabytes:6.0f} MB",
        flush=True,
    )
    return pairs / seconds


def check_command(names: list[str], cores: int) -> list[str]:
    gates = "--fail-on=shifted:1,empty:1,undecodable:1"
    outputs = ["--to", *(f"kept-{name}" for name in names), "--overwrite"]
    return [sys.executable, "-m", "corpusscore", "check", *names, *outputs, gates, f"--workers={cores}"]


def opusfilter_command(
    program: Path, names: list[str], rules: list[object], cores: int, folder: Path
) -> list[str]:
    unique, kept = ([f"{stage}-{name}" for name in names] for stage in ("unique", "kept"))
    # Duplicates go last, or the rules would see only the first round of the repeated pairs.
    steps = [
        {
            "type": "filter",
            "parameters": {"inputs": names, "outputs": kept, "filters": rules, "n_jobs": cores},
        },
        {"type": "remove_duplicates", "parameters": {"inputs": kept, "outputs": unique}},
    ]
    (folder / "rules.yaml").write_text(json.dumps({"common": {"output_directory": "."}, "steps": steps}))
    return [str(program.absolute()), "--overwrite", "rules.yaml"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sides", type=Path, nargs=2)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--opusfilter", type=Path, help="its program, in an environment of its own")
    parser.add_argument("--opusfilter-pairs", type=int, help="give OpusFilter fewer pairs, to save time")
    arguments = parser.parse_args()
    cores = available_cores()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # The first run after an install compiles the kernels.
        measure(
            "corpusscore, warming up",
            5000,
            check_command(write_corpus(arguments.sides, 5000, folder), cores),
            folder,
        )
        names = write_corpus(arguments.sides, arguments.pairs, folder)
        ours = measure("corpusscore check", arguments.pairs, check_command(names, cores), folder)
        if not arguments.opusfilter:
            return
        pairs = arguments.opusfilter_pairs or arguments.pairs
        names = write_corpus(arguments.sides, pairs, folder)
        for label, rules in (("OpusFilter", RULES), ("OpusFilter without RepetitionFilter", RULES[:-1])):
            theirs = measure(
                label, pairs, opusfilter_command(arguments.opusfilter, names, [*rules], cores, folder), folder
            )
            print(f"  check is {ours / theirs:.1f} times as fast")


if __name__ == "__main__":
    main()
