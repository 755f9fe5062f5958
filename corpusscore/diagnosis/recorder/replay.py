"""Replay a micro-batch, forward and backward, and say what went wrong in it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from corpusscore.diagnosis.recorder.calls import Call
from corpusscore.diagnosis.recorder.gradients import total_norm
from corpusscore.diagnosis.recorder.isolation import isolated
from corpusscore.diagnosis.recorder.layout import Layout
from corpusscore.diagnosis.recorder.losses import graph_nodes, loss_of, sample_losses
from corpusscore.diagnosis.recorder.sample_trace import SampleTrace, rows_of


@dataclass(frozen=True)
class Replay:
    """Sets hold rows of the micro-batch, from 0."""

    precision: str
    stage: str | None  # where values first went bad: "forward", "loss", "backward", or None if nowhere
    module: str | None
    only_padding: bool
    bad_outputs: set[int]
    bad_gradients: set[int]
    at_fault: set[int]
    empty: set[int]
    energies: list[float] | None
    peaks: dict[str, float]


def replay(model: nn.Module, call: Call, layout: Layout, scale: float, *, fp32: bool = False) -> Replay:
    """The gradient that starts the backward pass is the user's own, loss scale and all."""
    trace = SampleTrace(call.samples, layout, scale)

    def both_passes(repeat: Callable[[], Any]) -> tuple[str | None, str | None]:
        trace.read_padding((call.args, call.kwargs))
        with trace.following(model):
            loss = loss_of(repeat())
        losses = sample_losses(call, loss, layout)
        bad_weight = _backward(model, loss, call.upstream)
        hidden = losses is not None and not loss.any() and not losses.isfinite().all()
        bad_loss = hidden or not loss.isfinite().all()
        if bad_loss and losses is not None:
            trace.bad_outputs |= rows_of(~losses.isfinite())
        if trace.first_bad:
            return "forward", trace.first_bad
        if bad_loss:
            return "loss", None
        return ("backward", trace.first_bad_gradient or bad_weight) if bad_weight else (None, None)

    stage, module = isolated(model, call, fp32, both_passes)
    energies = None if trace.energies is None else trace.energies.tolist()
    if energies is not None and stage is not None:
        energies = [math.inf if row in trace.bad_gradients else each for row, each in enumerate(energies)]
    precision = "fp32" if fp32 else trace.precision
    at_fault = trace.bad_outputs or trace.bad_gradients
    if len(at_fault) == call.samples:  # a batch norm, say, spreads one sample's NaN to all
        at_fault = trace.first_bad_outputs or at_fault
    found = (trace.only_padding, trace.bad_outputs, trace.bad_gradients, at_fault, trace.empty)
    return Replay(precision, stage, module, *found, energies, trace.peaks)


def loss_now(model: nn.Module, call: Call) -> float:
    """The mean loss of an earlier call under the present weights, in fp32."""

    @torch.no_grad()
    def forward(repeat: Callable[[], Any]) -> float:
        return float(loss_of(repeat()).mean())

    return isolated(model, call, True, forward)


def _backward(model: nn.Module, loss: Tensor, upstream: Tensor | None) -> str | None:
    """Returns the last weight whose gradient is non-finite, which is the first that the pass reached."""
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    if not loss.requires_grad or not weights:
        return None
    upstream = torch.full_like(loss, 1 / loss.numel()) if upstream is None else upstream.to(loss.dtype)
    gradients = _gradients(loss, list(weights.values()), upstream)
    named = zip(reversed(weights), reversed(gradients), strict=True)
    return next((name for name, gradient in named if not total_norm([gradient]).isfinite()), None)


def _gradients(loss: Tensor, stand_ins: list[Tensor], upstream: Tensor) -> Sequence[Tensor | None]:
    """Reentrant checkpointing allows only a whole backward pass, which must not reach a user's tensor."""
    nodes = list(graph_nodes(loss.grad_fn))
    reentrant = any(node.name() == "CheckpointFunctionBackward" for node in nodes)
    leaves = {id(node.variable) for node in nodes if hasattr(node, "variable")}
    if reentrant and leaves <= set(map(id, stand_ins)):
        loss.backward(upstream)
        return [stand_in.grad for stand_in in stand_ins]
    return torch.autograd.grad(loss, stand_ins, upstream, allow_unused=True)
