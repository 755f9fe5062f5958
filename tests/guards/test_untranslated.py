"""Stretches that were left untranslated, and what a translation keeps on purpose."""

import pytest

import corpusscore
from corpusscore.guards.untranslated import TranslatedWords

ENGLISH = "Nobody knew that the old bridge would be closed for the rest of the year."
GERMAN = "Niemand wusste, dass die alte Brücke für den Rest des Jahres gesperrt sein würde."
THAI = "ไม่มีใครรู้ว่าสะพานเก่าจะถูกปิดไปจนถึงสิ้นปี"
CHINESE = "没有人知道那座旧桥今年剩下的时间都会关闭。"
SPANISH = "Nadie sabía que el puente de la ciudad estaría cerrado por obras hasta el verano."
CATALAN = "Ningú no sabia que el pont de la ciutat estaria tancat per obres fins a l'estiu."


def stretch(source, target, corpus=(ENGLISH, GERMAN)):
    words = TranslatedWords.learn(*([side] * 50 for side in corpus))
    return words.stretches([source], [target])[0]


@pytest.mark.parametrize("place", [0, 1, 200])
@pytest.mark.parametrize(
    "corpus",
    [
        (ENGLISH, GERMAN),
        (GERMAN, ENGLISH),
        (THAI, ENGLISH),
        (ENGLISH, THAI),
        (CHINESE, ENGLISH),
        (SPANISH, CATALAN),
    ],
)
def test_a_sentence_is_found_anywhere_in_a_document(corpus, place):
    sources, targets = ([side] * 201 for side in corpus)
    assert not stretch(" ".join(sources), " ".join(targets), corpus)
    targets[place] = sources[place]
    found = stretch(" ".join(sources), " ".join(targets), corpus)
    assert found in corpus[0] and len(found) > len(corpus[0]) / 2


@pytest.mark.parametrize(
    "kept",
    [
        "The Rest of the Old Year",
        "„the old bridge would be closed“",
        "(the old bridge would be closed)",
        "`the old bridge would be closed`",
        "https://example.org/the-old-bridge/would-be-closed",
        "the_old.bridge(would, be=closed)",
        '<a title="x" class="the old bridge would be closed">Bridge</a>',
        "\n```\n# the old bridge would be closed\n```\n",
    ],
)
def test_what_is_kept_on_purpose_is_not_untranslated(kept):
    assert stretch(f"Nobody knew {kept} for a year.", f"Niemand wusste {kept} des Jahres.") == ""


def test_a_whole_sentence_in_quotation_marks_is_untranslated():
    left = '"The old bridge would be closed."'
    assert "old bridge would be closed" in stretch(f"{ENGLISH} {left}", f"{GERMAN} {left}")


def test_words_that_both_languages_use_count_for_nothing():
    shared = "que el de la sabía que el de la"
    assert not stretch(f"Nadie {shared} puente.", f"Ningú {shared} pont.", (SPANISH, CATALAN))
    assert stretch(f"Nobody {shared} bridge.", f"Nadie {shared} puente.", (ENGLISH, SPANISH))


def test_check_names_and_quotes_a_stretch_in_a_short_pair():
    pairs = [(f"{ENGLISH} {n}", f"{GERMAN} {n}") for n in range(30)]
    pairs.append(("Anna knew the old bridge well.", "Anna kannte the old bridge gut."))
    result = corpusscore.check(*map(list, zip(*pairs, strict=True)), progress=False)
    assert result.lines("untranslated") == [31]
    assert "the old bridge" in repr(result)
