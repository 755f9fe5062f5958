"""The options that every command which runs a model shares."""

import argparse

from corpusscore.hardware import (
    CPU_BATCH_TOKENS,
    CUDA_BATCH_TOKENS,
    PRECISIONS,
    Hardware,
    resolve_hardware,
)


def positive_integer(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_model_arguments(
    parser: argparse.ArgumentParser, *, required: bool = False
) -> argparse._ArgumentGroup:
    """Add --model, --source-prefix and --max-length. A command may add its own to the returned group."""
    group = parser.add_argument_group("model")
    group.add_argument(
        "--model",
        required=required,
        help="a folder from `corpusscore train`, or the folder or Hugging Face name of a Marian (OPUS-MT), "
        "M2M100, NLLB, T5 or mT5 checkpoint",
    )
    group.add_argument(
        "--source-prefix",
        metavar="TEXT",
        help='text to put before each source, such as "translate English to German: " for T5',
    )
    group.add_argument(
        "--max-length",
        type=positive_integer,
        metavar="TOKENS",
        help="a longer side makes a pair too_long; none is cut (default: 512 or the model's own limit)",
    )
    return group


def add_hardware_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add --device, --precision, --workers and --batch-tokens."""
    group = parser.add_argument_group("hardware")
    group.add_argument(
        "--device", default="auto", help="auto, cpu, cuda, or a list such as cuda:0,cuda:1 (default: auto)"
    )
    group.add_argument(
        "--precision",
        default="auto",
        choices=("auto", *PRECISIONS),
        help="auto is bf16 on a GPU (fp16 on older cards) and on a CPU with AMX, and fp32 elsewhere",
    )
    group.add_argument(
        "--workers", type=positive_integer, metavar="N", help="CPU threads (default: the cores available)"
    )
    group.add_argument(
        "--batch-tokens",
        type=positive_integer,
        metavar="TOKENS",
        help=f"source and target tokens in a batch (default: {CPU_BATCH_TOKENS} on a CPU, "
        f"{CUDA_BATCH_TOKENS} on a GPU)",
    )
    return group


def hardware_from(arguments: argparse.Namespace) -> Hardware:
    return resolve_hardware(arguments.device, arguments.precision, arguments.workers, arguments.batch_tokens)
