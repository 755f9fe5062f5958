import numpy as np
import pytest

from corpusscore.rank.combiner import KINDS
from corpusscore.rank.cut import corpus_offset, estimate_noise_left, likely_range
from corpusscore.rank.network import shipped_weights


def offset_with(share, pairs=3000, good=-4.0, noise=1.5):
    chance, log_odds = np.random.default_rng(0), np.full((pairs, len(KINDS)), -20, np.float32)
    is_noise = np.arange(pairs) < share * pairs
    log_odds[:, 0] = chance.normal(np.where(is_noise, noise, good), np.where(is_noise, 2, 0.8))
    return corpus_offset(shipped_weights().cut, log_odds, pairs)


def test_a_noisier_corpus_gets_a_stricter_cut():
    assert (np.diff([offset_with(share) for share in (0, 0.1, 0.4)]) > 0.5).all()
    assert np.isfinite([offset_with(1), offset_with(0, pairs=0)]).all()


@pytest.mark.parametrize("change", [{"noise": 6}, {"good": -2.5}, {"pairs": 300}])
def test_the_cut_is_milder_where_the_noise_is_obvious_or_little_was_learnt(change):
    assert offset_with(0.3, **change) < offset_with(0.3) - 0.7


@pytest.mark.parametrize("share", [0, 0.004, 0.05, 0.2, 0.49])
def test_the_range_holds_the_estimate_and_is_narrow(share):
    low, high = likely_range(share)
    assert 0 <= low <= share < high <= low + 0.1501


def test_the_noise_left_is_the_mean_chance_and_a_stricter_cut_halves_it():
    left = estimate_noise_left([(np.full(80, 0.02), 0), (np.full(20, 0.4), 0)])
    assert left.share == pytest.approx(0.096)
    assert (left.stricter_score, left.stricter_drops) == (0.39, 20)
    assert left.stricter_share == pytest.approx(0.02)


def test_a_stored_cut_that_is_too_lenient_raises_the_estimate():
    assert estimate_noise_left([(np.full(10, 0.1), np.log(9))]).share == pytest.approx(0.5)


def test_there_is_no_estimate_without_pairs_and_no_stricter_cut_among_equals():
    assert estimate_noise_left([(np.zeros(0), 0)]) is None
    assert estimate_noise_left([(np.full(5, 0.3), 0)]).stricter_score is None
