"""A trace of both passes that also tells the samples of a batch apart."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from corpusscore.diagnosis.recorder.calls import named_tensors
from corpusscore.diagnosis.recorder.layout import Layout, padding_of
from corpusscore.diagnosis.tracing import Trace, first_float

# A sample's exact gradient takes a [positions, positions] matrix. Beyond this it is estimated without one.
LONGEST_EXACT = 1024


class SampleTrace(Trace):
    """Samples do not mix inside a model, so a row of an activation or of its gradient is one sample's own."""

    def __init__(self, samples: int, layout: Layout, scale: float) -> None:
        super().__init__(masks_flow=True)
        self.samples, self.layout, self.scale = samples, layout, scale
        self.first_bad_outputs: set[int] = set()
        self.bad_outputs: set[int] = set()
        self.bad_gradients: set[int] = set()
        self.first_bad_gradient: str | None = None  # the module that the first bad gradient was arriving at
        self.energies: Tensor | None = None  # float64 [samples]: squared gradient norms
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
        for name, tensor in named_tensors(inputs):
            values = self.layout.by_sample(tensor, self.samples) if tensor.ndim == 2 else None
            padding = None if values is None else padding_of(name, values, pad_id)
            if padding is not None:
                self._paddings.append(padding.cpu())

    def entered(self, name: str, module: nn.Module, args: tuple, kwargs: dict) -> None:
        if isinstance(module, nn.Embedding):
            self.read_padding(args, module.padding_idx)
        self.read_padding({key: value for key, value in kwargs.items() if key.endswith("mask")})
        super().entered(name, module, args, kwargs)

    def left(self, name: str, module: nn.Module, args: tuple, output: object) -> None:
        super().left(name, module, args, output)
        result = first_float(output)
        if result is not None and result.requires_grad:
            trained = any(weight.requires_grad for weight in module.parameters(recurse=False))
            exact = trained and args and isinstance(module, nn.Linear | nn.Embedding)
            result.register_hook(partial(self._gradient, name, trained, args[0].detach() if exact else None))

    def found_bad(self, name: str, bad: Tensor) -> None:
        if not bad.ndim:  # the loss of a model that computes its own
            return
        super().found_bad(name, bad)
        bad_by_sample = self.layout.by_sample(bad, self.samples, features=True)
        if bad_by_sample is None:
            return
        self.bad_outputs |= rows_of(bad_by_sample)
        if self.first_bad_outputs:
            return
        self.first_bad_outputs = set(self.bad_outputs)
        if bad.ndim >= 3:
            self._first_bad_places = (
                bad_by_sample.any(-1).reshape(self.samples, -1, bad_by_sample.shape[-2]).any(1).cpu()
            )

    def _gradient(self, name: str, trained: bool, inputs: Tensor | None, gradient: Tensor | None) -> None:
        if gradient is None:
            return
        by_sample = self.layout.by_sample(gradient, self.samples, features=True)
        if not gradient.isfinite().all():
            self.first_bad_gradient = self.first_bad_gradient or name
            if by_sample is not None:
                self.bad_gradients |= rows_of(~by_sample.isfinite())
        if trained and by_sample is not None:
            if inputs is not None:
                inputs = self.layout.by_sample(inputs, self.samples, features=inputs.is_floating_point())
            energies = _energies(inputs, by_sample.float() / self.scale).cpu().double()
            energies = torch.where(energies.isnan(), math.inf, energies)
            self.energies = energies if self.energies is None else self.energies + energies


def rows_of(marks: Tensor) -> set[int]:
    """The rows of a bool tensor that hold a True."""
    return set(marks.reshape(len(marks), -1).any(1).nonzero().flatten().tolist())


def _energies(inputs: Tensor | None, gradient: Tensor) -> Tensor:
    """Each sample's squared gradient norm for one module's weights, without forming those gradients.

    For a linear layer it is the sum, over pairs of positions, of the product of their inputs times the
    product of their output gradients. An embedding's input is one-hot. Any other module is taken for a bias.
    """
    gradient = gradient.reshape(len(gradient), -1, gradient.shape[-1])
    samples, positions, _ = gradient.shape
    if inputs is None or positions > LONGEST_EXACT:
        return gradient.sum(1).square().sum(1)
    inputs = inputs.reshape(samples, positions, -1)
    overlap = inputs.float() @ inputs.float().mT if inputs.is_floating_point() else inputs == inputs.mT
    return (overlap * (gradient @ gradient.mT)).sum((1, 2)).clamp(min=0)
