"""Find the samples, and their padding, in the tensors of a model that we know nothing of."""

import torch
from torch import Tensor


class Layout:
    """Tells batch-first tensors from time-first ones. A square one is taken to be like the last clear one."""

    def __init__(self) -> None:
        self._time_first = False

    def by_sample(self, values: Tensor, samples: int, *, features: bool = False) -> Tensor | None:
        """`values` with the samples on axis 0, or None if no axis has them. The last may hold `features`."""
        leading = values.shape[: values.ndim - features]
        first, second = leading[:1] == (samples,), leading[1:2] == (samples,)
        if len(leading) != 2:
            return values if first else None
        if first != second:
            self._time_first = second
        if not (first or second):
            return None
        return values.transpose(0, 1) if self._time_first else values


def padding_of(name: str, values: Tensor, pad_id: int | None = None) -> Tensor | None:
    """The padded places of token ids or of a mask. Both are [samples, positions]."""
    if name.endswith("padding_mask"):  # PyTorch and fairseq mark the padding
        return values != 0
    if name.endswith("attention_mask"):  # Hugging Face marks the text
        return values == 0
    if values.dtype not in (torch.int32, torch.int64) or "mask" in name:
        return None
    pad_id = _filler(values) if pad_id is None else pad_id
    return None if pad_id is None else values == pad_id


def _filler(ids: Tensor) -> int | None:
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
