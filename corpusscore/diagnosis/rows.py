"""One pair's examination as a row of the table, with its sentences."""

import math
from dataclasses import dataclass
from typing import Any

from corpusscore.diagnosis.pair import Examination
from corpusscore.diagnosis.tracing import FP16_LIMIT
from corpusscore.diagnosis.wording import figure
from corpusscore.reasons import REASONS, SCORED


@dataclass(frozen=True)
class Subject:
    """What was examined."""

    model: str  # in words
    precision: str
    broken_weights: bool


def unexamined_row(line: int, status: str, subject: Subject) -> dict[str, Any]:
    reason = "a side has no visible text, or encodes to no token" if status == "empty" else REASONS[status]
    remedy = " A larger --max-length would let it." if status == "too_long" else ""
    sentence = f"It does not reach the model, since {reason}.{remedy}"
    common = {"line": line, "status": status, "model": subject.model, "precision": subject.precision}
    return {**common, "cause": "data", "explanation": [sentence]}


def examined_row(line: int, found: Examination, subject: Subject) -> dict[str, Any]:
    scale = found.max_loss_scale
    exact_is_finite = math.isfinite(found.grad_norm)
    overflows = subject.precision == "fp16" and scale is not None and scale < 1
    cause = None
    if found.fp32_module or not exact_is_finite:
        cause = "weights" if subject.broken_weights else "data"
    elif found.first_module or overflows:
        cause = "precision"
    return {
        "line": line,
        "status": "nonfinite" if found.fp32_module else SCORED,
        "cause": cause,
        "precision": subject.precision,
        "first_module": found.first_module or found.fp32_module,
        "fp32_clean": found.fp32_module is None,
        "loss": None if found.fp32_module else found.loss,
        "grad_norm": found.grad_norm,
        "grad_nonfinite": cause is not None,
        "max_loss_scale": scale,
        "peak_activation": found.peak,
        "peak_module": found.peak_module,
        "model": subject.model,
        "explanation": [_forward(found, subject), _backward(found)],
    }


def _forward(found: Examination, subject: Subject) -> str:
    precision = subject.precision
    if found.fp32_module:
        blame = "The model's weights are at fault." if subject.broken_weights else "No precision would help."
        earlier = ""
        if found.first_module not in (None, found.fp32_module):
            earlier = f" In {precision} that is {found.first_module}."
        return f"It is non-finite even in fp32, first in {found.fp32_module}.{earlier} {blame}"
    if found.first_module:
        peak = found.peaks.get(found.first_module, 0.0)
        size = f", which reaches {figure(peak)}" if peak > FP16_LIMIT else ""
        return f"It is non-finite in {precision}, first in {found.first_module}{size}. fp32 is clean."
    sentence = f"It is finite in {precision}, with a loss of {figure(found.loss)}."
    if precision != "fp16" and found.peak > FP16_LIMIT:
        sentence += f" It would overflow fp16: {found.peak_module} reaches {figure(found.peak)}."
    return sentence


def _backward(found: Examination) -> str:
    if not math.isfinite(found.grad_norm):
        return "Its gradient is non-finite, even in fp32."
    norm, scale = f"Its gradient norm is {figure(found.grad_norm)}", found.max_loss_scale
    if scale is None:
        return f"{norm}."
    if not scale:
        return f"{norm} in fp32. No fp16 loss scale would save it."
    return f"{norm}, and it survives an fp16 loss scale of up to {figure(scale)}."
