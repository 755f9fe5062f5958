import numpy as np
import pytest

from corpusscore.rank.combiner import KINDS
from corpusscore.rank.cut import corpus_offset, estimate_noise_left
from corpusscore.rank.network import shipped_weights


def offset_with(share, pairs=1000, good=-4.0):
    """The offset of a corpus whose noise is as varied as a crawl's."""
    chance, log_odds = np.random.default_rng(0), np.full((pairs, len(KINDS)), -20, np.float32)
    is_noise = np.arange(pairs) < share * pairs
    log_odds[:, 0] = chance.normal(np.where(is_noise, 1.5, good), np.where(is_noise, 2, 1.2))
    return corpus_offset(log_odds, shipped_weights().cut_gains)


def test_a_noisier_corpus_gets_a_stricter_cut():
    offsets = [offset_with(share) for share in (0, 0.2, 0.5)]
    assert (np.diff(offsets) > 0.5).all() and offsets[1] < offset_with(1) < offset_with(0.8) < np.inf


def test_a_corpus_whose_good_pairs_are_all_less_sure_gets_a_milder_cut():
    assert offset_with(0.3, good=-2.5) < offset_with(0.3, good=-5) - 1


def test_a_few_pairs_move_the_cut_little():
    none, few, many = (offset_with(1, pairs) for pairs in (0, 1, 500))
    assert few - none < (many - none) / 2


def test_the_noise_left_is_the_mean_chance_and_a_stricter_cut_halves_it():
    left = estimate_noise_left([np.full(80, 0.02), np.full(20, 0.4)])
    assert left.share == pytest.approx(0.096)
    assert (left.stricter_score, left.stricter_drops) == (0.39, 20)
    assert left.stricter_share == pytest.approx(0.02)


def test_a_stored_cut_that_is_too_lenient_raises_the_estimate():
    scores = [np.full(10, 0.1)]
    assert estimate_noise_left(scores, shift=np.log(9)).share == pytest.approx(0.5)


def test_there_is_no_estimate_without_pairs_and_no_stricter_cut_among_equals():
    assert estimate_noise_left([np.zeros(0)]) is None
    assert estimate_noise_left([np.full(5, 0.3)]).stricter_score is None
