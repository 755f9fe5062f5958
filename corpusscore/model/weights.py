"""A checkpoint's tensors, in whichever format they came: their names in our Transformer, and their faults."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from corpusscore.findings import Finding

TENSORS_NAMED, TOKENS_NAMED = 3, 5

# Each pattern and its replacement rewrite a part of one of our tensor names, in this order.
Renaming = Sequence[tuple[str, str]]


def stored_name(ours: str, renaming: Renaming) -> str:
    for pattern, replacement in renaming:
        ours = re.sub(pattern, replacement, ours)
    return ours


def require_unquantised(name: str, tensor: Tensor) -> None:
    if not tensor.is_floating_point() or tensor.element_size() < 2:
        raise ValueError(f"the tensor {name} is quantised, to {tensor.dtype}")


def weight_findings(
    weights: Mapping[str, Tensor], tokens: Mapping[str, list[str]] = {}
) -> tuple[Finding, ...]:
    """A finding that names the tensors that hold NaN or an infinity, if any do.

    `tokens` has the token of each row of some tensors. The broken ones are named, unless that is all of them.
    """
    broken = [name for name, tensor in weights.items() if not _is_finite(tensor)]
    if not broken:
        return ()
    named = [f"{name} ({_extent(weights[name])})" for name in broken[:TENSORS_NAMED]]
    more = f" and {len(broken) - len(named):,} more tensors" if len(broken) > len(named) else ""
    message = (
        f"The model's weights hold NaN or infinite values in {', '.join(named)}{more}. "
        "Pairs that these reach are nonfinite through no fault of their own."
    )
    details: dict[str, Any] = {"tensors": broken}
    rows = {name: _broken_rows(weights[name]) for name in tokens if name in broken}
    if own := [
        tokens[name][row] for name in rows if len(rows[name]) < len(tokens[name]) for row in rows[name]
    ]:
        more = f" and {len(own) - TOKENS_NAMED:,} more" if len(own) > TOKENS_NAMED else ""
        message += f" Tokens with a broken embedding: {', '.join(map(repr, own[:TOKENS_NAMED]))}{more}."
        details["tokens"] = own
    return (Finding("nonfinite_weights", message, details),)


def _is_finite(tensor: Tensor) -> bool:
    if not tensor.is_floating_point() or not tensor.numel():
        return True
    return all(extreme.isfinite() for extreme in tensor.aminmax())


def _broken_rows(tensor: Tensor) -> list[int]:
    return (~tensor.isfinite()).reshape(len(tensor), -1).any(1).nonzero()[:, 0].tolist()


def _extent(tensor: Tensor) -> str:
    """How many of the tensor's values are not finite, and their row if they share one."""
    count = f"{int((~tensor.isfinite()).sum()):,} of {tensor.numel():,}"
    rows = _broken_rows(tensor) if tensor.ndim and len(tensor) > 1 else []
    return f"{count}, in row {rows[0]}" if len(rows) == 1 else count
