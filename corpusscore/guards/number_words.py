"""Small numbers in English words and in Han numerals.

Most corpora have one of these on a side. A word only ever excuses a digit on the other side, so in any other
language nothing is lost but the excuse.
"""

import re

MOST_SPELT = 100

_UNITS = """zero one|first|once|january two|second|twice|both|february three|third|march four|fourth|april
    five|fifth|may six|sixth|june seven|seventh|july eight|eighth|august nine|ninth|september
    ten|tenth|october eleven|eleventh|november twelve|twelfth|dozen|december"""
_TEENS = "thir four fif six seven eigh nine"
_TENS = "twen thir for fif six seven eigh nine"
_VALUE_OF_WORD = {
    **{word: value for value, words in enumerate(_UNITS.split()) for word in words.split("|")},
    **{stem + end: value for value, stem in enumerate(_TEENS.split(), 13) for end in ("teen", "teenth")},
    **{
        stem + end: 10 * tens for tens, stem in enumerate(_TENS.split(), 2) for end in ("ty", "ties", "tieth")
    },
    "hundred": 100,
}
_HAN_DIGITS = "一二三四五六七八九"
_VALUE_OF_HAN = {"两": 2, "兩": 2, "": 0} | {digit: value for value, digit in enumerate(_HAN_DIGITS, 1)}

_WORD = re.compile("[a-z]+")
_HAN = re.compile(f"([{_HAN_DIGITS}]?)十([{_HAN_DIGITS}]?)|([{_HAN_DIGITS}两兩])")


def spelt_values(text: str) -> set[int]:
    values, previous = set(), 0
    for word in _WORD.findall(text.lower()):
        value = _VALUE_OF_WORD.get(word, -1)
        values.update([value, previous + value] if previous >= 20 and 0 < value < 10 else [value])
        previous = value
    if not text.isascii():
        for tens, units, alone in _HAN.findall(text):
            values.add(_VALUE_OF_HAN[alone] or 10 * (_VALUE_OF_HAN[tens] or 1) + _VALUE_OF_HAN[units])
    return values - {-1}
