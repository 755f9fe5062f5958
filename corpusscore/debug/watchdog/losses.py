"""Each sample's own loss, recovered from a batch that was run as a whole."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from corpusscore.debug.watchdog.calls import Call

# A cross-entropy lies this close to the end of the graph, after label smoothing, scaling and other terms.
NODES_SEARCHED = 40
# And its logits were flattened this close to it, with a log-softmax and a cast or two between.
NODES_TO_LOGITS = 6


class TokenLosses(NamedTuple):
    """A loss with the tokens' losses behind it, for a function that knows them better than autograd does."""

    loss: Tensor
    losses: Tensor  # [rows, positions]
    counted: Tensor  # bool, in the same shape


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


@torch.no_grad()
def sample_losses(call: Call, result: Any) -> tuple[Tensor | None, Tensor | None]:
    """Each sample's loss, and whether any of its labels counts. Either is None if it cannot be told.

    `result` is what the watched function returned. Call this before the backward pass.
    """
    loss = loss_of(result)
    if loss.ndim == 2 and (tokens := call.by_sample(loss)) is not None:
        return tokens.float().sum(1) / (tokens != 0).sum(1).clamp(min=1), None
    is_by_sample = loss.ndim <= 1 and loss.numel() == call.size
    # One number for one sample may have been divided by the tokens of the whole step.
    if not (is_by_sample and loss.ndim):
        found = result[1:] if isinstance(result, TokenLosses) else _cross_entropy(loss, call)
        losses, counted = map(call.by_sample, found) if found else (None, None)
        if losses is not None and counted is not None:
            losses, counted = losses.reshape(call.size, -1), counted.reshape(call.size, -1)
            return torch.where(counted, losses.float(), 0).sum(1) / counted.sum(1), counted.any(1)
    own = loss.reshape(-1).to(torch.float32, copy=True) if is_by_sample else None
    return own, None if loss.ndim else labelled_samples(call)


def labelled_samples(call: Call) -> Tensor | None:
    """Whether each sample has a label that is not masked, by the batch's `labels`."""
    labels = call.tensor("labels")
    if labels is None or labels.ndim != 2 or labels.is_floating_point():
        return None
    counted = call.by_sample(labels >= 0)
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
