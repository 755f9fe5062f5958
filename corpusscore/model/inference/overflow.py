"""Move a model that overflows fp16 on most pairs to a precision that holds it, so none is scored twice."""

import numpy as np

from corpusscore.findings import Finding
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference.engine import Engine

# Pairs tried before the rest. So many misjudge only a model that overflows on about half.
TRIED_PAIRS = 24
# Fewer pairs than this say more of themselves than of the model.
MIN_PAIRS = 16


def avoid_overflow(engine: Engine, encoded: Encoded) -> Finding | None:
    """Try a few of these pairs, spread evenly, and `leave_fp16` if most of them overflow."""
    if engine.hardware.precision != "fp16" or len(encoded) < MIN_PAIRS:
        return None
    few = encoded.select(np.unique(np.linspace(0, len(encoded) - 1, TRIED_PAIRS).astype(int)))
    return leave_fp16(engine, len(few), int(engine.losses(few).overflow.sum()))


def leave_fp16(engine: Engine, pairs: int, overflow: int) -> Finding | None:
    """Move the engine if these counts blame the model, and return the finding that says so.

    bf16 has the range of fp32, so it serves wherever it is native.
    """
    if engine.hardware.precision != "fp16" or pairs < MIN_PAIRS or 2 * overflow <= pairs:
        return None
    engine.use_precision("bf16" if engine.hardware.has_bf16 else "fp32")
    precision = engine.hardware.precision
    message = (
        f"The model overflows in fp16 on {overflow:,} of {pairs:,} pairs tried, so the fault is the model's "
        f"and not the data's. Scoring moved to {precision}, which holds it."
    )
    details = {"pairs": pairs, "nonfinite": overflow, "overflow": overflow, "precision": precision}
    return Finding("model_overflow", message, details)
