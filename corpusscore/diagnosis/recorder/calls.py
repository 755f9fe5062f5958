"""A call of the user's loss function, kept so that it can be made again."""

import copy
import random
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class RandomState:
    """Every generator that dropout, layer drop or noise may draw from."""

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
    function: Callable[..., Any]
    args: tuple
    kwargs: dict[str, Any]
    random_state: RandomState
    autocast: torch.dtype | None
    # Filled in as the step goes on.
    samples: int = 0
    loss: Tensor | None = None  # detached, in the shape that the function gave it
    upstream: Tensor | None = (
        None  # the gradient that reached the loss: reduction, accumulation and loss scale
    )

    @classmethod
    def before(cls, function: Callable[..., Any], args: tuple, kwargs: dict, device: torch.device) -> Self:
        autocast = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None
        return cls(function, repacked(args), repacked(kwargs), RandomState.now(device), autocast)

    @property
    def holds_its_batch(self) -> bool:
        """A function without arguments reads the loop's variables, and those move on to the next batch."""
        return bool(self.args or self.kwargs)

    def follow(self, loss: Tensor) -> None:
        self.loss = loss.detach().clone()
        if loss.requires_grad:
            loss.register_hook(self._keep_upstream)

    def _keep_upstream(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            self.upstream = gradient.detach().clone()

    @contextmanager
    def same_randomness(self) -> Iterator[None]:
        present = RandomState.now(self.random_state.device)
        try:
            self.random_state.restore()
            yield
        finally:
            present.restore()


def repacked(value: Any, change: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> Any:
    """The same tensors in new containers, since a loss function may pop its labels from the batch."""
    if isinstance(value, Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(repacked(part, change) for part in value)
    if isinstance(value, MutableMapping):
        parts = {key: repacked(part, change) for key, part in value.items()}
        value = copy.copy(value)
        for key, part in parts.items():
            value[key] = part
    return value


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
