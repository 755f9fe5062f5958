"""Count what the host spends on each pair to feed a GPU, with the model replaced by a wait. It needs no GPU.

    python scripts/benchmark.py feeding SOURCE TARGET --model google-t5/t5-small

The model lends only its tokenizer. A batch's ids are packed as for the copy to a card, and no kernel is
launched, so the time that Python takes to launch them is not counted.
"""

import argparse
import contextlib
import io
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

import torch

import corpusscore
from benchmarks import corpora
from benchmarks.tables import print_header, print_row
from corpusscore import hardware
from corpusscore.cli.main import main as command
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference import engine, launching, replica

# The wait is that of a card that scores so many pairs a second.
CARD_RATE = 90_000


class Waiting(replica.Replica):
    """A replica that takes no core."""

    def _place(self, *_: object) -> None:
        self.weight = torch.zeros(1)

    def _forward(self, encoded: Encoded) -> torch.Tensor:
        for side in (encoded.source, encoded.target):
            torch.from_numpy(side.values).clone()
        time.sleep(len(encoded) / CARD_RATE)
        return torch.ones(int(encoded.target_tokens.sum()))


def measure(name: str, pairs: int, work: Callable[[], object]) -> None:
    """Print the microseconds for each pair: on the driving thread, on the caller's, and on all."""
    driven, pool = [], launching._single_threaded_workers

    @contextlib.contextmanager
    def timed_pool(workers: int) -> Iterator[object]:
        with pool(workers) as own:
            yield own
            driven.append(own.submit(time.thread_time).result())

    clocks = time.thread_time, time.process_time, time.perf_counter
    before = [clock() for clock in clocks]
    with patch.object(launching, "_single_threaded_workers", timed_pool):
        work()
    spent = [sum(driven), *(clock() - start for clock, start in zip(clocks, before, strict=True))]
    print_row(name, *(f"{1e6 * seconds / pairs:.1f}" for seconds in spent))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--model", required=True)


def run(arguments: argparse.Namespace, work: Path) -> None:
    sides = [corpora.read_lines(path) for path in arguments.sides]

    def loss(*files: str) -> None:
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
            assert not command(["loss", *files, "--model", arguments.model, "--device", "cpu"])

    # Torch takes "cpu:0" for the CPU, and the engine for a card.
    with (
        patch.object(hardware, "_resolve_devices", lambda _: ("cpu:0",)),
        patch.object(hardware, "_best_precision", lambda _: "fp32"),
        patch.object(engine, "Replica", Waiting),
    ):
        scorer = corpusscore.Scorer(arguments.model, progress=False)
        scorer.score(sides[0][:100], sides[1][:100])
        print_header("µs a pair", "Driving thread", "Caller's thread", "All threads", "Wall")
        measure("`Scorer`", len(sides[0]), lambda: scorer.score(*sides))
        measure("`loss`, loading included", len(sides[0]), lambda: loss(*map(str, arguments.sides)))
