"""The options that `score` and `train` share."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from corpusscore.cli.input_options import input_options
from corpusscore.cli.model_options import positive_integer
from corpusscore.model.recipe import PRESETS
from corpusscore.settings import Settings, make_settings

if TYPE_CHECKING:
    from corpusscore.run.job import Job


def add_corpus_arguments(parser: argparse.ArgumentParser, out: str, out_help: str) -> None:
    parser.add_argument(
        "corpus",
        nargs="+",
        metavar="CORPUS",
        help="two line-aligned files, one file that holds both sides, or a folder of such files",
    )
    parser.add_argument("-o", "--out", type=Path, required=True, metavar=out, help=out_help)
    parser.add_argument(
        "--overwrite", action="store_true", help=f"replace what corpusscore wrote in {out} before"
    )


def add_fitting_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("fitting")
    group.add_argument("--preset", choices=PRESETS, help="how large a model to train, and for how long")
    group.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings; options win")
    group.add_argument(
        "--seed", type=int, metavar="N", help="the same seed gives the same table (default: 0)"
    )
    group.add_argument(
        "--sample-pairs",
        type=positive_integer,
        metavar="N",
        help="fit on at most this many pairs (default: the preset's)",
    )
    group.add_argument(
        "--group-by",
        metavar="COLUMN",
        help="compare each pair with those of its own group; a column of URLs groups by host",
    )
    group.add_argument(
        "--encoder", metavar="NAME", help="a multilingual sentence-transformers model, as one more signal"
    )
    return group


def job_from(arguments: argparse.Namespace) -> "Job":
    given = vars(arguments)
    settings = make_settings(
        arguments.config, **{each.name: given.get(each.name) for each in fields(Settings)}
    )

    from corpusscore.run.job import HardwareRequest, Job

    return Job(
        inputs=arguments.corpus,
        options=input_options(arguments),
        settings=settings,
        hardware=HardwareRequest(**{each.name: given[each.name] for each in fields(HardwareRequest)}),
        trusted=given.get("trusted") or (),
        against=given.get("against") or (),
        scheduler=given.get("scheduler"),
        overwrite=arguments.overwrite,
    )
