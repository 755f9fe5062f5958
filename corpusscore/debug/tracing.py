"""A trace of a forward pass, module by module: how large its values get, and where they first go bad."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

FP16_LIMIT = torch.finfo(torch.float16).max
PRECISION_OF_DTYPE = {torch.float16: "fp16", torch.bfloat16: "bf16"}

# An embedding whose norm is so many times smaller or larger than the median was never trained, or is damaged.
UNTRAINED_FACTOR = 100.0

# Stands for a module's name when the model was handed a bad value.
INPUT = "the model's input"


class Trace:
    """The peaks of one forward pass, and the first module to give a non-finite value.

    A value that is made between modules, as a residual sum or an attention product is, belongs to the module
    that encloses them. So the first bad module is the one that made the value, not the next to receive it.
    """

    def __init__(self, *, allow_masks: bool = False) -> None:
        """With `allow_masks`, -inf may be a mask, and is bad only straight out of a module with weights."""
        self.allow_masks = allow_masks
        self.peaks: dict[str, float] = {}  # the largest magnitude, by module
        self.first_bad: str | None = None
        self.precision = "fp32"
        self._enclosing = [INPUT]

    @property
    def running(self) -> str:
        """The innermost module that is under way."""
        return self._enclosing[-1]

    @contextmanager
    def following(self, model: nn.Module) -> Iterator[None]:
        """Trace whatever `model` runs within the block."""
        with ExitStack() as hooks:
            for name, module in model.named_modules():
                if isinstance(module, torch.jit.ScriptModule):  # takes no hooks
                    continue
                name = name or type(model).__name__
                enter, leave = partial(self.on_enter, name), partial(self.on_leave, name)
                hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(leave))
            yield

    def on_enter(self, name: str, module: nn.Module, args: tuple, kwargs: dict) -> None:
        self.observe(self.running, first_float(args[:1]), computed=False)
        self._enclosing.append(name)

    def on_leave(self, name: str, module: nn.Module, args: tuple, output: object) -> None:
        self._enclosing.pop()
        self.observe(name, first_float(output), computed=has_weights(module))

    def on_nonfinite(self, name: str, bad: Tensor) -> None:
        """Note a module's non-finite values. `bad` is bool, in the shape of the values."""
        self.first_bad = self.first_bad or name

    def observe(self, name: str, values: Tensor | None, computed: bool) -> None:
        """Note values under a module's name. `computed` ones come straight out of a module with weights."""
        if values is None or not values.numel():
            return
        values = values.detach()
        self.precision = PRECISION_OF_DTYPE.get(values.dtype, self.precision)
        lowest, highest = torch.stack(values.aminmax()).tolist()
        peak = math.inf if math.isnan(highest) else max(-lowest, highest)
        self.peaks[name] = max(self.peaks.get(name, 0.0), peak)
        if peak < math.inf:
            return
        if computed or not self.allow_masks:
            self.on_nonfinite(name, ~values.isfinite())
        elif not highest < math.inf:
            self.on_nonfinite(name, ~(values < math.inf))


def first_float(value: object) -> Tensor | None:
    """A module's main result, however it is wrapped. What follows it is weights, masks and caches."""
    if isinstance(value, Tensor):
        return value if value.is_floating_point() else None
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return next((found for found in map(first_float, value) if found is not None), None)
    return None


def has_weights(module: nn.Module) -> bool:
    return next(module.parameters(recurse=False), None) is not None


def look_untrained(norms: Tensor) -> Tensor:
    """Which of these tokens' embeddings, given by their norms, are finite and far from the usual size."""
    usual = norms.nanmedian()
    return norms.isfinite() & ((norms * UNTRAINED_FACTOR < usual) | (norms > usual * UNTRAINED_FACTOR))
