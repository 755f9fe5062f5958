"""A recorded call of the user's loss function, and a way to repeat it without touching their training."""

import copy
import random
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from corpusscore.debug.diagnosis.tracing import PRECISION_OF_DTYPE

Result = TypeVar("Result")


@dataclass(frozen=True)
class _RandomState:
    """The state of every generator that dropout, layer drop or noise may draw from."""

    device: torch.device
    python: tuple
    numpy: Any
    host: Tensor
    accelerator: Tensor | None

    @classmethod
    def now(cls, device: torch.device) -> Self:
        accelerator = None if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
        return cls(
            device, random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state(), accelerator
        )

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.host)
        if self.accelerator is not None:
            torch.get_device_module(self.device).set_rng_state(self.accelerator, self.device)


@dataclass
class Call:
    """One call of the loss function, with all that is needed to repeat it exactly."""

    function: Callable[..., Any]
    args: tuple
    kwargs: dict[str, Any]
    random_state: _RandomState
    autocast: torch.dtype | None
    # Filled in as the step goes on.
    samples: int = 0
    lengths: list[int] | None = None  # of the samples, if they lie end to end in one row
    loss: Tensor | None = None  # detached, in the shape that the function gave it
    # The gradient that reached the loss, which holds the reduction, the accumulation and the loss scale.
    upstream: Tensor | None = None

    @classmethod
    def before(cls, function: Callable[..., Any], args: tuple, kwargs: dict, device: torch.device) -> Self:
        """The record of a call that is about to be made."""
        autocast = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None
        return cls(function, _repacked(args), _repacked(kwargs), _RandomState.now(device), autocast)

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

    @contextmanager
    def same_randomness(self) -> Iterator[None]:
        with keeping_randomness(self.random_state.device):
            self.random_state.restore()
            yield

    def tensor(self, name: str) -> Tensor | None:
        """The batch's tensor of this name."""
        return dict(named_tensors((self.args, self.kwargs))).get(name)


@contextmanager
def keeping_randomness(device: torch.device | None = None) -> Iterator[None]:
    """A block that leaves every generator as it was."""
    present = _RandomState.now(device or torch.device("cpu"))
    try:
        yield
    finally:
        present.restore()


def run_isolated(
    model: nn.Module, call: Call, fp32: bool, work: Callable[[Callable[[], Any]], Result]
) -> Result:
    """Run `work`, which is given a function that repeats `call`, at its own precision or in fp32.

    Meanwhile the model has stand-ins for its parameters and copies of its buffers. So no gradient, hook or
    running statistic of the user's is touched, and neither is the random state.
    """

    def widened(tensor: Tensor) -> Tensor:
        return tensor.detach().float() if fp32 and tensor.dtype in PRECISION_OF_DTYPE else tensor.detach()

    device_type = call.random_state.device.type

    def repeat() -> Any:
        with torch.autocast(device_type, call.autocast, enabled=call.autocast is not None and not fp32):
            return call.function(*_repacked(call.args, widened), **_repacked(call.kwargs, widened))

    holder = _Holder(model, lambda: work(repeat))
    stand_ins = {
        name: widened(old).requires_grad_(old.requires_grad) for name, old in holder.named_parameters()
    }
    stand_ins |= {name: widened(buffer).clone() for name, buffer in holder.named_buffers()}
    with ExitStack() as stack:
        for context in (call.same_randomness(), _no_collectives(), torch.enable_grad()):
            stack.enter_context(context)
        if "torch._dynamo" in sys.modules:  # compiled code calls no hooks
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if fp32:
            stack.enter_context(_no_autocast(model, device_type))
        return torch.func.functional_call(holder, stand_ins)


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


class _Holder(nn.Module):
    """A module that lets `functional_call` cover any code that uses the model, its backward pass included."""

    def __init__(self, model: nn.Module, work: Callable[[], Any]) -> None:
        super().__init__()
        self.model, self.work = model, work

    def forward(self) -> Any:
        return self.work()


@contextmanager
def _no_autocast(model: nn.Module, device_type: str) -> Iterator[None]:
    """Undo an autocast block that is inside the user's function, or inside `forward` as Accelerate's is."""

    def switch_off(module: nn.Module, args: tuple) -> None:
        torch.set_autocast_enabled(device_type, False)

    with ExitStack() as hooks:
        hooks.enter_context(torch.autocast(device_type, enabled=False))
        for module in model.modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(switch_off))
        yield


@contextmanager
def _no_collectives() -> Iterator[None]:
    """Let DistributedDataParallel only pass calls on. Otherwise it would wait for the other ranks.

    The class is changed, not an instance, since the user's function may hold a wrapper that we never saw.
    """

    def pass_on(wrapper: DistributedDataParallel, *args: Any, **kwargs: Any) -> Any:
        if wrapper.device_ids:
            args, kwargs = _repacked((args, kwargs), lambda tensor: tensor.to(wrapper.device))
        return wrapper.module(*args, **kwargs)

    original = DistributedDataParallel.forward
    DistributedDataParallel.forward = pass_on  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        DistributedDataParallel.forward = original  # type: ignore[method-assign]
