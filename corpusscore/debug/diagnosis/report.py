"""A diagnosis as plain text."""

import math
import shutil
import textwrap
from collections.abc import Iterator
from typing import Any

from corpusscore.debug.diagnosis.conclusion import Diagnosis, LayerPeak
from corpusscore.debug.tracing import FP16_LIMIT
from corpusscore.debug.wording import format_number
from corpusscore.text.display import counted, printable, share, shortened

MAX_WIDTH = 110
# Characters of each side. --json has them all.
TEXT_SHOWN = 200


def diagnosis_lines(diagnosis: Diagnosis, pairs_shown: int) -> Iterator[str]:
    """The lines to print, with the answer first."""
    model, table = diagnosis.model, diagnosis.table
    yield _wrapped(f"Examined {counted(len(table), 'pair')} with {model.description}, in {model.precision}.")
    yield ""
    yield from map(_wrapped, diagnosis.verdict)
    yield from (_wrapped(finding.message) for finding in diagnosis.findings)
    rows = table.select(["line", "cause", "grad_norm"]).to_pylist()
    shown = sorted(range(len(rows)), key=lambda row: _urgency(rows[row]))[:pairs_shown]
    if shown:
        yield ""
    for row in shown:
        sentences = " ".join(table["explanation"][row].as_py())
        yield _wrapped(f"Line {rows[row]['line']}: {sentences}", indent="  ")
        for side in ("source", "target"):
            yield f"    {side}: {printable(shortened(table[side][row].as_py(), TEXT_SHOWN))}"
    if len(rows) > len(shown):
        yield f"And {len(rows) - len(shown):,} more, which --json lists."
    if diagnosis.layers:
        yield ""
        yield from _layer_table(diagnosis.layers)
    yield ""
    yield from map(_wrapped, diagnosis.advice)


def _urgency(row: dict[str, Any]) -> tuple[int, float]:
    """A sort key: pairs that fail in the model, then the others by gradient, then those that were not run."""
    norm = row["grad_norm"]
    if norm is None:
        return 2, 0.0
    return row["cause"] is None, -norm if math.isfinite(norm) else -math.inf


def _layer_table(layers: list[LayerPeak]) -> Iterator[str]:
    limit = format_number(FP16_LIMIT)
    yield f"Peak activations over these pairs, in fp32, against the fp16 limit of {limit}:"
    width = max(len(layer.layer) for layer in layers)
    for layer in layers:
        where = layer.module.removeprefix(layer.layer).lstrip(".")
        place = f"line {layer.line}" + (f", {where}" if where else "")
        mark = "  overflows" if layer.peak > FP16_LIMIT else ""
        numbers = f"{format_number(layer.peak):>11} {share(layer.peak, FP16_LIMIT):>9}"
        yield f"  {layer.layer:<{width}} {numbers}  {place}{mark}"


def _wrapped(text: str, indent: str = "") -> str:
    width = min(shutil.get_terminal_size((MAX_WIDTH, 0)).columns, MAX_WIDTH)
    return textwrap.fill(
        printable(text), width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
