"""A recorded call of the user's loss function, and a way to repeat it without touching their training."""

import copy
import random
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils.rnn import pad_sequence
from torch.nn.utils.stateless import _reparametrize_module

from corpusscore.debug.tracing import PRECISION_OF_DTYPE
from corpusscore.debug.watchdog.history import StepSample


class Call:
    """One call of the loss function, for one micro-batch, with all that is needed to repeat it exactly."""

    # Once the function has returned. Tensors stay on the device, so that nothing waits for it.
    lines: Tensor | list  # None for each sample that has none
    rows: list[int | None] | None = None  # in a Trainer's dataset
    lengths: list[int] | None = None  # of the samples, if they lie end to end in one row
    loss: Tensor  # detached, in the shape that the function gave it
    losses: Tensor | None = None  # float32 [samples]
    labelled: Tensor | None = None  # bool [samples]: whether any label counts
    # The gradient that reached the loss, which holds the reduction, the accumulation and the loss scale.
    upstream: Tensor | None = None
    # Once the step is checked.
    samples: list[StepSample]
    mean_loss: float | None = None  # None for a sum over no labels

    def __init__(
        self, function: Callable, args: tuple, kwargs: dict, device: torch.device, *, time_first: bool
    ) -> None:
        """Record a call that is about to be made. `time_first` is how the last one's tensors lay."""
        self.function, self.args, self.kwargs = function, _repacked(args), _repacked(kwargs)
        self.device, self.time_first = device, time_first
        self._restore_randomness = saved_randomness(device)
        self._autocast = torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type)

    @property
    def size(self) -> int:
        return len(self.lines)

    @property
    def holds_its_batch(self) -> bool:
        """Whether the batch is among the arguments, and so can be replayed later.

        A function without arguments reads the loop's variables, and those move on to the next batch.
        """
        return bool(self.args or self.kwargs)

    def follow(self, loss: Tensor) -> None:
        """Keep the loss, and the gradient that will reach it."""
        self.loss = loss.detach().clone()
        if loss.requires_grad:
            loss.register_hook(self._keep_upstream)

    def _keep_upstream(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            self.upstream = gradient.detach().clone()

    def tensor(self, name: str) -> Tensor | None:
        """The batch's tensor of this name."""
        return dict(named_tensors((self.args, self.kwargs))).get(name)

    def by_sample(self, values: Tensor, *, features: bool = False) -> Tensor | None:
        """`values` with the samples on axis 0, or None if no axis has them. The last may hold `features`.

        Tensors may be batch-first, time-first or padding-free. A square one lies as the last clear one did.
        """
        leading = values.shape[: values.ndim - features]
        if self.lengths is not None:
            total = sum(self.lengths)
            if leading not in ((1, total), (1, total - 1)):  # shifting the labels may take the last position
                return None
            lengths = [*self.lengths[:-1], self.lengths[-1] - total + leading[1]]
            return pad_sequence(list(values[0].split(lengths)), batch_first=True)
        if leading[:1] == (1,) and self.size > 1 and not self.time_first:
            return None  # such as the embeddings of the positions, which all samples share
        first, second = leading[:1] == (self.size,), leading[1:2] == (self.size,)
        if len(leading) != 2:
            return values if first else None
        if first != second:
            self.time_first = second
        if not (first or second):
            return None
        return values.transpose(0, 1) if self.time_first else values

    def marked(self, marks: Tensor | None) -> set[StepSample]:
        """The samples whose row of a bool tensor holds a True."""
        return set() if marks is None else {self.samples[row] for row in rows_of(marks)}

    def unmarked(self, marks: Tensor | None) -> set[StepSample]:
        """Those whose row holds a False."""
        return self.marked(None if marks is None else ~marks)

    @contextmanager
    def isolated(self, model: nn.Module, *, fp32: bool) -> Iterator[Callable[[], Any]]:
        """Yield a function that repeats the call, at its own precision or in fp32.

        Meanwhile the model has stand-ins for its parameters and copies of its buffers. So no gradient, hook
        or running statistic of the user's is touched, and neither is the random state.
        """

        def widened(tensor: Tensor) -> Tensor:
            return tensor.detach().float() if fp32 and tensor.dtype in PRECISION_OF_DTYPE else tensor.detach()

        def repeat() -> Any:
            dtype, enabled = self._autocast
            with torch.autocast(self.device.type, dtype, enabled=enabled and not fp32):
                return self.function(*_repacked(self.args, widened), **_repacked(self.kwargs, widened))

        def end_autocast(*_: object) -> None:
            torch.set_autocast_enabled(self.device.type, False)

        stand_ins = {name: widened(buffer).clone() for name, buffer in model.named_buffers()}
        for name, weight in model.named_parameters():
            stand_ins[name] = widened(weight).requires_grad_(weight.requires_grad)
        with ExitStack() as stack, torch.enable_grad():
            # The class is changed, since the user's function may hold a wrapper that we never saw.
            stack.enter_context(patch.object(DistributedDataParallel, "forward", _pass_on))
            stack.callback(saved_randomness(self.device))
            self._restore_randomness()
            # What `functional_call` uses. That would cover one forward pass, and not the user's function.
            stack.enter_context(_reparametrize_module(model, stand_ins, tie_weights=True))
            if "torch._dynamo" in sys.modules:  # compiled code calls no hooks
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if fp32:  # an autocast block may be inside the function, or inside `forward` as Accelerate's is
                stack.enter_context(torch.autocast(self.device.type, enabled=False))
                for module in model.modules():
                    if not isinstance(module, torch.jit.ScriptModule):
                        stack.enter_context(module.register_forward_pre_hook(end_autocast))
            yield repeat


def saved_randomness(device: torch.device) -> Callable[[], None]:
    """A function that restores the present state of every generator that dropout or noise may draw from."""
    python, numpy, host = random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()
    accelerator = None if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)

    def restore() -> None:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(host)
        if accelerator is not None:
            torch.get_device_module(device).set_rng_state(accelerator, device)

    return restore


def rows_of(marks: Tensor) -> list[int]:
    """The rows of a bool tensor that hold a True."""
    return marks.reshape(len(marks), -1).any(1).nonzero().flatten().tolist()


def named_tensors(value: object, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """The tensors of a batch, each with the key or the attribute that it is under."""
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from named_tensors(part, str(key))
    elif isinstance(value, tuple | list):
        for part in value:
            yield from named_tensors(part, name)
    elif hasattr(value, "__dict__") and not isinstance(value, torch.nn.Module):
        yield from ((key, part) for key, part in vars(value).items() if isinstance(part, Tensor))


def _repacked(value: Any, change: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> Any:
    """The same tensors in new containers, since a loss function may pop its labels from the batch."""
    if isinstance(value, Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_repacked(part, change) for part in value)
    if isinstance(value, MutableMapping):
        parts = {key: _repacked(part, change) for key, part in value.items()}
        value = copy.copy(value)
        for key, part in parts.items():
            value[key] = part
    return value


def _pass_on(wrapper: DistributedDataParallel, *args: Any, **kwargs: Any) -> Any:
    """A `forward` for DistributedDataParallel that does not wait for the other ranks."""
    if wrapper.device_ids:
        args, kwargs = _repacked((args, kwargs), lambda tensor: tensor.to(wrapper.device))
    return wrapper.module(*args, **kwargs)
