"""What the scored pairs say against the model. No torch."""

import numpy as np

from corpusscore.findings import Finding
from corpusscore.model.encoded import Encoded, Tokenizer
from corpusscore.text.display import counted

# A target is unreadable if this share of its tokens is <unk>. A few such pairs say more of the data than of
# the model.
UNREADABLE_SHARE = 0.2
MAX_UNREADABLE_PAIRS_SHARE = 0.05


def stock_findings(cause: str | None) -> list[Finding]:
    """A finding if stock operations stood in for the Triton kernels."""
    message = f"PyTorch's stock operations scored the pairs, which is slower, because {cause}."
    return [Finding("stock_operations", message)] if cause else []


def clamp_findings(clamped: bool) -> list[Finding]:
    """A finding if pairs overflow where transformers would hide that."""
    message = (
        "The model overflows fp16 where transformers clamps its states, so a trainer in fp16 can show a "
        "plausible loss that is wrong. corpusscore took the clamp out, and counts those pairs as overflowing."
    )
    return [Finding("clamped_overflow", message)] if clamped else []


def nonfinite_findings(pairs: int, nonfinite: int, overflow: int, precision: str) -> list[Finding]:
    """A finding against the model if most of the `pairs` were `nonfinite`, which includes `overflow`."""
    if 2 * nonfinite <= pairs:
        return []
    details = {"pairs": pairs, "nonfinite": nonfinite, "overflow": overflow}
    if 2 * overflow >= nonfinite:
        remedy = "--precision bf16 or fp32" if precision == "fp16" else "--precision fp32"
        message = (
            f"The model overflows in {precision} on {overflow:,} of {pairs:,} pairs, so the fault is the "
            f"model's and not the data's. They were scored again in fp32, which {remedy} would save."
        )
        return [Finding("model_overflow", message, details)]
    message = (
        f"The model's logits are NaN or infinite for {nonfinite - overflow:,} of {pairs:,} pairs, even in "
        "fp32, so the fault is the model's and not the data's. Use another model, or an earlier checkpoint."
    )
    return [Finding("model_nonfinite", message, details)]


def count_unreadable(tokenizer: Tokenizer, encoded: Encoded) -> int:
    """The number of pairs with much of the target unknown to the tokenizer."""
    targets = encoded.target.trimmed(head=encoded.target_prefix)
    ids = np.flatnonzero(np.bincount(targets.values))
    unknown = ids[[piece == "<unk>" for piece in tokenizer.target_pieces(ids.tolist())]]
    if not len(unknown):
        return 0
    counts = np.add.reduceat(np.isin(targets.values, unknown), targets.starts[:-1], dtype=np.int64)
    return int((counts >= UNREADABLE_SHARE * encoded.target_tokens).sum())


def unreadable_findings(pairs: int, unreadable: int) -> list[Finding]:
    """A finding against the model if more than a few of the `pairs` were `unreadable`."""
    if unreadable <= MAX_UNREADABLE_PAIRS_SHARE * pairs:
        return []
    message = (
        f"In {unreadable:,} of {counted(pairs, 'pair')}, the model's tokenizer reads much of the target as "
        "<unk>. That is easy to predict, so their losses look better than they are. Use a model that knows "
        "the target's script."
    )
    return [Finding("unknown_script", message, {"pairs": pairs, "unreadable": unreadable})]
