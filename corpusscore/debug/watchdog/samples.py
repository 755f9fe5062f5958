"""Each sample's own loss and gradient norm, recovered from a batch that was run as a whole."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from corpusscore.debug.diagnosis.tracing import Trace, first_float, look_untrained
from corpusscore.debug.watchdog.calls import Call, named_tensors

# A cross-entropy lies this close to the end of the graph, after label smoothing, scaling and other terms.
NODES_SEARCHED = 40
# And its logits were flattened this close to it, with a log-softmax and a cast or two between.
NODES_TO_LOGITS = 6

# A sample's exact gradient takes a [positions, positions] matrix. Beyond this it is estimated without one.
MAX_EXACT_POSITIONS = 1024


class TokenLosses(NamedTuple):
    """A loss with the tokens' losses behind it, for a function that knows them better than autograd does."""

    loss: Tensor
    losses: Tensor  # [rows, positions]
    counted: Tensor  # bool, in the same shape


class SampleLosses(NamedTuple):
    """What is known of the samples of a batch. Either may be None."""

    losses: Tensor | None  # float32 [samples]
    labelled: Tensor | None  # bool [samples]: whether any label counts. If none does, the loss is 0 / 0.


class Token(NamedTuple):
    """A row of an embedding table."""

    id: int
    table_rows: int


class BatchAxis:
    """Finds the axis of a tensor that holds the samples: batch-first, time-first or padding-free.

    A square tensor is taken to be like the last clear one.
    """

    def __init__(self) -> None:
        self._time_first = False

    def by_sample(self, values: Tensor, call: Call, *, features: bool = False) -> Tensor | None:
        """`values` with the samples on axis 0, or None if no axis has them. The last may hold `features`."""
        leading, samples = values.shape[: values.ndim - features], call.samples
        if call.lengths is not None:
            return _unpacked(values, leading, call.lengths)
        if leading[:1] == (1,) and samples > 1 and not self._time_first:
            return None  # such as the embeddings of the positions, which all samples share
        first, second = leading[:1] == (samples,), leading[1:2] == (samples,)
        if len(leading) != 2:
            return values if first else None
        if first != second:
            self._time_first = second
        if not (first or second):
            return None
        return values.transpose(0, 1) if self._time_first else values


def _unpacked(values: Tensor, leading: tuple[int, ...], lengths: list[int]) -> Tensor | None:
    """The one row of a padding-free batch as a row for each sample, padded with zeros."""
    total = sum(lengths)
    if leading not in ((1, total), (1, total - 1)):  # shifting the labels may have taken the last position
        return None
    return pad_sequence(list(values[0].split([*lengths[:-1], lengths[-1] - total + leading[1]])), True)


def sequence_lengths(call: Call) -> list[int] | None:
    """The lengths of the sequences that lie end to end in a batch's rows. None if each row is one sequence.

    They show in `position_ids` that start again, in a batch without an attention mask of the usual kind.
    """
    positions, mask = call.tensor("position_ids"), call.tensor("attention_mask")
    if positions is None or positions.ndim != 2 or (mask is not None and mask.ndim == 2):
        return None
    flat = positions.flatten()
    # Padding may repeat the first position, and is no sequence.
    starts = ((flat[:-1] == flat[0]) & (flat[1:] == flat[0] + 1)).nonzero().flatten().tolist()
    if len(starts) <= len(positions) or starts[0]:
        return None
    return [stop - start for start, stop in pairwise([*starts, len(flat)])]


def loss_of(result: Any) -> Tensor:
    """The loss in whatever the watched function returned."""
    if isinstance(result, Mapping):
        result = result.get("loss")
    elif isinstance(result, tuple | list) and result:
        result = result[0]
    loss = getattr(result, "loss", result)
    if not isinstance(loss, Tensor):
        raise TypeError(
            "the watched function must return a loss, a tuple that starts with one, or an object with .loss"
        )
    return loss


def count_samples(call: Call, loss: Tensor) -> int:
    """The number of samples in a batch that came without lines."""
    tensors = [loss, *(tensor for _, tensor in named_tensors((call.args, call.kwargs)))]
    return next((len(tensor) for tensor in tensors if tensor.ndim), 1)


@torch.no_grad()
def sample_losses(call: Call, result: Any, batch_axis: BatchAxis) -> SampleLosses:
    """Each sample's loss, from what the watched function returned. Call it before the backward pass."""
    loss = loss_of(result)
    if loss.ndim == 2 and (tokens := batch_axis.by_sample(loss, call)) is not None:
        return SampleLosses(tokens.float().sum(1) / (tokens != 0).sum(1).clamp(min=1), None)
    is_by_sample = loss.ndim <= 1 and loss.numel() == call.samples
    # One number for one sample may have been divided by the tokens of the whole step.
    if not (is_by_sample and loss.ndim):
        found = result[1:] if isinstance(result, TokenLosses) else _cross_entropy(loss, call)
        losses, counted = (batch_axis.by_sample(part, call) for part in found) if found else (None, None)
        if losses is not None and counted is not None:
            losses, counted = losses.reshape(call.samples, -1), counted.reshape(call.samples, -1)
            return SampleLosses(
                torch.where(counted, losses.float(), 0).sum(1) / counted.sum(1), counted.any(1)
            )
    own = loss.reshape(-1).to(torch.float32, copy=True) if is_by_sample else None
    return SampleLosses(own, None if loss.ndim else labelled_samples(call, batch_axis))


def labelled_samples(call: Call, batch_axis: BatchAxis) -> Tensor | None:
    """Whether each sample has a label that is not masked, by the batch's `labels`."""
    labels = call.tensor("labels")
    if labels is None or labels.ndim != 2 or labels.is_floating_point():
        return None
    counted = batch_axis.by_sample(labels >= 0, call)
    return None if counted is None else counted.any(1)


def _cross_entropy(loss: Tensor, call: Call) -> tuple[Tensor, Tensor] | None:
    """Each token's loss and whether it counts, behind a loss that was reduced to one number.

    Autograd has saved the log-probabilities for the backward pass, so that this costs only a gather.
    """
    for node in islice(graph_nodes(loss.grad_fn), NODES_SEARCHED):
        if node.name() in ("NllLossBackward0", "NllLoss2DBackward0"):
            labels = node._saved_target
            # The ignored index is saved without its sign.
            counted = (labels >= 0) & (labels != node._saved_ignore_index % 2**63)
            losses = -node._saved_self.gather(1, (labels * counted).unsqueeze(1)).squeeze(1)
            shape = _unflattened(node, labels)
            return losses.reshape(shape), counted.reshape(shape)
        if node.name() == "LogSoftmaxBackward0":  # as in label smoothing that is written out by hand
            return _at_labels(node._saved_result, call)
    return None


def _at_labels(log_probabilities: Tensor, call: Call) -> tuple[Tensor, Tensor] | None:
    """The same as `_cross_entropy`, from log-probabilities and the batch's `labels`."""
    labels = call.tensor("labels")
    if labels is not None and labels.ndim == 2 and labels[:, 1:].shape == log_probabilities.shape[:-1]:
        labels = labels[:, 1:]  # a causal model's, each of which belongs to the position before it
    if labels is None or labels.shape != log_probabilities.shape[:-1]:
        return None
    labels = labels.to(log_probabilities.device)
    return -log_probabilities.gather(-1, labels.clamp(min=0).unsqueeze(-1)).squeeze(-1), labels >= 0


def _unflattened(node: Any, labels: Tensor) -> tuple[int, ...]:
    """The shape that the labels had before they were laid end to end."""
    if labels.ndim > 1:
        return len(labels), -1
    for earlier in islice(graph_nodes(node), NODES_TO_LOGITS):
        sizes: Any = getattr(earlier, "_saved_self_sym_sizes", ())
        if len(sizes) == 3 and sizes[0] * sizes[1] == labels.numel():
            return sizes[0], sizes[1]
    return (-1,)


def graph_nodes(last: Any) -> Iterator[Any]:
    """The autograd graph, breadth first from its end."""
    waiting, seen = deque([last]), {None}
    while waiting:
        node = waiting.popleft()
        if node not in seen:
            seen.add(node)
            yield node
            waiting.extend(earlier for earlier, _ in node.next_functions)


class SampleTrace(Trace):
    """A trace of both passes that tells the samples of a batch apart.

    Samples do not mix inside a model, so a row of an activation or of its gradient is one sample's own.
    """

    def __init__(self, call: Call, batch_axis: BatchAxis, scale: float) -> None:
        super().__init__(allow_masks=True)
        self.call, self.batch_axis, self.scale = call, batch_axis, scale
        self.first_bad_outputs: set[int] = set()
        self.bad_outputs: set[int] = set()
        self.bad_gradients: set[int] = set()
        self.first_bad_gradient: str | None = None  # the module that the first bad gradient was arriving at
        self.squared_norms: Tensor | None = None  # float64 [samples]: squared gradient norms
        self.untrained: dict[Token, set[int]] = {}  # with the samples that read each
        self._first_bad_places: Tensor | None = None  # bool [samples, positions]
        self._paddings: list[Tensor] = []  # each bool [samples, positions]

    @property
    def only_padding(self) -> bool:
        """Whether the first bad values were all at padded positions."""
        bad = self._first_bad_places
        return bad is not None and any(
            padding.shape == bad.shape and not (bad & ~padding).any() for padding in self._paddings
        )

    @property
    def empty(self) -> set[int]:
        """The samples of which a side is nothing but padding."""
        return {row for padding in self._paddings for row in rows_of(padding.all(1))}

    def read_padding(self, inputs: object, pad_id: int | None = None) -> None:
        if self.call.lengths is not None:
            return
        for name, tensor in named_tensors(inputs):
            values = self.batch_axis.by_sample(tensor, self.call) if tensor.ndim == 2 else None
            padding = None if values is None else _padding_of(name, values, pad_id)
            if padding is not None:
                self._paddings.append(padding.cpu())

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
        rows = self.batch_axis.by_sample(ids, self.call) if vectors.shape[:-1] == ids.shape else None
        if rows is None:
            return
        distinct, places = ids.flatten().unique(return_inverse=True)
        norms = torch.linalg.vector_norm(vectors, dim=-1, dtype=torch.float32).flatten()
        norms = norms.new_empty(len(distinct)).scatter_(0, places, norms)
        real = torch.ones_like(rows, dtype=torch.bool, device="cpu")
        for padding in self._paddings:
            real = real & ~padding if padding.shape == real.shape else real
        for id_ in distinct[look_untrained(norms)].tolist():
            if id_ != table.padding_idx and (readers := rows_of((rows == id_).cpu() & real)):
                self.untrained.setdefault(Token(id_, table.num_embeddings), set()).update(readers)

    def on_nonfinite(self, name: str, bad: Tensor) -> None:
        if not bad.ndim:  # the loss of a model that computes its own
            return
        super().on_nonfinite(name, bad)
        bad_by_sample = self.batch_axis.by_sample(bad, self.call, features=True)
        if bad_by_sample is None:
            return
        self.bad_outputs |= rows_of(bad_by_sample)
        if self.first_bad_outputs:
            return
        self.first_bad_outputs = set(self.bad_outputs)
        if bad.ndim >= 3:
            self._first_bad_places = (
                bad_by_sample.any(-1).reshape(self.call.samples, -1, bad_by_sample.shape[-2]).any(1).cpu()
            )

    def _on_gradient(self, name: str, trained: bool, inputs: Tensor | None, gradient: Tensor | None) -> None:
        if gradient is None:
            return
        by_sample = self.batch_axis.by_sample(gradient, self.call, features=True)
        if not gradient.isfinite().all():
            self.first_bad_gradient = self.first_bad_gradient or name
            if by_sample is not None:
                self.bad_gradients |= rows_of(~by_sample.isfinite())
        if trained and by_sample is not None:
            if inputs is not None:
                inputs = self.batch_axis.by_sample(inputs, self.call, features=inputs.is_floating_point())
            squared_norms = _squared_norms(inputs, by_sample.float() / self.scale).cpu().double()
            squared_norms = torch.where(squared_norms.isnan(), math.inf, squared_norms)
            self.squared_norms = (
                squared_norms if self.squared_norms is None else self.squared_norms + squared_norms
            )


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


def rows_of(marks: Tensor) -> set[int]:
    """The rows of a bool tensor that hold a True."""
    return set(marks.reshape(len(marks), -1).any(1).nonzero().flatten().tolist())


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
