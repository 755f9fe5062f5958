"""The replay of one micro-batch under a trace: where values first go bad, and for which samples."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from corpusscore.debug.tracing import Trace, first_float, look_untrained
from corpusscore.debug.watchdog.calls import Call, named_tensors
from corpusscore.debug.watchdog.history import StepSample
from corpusscore.debug.watchdog.losses import graph_nodes, labelled_samples, loss_of, sample_losses

# A sample's exact gradient takes a [positions, positions] matrix. Beyond this it is estimated without one.
MAX_EXACT_POSITIONS = 1024


class Token(NamedTuple):
    """A row of an embedding table."""

    id: int
    table_rows: int


@dataclass
class Replay:
    """What one micro-batch did when it was run again at one precision."""

    samples: list[StepSample]
    precision: str = "fp32"
    stage: str | None = None  # where values first went bad: "forward", "loss", "backward", or nowhere
    module: str | None = None
    only_padding: bool = False  # whether those values were all at padded positions
    first_bad_outputs: set[StepSample] = field(default_factory=set)
    bad_outputs: set[StepSample] = field(default_factory=set)
    bad_gradients: set[StepSample] = field(default_factory=set)
    at_fault: set[StepSample] = field(default_factory=set)
    empty: set[StepSample] = field(default_factory=set)  # of which a side is nothing but padding
    unlabelled: set[StepSample] = field(default_factory=set)
    untrained: dict[Token, set[StepSample]] = field(default_factory=dict)  # with the samples that read each
    peaks: dict[str, float] = field(default_factory=dict)
    widened: "Replay | None" = None  # the same in fp32, if this was not

    @property
    def fp32(self) -> "Replay":
        return self.widened or self


def replay_step(model: nn.Module, calls: list[Call], scale: float | None) -> dict[Call, Replay]:
    """Replay each call that still has its batch, and note in its samples what that showed."""
    able = [call for call in calls if call.holds_its_batch or call is calls[-1]]
    return {call: replay(model, call, scale) for call in able}


def replay(model: nn.Module, call: Call, scale: float | None, *, fp32: bool = False) -> Replay:
    """Run a call again, forward and backward. The backward pass starts on the user's own gradient."""
    trace = _SampleTrace(call, scale or 1.0)
    found = trace.found
    with call.isolated(model, fp32=fp32) as repeat:
        trace.read_padding((call.args, call.kwargs))
        with trace.following(model):
            result = repeat()
        loss, (losses, labelled) = loss_of(result), sample_losses(call, result)
        bad_weight = _backward(model, loss, call.upstream)
    masked, by_labels = call.unmarked(labelled), call.unmarked(labelled_samples(call))
    found.unlabelled, found.peaks, found.only_padding = masked | by_labels, trace.peaks, trace.only_padding
    found.precision = "fp32" if fp32 else trace.precision
    bad_losses = call.unmarked(None if losses is None else losses.isfinite()) - masked
    if not loss.isfinite().all() or (bad_losses and not loss.any()):
        found.stage = "loss"
        found.bad_outputs |= masked if len(masked) == call.size else bad_losses
    elif bad_weight:
        found.stage, found.module = "backward", trace.first_bad_gradient or bad_weight
    if trace.first_bad:
        found.stage, found.module = "forward", trace.first_bad
    found.at_fault = found.bad_outputs or found.bad_gradients
    # A batch norm spreads one sample's NaN to all, and so does attention in a padding-free batch.
    if len(found.at_fault) == call.size or call.lengths is not None:
        found.at_fault = found.first_bad_outputs or found.at_fault
    if not fp32:
        trace.note_in_samples()
    return found


class _SampleTrace(Trace):
    """A trace of both passes that tells the samples of a batch apart.

    Samples do not mix inside a model, so a row of an activation or of its gradient is one sample's own.
    """

    def __init__(self, call: Call, scale: float) -> None:
        super().__init__(allow_masks=True)
        self.call, self.scale, self.found = call, scale, Replay(call.samples)
        self.first_bad_gradient: str | None = None  # the module that the first bad gradient was arriving at
        self._squared_norms: list[Tensor] = []  # for each module, float64 [samples]
        self._first_bad_places: Tensor | None = None  # bool [samples, positions]
        self._paddings: list[Tensor] = []  # each bool [samples, positions]

    def read_padding(self, inputs: object, pad_id: int | None = None) -> None:
        for name, tensor in named_tensors(inputs if self.call.lengths is None else ()):
            values = self.call.by_sample(tensor) if tensor.ndim == 2 else None
            if values is not None and (padding := _padding_of(name, values, pad_id)) is not None:
                self._paddings.append(padding.cpu())
                self.found.empty |= self.call.marked(padding.all(1))

    @property
    def only_padding(self) -> bool:
        bad = self._first_bad_places
        return bad is not None and any(
            padding.shape == bad.shape and not (bad & ~padding).any() for padding in self._paddings
        )

    def note_in_samples(self) -> None:
        found = self.found
        squares = torch.stack(self._squared_norms).sum(0).tolist() if self._squared_norms else None
        for row, sample in enumerate(found.samples):
            sample.output_nonfinite = sample in found.bad_outputs
            sample.grad_nonfinite = sample in found.bad_gradients
            if squares:
                is_bad = math.isnan(squares[row]) or (found.stage and sample.grad_nonfinite)
                sample.squared_norm = math.inf if is_bad else squares[row]

    def on_enter(self, name: str, module: nn.Module, args: tuple, kwargs: dict) -> None:
        if isinstance(module, nn.Embedding):
            self.read_padding(args, module.padding_idx)
        self.read_padding({key: value for key, value in kwargs.items() if key.endswith("mask")})
        super().on_enter(name, module, args, kwargs)

    def on_leave(self, name: str, module: nn.Module, args: tuple, output: object) -> None:
        super().on_leave(name, module, args, output)
        result = first_float(output)
        if isinstance(module, nn.Embedding) and args and result is not None:
            self._note_untrained(module, args[0], result.detach())
        if result is not None and result.requires_grad:
            trained = any(weight.requires_grad for weight in module.parameters(recurse=False))
            exact = trained and args and isinstance(module, nn.Linear | nn.Embedding)
            result.register_hook(
                partial(self._on_gradient, name, trained, args[0].detach() if exact else None)
            )

    def _note_untrained(self, table: nn.Embedding, ids: Tensor, vectors: Tensor) -> None:
        rows = self.call.by_sample(ids) if vectors.shape[:-1] == ids.shape else None
        if rows is None:
            return
        distinct, places = ids.flatten().unique(return_inverse=True)
        norms = torch.linalg.vector_norm(vectors, dim=-1, dtype=torch.float32).flatten()
        norms = norms.new_empty(len(distinct)).scatter_(0, places, norms)
        real = torch.ones_like(rows, dtype=torch.bool, device="cpu")
        for padding in self._paddings:
            real = real & ~padding if padding.shape == real.shape else real
        for id_ in distinct[look_untrained(norms)].tolist():
            if id_ != table.padding_idx and (readers := self.call.marked((rows == id_).cpu() & real)):
                self.found.untrained.setdefault(Token(id_, table.num_embeddings), set()).update(readers)

    def on_nonfinite(self, name: str, bad: Tensor) -> None:
        if not bad.ndim:  # the loss of a model that computes its own
            return
        super().on_nonfinite(name, bad)
        by_sample, found = self.call.by_sample(bad, features=True), self.found
        found.bad_outputs |= self.call.marked(by_sample)
        if by_sample is not None and not found.first_bad_outputs:
            found.first_bad_outputs = set(found.bad_outputs)
            if bad.ndim >= 3:
                places = by_sample.any(-1).reshape(self.call.size, -1, by_sample.shape[-2])
                self._first_bad_places = places.any(1).cpu()

    def _on_gradient(self, name: str, trained: bool, inputs: Tensor | None, gradient: Tensor | None) -> None:
        if gradient is None:
            return
        by_sample = self.call.by_sample(gradient, features=True)
        if not gradient.isfinite().all():
            self.first_bad_gradient = self.first_bad_gradient or name
            self.found.bad_gradients |= self.call.unmarked(
                None if by_sample is None else by_sample.isfinite()
            )
        if trained and by_sample is not None:
            if inputs is not None:
                inputs = self.call.by_sample(inputs, features=inputs.is_floating_point())
            self._squared_norms.append(_squared_norms(inputs, by_sample.float() / self.scale).cpu().double())


def _padding_of(name: str, values: Tensor, pad_id: int | None = None) -> Tensor | None:
    """The padded places of token ids or of a mask. Both are [samples, positions]."""
    if name.endswith("padding_mask"):  # PyTorch and fairseq mark the padding
        return values != 0
    if name.endswith("attention_mask"):  # Hugging Face marks the text
        return values == 0
    if values.dtype not in (torch.int32, torch.int64) or "mask" in name or name.endswith("type_ids"):
        return None
    if (masked := values < 0).any():
        # Labels. Those of a prompt are masked too, and are no padding.
        return masked.flip(1).cumprod(1).flip(1).bool() & ~masked.all(1, keepdim=True)
    pad_id = _guess_pad_id(values) if pad_id is None else pad_id
    return None if pad_id is None else values == pad_id


def _guess_pad_id(ids: Tensor) -> int | None:
    """The id that repeats at the ends of rows and is never inside one."""
    if ids.shape[1] < 2:
        return None
    repeated = torch.cat([ids[:, 0][ids[:, 0] == ids[:, 1]], ids[:, -1][ids[:, -1] == ids[:, -2]]])
    if not len(repeated):
        return None
    candidate = int(repeated.cpu().mode().values)
    places = (ids == candidate).long()
    at_ends = places.cumprod(1) | places.flip(1).cumprod(1).flip(1)
    return candidate if torch.equal(places, at_ends) else None


def _squared_norms(inputs: Tensor | None, gradient: Tensor) -> Tensor:
    """Each sample's squared gradient norm for one module's weights, without forming those gradients.

    For a linear layer it is the sum, over pairs of positions, of the product of their inputs times the
    product of their output gradients. An embedding's input is one-hot. Any other module is taken for a bias.
    """
    gradient = gradient.reshape(len(gradient), -1, gradient.shape[-1])
    samples, positions, _ = gradient.shape
    if inputs is None or positions > MAX_EXACT_POSITIONS:
        return gradient.sum(1).square().sum(1)
    inputs = inputs.reshape(samples, positions, -1)
    overlap = inputs.float() @ inputs.float().mT if inputs.is_floating_point() else inputs == inputs.mT
    return (overlap * (gradient @ gradient.mT)).sum((1, 2)).clamp(min=0)


def _backward(model: nn.Module, loss: Tensor, upstream: Tensor | None) -> str | None:
    """The last weight whose gradient is non-finite, which is the first that the backward pass reached."""
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    if not loss.requires_grad or not weights:
        return None
    upstream = torch.full_like(loss, 1 / loss.numel()) if upstream is None else upstream.to(loss.dtype)
    gradients = _gradients(loss, list(weights.values()), upstream)
    named = zip(reversed(weights), reversed(gradients), strict=True)
    return next((name for name, gradient in named if not total_norm([gradient]).isfinite()), None)


def _gradients(loss: Tensor, stand_ins: list[Tensor], upstream: Tensor) -> Sequence[Tensor | None]:
    """The gradients of the stand-in weights.

    Reentrant checkpointing allows only a whole backward pass, which must not reach a user's tensor.
    """
    nodes = list(graph_nodes(loss.grad_fn))
    reentrant = any(node.name() == "CheckpointFunctionBackward" for node in nodes)
    leaves = {id(node.variable) for node in nodes if hasattr(node, "variable")}
    if reentrant and leaves <= set(map(id, stand_ins)):
        loss.backward(upstream)
        return [stand_in.grad for stand_in in stand_ins]
    return torch.autograd.grad(loss, stand_ins, upstream, allow_unused=True)


def total_norm(gradients: Iterable[Tensor | None]) -> Tensor:
    """The 2-norm of all the gradients, summed in fp32 at least, without waiting for the device."""
    groups: dict[tuple, list[Tensor]] = defaultdict(list)
    for gradient in gradients:
        if gradient is not None:
            dense = gradient.coalesce().values() if gradient.is_sparse else gradient
            groups[dense.device, dense.dtype].append(dense)
    norms = [
        torch.stack(torch._foreach_norm(group, 2, torch.promote_types(dtype, torch.float32)))
        for (_, dtype), group in groups.items()
    ]
    if not norms:
        return torch.zeros(())
    return torch.linalg.vector_norm(torch.cat([part.to(norms[0].device).float() for part in norms]))
