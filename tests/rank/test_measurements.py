import numpy as np
import pytest

from corpusscore.rank.signals.measurements import Measurements, piece_sizes
from corpusscore.text.ragged import Ragged


def words_of(*texts):
    return Measurements.of_bare_words((texts, texts)).source


def test_a_word_gets_its_tokens_and_a_share_of_one_that_it_splits():
    # "Un|der| |a.|</s>": the bare space goes to the word after it, and the end token to none.
    sums = words_of("Under a.").sum_tokens(Ragged.of([[2, 3, 0, 2, 0]]), np.array([1, 2, 4, 8, 16]))
    assert sums.tolist() == pytest.approx([3, 8, 4])


def test_the_words_of_a_pair_without_tokens_are_not_measured():
    sums = words_of("a b", "c", "").sum_tokens(Ragged.of([[], [1], [1]]), np.array([5, 7]))
    np.testing.assert_equal(sums, [np.nan, np.nan, 5])


def test_tokens_of_normalised_text_are_stretched_to_fit():
    means = words_of("ab cd").average_tokens(Ragged.of([[3, 3]]), np.array([1.0, 5.0]))
    assert means.tolist() == pytest.approx([1, 5])


def test_a_character_in_bytes_counts_once():
    pieces = ["▁the", "<0xE7>", "<0x8C>", "<0xAB>", "</s>"]
    assert piece_sizes(np.arange(5), lambda ids: [pieces[at] for at in ids]).tolist() == [3, 1, 0, 0, 0]
