from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusscore.align.pieces import Aligner, rows_to_divide
from corpusscore.io.chunk import EXCHANGE_BREAK
from corpusscore.text.words import split_words
from tests.support.records import sound_pairs

PAIRS = [pair for pair in sound_pairs(1500) if '"' not in pair[0]]


def joined(pairs):
    return [" ".join(filter(None, side)) for side in zip(*pairs, strict=True)]


@cache
def learnt():
    return Aligner.fit(
        list(zip(*(joined(PAIRS[at : at + 5]) for at in range(0, 1200, 5)), strict=True)), range(240)
    )


def pieces_of(source, target):
    return list(zip(*learnt().divide(([source], [target]), [0]).texts(([source], [target])), strict=True))


def test_only_long_pairs_and_chats_are_divided():
    chat = [EXCHANGE_BREAK.join(side) for side in zip(*PAIRS[:2], strict=True)]
    pairs = [
        PAIRS[0],
        joined(PAIRS[:2]),
        ("Yes. No. Well.", "Ja. Nein. Na."),
        joined(PAIRS[:6]),
        chat,
        ("a " * 400, "b"),
    ]
    assert rows_to_divide(*zip(*pairs, strict=True)) == [3, 4, 5]


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("lost", [range(0, 1), range(99, 100), range(30, 70)])
def test_omissions_are_found_anywhere_and_the_rest_stays_in_step(side, lost):
    pairs = [
        (pair[0] * side, pair[1] * (1 - side)) if at in lost else pair for at, pair in enumerate(PAIRS[:100])
    ]
    found = pieces_of(*joined(pairs))
    assert len({pair for pair in pairs if all(pair)} - set(found)) <= 2
    assert pairs[lost[len(lost) // 2]][1 - side] in " ".join(
        pair[1 - side] for pair in found if not pair[side]
    )


def test_a_side_without_stops_is_cut_where_the_other_has_them():
    pairs = [(source, target.rstrip(".?!")) for source, target in PAIRS[:40]]
    found = pieces_of(joined(pairs)[0], "\n".join(target for _, target in pairs))
    assert len(set(pairs) - set(found)) <= 2


TEXT = st.lists(
    st.sampled_from(["Go", " ", ". ", "\n", "\u200b", "น้ำ", "字。", '"', "x" * 450, EXCHANGE_BREAK]),
    max_size=30,
)


@given(TEXT.map("".join), TEXT.map("".join))
@settings(deadline=None, max_examples=100)
def test_every_word_is_in_one_piece_and_in_order(source, target):
    pieces = learnt().divide(([source], [target]), [0])
    for text, own, spans in zip(
        (source, target), pieces.texts(([source], [target])), pieces.spans.transpose(1, 0, 2), strict=True
    ):
        assert (np.diff(spans.ravel()) >= 0).all()
        found, expected = ("".join(each).replace("␞", "") for each in (own, text))
        assert [*filter(str.isalnum, found)] == [*filter(str.isalnum, expected)]
        breaks = source.count(EXCHANGE_BREAK) * (source.count(EXCHANGE_BREAK) == target.count(EXCHANGE_BREAK))
        assert len(split_words(own).keys) + breaks == len(split_words([text]).keys)
