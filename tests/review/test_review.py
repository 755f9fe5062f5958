"""The random sample among a review's marks, over many random orders."""

import numpy as np
import pytest

from corpusscore.review.review import Review
from corpusscore.store.decisions import Decision
from corpusscore.store.duplicate_ranks import PairIndex
from tests.support.made_runs import learnable_pairs, make_run

PAIRS = learnable_pairs(1500)
BAD = np.array([pair.meta["bad"] == "1" for pair in PAIRS])
SEEDS = range(20)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("review"), PAIRS, group_rows=1500)


def truthful(review, indices):
    return {int(review.index.hashes[at]): Decision(not BAD[at], "") for at in indices}


def offered(review, decisions, count):
    marks = review.marks(decisions)
    return review.to_judge(marks, count) - 1


@pytest.mark.parametrize("picked", [0, 300])
def test_the_estimate_is_unbiased_even_after_bad_pairs_were_picked_out_by_hand(folder, picked):
    errors, held, flagged = [], [], folder.column("flagged")
    for seed in SEEDS:
        review = Review(folder, seed=seed)
        decisions = truthful(review, np.flatnonzero(BAD)[:picked])
        assert len(review.marks(decisions).sample) < 10
        marks = review.marks(decisions | truthful(review, offered(review, decisions, 200)))
        kept = marks.kept(flagged)
        export = review.estimate(marks, flagged, kept, 0, 0.0).export
        errors.append(export.share - BAD[kept].mean())
        held.append(export.low <= BAD[kept].mean() <= export.high)
    assert abs(np.mean(errors)) < 0.025
    assert np.mean(held) >= 0.8


def test_a_few_skipped_pairs_do_not_end_the_sample(folder):
    review = Review(folder)
    indices = offered(review, {}, 100)
    whole = review.marks(truthful(review, indices)).sample
    skipping = review.marks(truthful(review, np.delete(indices, np.s_[::7]))).sample
    assert len(whole) >= 50
    assert set(skipping) < set(whole)
    assert len(skipping) > 0.75 * len(whole)


def test_the_index_finds_every_copy_of_a_pair():
    hashes = np.random.default_rng(0).integers(0, 40, 100).astype(np.uint64) << np.uint64(58)
    keys = np.arange(45, -1, -1).astype(np.uint64) << np.uint64(58)
    indices, owners = PairIndex(hashes).find(keys)
    expected = [(at, number) for number, key in enumerate(keys) for at in np.flatnonzero(hashes == key)]
    assert list(zip(indices, owners, strict=True)) == expected
