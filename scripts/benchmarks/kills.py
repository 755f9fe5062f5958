"""Kill runs at random moments, give the same command again, and compare with an unbroken run.

    python scripts/benchmark.py kills news.en news.de

The kills are SIGKILL. They go in turn to the command in each of its stages, and to a worker, whose run must
end well by itself. The first pairs are cut into many shards for two workers on the CPU, under a model so
small that twenty kills take minutes. Exits 1 on any difference.
"""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from benchmarks import corpora
from corpusscore import run_files
from corpusscore.atomic import TEMPORARY_PREFIX
from corpusscore.cli.main import main as corpusscore
from corpusscore.commands import scoring
from corpusscore.executors import pool
from corpusscore.progress import showing_progress

STAGES = ("checking", "training", "scoring", "ranking", "export")
KILLS = (
    ("command", "scoring"),
    ("worker", "scoring"),
    ("command", "checking"),
    ("worker", "checking"),
    *(("command", stage) for stage in ("training", "ranking", "export")),
)
SHAPE = {"width": 32, "heads": 2, "feed_forward": 64, "encoder_layers": 1, "decoder_layers": 1}
RECIPE = {"vocabulary": 400, "token_budget": 20_000, **SHAPE}
SHARD_PAIRS = 64
POLL_SECONDS = 0.002
MAX_ATTEMPTS = 8
SECONDS_TO_FOLLOW = 30

# Every command is a process of its own, forked from one that has paid for the imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["corpusscore.commands.score"])


@dataclass(frozen=True)
class Trial:
    """The commands and the files of one run and its export."""

    folder: Path
    arguments: Sequence[str]  # of `score`

    @property
    def run(self) -> Path:
        return self.folder / "run"

    @property
    def exported(self) -> Path:
        return self.folder / "clean.tsv"

    def score(self) -> BaseProcess:
        return start(["score", *self.arguments, "-o", str(self.run), "--workers", "2", "--device", "cpu"])

    def export(self) -> BaseProcess:
        return start(["export", str(self.run), str(self.exported), "--overwrite"])

    def stage(self) -> str | None:
        """What the run is doing, judged from its files."""
        work = self.run / run_files.UNFINISHED
        if (self.run / run_files.MANIFEST).exists() and not work.exists():
            return None if self.exported.exists() else "export"
        if not (work / run_files.PLAN).exists():
            return None
        if not (self.run / f"{TEMPORARY_PREFIX}scratch").exists():
            return "ranking"
        try:
            surveyed, tested = (len(list(work.glob(name))) for name in ("*/survey", "*/tested.json"))
            is_checking = not surveyed or any(work.glob("*/guarded"))
        except FileNotFoundError:  # a folder went while it was listed
            return None
        return "checking" if is_checking else "training" if tested < surveyed else "scoring"


def quietly(arguments: list[str]) -> None:
    """Only errors are shown."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    scoring.SHARD_PAIRS = pool.PAIRS_A_WORKER = SHARD_PAIRS
    with showing_progress(False):
        sys.exit(corpusscore(arguments))


def start(arguments: list[str]) -> BaseProcess:
    process = PROCESSES.Process(target=quietly, args=(arguments,))
    process.start()
    return process


def complete(process: BaseProcess) -> bool:
    process.join()
    return process.exitcode == 0


def time_stages(trial: Trial) -> dict[str, float]:
    """Run to the end, and return how long each stage took."""
    seconds = dict.fromkeys(STAGES, 0.0)
    for command in (trial.score, trial.export):
        process = command()
        while process.is_alive():
            stage, began = trial.stage(), time.monotonic()
            time.sleep(POLL_SECONDS)
            if stage:
                seconds[stage] += time.monotonic() - began
        if not complete(process):
            raise SystemExit("The unbroken run failed.")
    return seconds


def workers_of(process: BaseProcess) -> list[psutil.Process]:
    try:
        return psutil.Process(process.pid).children()
    except psutil.NoSuchProcess:
        return []


def kill_command(process: BaseProcess) -> None:
    """Kill it, and wait for its workers to follow."""
    workers = workers_of(process)
    process.kill()
    process.join()
    deadline = time.monotonic() + SECONDS_TO_FOLLOW
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    raise SystemExit(f"Worker {worker.pid} has outlived its parent.")
                time.sleep(POLL_SECONDS)


def kill_in(trial: Trial, victim: str, stage: str, delay: float) -> float:
    """Return how far into the stage the kill came. One that comes too late is tried again, sooner."""
    if stage == "export":
        complete(trial.score())
    for _ in range(MAX_ATTEMPTS):
        process = trial.export() if stage == "export" else trial.score()
        while process.is_alive() and (
            trial.stage() != stage or (victim == "worker" and not workers_of(process))
        ):
            time.sleep(POLL_SECONDS)
        time.sleep(delay)
        if victim == "worker" and (workers := workers_of(process)) and trial.stage() == stage:
            random.choice(workers).kill()
            if not complete(process):
                raise SystemExit("A run failed on losing a worker.")
            return delay
        kill_command(process)
        if victim == "command" and trial.stage() == stage:
            return delay
        if stage == "export":
            trial.exported.unlink(missing_ok=True)
        else:
            shutil.rmtree(trial.run)
        delay /= 4
    raise SystemExit(f"No kill could be placed in {stage}. Try a larger corpus.")


def resume(trial: Trial, unbroken: Trial) -> list[str]:
    """Whatever goes wrong."""
    faults = []
    if trial.exported.exists() and trial.exported.read_bytes() != unbroken.exported.read_bytes():
        faults.append("a partial export has its final name")
    if not (complete(trial.score()) and complete(trial.export())):
        return [*faults, "the same command failed"]
    for name in (run_files.TABLE, run_files.TOKENS):
        if not pq.read_table(trial.run / name).equals(pq.read_table(unbroken.run / name)):
            faults.append(f"{name} differs")
    if (trial.run / run_files.OUTLIERS).read_bytes() != (unbroken.run / run_files.OUTLIERS).read_bytes():
        faults.append(f"{run_files.OUTLIERS} differs")
    if trial.exported.read_bytes() != unbroken.exported.read_bytes():
        faults.append("the export differs")
    if listing(trial.run) != listing(unbroken.run):
        faults.append(f"the folders differ in {sorted(listing(trial.run) ^ listing(unbroken.run))}")
    return faults


def listing(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--pairs", type=int, default=1100)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="for the moments of the kills")


def run(arguments: argparse.Namespace, work: Path) -> None:
    pairs = corpora.read_pairs(arguments.sides)[: arguments.pairs]
    files = corpora.write_sides(pairs, work / "corpus", corpora.languages_of(arguments.sides))
    (work / "tiny.yaml").write_text(json.dumps({"preset": "fast", "recipe": RECIPE}))
    words = [*(str(work / name) for name in files), f"--config={work / 'tiny.yaml'}"]
    moments, failures, unbroken = random.Random(arguments.seed), 0, Trial(work / "unbroken", words)
    seconds = time_stages(unbroken)
    for number in range(arguments.kills):
        (victim, stage), trial = KILLS[number % len(KILLS)], Trial(work / str(number), words)
        delay = kill_in(trial, victim, stage, moments.uniform(0, seconds[stage]))
        faults = resume(trial, unbroken)
        failures += bool(faults)
        outcome = "; ".join(faults) or "same as the unbroken run"
        print(f"{victim:7} {delay:7.3f} s into {stage:8}  {outcome}", flush=True)
    print(f"{arguments.kills - failures} of {arguments.kills} killed runs resumed to the same result")
    raise SystemExit(failures > 0)
