"""From what is known of a long record's pieces to its verdict, its losses and its words' scores."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.align.piece_path import Integers
from corpusscore.align.pieces import Pieces
from corpusscore.rank.fault_weights import DETAILS
from corpusscore.rank.signals.losses import dual_cross_entropy
from corpusscore.rank.verdicts import MAX_EVIDENCE, STATUS_EVIDENCE, Verdicts, give_verdicts
from corpusscore.reasons import INFORMING, OMISSION, SCORED
from corpusscore.run_files import SIDES
from corpusscore.text.ragged import starts_of
from corpusscore.text.words import split_words

# Among aligned neighbours, a sentence is likelier to be sound than a lone pair is, by these log odds.
IN_CONTEXT = 0.3
# However sure the fault, a text that is mostly sound ranks below one that is not. Its evidence stays under
# the first of these, plus the second times the square of the share of it that is bad.
MOST_FOR_A_SPECK, MOST_FOR_THE_REST = 0.8, 7.0
# Each exchange of a chat counts as a pair would. Beyond so many, they share the odds of that many.
FULL_EXCHANGES = 6


def as_lone_pairs(pieces: Pieces, judged: Verdicts, guards_only: bool) -> Verdicts:
    """Each piece's verdict if it were a pair, from the last rows. An omission's is its margin."""
    evidence, reasons = judged.evidence[-len(pieces.rows) :].copy(), judged.reasons[-len(pieces.rows) :]
    for at in np.flatnonzero(~pieces.has_text.all(axis=1)).tolist():
        evidence[at], reasons[at] = min(pieces.margins[at], 0 if guards_only else MAX_EVIDENCE), [OMISSION]
    return Verdicts(evidence, reasons)


def fold_verdicts(
    pieces: Pieces, alone: Verdicts, faults: NDArray[np.uint32]
) -> tuple[Verdicts, NDArray[np.bool_]]:
    """The verdict on each record, in which as a whole the guards found these faults, and the pieces at fault.

    A text is no likelier to be noise for being long, so its odds are the mean of those of its pieces.
    """
    _, firsts, owners, counts = np.unique(pieces.rows, True, True, True)
    _, begins, exchanges, sizes = np.unique(pieces.rows << 32 | pieces.exchanges, True, True, True)
    turns = np.bincount(owners[begins])[owners[begins]]
    bars = np.log(sizes) + IN_CONTEXT * (sizes > 1) + np.log(np.maximum(turns / FULL_EXCHANGES, 1))
    # A piece without a loss leaves its record without one, however long that is.
    shares = alone.evidence - bars[exchanges] * (alone.evidence <= MAX_EVIDENCE)
    own, lengths = np.logaddexp.reduceat(shares, begins), np.diff(pieces.spans).sum(axis=(1, 2))
    bad = np.add.reduceat(lengths * alone.score, begins) / np.add.reduceat(lengths, begins)
    most = MOST_FOR_A_SPECK + MOST_FOR_THE_REST * bad**2
    own = np.where((sizes > 1) & (own > 0) & (own <= MAX_EVIDENCE), most * np.tanh(own / most), own)
    own = np.maximum.reduceat(own, exchanges[firsts])
    least = np.where(own >= 0, np.minimum(np.maximum.reduceat(shares, firsts), 0), np.inf)
    at_fault, no = shares >= least[owners], np.zeros(len(own), bool)
    guarded = give_verdicts(np.full((len(own), 1), -np.inf), faults, np.full(len(own), SCORED), no, no)
    reasons = []
    for first, count, found in zip(firsts.tolist(), counts.tolist(), guarded.reasons, strict=True):
        faulty = sorted(first + np.flatnonzero(at_fault[first : first + count]), key=lambda at: -shares[at])
        named = [*found, *(reason for at in faulty for reason in alone.reasons[at])]
        reasons.append(
            sorted(dict.fromkeys(named), key=lambda each: (each not in STATUS_EVIDENCE, each in DETAILS))
        )
        if flagging := set(found) - INFORMING:
            at_fault[first : first + count] |= [
                bool(flagging & {*each}) for each in alone.reasons[first : first + count]
            ]
    return Verdicts(np.logaddexp(own, guarded.evidence).astype(np.float32), reasons), at_fault


def total_losses(judged: pa.Table, pieces: Pieces, firsts: Integers) -> dict[str, np.ndarray]:
    """The model's columns of each record, from the rows of its pieces, which begin at `firsts`."""
    totals = {"nonfinite": np.logical_or.reduceat(judged["nonfinite"].to_numpy(), firsts)}
    for side, name, has_text in zip(SIDES, ("reverse_loss", "loss"), pieces.has_text.T, strict=True):
        tokens = judged[f"{side}_tokens"].to_numpy() * has_text
        totals[f"{side}_tokens"] = np.add.reduceat(tokens, firsts)
        if name in judged.column_names:
            summed = np.add.reduceat(judged[name].to_numpy().astype(np.float64) * tokens, firsts)
            totals[name] = summed / np.maximum(totals[f"{side}_tokens"], 1)
    totals["loss_sum"] = totals["loss"] * totals["target_tokens"]
    if "reverse_loss" in totals:
        totals["dual_cross_entropy"] = dual_cross_entropy(totals["loss"], totals["reverse_loss"])
    return totals


def joined_tokens(
    tokens: pa.Table, side: str, owners: Integers, starts: Integers, texts: list[str]
) -> dict[str, pa.Array]:
    """One side's token columns for these texts, from the rows of pieces that begin at `starts` in them."""
    ends, losses, scores = (tokens[f"{side}_{name}"] for name in ("ends", "losses", "words"))
    of_token, of_word = (pc.list_parent_indices(each).to_numpy() for each in (ends, scores))
    bounds = starts_of(np.bincount(owners[of_token], minlength=len(texts)))
    words = split_words(texts)
    places = np.repeat(np.arange(len(texts)) << 32, np.diff(words.starts)) + words.spans[:, 0]
    moves = np.searchsorted(places, owners << 32 | starts) - np.searchsorted(of_word, np.arange(len(starts)))
    # What parts two exchanges is in no piece, and scores 0.
    by_word = np.zeros(len(places), np.float32)
    by_word[np.arange(len(of_word)) + moves[of_word]] = pc.list_flatten(scores).to_numpy()
    return {
        f"{side}_ends": lists((pc.list_flatten(ends).to_numpy() + starts[of_token]).astype(np.int32), bounds),
        f"{side}_losses": lists(pc.list_flatten(losses).to_numpy(), bounds),
        f"{side}_words": lists(by_word, words.starts),
    }


def lists(values: pa.Array | np.ndarray, starts: Integers) -> pa.Array:
    """These rows as a column, with null for an empty one."""
    return pa.ListArray.from_arrays(starts.astype(np.int32), values, mask=pa.array(np.diff(starts) == 0))
