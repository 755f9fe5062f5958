"""The lines that `corpusscore loss` prints, in our own format and in those of Marian and OpenNMT."""

from collections.abc import Mapping

import numpy as np

from corpusscore.model.encoded import Tokenizer
from corpusscore.reasons import SCORED
from corpusscore.scoring.pairs import PairScores
from corpusscore.text import counted


def loss_lines(scores: PairScores, style: str, per_token: bool, tokenizer: Tokenizer) -> list[str]:
    """One for each pair, without its line end."""
    numbers = {"mean": scores.loss, "marian": -scores.loss_sum, "opennmt": scores.loss_sum}[style]
    lines = [f"{number:.6f}" for number in numbers.tolist()]
    if per_token or style == "opennmt":
        for place in np.flatnonzero(scores.scored[scores.rows]).tolist():
            lines[scores.rows[place]] += _details(scores, place, style, per_token, tokenizer)
    return lines


def _details(scores: PairScores, place: int, style: str, per_token: bool, tokenizer: Tokenizer) -> str:
    losses = scores.losses[place].tolist()
    if style == "marian":
        return " ||| WordScores= " + " ".join(f"{-loss:.5f}" for loss in losses)
    numbers = " ".join(f"{loss:.6f}" for loss in losses)
    if style == "mean":
        return f"\t{numbers}"
    pieces = tokenizer.target_pieces(scores.encoded.target[place][scores.encoded.prefix : -1].tolist())
    # A piece that holds white space would add a token, or a line.
    words = " ".join("".join("▁" if letter.isspace() else letter for letter in piece) for piece in pieces)
    return f" ||| {words} ||| {numbers}" if per_token else f" ||| {words}"


def closing_note(counts: Mapping[str, int]) -> str:
    """`counts` is that of a `LossStream`. A nan on standard output does not say why, so this does."""
    failed = {
        status: count for status, count in counts.items() if status not in (SCORED, "overflow") and count
    }
    note = f"Scored {counted(counts.get(SCORED, 0), 'pair')}."
    if overflow := counts.get("overflow"):
        note += f" {overflow:,} overflowed, and got the loss in fp32."
    if failed:
        reasons = ", ".join(f"{count:,} {status}" for status, count in sorted(failed.items()))
        note += f" Printed nan for {sum(failed.values()):,} more: {reasons}."
    return note
