"""From the examined pairs to one answer: the data, the precision or the weights, or none of them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.diagnosis.candidates import Census
from corpusscore.diagnosis.layers import Peaks
from corpusscore.diagnosis.rows import Subject
from corpusscore.diagnosis.wording import figure, listed
from corpusscore.text import counted

# One pair's gradient outweighs a batch of ordinary ones at about this multiple of the median norm.
OUTSIZED = 10.0


@dataclass(frozen=True)
class Conclusion:
    cause: str | None
    verdict: list[str]
    advice: list[str]


def conclude(
    table: pa.Table, census: Census | None, peaks: Peaks, subject: Subject, *, is_reference: bool
) -> Conclusion:
    reached = table.filter(pc.is_valid(table["grad_norm"]))
    cause, verdict = _verdict(reached, subject)
    if census is not None and census.nonfinite.any():
        count = f"{int(census.nonfinite.sum()):,} of {counted(len(census.nonfinite), 'pair')}"
        verdict.append(f"Non-finite in {subject.precision}: {count}.")
    unscorable = table.filter(pc.is_null(table["grad_norm"]))["line"] if census is None else census.unscorable
    if lines := np.asarray(unscorable).tolist():
        verdict.append(
            f"Too long, empty or unreadable, and so not run: {_lines(lines)}. Such pairs often give a "
            "trainer NaN. `corpusscore check` says what is wrong with each."
        )
    verdict += _outsized(reached)
    advice = [*peaks.advice(), *_scale_advice(reached)]
    if is_reference:
        advice.append(
            "The reference model stands in for yours. Its losses and gradients point at unusual pairs, but "
            "its activations and loss scales say nothing of your model's. For those, give --model."
        )
    elif cause is None:
        advice.append("If training fails all the same, add corpusscore.Watchdog to it, to examine the code.")
    return Conclusion(cause, verdict, advice)


def _verdict(reached: pa.Table, subject: Subject) -> tuple[str | None, list[str]]:
    precision = subject.precision
    failed = {
        cause: reached.filter(pc.equal(reached["cause"], cause)) for cause in ("weights", "data", "precision")
    }
    if subject.broken_weights:
        where = (
            f", and pairs go bad first in {_commonest(failed['weights'])}" if len(failed["weights"]) else ""
        )
        return "weights", [
            f"It is the weights, not the data: the checkpoint already holds NaN or infinity{where}.",
            "The damage was done before it was saved. Examine an earlier checkpoint.",
        ]
    if data := failed["data"]:
        where = f"even in fp32, first in {_commonest(data)}"
        if len(data) == len(reached) > 1:
            return "weights", [f"It is the weights, not the data: every pair examined goes bad {where}."]
        return "data", [f"It is the data: values go bad {where}, for {_lines(data['line'].to_pylist())}."]
    if overflowing := failed["precision"]:
        return "precision", [
            f"It is the precision, not the data: {precision} overflows, first in {_commonest(overflowing)}, "
            "and fp32 is clean."
        ]
    if not len(reached):
        return None, ["No pair was run through the model."]
    return None, [f"Nothing examined is non-finite in {precision}, forward or backward."]


def _commonest(failed: pa.Table) -> str:
    return Counter(failed["first_module"].to_pylist()).most_common(1)[0][0] or "the backward pass"


def _outsized(reached: pa.Table) -> list[str]:
    lines, norms = reached["line"].to_numpy(), reached["grad_norm"].to_numpy()
    lines, norms = lines[np.isfinite(norms)], norms[np.isfinite(norms)]
    if not len(norms):
        return []
    usual, order = float(np.median(norms)), np.argsort(-norms)
    outsized = lines[order][norms[order] > OUTSIZED * usual].tolist()
    if not outsized:
        return []
    size = f"over {OUTSIZED:.0f} times the median of those examined ({figure(usual)})"
    return [f"The gradient norm is {size} for {_lines(outsized)}. Such a pair can upset a step."]


def _scale_advice(reached: pa.Table) -> list[str]:
    scales = reached["max_loss_scale"].to_numpy()
    if not (scales > 0).any():
        return []
    row = int(np.argmin(np.where(scales > 0, scales, np.inf)))
    if scales[row] < 1:
        return [f"The gradients of line {reached['line'][row]} overflow fp16 even unscaled. Train in bf16."]
    return [
        f"Line {reached['line'][row]} allows the lowest fp16 loss scale, {figure(scales[row])}. "
        "In a mean over n pairs it would allow about n times that."
    ]


def _lines(lines: list[int]) -> str:
    return f"{'line' if len(lines) == 1 else 'lines'} {listed(lines)}"
