"""The lines that `corpusscore loss` prints, in our own format and in those of Marian and OpenNMT."""

import numpy as np

from corpusscore.model.encoded import Tokenizer
from corpusscore.scoring.pairs import PairScores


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
