"""The proof's steps at the size that suits the device, and the table of their results."""

import json
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from corpusscore.hardware import Hardware
from corpusscore.model.inference.verify import TOLERANCES
from proof.corpus import MadeUpCorpus, made_up_corpus
from proof.cuda_tests import run_cuda_tests
from proof.encoder import time_encoder
from proof.forward import encode, time_ctranslate2, time_routes, time_transformers, train_tokenizer
from proof.meter import Reading, metered
from proof.shapes import LABSE, MARIAN_BASE, NLLB_600M, Shape, save_checkpoint
from proof.whole_run import score_with_training


@dataclass(frozen=True)
class Size:
    pairs: int
    config: Mapping[str, Any]  # of `score`
    pieces: int  # of the checkpoints' tokenizer
    shapes: Mapping[str, Shape]
    encoder: Shape
    trial_pairs: int
    seconds: float  # of each forward benchmark. The driver's figure needs several.


_SHAPES = {"Marian-base": MARIAN_BASE, "NLLB-600M": NLLB_600M}
_shrunk = partial(replace, vocabulary=2000, width=64, layers=1, heads=2, feed_forward=128)
_SHRUNK = {f"{name}, shrunk": _shrunk(shape) for name, shape in _SHAPES.items()}
# A cosine has the errors of two vectors.
COSINE_TOLERANCE = 0.002
SIZES = {
    # Enough text for the GPU's default recipe at its full width.
    "cuda": Size(300_000, {"preset": "default"}, 8000, _SHAPES, LABSE, 8192, 8.0),
    "cpu": Size(
        1500, {"preset": "fast", "recipe": {"token_budget": 20_000}}, 1500, _SHRUNK, _shrunk(LABSE), 64, 0.3
    ),
}


@dataclass(frozen=True)
class Row:
    step: str
    reading: Reading | None = None
    pairs: int | None = None
    result: str = ""
    passed: bool = True

    def __str__(self) -> str:
        cells = ["", "", ""]
        if reading := self.reading:
            busy = "not known" if reading.busy is None else f"{reading.busy:.0%}"
            speed = [f"{self.pairs / reading.seconds:,.0f}", busy] if self.pairs else ["", ""]
            cells = [f"{reading.seconds:.1f}", *speed]
        return (
            f"| {' | '.join([self.step, *cells, self.result if self.passed else f'FAILED: {self.result}'])} |"
        )


def prove(hardware: Hardware, repository: Path, work: Path) -> bool:
    """Print the table, and return whether every step passed. One that fails stops no other."""
    started, size = time.monotonic(), SIZES[hardware.device_type]
    corpus = made_up_corpus(size.pairs)
    spm = train_tokenizer(corpus, work, size.pieces)
    steps: dict[str, Callable[[], Iterator[Row]]] = {
        "`cuda` tests": partial(_tests, hardware, repository, work),
        "`score`": partial(_whole_run, hardware, size, corpus, work),
        **{name: partial(_forward, hardware, size, corpus, name, spm) for name in size.shapes},
        "The encoder": partial(_encoder, hardware, size, corpus, work),
    }
    rows: list[Row] = []
    for name, step in steps.items():
        try:
            found = list(step())
        except Exception as error:
            traceback.print_exc()
            found = [Row(name, result=type(error).__name__, passed=False)]
        # In case the machine is taken away before the end.
        print(*found, sep="\n", file=sys.stderr, flush=True)
        rows += found
        torch.cuda.empty_cache()
    _print_table(rows, hardware, time.monotonic() - started)
    return all(row.passed for row in rows)


def _tests(hardware: Hardware, repository: Path, work: Path) -> Iterator[Row]:
    with metered(hardware) as reading:
        passed, outcome = run_cuda_tests(repository, work, hardware.device_type == "cuda")
    yield Row("`cuda` tests", reading, None, outcome, passed)


def _whole_run(hardware: Hardware, size: Size, corpus: MadeUpCorpus, work: Path) -> Iterator[Row]:
    config = work / "config.yaml"
    config.write_text(json.dumps(size.config))
    run = score_with_training(corpus, hardware, config, work)
    result = f"flags {run.caught:.1%} of the misaligned pairs and {run.false_alarms:.1%} of the rest"
    if not run.all_scored:
        result += ", and some pairs have no loss"
    yield Row(f"`score` of {size.pairs:,} pairs", run.whole, size.pairs, result, run.passed)
    yield Row("of which training and fitting", run.stages["fit"], size.pairs)
    yield Row("of which scoring", run.stages["score"], size.pairs)


def _forward(hardware: Hardware, size: Size, corpus: MadeUpCorpus, name: str, spm: Path) -> Iterator[Row]:
    folder = spm.with_name(size.shapes[name].family)
    save_checkpoint(folder, size.shapes[name], spm, hardware.devices[0])
    routes = time_routes(folder, corpus, hardware, size.trial_pairs, size.seconds)
    encoded = encode(folder, corpus, len(routes[0].losses))
    peer, (nats, share) = time_transformers(folder, encoded, hardware), TOLERANCES[hardware.precision]
    for route in routes:
        differences = np.abs(route.losses - peer.losses)
        result = (
            f"{peer.reading.seconds / route.reading.seconds:.2f} times as fast as transformers, "
            f"and a pair's loss differs by at most {differences.max():.4f}"
        )
        passed = bool((differences <= nats + share * peer.losses).all())
        yield Row(f"{name}: {route.name}", route.reading, len(encoded), result, passed)
    yield Row(f"{name}: {peer.name}", peer.reading, len(encoded))
    torch.cuda.empty_cache()
    try:
        peer = time_ctranslate2(folder, encoded, hardware)
    except Exception as error:  # it is not installed, or was built for another CUDA
        yield Row(f"{name}: CTranslate2", result=f"did not run: {type(error).__name__}: {error}")
    else:
        result = f"corpusscore is {peer.reading.seconds / routes[0].reading.seconds:.2f} times as fast"
        yield Row(f"{name}: {peer.name}", peer.reading, len(encoded), result)
    shutil.rmtree(folder)


def _encoder(hardware: Hardware, size: Size, corpus: MadeUpCorpus, work: Path) -> Iterator[Row]:
    reading, route, difference = time_encoder(work / "encoder", size.encoder, size.pieces, corpus, hardware)
    result = f"a pair's cosine differs from transformers' by at most {difference:.4f}"
    yield Row(
        f"The encoder's stage, from text, {route}",
        reading,
        size.pairs,
        result,
        difference <= COSINE_TOLERANCE,
    )


def _print_table(rows: list[Row], hardware: Hardware, seconds: float) -> None:
    on_gpu = hardware.device_type == "cuda"
    device = torch.cuda.get_device_name(hardware.devices[0]) if on_gpu else "No GPU"
    print(
        f"\n{device}, {hardware.workers} CPU cores, {hardware.precision}, torch {torch.__version__}, "
        f"transformers {version('transformers')}. Made-up text, random checkpoints, {seconds:.0f} s.\n"
    )
    print(f"| Step | Seconds | Pairs a second | {'Card' if on_gpu else 'Cores'} busy | Result |")
    print("|---|---|---|---|---|", *rows, sep="\n")
