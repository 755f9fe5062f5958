"""What the examined pairs show together: the cause, the peak of each layer, and advice."""

import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.debug.diagnosis.candidates import LossScan
from corpusscore.debug.diagnosis.pair import ExaminedModel, PairExamination
from corpusscore.debug.tracing import FP16_LIMIT, INPUT
from corpusscore.debug.wording import format_number, listed, listed_lines
from corpusscore.findings import Finding
from corpusscore.text.display import counted

# Activations grow as training goes on, and other pairs reach higher than those examined.
MIN_HEADROOM = 4.0
# One pair's gradient outweighs a batch of ordinary ones at about this multiple of the median norm.
OUTSIZED_GRADIENT = 10.0

_LAYER = re.compile(r"[\w.]+?\.\d+\b")


@dataclass(frozen=True)
class LayerPeak:
    """The largest activation of one layer."""

    layer: str
    module: str  # where in the layer
    peak: float
    line: int  # of the pair that reached it
    share_of_fp16_limit: float


@dataclass(frozen=True)
class Diagnosis:
    """Everything that `diagnose` found."""

    model: ExaminedModel
    table: pa.Table  # in input order, with each pair's text
    layers: list[LayerPeak]
    cause: str | None  # "data", "precision" or "weights"
    verdict: list[str]
    advice: list[str]
    findings: list[Finding]

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model.description,
            "precision": self.model.precision,
            "cause": self.cause,
            "verdict": self.verdict,
            "advice": self.advice,
            "findings": [finding.to_json() for finding in self.findings],
            "layers": [vars(layer) for layer in self.layers],
            "pairs": self.table.drop_columns("model").to_pylist(),
        }


class ActivationPeaks:
    """The largest activations over the examined pairs.

    Only pairs that are finite in fp32 count, since a NaN has no size.
    """

    def __init__(self) -> None:
        self._layers: dict[str, LayerPeak] = {}
        self._score = (0.0, "")
        self._overflowing: dict[str, None] = {}  # modules whose own values pass the limit, in order

    def add(self, line: int, found: PairExamination) -> None:
        if found.fp32_module:
            return
        for module, peak in found.peaks.items():
            layer = _layer_of(module, found.peaks)
            if peak > FP16_LIMIT and layer and not _LAYER.fullmatch(module):
                self._overflowing[module] = None
            best = self._layers.get(layer or "")
            if layer and (best is None or (peak, len(module)) > (best.peak, len(best.module))):
                self._layers[layer] = LayerPeak(layer, module, peak, line, peak / FP16_LIMIT)
        scores = [(peak, module) for module, peak in found.score_peaks.items() if math.isfinite(peak)]
        self._score = max([self._score, *scores])

    @property
    def layers(self) -> list[LayerPeak]:
        """Each layer's peak, in the order of the forward pass."""
        return list(self._layers.values())

    def advice(self) -> list[str]:
        """Sentences on whether the activations fit fp16."""
        if not self._layers:
            return []
        highest = max(self.layers, key=lambda layer: layer.peak)
        reach = f"{highest.module} reaches {format_number(highest.peak)}"
        if highest.peak > FP16_LIMIT:
            sentences = [f"This model does not fit fp16, which ends at {format_number(FP16_LIMIT)}: {reach}."]
            names = self._overflowing
            if innermost := [
                name for name in names if not any(each.startswith(f"{name}.") for each in names)
            ]:
                remedy = f"Or train in fp16 under autocast, with {listed(innermost)} in fp32."
            else:
                remedy = "Only sums between modules overflow, so fp16 under autocast may also do."
            sentences.append(f"No loss scale can help. Train in bf16 or fp32. {remedy}")
        elif highest.peak * MIN_HEADROOM > FP16_LIMIT:
            sentences = [
                f"This model barely fits fp16: {reach}, or {highest.share_of_fp16_limit:.0%} of the limit.",
                "Another pair or a few more updates may overflow it. Prefer bf16.",
            ]
        else:
            room = format_number(FP16_LIMIT / highest.peak) if highest.peak else "any number of"
            sentences = [f"The activations fit fp16, and could grow {room} times: {reach}."]
        score, attention = self._score
        if score * MIN_HEADROOM > FP16_LIMIT:
            sentences.append(
                f"Attention scores reach {format_number(score)} in {attention}. Fused kernels hold them in "
                "fp32, but attention that is written out by hand would not. Compute them in fp32."
            )
        return sentences


def _layer_of(module: str, modules: Collection[str]) -> str | None:
    """The layer that holds a module. None for a whole stack or model, whose values its parts have shown."""
    if match := _LAYER.match(module):
        return match[0]
    is_whole = module[0].isupper() or any(other.startswith(f"{module}.") for other in modules)
    return None if is_whole or module == INPUT else module


def conclude(
    table: pa.Table,
    scan: LossScan | None,
    peaks: ActivationPeaks,
    model: ExaminedModel,
    findings: list[Finding],
) -> Diagnosis:
    """The diagnosis from the table of examined pairs, and from the scan that chose them if there was one."""
    reached = table.filter(pc.is_valid(table["grad_norm"]))
    cause, sentences = _cause(reached, model)
    if scan is not None and scan.nonfinite.any():
        count = f"{int(scan.nonfinite.sum()):,} of {counted(len(scan.nonfinite), 'pair')}"
        sentences.append(f"Non-finite in {model.precision}: {count}.")
    unscorable = table.filter(pc.is_null(table["grad_norm"]))["line"] if scan is None else scan.unscorable
    if lines := np.asarray(unscorable).tolist():
        sentences.append(
            f"Too long, empty or unreadable, and so not run: {listed_lines(lines)}. Such pairs often give a "
            "trainer NaN. `corpusscore check` says what is wrong with each."
        )
    sentences += _outsized_gradients(reached)
    advice = [*peaks.advice(), *_scale_advice(reached)]
    if model.is_reference:
        advice.append(
            "The reference model stands in for yours. Its losses and gradients point at unusual pairs, but "
            "its activations and loss scales say nothing of your model's. For those, give --model."
        )
    elif cause is None:
        advice.append("If training fails all the same, add corpusscore.Watchdog to it, to examine the code.")
    return Diagnosis(model, table, peaks.layers, cause, sentences, advice, findings)


def guessing_findings(losses: np.ndarray, model: ExaminedModel) -> list[Finding]:
    """A finding if weights that look sound do worse than uniform guessing on most of these pairs."""
    losses = losses[np.isfinite(losses)]
    if model.damage or not len(losses) or (usual := float(np.median(losses))) <= model.guessing_loss:
        return []
    message = (
        f"The median loss of {counted(len(losses), 'pair')} is {format_number(usual)}, and guessing among "
        f"{model.vocabulary:,} tokens would give {format_number(model.guessing_loss)}. Training has diverged "
        "or not begun, or the tokenizer is another model's. Examine an earlier checkpoint. If the weights "
        "were trained in fp16, keep them in fp32 and use autocast."
    )
    return [Finding("worse_than_guessing", message, {"loss": usual, "guessing_loss": model.guessing_loss})]


def _cause(reached: pa.Table, model: ExaminedModel) -> tuple[str | None, list[str]]:
    """The cause and its sentences, from the pairs that reached the model."""
    precision = model.precision
    failed = {
        cause: reached.filter(pc.equal(reached["cause"], cause)) for cause in ("weights", "data", "precision")
    }
    if model.damage:
        where = (
            f", and pairs go bad first in {_commonest(failed['weights'])}" if len(failed["weights"]) else ""
        )
        return "weights", [
            f"It is the weights, not the data: the checkpoint already holds {model.damage}{where}.",
            "The damage was done before it was saved. Examine an earlier checkpoint.",
        ]
    if data := failed["data"]:
        where = f"even in fp32, first in {_commonest(data)}"
        if len(data) == len(reached) > 1:
            return "weights", [f"It is the weights, not the data: every pair examined goes bad {where}."]
        return "data", [
            f"It is the data: values go bad {where}, for {listed_lines(data['line'].to_pylist())}."
        ]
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


def _outsized_gradients(reached: pa.Table) -> list[str]:
    lines, norms = reached["line"].to_numpy(), reached["grad_norm"].to_numpy()
    lines, norms = lines[np.isfinite(norms)], norms[np.isfinite(norms)]
    if not len(norms):
        return []
    usual, order = float(np.median(norms)), np.argsort(-norms)
    outsized = lines[order][norms[order] > OUTSIZED_GRADIENT * usual].tolist()
    if not outsized:
        return []
    size = f"over {OUTSIZED_GRADIENT:.0f} times the median of those examined ({format_number(usual)})"
    return [f"The gradient norm is {size} for {listed_lines(outsized)}. Such a pair can upset a step."]


def _scale_advice(reached: pa.Table) -> list[str]:
    scales = reached["max_loss_scale"].to_numpy()
    if not (scales > 0).any():
        return []
    row = int(np.argmin(np.where(scales > 0, scales, np.inf)))
    if scales[row] < 1:
        return [f"The gradients of line {reached['line'][row]} overflow fp16 even unscaled. Train in bf16."]
    return [
        f"Line {reached['line'][row]} allows the lowest fp16 loss scale, {format_number(scales[row])}. "
        "In a mean over n pairs it would allow about n times that."
    ]
