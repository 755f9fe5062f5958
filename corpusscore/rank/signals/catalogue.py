"""Every signal: its column, its unit, which way is bad, and how the combiner reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from corpusscore.text.ragged import Floats

# Signals by name, each with a value for every pair. NaN means that it was not measured.
Columns = dict[str, Floats]

Suspect = Literal["higher", "lower", "either"]
# Signals of one group exist or are missing together. Those of "words" follow from the words' scores. They
# mean the same in any corpus and have no norms, so that new weights suit a model that is already stored.
Group = Literal["text", "forward", "reverse", "encoder", "words"]


@dataclass(frozen=True)
class Signal:
    """One column of the table."""

    meaning: str
    unit: str
    suspect: Suspect  # which values are suspect
    min_spread: float  # differences this small mean nothing, however uniform the corpus is
    # The value means the same in any language and model, so the combiner reads it beside its z-score.
    absolute: bool = False
    # Unrelated sentences get about 0, so the corpus's usual value shows how far the signal can be trusted.
    anchored: bool = False
    signed: bool = False  # exchanging the sides changes its sign
    mirror: str | None = None  # the signal that it becomes when the sides are exchanged
    group: Group = "text"

    def suspicion(self, z: np.ndarray) -> np.ndarray:
        """How far z-scores lie out on the suspect side."""
        return {"higher": z, "lower": -z, "either": np.abs(z)}[self.suspect]


# A line for each signal reads as the table that this is.
# ruff: noqa: E501
# fmt: off
_OF_PAIR = {
    "length": Signal("the mean length of the sides", "log characters", "either", 0.2, absolute=True),
    "shortest_side": Signal("the length of the shorter side", "log words", "either", 0.2, absolute=True),
    "length_ratio": Signal("the target's length against the source's", "log ratio of characters", "either", 0.05, signed=True),
    "word_ratio": Signal("the target's words against the source's", "log ratio of words", "either", 0.08, signed=True),
    "sentence_ratio": Signal("the target's sentences against the source's", "log ratio", "either", 0.3, signed=True),
    "overlap": Signal("the character trigrams that both sides have", "share", "either", 0.04, absolute=True),
    "copied_words": Signal("the lower-case words that both sides have", "share", "higher", 0.08, absolute=True),
    "copied_names": Signal("the capitalised words that both sides have", "share", "either", 0.2, absolute=True),
    "number_mismatch": Signal("the runs of digits that only one side has", "share", "higher", 0.3, absolute=True),
    "number_conflict": Signal("the numbers whose value only one side has", "share", "higher", 0.3, absolute=True),
    "punctuation_mismatch": Signal("the punctuation that only one side has", "share", "higher", 0.15, absolute=True),
    "repeat_mismatch": Signal("the words that one side repeats, against those that the other does", "log ratio", "higher", 0.15, absolute=True),
    "opening_mismatch": Signal("whether the sides begin differently, in case or mark", "0 or 1", "higher", 0.2),
    "closing_mismatch": Signal("whether the sides end with different marks", "0 or 1", "higher", 0.2),
}

_OF_SIDE = {
    "lexicon": Signal("how well the other side's words explain the {side}'s", "nats a word", "lower", 0.15, absolute=True, anchored=True),
    "coverage": Signal("the {side}'s words that find a translation, against how often they usually do", "ratio", "lower", 0.06, absolute=True),
    "gap": Signal("the longest stretch of the {side} without a translation", "well-known words", "higher", 0.1, absolute=True),
    "balance": Signal("how far the translated words lean to the {side}'s end", "share of its length", "either", 0.015, absolute=True),
    "disorder": Signal("how far the {side}'s words stand from their translations", "share of its length", "higher", 0.02),
    "familiarity": Signal("how often the {side}'s words find a translation in other pairs", "share", "lower", 0.04, absolute=True),
    "strays": Signal("the {side}'s names and numbers without a partner", "share", "higher", 0.12, absolute=True),
    "subword_lexicon": Signal("how well the other side's subwords explain the {side}'s", "nats a subword", "lower", 0.15, absolute=True, anchored=True),
    "subword_coverage": Signal("the {side}'s subwords that find a translation, against how often they usually do", "ratio", "lower", 0.06, absolute=True),
    "subword_gap": Signal("the longest stretch of the {side}'s subwords without a translation", "well-known subwords", "higher", 0.1, absolute=True),
    "spelling": Signal("how strange the {side}'s letters are for its side", "nats a letter", "higher", 0.08),
    "language": Signal("how much better the {side}'s letters fit its own side than the other", "nats a letter", "lower", 0.15, anchored=True),
    "borrowing": Signal("the stretch of the {side} that best fits the other side's language", "nats a letter", "higher", 0.04, absolute=True),
    "rarity": Signal("how rare the {side}'s words are", "nats a word", "either", 0.2),
    "fluency": Signal("how well the {side}'s words follow each other", "nats a word", "lower", 0.08, anchored=True),
    "grammar": Signal("how well the endings of the {side}'s words follow each other", "nats a word", "lower", 0.08, anchored=True),
    "break": Signal("the stretch of the {side} whose words follow each other worst", "nats", "higher", 0.4),
    "opening": Signal("how well the {side}'s first word suits a beginning", "nats", "lower", 0.8),
    "closing": Signal("how surprising it is that the {side} ends where it does", "nats", "higher", 0.8),
    "letters": Signal("the letters among the {side}'s characters", "share", "lower", 0.02, absolute=True),
    "upper_case": Signal("the capitals among the {side}'s characters", "share", "higher", 0.02, absolute=True),
    "capitalised": Signal("the capitalised words of the {side}", "share", "higher", 0.06, absolute=True),
    "digits": Signal("the numbers among the {side}'s words", "share", "higher", 0.05, absolute=True),
}

_OF_DIRECTION = {
    "loss": Signal("the model's loss on the {side}", "nats a token", "higher", 0.1),
    "contrast": Signal("the loss on the {side} that the model saves by seeing the other side", "nats a token", "lower", 0.05, anchored=True),
    "tail_contrast": Signal("the loss saved on the last third of the {side}", "nats a token", "lower", 0.05),
    "contrast_gap": Signal("the stretch of the {side} where seeing the other side does most harm", "nats", "higher", 0.3),
    "end_loss": Signal("the model's loss on the {side}'s end token", "nats", "higher", 0.6),
}

_SIMILARITY = Signal("how alike the sentence encoder finds the sides", "cosine, with unrelated sentences at 0", "lower", 0.04, absolute=True, anchored=True, group="encoder")
_OF_MATCHES = {
    "match": Signal("how well the encoder matches the {side}'s words", "cosine, with unrelated sentences at 0", "lower", 0.04),
    "worst_match": Signal("the same for the four words of the {side} that it matches worst", "cosine, with unrelated sentences at 0", "lower", 0.04),
    "late_match": Signal("how well its last layer matches the {side}'s words", "cosine, with unrelated sentences at 0", "lower", 0.04),
}
_OF_WORDS = {
    "unmatched": Signal("the {side}'s words that the other side has nothing for", "share", "higher", 0.02, absolute=True),
    "unmatched_stretch": Signal("the longest stretch of such words in the {side}", "words", "higher", 0.15, absolute=True),
    "unmatched_names": Signal("the names and numbers among them", "words", "higher", 0.08, absolute=True),
}
# fmt: on


def _both_ways(
    signals: dict[str, Signal], prefixes: tuple[str, str], groups: tuple[Group, Group]
) -> dict[str, Signal]:
    return {
        prefixes[number] + name: replace(
            signal,
            meaning=signal.meaning.format(side=side),
            mirror=prefixes[1 - number] + name,
            group=groups[number],
        )
        for name, signal in signals.items()
        for number, side in enumerate(("source", "target"))
    }


SIGNALS = {
    **_both_ways(_OF_DIRECTION, ("reverse_", ""), ("reverse", "forward")),
    "similarity": _SIMILARITY,
    **_OF_PAIR,
    **_both_ways(_OF_SIDE, ("source_", "target_"), ("text", "text")),
    **_both_ways(_OF_WORDS, ("source_", "target_"), ("words", "words")),
    **_both_ways(_OF_MATCHES, ("source_", "target_"), ("encoder", "encoder")),
}
MODEL_SIGNALS = [name for name, signal in SIGNALS.items() if signal.group in ("forward", "reverse")]


def scatter(columns: Columns, rows: Sequence[int], pairs: int) -> Columns:
    """Columns of `pairs` values each, with these values in `rows` and NaN elsewhere."""
    whole = {name: np.full(pairs, np.nan, np.float32) for name in columns}
    places = np.asarray(rows, np.int64)
    for name, values in columns.items():
        whole[name][places] = values
    return whole
