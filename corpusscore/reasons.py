"""The names that users see for what is wrong with a pair, and the guard faults behind them."""

from enum import IntFlag, auto
from typing import NamedTuple

# The status of a pair that has a loss. Any other status is the reason why it has none.
SCORED = "scored"
UNJUDGED = "unjudged"
OMISSION = "omission"

# Each reason with its meaning. Names are only ever added.
REASONS = {
    "empty": "a side has no visible text",
    "too_long": "a side is over the length limit",
    "undecodable": "the bytes are not text in the file's encoding",
    "malformed": "the row does not hold a source and a target",
    "nonfinite": "the model's logits are NaN or infinite, even in fp32",
    "misaligned": "the sides do not say the same thing",
    "shifted": "the sides are out of step in this stretch",
    "untranslated": "one side, or a stretch of it, is a copy of the other",
    "wrong_language": "a side is not in its language",
    "swapped": "source and target have changed places",
    "length": "a side is cut short or overlong",
    OMISSION: "one side lacks a sentence that the other has",
    "learnt": "by its signals it is like the pairs that you dropped",
    "garbled": "shuffled words, a broken encoding or runaway repetition",
    "numbers": "the numbers differ between the sides",
    "markup": "the tags differ, or markup or escapes are left in a side",
    "test_overlap": "the record holds a sentence of a test set",
    "control_characters": "holds a control or line-separator character",
    "duplicate": "repeats an earlier pair",
    "unknown_tokens": "a side is mostly unknown to the tokenizer given to check",
    "beyond_vocabulary": "holds a token id beyond the vocabulary size given to check",
    "overflow": "overflows at reduced precision, and is finite in fp32",
    "placeholders": "the placeholders differ",
    "address": "a URL or an e-mail address differs",
    "non_linguistic": "neither side holds any language",
    "decoration": "a dash, bullet, number or emoji at the edge of one side only",
    "template": "has the wording of many others, but for digits and names",
    "chatter": "a model's preamble, note or refusal around the translation",
    UNJUDGED: "a record that is no translation pair: a negative example, another task or mixed languages",
}

# These say nothing against a translation, so they never flag a pair.
INFORMING = frozenset({"control_characters", "decoration", "duplicate", "overflow", "template", UNJUDGED})


class Fault(IntFlag):
    """What the guards can find in a pair. A corpus's faults are one uint32 array of these bits.

    Only the release that stored them reads them, so their values may change between releases.
    """

    UNDECODABLE = auto()
    MALFORMED = auto()
    TOO_LONG = auto()
    EMPTY = auto()
    SHIFTED = auto()
    TEST_OVERLAP = auto()
    COPIED = auto()
    MOJIBAKE = auto()
    REPETITION = auto()
    NUMBERS = auto()
    PLACEHOLDERS = auto()
    MARKUP = auto()
    CONTROL = auto()
    LINE_SEPARATOR = auto()
    DUPLICATE = auto()
    NEAR_DUPLICATE = auto()
    # Only `check` finds these, with the user's own tokenizer.
    NO_TOKENS = auto()
    TOO_MANY_TOKENS = auto()
    UNKNOWN_TOKENS = auto()
    BEYOND_VOCABULARY = auto()
    ADDRESS = auto()
    NON_LINGUISTIC = auto()
    DECORATION = auto()
    ILL_FORMED = auto()
    # These rest on what is usual in the corpus.
    COPIED_WORDS = auto()
    OTHER_LANGUAGE = auto()
    TEMPLATE = auto()
    CHATTER = auto()
    UNJUDGED = auto()
    CUT = auto()


class FaultDescription(NamedTuple):
    """How a fault is put to the user."""

    reason: str
    narrower: str = ""  # what it means, where the reason's own meaning covers more than this guard finds
    label: str = ""  # what stands before the quoted text in a pair's explanation, where some is quoted

    @property
    def meaning(self) -> str:
        return self.narrower or REASONS[self.reason]


# Strongest first.
FAULTS = {
    Fault.UNDECODABLE: FaultDescription("undecodable"),
    Fault.MALFORMED: FaultDescription("malformed"),
    Fault.TOO_LONG: FaultDescription("too_long"),
    Fault.EMPTY: FaultDescription("empty"),
    Fault.UNJUDGED: FaultDescription(UNJUDGED),
    Fault.NO_TOKENS: FaultDescription("empty", "a side encodes to no token"),
    Fault.TOO_MANY_TOKENS: FaultDescription("too_long", "a side has more tokens than the limit"),
    Fault.BEYOND_VOCABULARY: FaultDescription("beyond_vocabulary", "a token id lies beyond the embedding"),
    Fault.UNKNOWN_TOKENS: FaultDescription("unknown_tokens", "a side is mostly unknown to the tokenizer"),
    Fault.SHIFTED: FaultDescription("shifted"),
    Fault.TEST_OVERLAP: FaultDescription("test_overlap"),
    Fault.NON_LINGUISTIC: FaultDescription("non_linguistic"),
    Fault.COPIED: FaultDescription("untranslated", "one side is a copy of the other"),
    Fault.COPIED_WORDS: FaultDescription(
        "untranslated", "a copy of words that the corpus translates elsewhere", "On both sides"
    ),
    Fault.CHATTER: FaultDescription("chatter", label="Chatter"),
    Fault.OTHER_LANGUAGE: FaultDescription(
        "wrong_language", "a side is in another language or script than the declared one"
    ),
    Fault.MOJIBAKE: FaultDescription("garbled", "mojibake: text decoded with the wrong encoding", "Mojibake"),
    Fault.ILL_FORMED: FaultDescription(
        "garbled", "stray or disordered marks, or look-alike letters of another script", "Ill-formed"
    ),
    Fault.REPETITION: FaultDescription("garbled", "runaway repetition"),
    Fault.CUT: FaultDescription("length", "a side was cut at a limit that many share"),
    Fault.PLACEHOLDERS: FaultDescription("placeholders", label="Placeholders that differ"),
    Fault.NUMBERS: FaultDescription(
        "numbers", "the numbers or their currencies differ", "Numbers that differ"
    ),
    Fault.ADDRESS: FaultDescription("address", label="Addresses that differ"),
    Fault.MARKUP: FaultDescription("markup", label="Markup"),
    Fault.DECORATION: FaultDescription("decoration", label="On one side only"),
    Fault.CONTROL: FaultDescription("control_characters", "holds a control character", "Control characters"),
    Fault.LINE_SEPARATOR: FaultDescription("control_characters", "holds a line separator", "Line separators"),
    Fault.DUPLICATE: FaultDescription("duplicate"),
    Fault.NEAR_DUPLICATE: FaultDescription(
        "duplicate", "repeats an earlier pair but for case, punctuation or spacing"
    ),
    Fault.TEMPLATE: FaultDescription("template"),
}
REASON_OF_FAULT = {fault: description.reason for fault, description in FAULTS.items()}

# A pair with one of these never reaches a model, and the fault's reason is its status.
UNSCORABLE = Fault.UNDECODABLE | Fault.MALFORMED | Fault.TOO_LONG | Fault.EMPTY | Fault.UNJUDGED
# A pair with one of these is flagged whatever the models make of it.
FLAGGING = Fault(sum(fault for fault, reason in REASON_OF_FAULT.items() if reason not in INFORMING))


def reasons_of(faults: int) -> list[str]:
    """The reasons for a pair's fault bits, strongest first."""
    return list(dict.fromkeys(reason for fault, reason in REASON_OF_FAULT.items() if faults & fault.value))


def faults_behind(*reasons: str) -> int:
    """The bits of every fault that has one of these reasons."""
    return sum(fault.value for fault, reason in REASON_OF_FAULT.items() if reason in reasons)
