import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusscore.text.display import printable, share, spreadsheet_cell
from corpusscore.views.shading import FALLBACK_STEPS, Scale, loss_marks, loss_scale, word_marks
from corpusscore.views.words import ScoredWords
from tests.support.made_runs import Pair, make_run

SCALE = Scale("loss", (1.0, 2.0, 3.0, 4.0))


def shade_losses(text, ends, losses, scale, limit):
    """The middle one of three rows, so that nothing may leak from one to the next."""
    ends, losses = pa.array([[1, 1], ends, None], pa.list_(pa.int32())), [[9.0, 9.0], losses, None]
    rows = pa.table({"source": ["a", text, "\u0301"], "source_ends": ends, "source_losses": losses})
    return loss_marks(rows, "source", scale).shaded(1, text, limit)


def pieces(text, ends, losses, limit=100):
    return [(piece.text, piece.shade) for piece in shade_losses(text, ends, losses, SCALE, limit).stretches]


def test_each_token_gets_the_shade_of_its_loss():
    assert pieces("a b c d", [1, 3, 5, 7, 7], [0.5, 0.9, 2.5, 9, 0]) == [
        ("a b ", 0),
        ("c", 2),
        (" ", 0),
        ("d", 4),
    ]


def test_neighbouring_words_of_one_shade_are_one_piece():
    spans = np.array([[0, 1], [2, 3], [4, 5], [6, 7]])
    words = word_marks(ScoredWords(np.array([0, 4]), spans, None, np.array([0.1, 0.9, 0.95, 0.6]), None))
    assert words.shaded(0, "a b c d", 100).stretches == (
        ("a ", 0, None),
        ("b c", 4, 0.95),
        (" ", 0, None),
        ("d", 2, 0.6),
    )
    assert words.shaded(0, "a b c d", 3).plain == "a b…"


def test_only_an_unexpected_end_is_marked():
    assert shade_losses("a", [1, 1], [0, 0.5], SCALE, 9).end is None
    assert shade_losses("a", [1, 1], [0, 3.5], SCALE, 9).end.shade == 3


def test_a_vowel_sign_stays_with_its_letter():
    assert pieces("กิน", [1, 2, 3, 3], [0, 2.5, 0, 0]) == [("กิ", 2), ("น", 0)]


def test_a_long_side_ends_in_an_ellipsis_and_has_no_end_mark():
    shaded = shade_losses("one two three", [3, 7, 13, 13], [5, 5, 5, 5], SCALE, 9)
    assert (shaded.plain, shaded.end) == ("one two t…", None)


def test_a_loss_that_is_not_finite_gets_the_darkest_shade():
    assert pieces("ab", [1, 2, 2], [float("nan"), float("inf"), 0]) == [("a", 4), ("b", 4)]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.text(max_size=20), st.lists(st.tuples(st.integers(0, 25), st.floats()), max_size=10))
def test_shading_never_changes_the_text(text, tokens):
    ends, losses = ([token[part] for token in tokens] for part in (0, 1))
    assert shade_losses(text, ends, losses, SCALE, 100).plain == printable(text)


@pytest.mark.parametrize(
    ("text", "direction"),
    [("Haus", "ltr"), ("BBC وايي چې دا سمه ده", "rtl"), ("سلام is a greeting in Pashto", "ltr"), ("", "ltr")],
)
def test_direction_is_that_of_most_letters(text, direction):
    assert shade_losses(text, None, None, SCALE, 100).direction == direction


def test_the_scale_comes_from_the_kept_pairs(tmp_path):
    bad = Pair("a b", "c d", 0.9, ("misaligned",))
    assert loss_scale(make_run(tmp_path / "mixed", [bad, bad, Pair("a b", "c d")])).steps == (1, 1.5, 2, 2.5)
    assert loss_scale(make_run(tmp_path / "bad", [bad])).steps == FALLBACK_STEPS


def test_printable_spells_out_controls_and_keeps_joiners():
    assert printable("a\x1b[0m\t\u2028\u202e\x9b") == r"a\x1b[0m\t\u2028\u202e\x9b"
    assert printable("می\u200cخواهم \\n") == "می\u200cخواهم \\n"


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1"])
def test_a_formula_becomes_text(text):
    assert spreadsheet_cell(text) == f"'{text}"


def test_a_share_is_zero_or_all_only_when_it_is():
    shares = [share(part, 10_000) for part in (0, 1, 1234, 9999, 10_000)]
    assert shares == ["0.0%", "<0.1%", "12.3%", ">99.9%", "100.0%"]
