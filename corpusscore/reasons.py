"""The names that users see for what is wrong with a pair, and the guard faults behind them."""

from enum import IntFlag, auto

SCORED = "scored"

# Names are only ever added.
REASONS = {
    "empty": "a side has no visible text",
    "too_long": "a side is over the length limit",
    "undecodable": "the bytes are not text in the file's encoding",
    "malformed": "the row does not hold a source and a target",
    "nonfinite": "the model's logits are NaN or infinite, even in fp32",
    "misaligned": "the sides do not say the same thing",
    "shifted": "the sides are out of step in this stretch",
    "untranslated": "one side is a copy of the other",
    "wrong_language": "a side is not in its language",
    "swapped": "source and target have changed places",
    "length": "a side is cut short or overlong",
    "garbled": "shuffled words, mojibake or runaway repetition",
    "numbers": "numbers or placeholders differ between the sides",
    "markup": "markup is left on one side only",
    "test_overlap": "a side also occurs in the test set",
    "control_characters": "holds a control or line-separator character",
    "duplicate": "repeats an earlier pair",
    "unknown_tokens": "a side is mostly unknown to the tokenizer given to check",
    "beyond_vocabulary": "holds a token id beyond the vocabulary size given to check",
    "overflow": "overflows at reduced precision, and is finite in fp32",
}

# These are no evidence against a translation, so they never flag a pair.
INFORMING = frozenset({"control_characters", "duplicate", "overflow"})


class Fault(IntFlag):
    """What the guards can find in a pair. A corpus's faults are one uint32 array of these bits."""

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


# Strongest first.
REASON_OF_FAULT = {
    Fault.UNDECODABLE: "undecodable",
    Fault.MALFORMED: "malformed",
    Fault.TOO_LONG: "too_long",
    Fault.EMPTY: "empty",
    Fault.NO_TOKENS: "empty",
    Fault.TOO_MANY_TOKENS: "too_long",
    Fault.BEYOND_VOCABULARY: "beyond_vocabulary",
    Fault.UNKNOWN_TOKENS: "unknown_tokens",
    Fault.SHIFTED: "shifted",
    Fault.TEST_OVERLAP: "test_overlap",
    Fault.COPIED: "untranslated",
    Fault.MOJIBAKE: "garbled",
    Fault.REPETITION: "garbled",
    Fault.NUMBERS: "numbers",
    Fault.PLACEHOLDERS: "numbers",
    Fault.MARKUP: "markup",
    Fault.CONTROL: "control_characters",
    Fault.LINE_SEPARATOR: "control_characters",
    Fault.DUPLICATE: "duplicate",
    Fault.NEAR_DUPLICATE: "duplicate",
}

# A pair with one of these never reaches a model, and the fault's reason is its status.
UNSCORABLE = Fault.UNDECODABLE | Fault.MALFORMED | Fault.TOO_LONG | Fault.EMPTY
FLAGGING = Fault(sum(fault for fault, reason in REASON_OF_FAULT.items() if reason not in INFORMING))


def reasons_of(faults: int) -> list[str]:
    """The reasons for a pair's fault bits, strongest first."""
    return list(dict.fromkeys(reason for fault, reason in REASON_OF_FAULT.items() if faults & fault.value))
