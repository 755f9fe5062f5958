import json

import numpy as np
import pytest

from corpusscore.rank.norms import OUTLIER_SIGNALS, Norms

PAIRS = 6000


def fitted(changes, trained=None, groups=None):
    """Norms of made-up signals, which `changes` alters given the lengths and a standard normal draw."""
    rng = np.random.default_rng(0)
    lengths = rng.uniform(3, 5, PAIRS)
    columns = {name: 0.05 * rng.normal(size=PAIRS) for name in OUTLIER_SIGNALS}
    columns |= {"length": lengths, **changes(lengths, rng.normal(size=PAIRS))}
    trained = np.zeros(PAIRS, bool) if trained is None else trained
    norms = Norms.fit(columns, trained, groups, dict.fromkeys(columns, np.ones(PAIRS, bool)))
    return Norms.from_json(json.loads(json.dumps(norms.to_json())))


def test_norms_follow_length():
    norms = fitted(lambda lengths, noise: {"loss": lengths + noise * (6 - lengths) / 4})
    usual = norms.baselines(np.array([3.25, 4.75]), np.zeros(2, bool), None)["loss"]
    assert usual.centre == pytest.approx([3.25, 4.75], abs=0.1)
    assert usual.spread == pytest.approx([0.69, 0.33], abs=0.08)


def test_cut_pairs_that_fill_the_short_bands_do_not_become_the_norm():
    def cut(lengths, noise):
        return {"length_ratio": 0.1 * noise - 0.8 * ((lengths < 3.6) & (np.arange(PAIRS) % 5 > 0))}

    usual = fitted(cut).baselines(np.array([3.2]), np.zeros(1, bool), None)["length_ratio"]
    assert usual.centre[0] == pytest.approx(0, abs=0.05)


def test_a_models_kindness_to_its_training_pairs_is_taken_out():
    trained = np.arange(PAIRS) >= 600
    norms = fitted(lambda lengths, noise: {"loss": 3 + 0.5 * noise - 0.4 * trained}, trained)
    usual = norms.baselines(np.array([4.0, 4.0]), np.array([False, True]), None)["loss"]
    assert usual.centre == pytest.approx([3, 2.6], abs=0.08)


def test_a_large_group_has_its_own_norms_and_the_others_share():
    groups = ["odd"] * 600 + ["tiny"] * 20 + ["main"] * (PAIRS - 620)
    norms = fitted(
        lambda lengths, noise: {"length_ratio": 0.1 * noise - (np.arange(PAIRS) < 620)}, groups=groups
    )
    usual = norms.baselines(np.full(4, 4.0), np.zeros(4, bool), ["odd", "main", "tiny", None])
    assert usual["length_ratio"].centre == pytest.approx([-1, 0, 0, 0], abs=0.05)
