import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusscore.model.encoded import Encoded
from corpusscore.model.inference.batching import distinct_pairs, plan_batches
from corpusscore.text.ragged import Ragged

ROWS = st.lists(st.integers(0, 2), min_size=1, max_size=3).map(tuple)


@settings(max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), min_size=1), st.integers(1, 600))
def test_each_pair_is_in_one_batch_within_the_budget(lengths, budget):
    sources, targets = np.array(lengths).T
    batches = plan_batches(sources, targets, budget)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    for rows in batches:
        assert len(rows) == 1 or len(rows) * (sources[rows].max() + targets[rows].max()) <= budget


def test_batches_are_mostly_real_tokens_and_the_last_are_small():
    rng = np.random.default_rng(0)
    sources = rng.integers(5, 80, 4096)
    targets = (sources * rng.uniform(0.8, 1.3, 4096)).astype(int)
    batches = plan_batches(sources, targets, 2048)
    tokens = [(sources[rows] + targets[rows]).sum() for rows in batches]
    assert np.median(tokens) > 0.85 * 2048
    assert max(tokens[-2:]) <= 512


@settings(max_examples=50, deadline=None)
@given(st.lists(st.tuples(ROWS, ROWS), min_size=1))
def test_only_identical_pairs_are_merged(pairs):
    firsts, places = distinct_pairs(Encoded(*(Ragged.of(side) for side in zip(*pairs, strict=True)), 1))
    assert len(firsts) == len(set(pairs))
    assert [pairs[row] for row in firsts[places]] == pairs
