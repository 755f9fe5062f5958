"""One pair's forward and backward pass, and the row of the diagnosis table that describes it."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from corpusscore.debug.tracing import FP16_LIMIT, Trace
from corpusscore.debug.wording import format_number
from corpusscore.hardware import Hardware
from corpusscore.model.auto_network import AutoNetwork, Exposure
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference.verify import plain_logits
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Network
from corpusscore.reasons import REASONS, SCORED


@dataclass(frozen=True)
class ExaminedModel:
    """What a diagnosis says of the model that it ran."""

    name: str
    is_reference: bool
    precision: str
    damage: str | None  # what is wrong with its weights
    vocabulary: int

    @property
    def description(self) -> str:
        return f"the {'reference model in' if self.is_reference else 'checkpoint'} {self.name}"

    @property
    def guessing_loss(self) -> float:
        """The loss of giving every token the same probability."""
        return math.log(self.vocabulary)


@dataclass(frozen=True)
class PairExamination:
    """What one pair's forward and backward pass showed."""

    first_module: str | None  # the first to give a non-finite value, at the precision examined
    fp32_module: str | None  # the same in fp32
    # The rest is measured in fp32.
    loss: float
    grad_norm: float
    largest_gradient: float  # of any single weight or activation
    peaks: dict[str, float]  # the largest activation, by module
    score_peaks: dict[str, float]  # the largest score before the softmax, by attention module
    clamped: bool = False  # whether transformers would clamp an overflow at the precision examined

    @property
    def peak_module(self) -> str:
        """Of modules that pass on the same value, the innermost."""
        return max(self.peaks, key=lambda name: (self.peaks[name], name.count(".")))

    @property
    def peak(self) -> float:
        return self.peaks[self.peak_module]

    @property
    def max_loss_scale(self) -> float | None:
        """The largest power of two at which fp16 holds every gradient. 0 if there is none.

        The backward pass is linear in the scale, so one pass tells for every scale.
        """
        if self.peak > FP16_LIMIT or not math.isfinite(self.largest_gradient):
            return 0.0
        if not self.largest_gradient:
            return None
        return 2.0 ** math.floor(math.log2(FP16_LIMIT / self.largest_gradient))


class PairExaminer:
    """Runs single pairs through copies of a transformer, in fp32 and at the hardware's precision."""

    def __init__(self, original: Network, hardware: Hardware, *, pretrained: bool) -> None:
        self.device = hardware.devices[0]
        self.exact = _copy(original, self.device, torch.float32)
        self.reduced = None if hardware.precision == "fp32" else _copy(original, self.device, hardware.dtype)
        # Marian trains neither its logit bias nor the embedding of the pad id, on which its decoder starts.
        self._marian = None
        if pretrained and isinstance(self.exact, Transformer) and self.exact.config.positions == "sinusoid":
            self._marian = self.exact
            if self.exact.output.bias is not None:
                self.exact.output.bias.requires_grad_(False)

    def examine(self, pair: Encoded) -> PairExamination:
        if self._marian:
            self._marian.decoder.embedding.padding_idx = int(pair.target.values[0])
        trace, model = _GradientTrace(), _module(self.exact)
        with torch.enable_grad(), trace.following(model), _ScorePeaks(trace) as scores:
            loss = functional.cross_entropy(*plain_logits(self.exact, pair, self.device))
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        # An expert that no token chose has no gradient.
        gradients = [
            each for each in torch.autograd.grad(loss, weights, allow_unused=True) if each is not None
        ]
        norm = torch.stack([_squared_norm(gradient) for gradient in gradients]).sum().sqrt()
        largest = torch.stack([*trace.gradient_peaks, *map(_peak, gradients)]).max()
        first_module, clamped = (
            self._first_bad(self.reduced, pair) if self.reduced else (trace.first_bad, False)
        )
        found = (loss.item(), norm.item(), largest.item(), trace.peaks, scores.peaks)
        return PairExamination(first_module, trace.first_bad, *found, clamped)

    @torch.no_grad()
    def _first_bad(self, network: Network, pair: Encoded) -> tuple[str | None, bool]:
        """The first module to give a non-finite value, and whether transformers would have clamped one."""
        trace, exposure = Trace(), Exposure()
        with trace.following(_module(network)), _Fp32Matmul() if self.device == "cpu" else nullcontext():
            plain_logits(network, pair, self.device, exposure)
        return trace.first_bad, exposure.clamped


def _copy(original: Network, device: str, dtype: torch.dtype) -> Network:
    if isinstance(original, AutoNetwork):
        return original.to(device, dtype)
    return Transformer.from_weights(original.config, original.weights()).to(device, dtype)


def _module(network: Network) -> nn.Module:
    return network.module if isinstance(network, AutoNetwork) else network


def examined_row(found: PairExamination, model: ExaminedModel) -> dict[str, Any]:
    """The table's row for a pair that was run, with its cause and its sentences."""
    scale = found.max_loss_scale
    exact_is_finite = math.isfinite(found.grad_norm)
    overflows = model.precision == "fp16" and scale is not None and scale < 1
    cause = None
    if found.fp32_module or not exact_is_finite:
        cause = "weights" if model.damage else "data"
    elif found.first_module or overflows:
        cause = "precision"
    return {
        "status": "nonfinite" if found.fp32_module else SCORED,
        "cause": cause,
        "first_module": found.first_module or found.fp32_module,
        "fp32_clean": found.fp32_module is None,
        "loss": None if found.fp32_module else found.loss,
        "grad_norm": found.grad_norm,
        "grad_nonfinite": cause is not None,
        "max_loss_scale": scale,
        "peak_activation": found.peak,
        "peak_module": found.peak_module,
        "explanation": [_forward_sentence(found, model), _backward_sentence(found)],
    }


def unexamined_row(status: str) -> dict[str, Any]:
    """The table's row for a pair that cannot reach the model."""
    reason = "a side has no visible text, or encodes to no token" if status == "empty" else REASONS[status]
    remedy = " A larger --max-length would let it." if status == "too_long" else ""
    sentence = f"It does not reach the model, since {reason}.{remedy}"
    return {"status": status, "cause": "data", "explanation": [sentence]}


def _forward_sentence(found: PairExamination, model: ExaminedModel) -> str:
    precision = model.precision
    if found.fp32_module:
        blame = "The model's weights are at fault." if model.damage else "No precision would help."
        earlier = ""
        if found.first_module not in (None, found.fp32_module):
            earlier = f" In {precision} that is {found.first_module}."
        return f"It is non-finite even in fp32, first in {found.fp32_module}.{earlier} {blame}"
    if found.first_module:
        peak = found.peaks.get(found.first_module, 0.0)
        size = f", which reaches {format_number(peak)}" if peak > FP16_LIMIT else ""
        clamp = " transformers clamps this overflow, and so hides it." if found.clamped else ""
        return f"It is non-finite in {precision}, first in {found.first_module}{size}. fp32 is clean.{clamp}"
    sentence = f"It is finite in {precision}, with a loss of {format_number(found.loss)}."
    if found.loss > model.guessing_loss:
        sentence += f" Guessing would give {format_number(model.guessing_loss)}."
    if precision != "fp16" and found.peak > FP16_LIMIT:
        sentence += f" It would overflow fp16: {found.peak_module} reaches {format_number(found.peak)}."
    return sentence


def _backward_sentence(found: PairExamination) -> str:
    if not math.isfinite(found.grad_norm):
        return "Its gradient is non-finite, even in fp32."
    norm, scale = f"Its gradient norm is {format_number(found.grad_norm)}", found.max_loss_scale
    if scale is None:
        return f"{norm}."
    if not scale:
        return f"{norm} in fp32. No fp16 loss scale would save it."
    return f"{norm}, and it survives an fp16 loss scale of up to {format_number(scale)}."


def _peak(values: Tensor) -> Tensor:
    """The largest magnitude, which is NaN if any value is."""
    lowest, highest = values.aminmax()
    return torch.maximum(-lowest, highest)


def _squared_norm(gradient: Tensor) -> Tensor:
    """The squared norm in float64. Row by row, since one fp32 sum over an embedding loses the third digit."""
    rows = torch.linalg.vector_norm(gradient, dim=-1)
    if not rows.isfinite().all():  # perhaps only the squares overflowed
        rows = torch.linalg.vector_norm(gradient, dim=-1, dtype=torch.float64)
    return rows.double().square().sum()


class _GradientTrace(Trace):
    """A trace that also notes the largest gradient of whatever enters or leaves a module."""

    def __init__(self) -> None:
        super().__init__()
        self.gradient_peaks: list[Tensor] = []
        self._hooked: dict[int, Tensor] = {}  # the tensors are held so that their ids stay their own

    def observe(self, name: str, values: Tensor | None, computed: bool) -> None:
        if values is not None and values.requires_grad and id(values) not in self._hooked:
            self._hooked[id(values)] = values
            peaks = self.gradient_peaks  # a hook that held `self` would keep the graph alive in a cycle
            values.register_hook(lambda gradient: peaks.append(_peak(gradient)))
        super().observe(name, values, computed)


class _ScorePeaks(TorchFunctionMode):
    """The largest score of each attention of a traced pass, which a fused kernel never shows."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace, self.peaks = trace, dict[str, float]()

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.scaled_dot_product_attention:
            query, key = args[0].detach(), args[1].detach()
            scores = query @ key.repeat_interleave(query.shape[-3] // key.shape[-3], -3).mT
            scale = kwargs.get("scale") or query.shape[-1] ** -0.5
            self.peaks[self.trace.running] = _peak(scores).item() * scale
        elif func is Tensor.softmax:  # as in Shaw's attention. The lowest scores are masks.
            self.peaks[self.trace.running] = args[0].max().item()
        return func(*args, **kwargs)


class _Fp32Matmul(TorchFunctionMode):
    """Multiplies 16-bit matrices in fp32 and rounds the result, as a GPU does. Most CPUs are slow at them."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if kwargs or func not in (functional.linear, torch.addmm):
            return func(*args, **(kwargs or {}))
        return func(*(None if part is None else part.float() for part in args)).to(args[0].dtype)
