"""What the guards' faults count for in a verdict."""

from corpusscore.reasons import INFORMING, Fault

# What a guard's fault is worth where the signals see nothing wrong. The signals order the pairs above that.
GUARD_EVIDENCE = {
    Fault.SHIFTED: 2.5,
    Fault.TEST_OVERLAP: 3.0,
    Fault.COPIED: 2.0,
    Fault.OTHER_LANGUAGE: 2.0,
    Fault.CHATTER: 2.0,
    Fault.NON_LINGUISTIC: 1.0,
    Fault.MOJIBAKE: 1.0,
    Fault.ILL_FORMED: 0.5,
    Fault.CUT: 1.0,
    Fault.REPETITION: 1.0,
    Fault.COPIED_WORDS: 2.0,
    Fault.NUMBERS: 0.05,
    Fault.ADDRESS: 0.05,
    Fault.PLACEHOLDERS: 0.05,
    Fault.MARKUP: 0.05,
}
# Faults that say less than the combiner does, when it has found something by itself.
DETAILS = {"placeholders", "numbers", "address", "markup", *INFORMING}
