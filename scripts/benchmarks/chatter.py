"""Plant a model's preambles, notes and refusals in good pairs, and count those that are caught.

    python scripts/benchmark.py chatter DATA [--score]
    python scripts/benchmark.py chatter DATA --false-flags

"Repeated" plants the wordings in turn in 5% of the pairs. "Once" plants each a single time, so that nothing
can be learnt from its repeats. A language model wrote the wordings. One threshold of the guard was lowered
after it missed the Setswana ones, and its weights were set with an eye on the false flags of every corpus.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import corpusscore
from benchmarks.corpora import Pair, read_labelled, read_lines, read_pairs
from benchmarks.tables import print_header, print_row

# By the language of the chatter. The guard has no phrases in these.
CORPORA = {
    "tr": ("clean/kde4-entr.en", "clean/kde4-entr.tr"),
    "tn": ("noisy/webcrawl-entn-test.en", "noisy/webcrawl-entn-test.tn"),
    "nn": ("labelled/paracrawl.en-nn.tsv",),
    "ca": ("labelled/paracrawl.es-ca.tsv",),
    **{tag: (f"labelled/mlqe-da.{tag}-en.tsv",) for tag in ("ro", "et", "si")},
}
PLANTED_PAIRS, PLANTED_SHARE, ROUNDS = 3000, 0.05, 3

# The rows, from 0, that a command holds against these pairs.
Find = Callable[[Sequence[Pair]], set[int]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--score", action="store_true", help="count all that `score` flags, for any reason")
    parser.add_argument("--false-flags", action="store_true", help="plant nothing, and count good pairs")


def run(arguments: argparse.Namespace, work: Path) -> None:
    if arguments.false_flags:
        _print_false_flags(arguments.data)
    else:
        _print_caught(arguments.data, _flagged_rows if arguments.score else _chatter_rows)


def _good_pairs(files: Sequence[Path]) -> list[Pair]:
    if len(files) == 2:
        return read_pairs(files)
    return [pair for pair, bad in zip(*read_labelled(files[0]), strict=True) if not bad]


def _chatter_rows(pairs: Sequence[Pair]) -> set[int]:
    result = corpusscore.check(*map(list, zip(*pairs, strict=True)), progress=False)
    return {line - 1 for line in result.lines("chatter")}


def _flagged_rows(pairs: Sequence[Pair]) -> set[int]:
    table = corpusscore.score(*map(list, zip(*pairs, strict=True)), preset="fast", progress=False).table
    return set(table.index[table.flagged])


def _plant(pairs: list[Pair], wordings: list[str], count: int, random: Random, find: Find) -> Counter[str]:
    """Plant the wordings in turn in `count` pairs. Each has {} for the translation."""
    pairs = random.sample(pairs, min(len(pairs), PLANTED_PAIRS))
    rows = random.sample(range(len(pairs)), count)
    for number, row in enumerate(rows):
        pairs[row] = pairs[row][0], wordings[number % len(wordings)].replace("{}", pairs[row][1])
    return Counter(planted=count, caught=len(find(pairs).intersection(rows)))


def _print_caught(data: Path, find: Find) -> None:
    wordings: dict[str, list[str]] = {}
    for line in read_lines(Path(__file__).with_name("chatter_wordings.tsv"))[1:]:
        language, _, wording = line.split("\t")
        wordings.setdefault(language, []).append(wording.replace("\\n", "\n"))
    print_header("Target", "Own language, repeated", "Once", "English, repeated", "Once")
    totals: list[Counter[str]] = [Counter() for _ in range(4)]
    for tag, names in CORPORA.items():
        pairs, random, counts = _good_pairs([data / name for name in names]), Random(0), []
        if f".{tag}-" in names[0]:  # the language is the file's source
            pairs = [(target, source) for source, target in pairs]
        for own in (wordings[tag], wordings["en"]):
            counts.append(
                _plant(pairs, own, round(PLANTED_SHARE * min(len(pairs), PLANTED_PAIRS)), random, find)
            )
            counts.append(sum((_plant(pairs, own, len(own), random, find) for _ in range(ROUNDS)), Counter()))
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        print_row(tag, *map(_share, counts))
    print_row("All", *map(_share, totals))


def _share(count: Counter[str]) -> str:
    return f"{count['caught'] / count['planted']:.1%} of {count['planted']:,}"


def _print_false_flags(data: Path) -> None:
    corpora = [[path] for path in sorted(data.glob("labelled/*.tsv"))]
    for stem in sorted({path.name.partition(".")[0] for path in data.glob("clean/*")}):
        source, *targets = sorted(
            data.glob(f"clean/{stem}.*"), key=lambda path: (".en" not in path.name, path)
        )
        corpora += [[source, target] for target in targets]
    print_header("Corpus", "Good pairs", "Given the reason `chatter`")
    for files in corpora:
        pairs = _good_pairs(files)
        print_row(files[-1].name, len(pairs), len(_chatter_rows(pairs)))
