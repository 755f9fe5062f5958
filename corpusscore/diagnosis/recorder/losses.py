"""Each sample's loss, from whatever the user's function returned."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from corpusscore.diagnosis.recorder.calls import Call, named_tensors
from corpusscore.diagnosis.recorder.layout import Layout

# A cross-entropy lies this close to the end of the graph, after label smoothing, scaling and other terms.
NODES_SEARCHED = 40
# And its logits were flattened this close to it, with a log-softmax and a cast or two between.
NODES_TO_LOGITS = 6


def loss_of(result: Any) -> Tensor:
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
    """For a batch that came without lines."""
    tensors = [loss, *(tensor for _, tensor in named_tensors((call.args, call.kwargs)))]
    return next((len(tensor) for tensor in tensors if tensor.ndim), 1)


@torch.no_grad()
def sample_losses(call: Call, loss: Tensor, layout: Layout) -> Tensor | None:
    """float32 [samples], or None where the loss cannot be taken apart. Call it before the backward pass."""
    if loss.ndim <= 1 and loss.numel() == call.samples:
        return loss.reshape(-1).to(torch.float32, copy=True)
    if loss.ndim == 2 and (tokens := layout.by_sample(loss, call.samples)) is not None:
        return tokens.float().sum(1) / (tokens != 0).sum(1)
    found = _cross_entropy(loss, call)
    if found is None:
        return None
    losses, counted = (layout.by_sample(part, call.samples) for part in found)
    if losses is None or counted is None:
        return None
    losses, counted = losses.reshape(call.samples, -1), counted.reshape(call.samples, -1)
    return torch.where(counted, losses.float(), 0).sum(1) / counted.sum(1)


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
    labels = dict(named_tensors((call.args, call.kwargs))).get("labels")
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
