"""One pair's forward and backward pass, and the row of the diagnosis table that describes it."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from corpusscore.debug.diagnosis.tracing import FP16_LIMIT, Trace
from corpusscore.debug.diagnosis.wording import format_number
from corpusscore.hardware import Hardware
from corpusscore.model.auto_network import AutoNetwork, Exposure
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference.verify import plain_logits
from corpusscore.model.transformer import Attention, Transformer
from corpusscore.model.translator import Network
from corpusscore.reasons import REASONS, SCORED


@dataclass(frozen=True)
class ExaminedModel:
    """What a diagnosis says of the model that it ran."""

    description: str
    precision: str
    damage: str | None  # what is wrong with its weights
    is_reference: bool
    vocabulary: int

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
        self.device, self.precision = hardware.devices[0], hardware.precision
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
        with torch.enable_grad(), trace.following(model), _attention_score_peaks(model) as score_peaks:
            exposure = _ScoreExposure(trace, score_peaks)
            loss = functional.cross_entropy(*plain_logits(self.exact, pair, self.device, exposure))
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
        found = (loss.item(), norm.item(), largest.item(), trace.peaks, score_peaks)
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


def examined_row(line: int, found: PairExamination, model: ExaminedModel) -> dict[str, Any]:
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
        "line": line,
        "status": "nonfinite" if found.fp32_module else SCORED,
        "cause": cause,
        "precision": model.precision,
        "first_module": found.first_module or found.fp32_module,
        "fp32_clean": found.fp32_module is None,
        "loss": None if found.fp32_module else found.loss,
        "grad_norm": found.grad_norm,
        "grad_nonfinite": cause is not None,
        "max_loss_scale": scale,
        "peak_activation": found.peak,
        "peak_module": found.peak_module,
        "model": model.description,
        "explanation": [_forward_sentence(found, model), _backward_sentence(found)],
    }


def unexamined_row(line: int, status: str, model: ExaminedModel) -> dict[str, Any]:
    """The table's row for a pair that cannot reach the model."""
    reason = "a side has no visible text, or encodes to no token" if status == "empty" else REASONS[status]
    remedy = " A larger --max-length would let it." if status == "too_long" else ""
    sentence = f"It does not reach the model, since {reason}.{remedy}"
    common = {"line": line, "status": status, "model": model.description, "precision": model.precision}
    return {**common, "cause": "data", "explanation": [sentence]}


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
            values.register_hook(partial(_note_peak, self.gradient_peaks))
        super().observe(name, values, computed)


def _note_peak(peaks: list[Tensor], gradient: Tensor) -> None:
    peaks.append(_peak(gradient))


@contextmanager
def _attention_score_peaks(transformer: nn.Module) -> Iterator[dict[str, float]]:
    """The peak of the scores of each of our attentions, which a fused kernel never shows. For one pair."""
    peaks: dict[str, float] = {}
    queries: list[Tensor] = []

    def keep_queries(module: nn.Module, args: tuple, output: Tensor) -> None:
        queries.append(output.detach())

    def meet_keys(name: str, attention: Attention, module: nn.Module, args: tuple, output: Tensor) -> None:
        both = (queries.pop(), output.detach())
        query, key = (part.unflatten(1, (attention.heads, -1)).transpose(0, 1) for part in both)
        peaks[name] = _peak(query @ key.mT).item() * attention.scale

    with ExitStack() as hooks:
        for name, module in transformer.named_modules():
            if isinstance(module, Attention):
                hooks.enter_context(module.query.register_forward_hook(keep_queries))
                hooks.enter_context(module.key.register_forward_hook(partial(meet_keys, name, module)))
        yield peaks


class _ScoreExposure(Exposure):
    """It adds the peaks of the scores of transformers' fused attention to `peaks`."""

    def __init__(self, trace: Trace, peaks: dict[str, float]) -> None:
        super().__init__()
        self.trace, self.peaks = trace, peaks

    def attend(self, query: Tensor, key: Tensor, *rest: Any, **options: Any) -> Tensor:
        keys = key.detach().repeat_interleave(query.shape[-3] // key.shape[-3], -3)
        scale = options.get("scale") or query.shape[-1] ** -0.5
        self.peaks[self.trace.running] = _peak(query.detach() @ keys.mT).item() * scale
        return super().attend(query, key, *rest, **options)


class _Fp32Matmul(TorchFunctionMode):
    """Multiplies 16-bit matrices in fp32 and rounds the result, as a GPU does. Most CPUs are slow at them."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if kwargs or func not in (functional.linear, torch.addmm):
            return func(*args, **(kwargs or {}))
        return func(*(None if part is None else part.float() for part in args)).to(args[0].dtype)
