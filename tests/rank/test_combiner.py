"""What a second opinion does to the odds."""

import numpy as np
import pytest

from corpusscore.rank.combiner import combine
from corpusscore.rank.network import shipped_weights
from corpusscore.rank.norms import Baseline
from corpusscore.rank.signals.statistics import Statistics
from corpusscore.rank.stored import Fitted
from tests.support.sample import good_pairs


@pytest.fixture(scope="module")
def raised_by(sample_model):
    """How far the log odds of a good pair rise, for some values of a signal that has this baseline."""
    pairs = [side[:1] * 3 for side in good_pairs()]
    measured = Statistics.load(sample_model).measure(*pairs, workers=1)
    baselines = Fitted.load(sample_model).baselines(pairs, measured.signals["length"], None)

    def rise(name, values, centre, spread):
        usual = baselines | {name: Baseline(*np.float32([[centre] * 3, [spread] * 3]))}
        given = measured.with_more({name: np.float32(values)}, {}, {})
        before, after = (combine(shipped_weights(), each, usual).log_odds[:, 0] for each in (measured, given))
        return after - before

    return rise


@pytest.mark.parametrize(("name", "usual"), [("similarity", 0.8), ("contrast", 3.0)])
def test_a_good_judge_moves_the_odds_unless_it_has_no_value(raised_by, name, usual):
    unrelated, ordinary, missing = raised_by(name, [0, usual, np.nan], usual, usual / 6)
    assert unrelated > 3 and -1 < ordinary <= missing == 0


def test_a_judge_that_hardly_knows_the_languages_counts_for_little(raised_by):
    assert not raised_by("contrast", [0, 0.3, 0.6], 0.3, 0.3).any()
    assert abs(raised_by("similarity", [0, 0.1, 0.2], 0.1, 0.1)).max() < 0.2
