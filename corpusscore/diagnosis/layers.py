"""The model's peak activations over the pairs examined, and the advice that follows from them."""

import math
import re
from dataclasses import dataclass

from corpusscore.diagnosis.pair import Examination
from corpusscore.diagnosis.tracing import FP16_LIMIT
from corpusscore.diagnosis.wording import figure, listed

# Activations grow as training goes on, and other pairs reach higher than those examined.
SAFE_HEADROOM = 4.0

_LAYER = re.compile(r"\w+\.layers\.\d+")


@dataclass(frozen=True)
class LayerPeak:
    layer: str
    module: str  # where in the layer
    peak: float
    line: int  # of the pair that reached it
    share_of_fp16_limit: float


class Peaks:
    """Only pairs that are finite in fp32 count, since a NaN has no size."""

    def __init__(self) -> None:
        self._layers: dict[str, LayerPeak] = {}
        self._score = (0.0, "")
        self._overflowing: dict[str, None] = {}  # modules whose own values pass the limit, in order

    def add(self, line: int, found: Examination) -> None:
        if found.fp32_module:
            return
        for module, peak in found.peaks.items():
            layer = _layer_of(module)
            if peak > FP16_LIMIT and layer and not _LAYER.fullmatch(module):
                self._overflowing[module] = None
            best = self._layers.get(layer or "")
            if layer and (best is None or (peak, len(module)) > (best.peak, len(best.module))):
                self._layers[layer] = LayerPeak(layer, module, peak, line, peak / FP16_LIMIT)
        scores = [(peak, module) for module, peak in found.score_peaks.items() if math.isfinite(peak)]
        self._score = max([self._score, *scores])

    @property
    def layers(self) -> list[LayerPeak]:
        """In the order of the forward pass."""
        return list(self._layers.values())

    def advice(self) -> list[str]:
        if not self._layers:
            return []
        highest = max(self.layers, key=lambda layer: layer.peak)
        reach = f"{highest.module} reaches {figure(highest.peak)}"
        if highest.peak > FP16_LIMIT:
            sentences = [f"This model does not fit fp16, which ends at {figure(FP16_LIMIT)}: {reach}."]
            names = self._overflowing
            if innermost := [
                name for name in names if not any(each.startswith(f"{name}.") for each in names)
            ]:
                remedy = f"Or train in fp16 under autocast, with {listed(innermost)} in fp32."
            else:
                remedy = "Only sums between modules overflow, so fp16 under autocast may also do."
            sentences.append(f"No loss scale can help. Train in bf16 or fp32. {remedy}")
        elif highest.peak * SAFE_HEADROOM > FP16_LIMIT:
            sentences = [
                f"This model barely fits fp16: {reach}, or {highest.share_of_fp16_limit:.0%} of the limit.",
                "Another pair or a few more updates may overflow it. Prefer bf16.",
            ]
        else:
            room = figure(FP16_LIMIT / highest.peak) if highest.peak else "any number of"
            sentences = [f"The activations fit fp16, and could grow {room} times: {reach}."]
        score, attention = self._score
        if score * SAFE_HEADROOM > FP16_LIMIT:
            sentences.append(
                f"Attention scores reach {figure(score)} in {attention}. Fused kernels hold them in fp32, "
                "but attention that is written out by hand would not. Compute them in fp32."
            )
        return sentences


def _layer_of(module: str) -> str | None:
    """None for a whole stack or the whole model, whose values its parts have shown."""
    if match := _LAYER.match(module):
        return match[0]
    return module if "." in module or module == "output" else None
