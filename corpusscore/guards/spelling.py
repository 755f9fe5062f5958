"""Words that no language writes: with marks in an order that Unicode rules out, or look-alike letters."""

from functools import cache

import regex

from corpusscore.guards.normalisation import composed, without_subwords
from corpusscore.text.scripts import LATIN, script_of, script_of_letter

# One mark that stands alone or is doubled is a slip of the keyboard.
MIN_SLIPS = 2
# The scripts whose letters pass for each other, each with the end of its letters in everyday use.
LOOK_ALIKE = {LATIN: 0x80, "Grek": 0x3CF, "Cyrl": 0x500, "Armn": 0x587}

# From Devanagari to Lao a syllable has one vowel sign, which comes before its other marks. Burmese and Khmer
# may have two, but after their stacked consonants.
_VOWEL_SIGN = r"[\u0900-\u0eff&&\p{M}&&\p{InSC=Vowel_Dependent}]"
_STACKER = r"\p{InSC=Invisible_Stacker}"
_IMPOSSIBLE = regex.compile(
    rf"""(?V1) (?=\p{{M}})(?:
        [{_VOWEL_SIGN}\p{{InSC=Virama}}\p{{InSC=Bindu}}\p{{InSC=Visarga}}\p{{InSC=Tone_Mark}}]{_VOWEL_SIGN}
        | \p{{InSC=Vowel_Dependent}}{_STACKER} | (?<!\S)\p{{ccc=Virama}}(?!\S))""",
    regex.VERBOSE,
)
BEFORE_OTHER_MARKS = "".join(
    regex.findall(f"(?V1){_VOWEL_SIGN}|{_STACKER}", "".join(map(chr, range(0x1800))))
)
# Emoticons and emoji are built from the marks that are left out.
_SLIP = regex.compile(r"(?V1)([[\p{Mn}\p{Mc}]--[\u0334-\u0362\ufe00-\ufe0f]])(?:(?<!\S.)|\1+)")
# Not the s of %s and %(name)s, or the n of \n.
_WORD = regex.compile(r"(?<![%$)\\\p{L}])\p{L}+")
_OTHER = "[ά-ώа-ӿա-ֆ]"
_MIXED = regex.compile(rf"(?i)\p{{Latin}}{_OTHER}|{_OTHER}\p{{Latin}}")
# Scanners and typists also put k for к and m for т, which Unicode does not list.
_ENCLOSED = regex.compile(rf"{_OTHER}[a-z]{{1,2}}{_OTHER}|{_OTHER}{{2}}[a-z]{{1,2}}$")


def find_ill_formed(text: str) -> str | None:
    """The first word with impossible marks or with letters of another script that pass for its own."""
    if (text := composed(without_subwords(text))).isascii():
        return None
    slips = [*_SLIP.finditer(text)]
    if found := _IMPOSSIBLE.search(text) or (len(slips) >= MIN_SLIPS and slips[0]):
        start = text.rfind(" ", 0, max(found.start() - 1, 0)) + 1
        return text[start : found.end()] + text[found.end() :].partition(" ")[0]
    words = (word for word in _WORD.findall(text) if not word.isascii()) if _MIXED.search(text) else ()
    return next((word for word in words if _ENCLOSED.search(word) or _in_one_script(word)), None)


def without_look_alikes(text: str) -> str:
    """The text with each word in one script, unless a whole word may be of look-alikes, as "a" for "а"."""
    if text.isascii() or not _MIXED.search(text):
        return text
    usual = script_of(text)
    mended = _WORD.sub(
        lambda word: (each := _in_one_script(word[0])).get(usual) or min(each.values(), default=word[0]), text
    )
    if mended == text or usual not in LOOK_ALIKE:
        return text
    others = (word for word in _WORD.findall(mended) if script_of(word) != usual)
    return text if any(_spelt_in(word, usual) for word in others) else mended


def _in_one_script(word: str) -> dict[str, str]:
    """By script, how a word that mixes two could be written in one, and look the same."""
    scripts = set(map(script_of_letter, word))
    if len(scripts) != 2 or not scripts <= LOOK_ALIKE.keys():
        return {}
    # A Greek letter beside Latin ones is a symbol, as in Gα, and TNFa or XXв is no word.
    if "Grek" in scripts and word.strip("αγικνρσυ").isascii():
        return {}
    spellings = {script: _spelt_in(word, script) for script in scripts}
    plain = {
        script: each for script, each in spellings.items() if each and (each[1:].islower() or each.isupper())
    }
    # Such as a Roman numeral that was typed on two keyboards.
    return {} if len(plain) == 2 and word.isupper() else plain


def _spelt_in(word: str, script: str) -> str:
    letters = [each if script_of_letter(each) == script else _twin(each, script) for each in word]
    return "".join(letters) if all(letters) else ""


@cache
def _twin(letter: str, script: str) -> str:
    """The letter of that script which Unicode lists as confusable with this one, if any."""
    if "À" <= letter <= "ſ":  # Ossetian and Chuvash are commonly typed with these
        return ""
    from confusable_homoglyphs.confusables import confusables_data

    alike = {letter}
    for _ in range(2):  # each is listed with one prototype
        alike |= {entry["c"] for each in alike for entry in confusables_data.get(each, ())}
    twins = (each for each in alike if len(each) == 1 and ord(each) < LOOK_ALIKE[script])
    return min(
        (t for t in twins if script_of_letter(t) == script and t.isupper() == letter.isupper()), default=""
    )
