"""Kill a run or one of its workers at random moments, resume it, and compare with an unbroken run.

    python scripts/benchmark.py kills news.en news.de

This runs kill_and_resume.py on the first pairs, with a model so small that twenty kills take minutes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from benchmarks import corpora
from benchmarks.processes import REPOSITORY, user_variables

SHAPE = {"width": 32, "heads": 2, "feed_forward": 64, "encoder_layers": 1, "decoder_layers": 1}
RECIPE = {"vocabulary": 400, "token_budget": 20_000, **SHAPE}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpora.add_sides(parser)
    parser.add_argument("--pairs", type=int, default=1100)
    parser.add_argument("--kills", type=int, default=20)


def run(arguments: argparse.Namespace, work: Path) -> None:
    pairs = corpora.read_pairs(arguments.sides)[: arguments.pairs]
    files = corpora.write_sides(pairs, work / "corpus", corpora.languages_of(arguments.sides))
    (work / "tiny.yaml").write_text(json.dumps({"preset": "fast", "recipe": RECIPE}))
    command = [sys.executable, str(REPOSITORY / "scripts/kill_and_resume.py"), *files]
    options = [f"--kills={arguments.kills}", "--", "--config", "tiny.yaml"]
    raise SystemExit(subprocess.call([*command, *options], cwd=work, env=user_variables([REPOSITORY])))
