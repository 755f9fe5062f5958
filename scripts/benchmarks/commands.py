"""Time every command, each in a fresh process, and verify that every documented column is filled.

    python scripts/benchmark.py commands europarl.en.xz europarl.fr.xz --also kde4.en kde4.tr
    python scripts/benchmark.py commands news.en news.de --commands check --inputs text --beside ../earlier

The inputs are the pairs as two files, as chat records under five templates, and as a folder of corpora.
`filter` and `loss` use the model that `score` has fitted on that input. `repair` gets a target that has lost
a line in 500, or records with a shifted block in 500. `learn` gets 100 labels. A row is left out where the
product has no such call, as for `filter` in Python or on a folder.
"""

import argparse
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from benchmarks import corpora
from benchmarks.columns import verify_columns
from benchmarks.peers import opusfilter_check
from benchmarks.processes import CORPUSSCORE, REPOSITORY, Cost, measure
from benchmarks.tables import megabytes, print_header, print_row

COMMANDS = ("check", "repair", "score", "show", "export", "learn", "filter", "loss")
INTERFACES = ("cli", "python")
INPUTS = ("text", "chat", "folder")
LINES_PER_SLIP, SHIFTED_LINES = 500, 20
WARM_UP_PAIRS = 600
# Real corpora have some of these, for which `check` would exit with 1.
LENIENT = "--fail-on=shifted:1,empty:1,undecodable:1"
_LABEL = "run.mark(run.worst(50), keep=False); run.mark(run.kept().line[:50].tolist(), keep=True)"
_READ = "open(name, encoding='utf-8', newline='\\n').read().split('\\n')[:-1]"

# A command's arguments, and the same in Python if it has a call.
Call = tuple[list[str], str | None]


@dataclass
class Bench:
    """One input of one size, in a folder where one checkout works on it."""

    kind: str
    size: int
    checkout: Path
    folder: Path
    arguments: argparse.Namespace

    def __post_init__(self) -> None:
        self.folder.mkdir()
        self.languages = corpora.languages_of(self.arguments.sides)
        self.fitting = {name: str(v) for name in ("preset", "config") if (v := getattr(self.arguments, name))}

    def time(self, command: str, interface: str) -> Cost | None:
        """The cost of a command, after whatever it needs has been made. None if there is no such call."""
        call = getattr(self, f"_{command}")()
        if not call or (interface == "python" and not call[1]):
            return None
        if interface == "python":
            cost = self._python(call[1])
        else:
            cost = self._cli(command, *call[0], stdin=self._stream if command == "filter" else None)
        if command == "score":
            verify_columns(self.folder / "run", self.checkout)
        return cost

    def time_peer(self) -> Cost:
        return opusfilter_check(self.arguments.opusfilter, self._files, self.folder)

    def _check(self) -> Call:
        code = f"corpusscore.check(*{self._files}, to={self._outputs}, fail_on=[], overwrite=True)"
        return [*self._files, "--to", *self._outputs, "--overwrite", LENIENT], code

    def _repair(self) -> Call | None:
        if self.kind == "folder":
            return None
        code = f"corpusscore.repair(*{self._slipped}, to={self._outputs}, overwrite=True)"
        return [*self._slipped, "--to", *self._outputs, "--overwrite"], code

    def _score(self) -> Call:
        flags = [f"--{name}={value}" for name, value in self.fitting.items()]
        code = f"corpusscore.score(*{self._files}, out='run', overwrite=True, **{self.fitting})"
        return [*self._files, "-o", "run", "--overwrite", *flags], code

    def _show(self) -> Call:
        return [self._run], "print(corpusscore.load('run').worst()._repr_html_())"

    def _export(self) -> Call:
        code = f"corpusscore.load('run').export(*{self._outputs}, overwrite=True)"
        return [self._run, *self._outputs, "--overwrite"], code

    def _learn(self) -> Call:
        self._python(f"run = corpusscore.load({self._run!r}); {_LABEL}")
        return ["run"], "corpusscore.load('run').learn()"

    def _filter(self) -> Call | None:
        return (["--model", f"{self._run}/model"], None) if self.kind != "folder" else None

    def _loss(self) -> Call | None:
        if self.kind == "folder":
            return None
        code = f"corpusscore.Scorer('run/model').score(*({_READ} for name in {self._files}))"
        return [*self._files, "--model", f"{self._run}/model"], code if self.kind == "text" else None

    @cached_property
    def _pairs(self) -> list[corpora.Pair]:
        return list(corpora.to_size(corpora.read_pairs(self.arguments.sides), self.size))

    @cached_property
    def _files(self) -> list[str]:
        if self.kind == "folder":
            given = [self.arguments.sides, *self.arguments.also]
            return [corpora.write_folder(given, self.size, self.folder / "corpora")]
        if self.kind == "chat":
            return [corpora.write_chat(self._pairs, self.folder / f"chat.{'-'.join(self.languages)}.jsonl")]
        return corpora.write_sides(self._pairs, self.folder / "corpus", self.languages)

    @cached_property
    def _slipped(self) -> list[str]:
        sources, targets = map(list, zip(*self._pairs, strict=True))
        for line in reversed(range(LINES_PER_SLIP // 2, self.size - SHIFTED_LINES, LINES_PER_SLIP)):
            lost = targets.pop(line)
            if self.kind == "chat":
                targets.insert(line + SHIFTED_LINES, lost)
        if self.kind == "chat":
            return [corpora.write_chat(zip(sources, targets, strict=True), self.folder / "slipped.jsonl")]
        paths = [self.folder / f"slipped.{language}" for language in self.languages]
        return [corpora.write_lines(sources, paths[0]), corpora.write_lines(targets, paths[1])]

    @cached_property
    def _stream(self) -> str:
        return (
            self._files[0] if self.kind == "chat" else corpora.write_tsv(self._pairs, self.folder / "in.tsv")
        )

    @property
    def _outputs(self) -> list[str]:
        return [f"out.{language}" for language in self.languages] if self.kind == "text" else ["out.jsonl"]

    @property
    def _run(self) -> str:
        if not (self.folder / "run").exists():
            self.time("score", "cli")
        return "run"

    def _cli(self, *words: str, stdin: str | None = None) -> Cost:
        return measure([*CORPUSSCORE, *words], self.folder, [self.checkout], stdin)

    def _python(self, code: str) -> Cost:
        return measure([sys.executable, "-c", f"import corpusscore; {code}"], self.folder, [self.checkout])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--also", type=Path, nargs=2, action="append", default=[], help="more for the folder")
    for name, choices in (("commands", COMMANDS), ("interfaces", INTERFACES), ("inputs", INPUTS)):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--pairs", type=int, nargs="+", default=[2000, 100_000], help="the sizes")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="time this one too, in turns")
    parser.add_argument("--opusfilter", type=Path, metavar="ENV", help="time its rules too, on the text")
    parser.add_argument("--rounds", type=int, default=1, help="the fastest counts")
    parser.add_argument("--preset", help="for `score`")
    parser.add_argument("--config", type=lambda name: Path(name).resolve(), help="for `score`")
    parser.add_argument("--no-warm-up", action="store_true", help="the kernels are compiled already")


def run(arguments: argparse.Namespace, work: Path) -> None:
    checkouts = list(enumerate(filter(None, [REPOSITORY, arguments.beside])))
    commands = [command for command in COMMANDS if command in arguments.commands]
    for number, checkout in [] if arguments.no_warm_up else checkouts:
        bench = Bench("text", WARM_UP_PAIRS, checkout, work / f"warm-up-{number}", arguments)
        for command in {name if name in ("check", "repair") else "score" for name in commands}:
            bench.time(command, "cli")
    beside = ("Seconds beside", "Memory beside", "Time against that") if arguments.beside else ()
    print_header(
        "Input", "Pairs", "Command", "Through", "Seconds", "CPU", "Pairs a second", "Memory", *beside
    )
    for size, kind in product(arguments.pairs, arguments.inputs):
        benches = [Bench(kind, size, path, work / f"{kind}-{size}-{n}", arguments) for n, path in checkouts]
        for command, interface in product(commands, arguments.interfaces):
            costs = [bench.time(command, interface) for bench in benches * arguments.rounds]
            if timed := [cost for cost in costs if cost]:
                best = [min(timed[n :: len(benches)], key=lambda cost: cost.seconds) for n, _ in checkouts]
                print_row(kind, size, f"`{command}`", interface, *_cells(size, *best))
        if arguments.opusfilter and kind == "text":
            print_row(kind, size, "OpusFilter's rules", "cli", *_cells(size, benches[0].time_peer()))


def _cells(pairs: int, own: Cost, other: Cost | None = None) -> list[object]:
    cells = [
        f"{own.seconds:.1f}",
        f"{own.cpu_seconds:.1f}",
        round(pairs / own.seconds),
        megabytes(own.memory),
    ]
    if other:
        cells += [f"{other.seconds:.1f}", megabytes(other.memory), f"{own.seconds / other.seconds:.2f}"]
    return cells
