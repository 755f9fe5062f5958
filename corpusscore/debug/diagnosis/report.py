"""A diagnosis as a user reads it, with the answer first."""

import math
from typing import Any

from corpusscore.debug.diagnosis.conclusion import Diagnosis, LayerPeak
from corpusscore.debug.tracing import FP16_LIMIT
from corpusscore.debug.wording import format_number
from corpusscore.text.display import counted, printable, share
from corpusscore.views.document import Example, Section, unshaded
from corpusscore.views.printer import Document

# Characters of each side. --json has them all.
TEXT_SHOWN = 200


def diagnosis_document(diagnosis: Diagnosis, pairs_shown: int) -> Document:
    model, table = diagnosis.model, diagnosis.table
    urgency = list(map(_urgency, table.select(["cause", "grad_norm"]).to_pylist()))
    shown = [table[row : row + 1] for row in sorted(range(len(table)), key=urgency.__getitem__)[:pairs_shown]]
    more = f"And {len(table) - len(shown):,} more, which --json lists." * (len(table) > len(shown))
    findings = (finding.message for finding in diagnosis.findings)
    return Document(
        printable(f"Examined {counted(len(table), 'pair')} with {model.description}, in {model.precision}."),
        Section(lines=[*map(printable, [*diagnosis.verdict, *findings])]),
        Section("Pairs", examples=[_example(*row.to_pylist()) for row in shown], footnote=more),
        Section(
            f"Peak activations of these pairs in fp32, against fp16's limit of {format_number(FP16_LIMIT)}",
            rows=list(map(_layer_row, diagnosis.layers)),
        ),
        Section("Advice", bullets=list(map(printable, diagnosis.advice))),
    )


def _urgency(row: dict[str, Any]) -> tuple[int, float]:
    """A sort key: pairs that fail in the model, then the others by gradient, then those that were not run."""
    norm = row["grad_norm"]
    if norm is None:
        return 2, 0.0
    return row["cause"] is None, -norm if math.isfinite(norm) else -math.inf


def _example(row: dict[str, Any]) -> Example:
    sides = unshaded(TEXT_SHOWN, source=row["source"], target=row["target"])
    return Example(f"line {row['line']}", sides, remark=printable(" ".join(row["explanation"])))


def _layer_row(layer: LayerPeak) -> list[str]:
    where = layer.module.removeprefix(layer.layer).lstrip(".")
    place = f"line {layer.line}{where and ', '}{where}" + "  overflows" * (layer.peak > FP16_LIMIT)
    return [layer.layer, format_number(layer.peak), share(layer.peak, FP16_LIMIT), place]
