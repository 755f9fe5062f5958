"""Run the user's loss function again without a trace on their training."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from corpusscore.diagnosis.recorder.calls import Call, repacked
from corpusscore.diagnosis.tracing import PRECISION_OF_DTYPE

Result = TypeVar("Result")


def isolated(model: nn.Module, call: Call, fp32: bool, work: Callable[[Callable[[], Any]], Result]) -> Result:
    """Run `work`, which is given a function that repeats `call`, at its own precision or in fp32.

    Meanwhile the model has stand-ins for its parameters and copies of its buffers. So no gradient, hook or
    running statistic of the user's is touched, and neither is the random state.
    """

    def widened(tensor: Tensor) -> Tensor:
        return tensor.detach().float() if fp32 and tensor.dtype in PRECISION_OF_DTYPE else tensor.detach()

    device_type = call.random_state.device.type

    def repeat() -> Any:
        with torch.autocast(device_type, call.autocast, enabled=call.autocast is not None and not fp32):
            return call.function(*repacked(call.args, widened), **repacked(call.kwargs, widened))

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


class _Holder(nn.Module):
    """Lets `functional_call` cover any code that uses the model, its backward pass included."""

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
            args, kwargs = repacked((args, kwargs), lambda tensor: tensor.to(wrapper.device))
        return wrapper.module(*args, **kwargs)

    original = DistributedDataParallel.forward
    DistributedDataParallel.forward = pass_on  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        DistributedDataParallel.forward = original  # type: ignore[method-assign]
