"""The vectorised selection against the documented rules, applied to one pair at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusscore.errors import InputError, UsageError
from corpusscore.export.counts import count_export
from corpusscore.export.criteria import Criteria
from corpusscore.export.selection import is_kept, select
from tests.support.made_runs import THRESHOLD, Pair, make_run, varied_pairs

pytestmark = pytest.mark.usefixtures("in_order_of_rank")

PAIRS = varied_pairs(60)
REASONS = ["misaligned", "length", "numbers", "empty", "duplicate"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("selection"), PAIRS, group_rows=25)


def kept_lines(folder, **criteria):
    return (np.flatnonzero(is_kept(select(folder, Criteria.from_keywords(criteria)))) + 1).tolist()


def by_the_rules(criteria):
    best_first = sorted(range(1, len(PAIRS) + 1), key=lambda line: (PAIRS[line - 1].score, -line))
    forced, passing = [], []
    for place, line in enumerate(best_first):
        pair = PAIRS[line - 1]
        if line in criteria.keep_lines:
            forced.append(line)
        elif line in criteria.drop_lines:
            continue
        elif set(pair.reasons) & set(criteria.keep) and all(
            reason in criteria.keep or (reason == "duplicate" and reason not in criteria.drop)
            for reason in pair.reasons
        ):
            forced.append(line)
        elif pair.loss is not None and not set(pair.reasons) & set(criteria.drop):
            passing += [line] if passes_the_cut(pair, place, criteria) else []
    if criteria.word_budget is not None:
        words = [len(getattr(pair, criteria.word_side).split()) for pair in PAIRS]
        while passing and sum(words[line - 1] for line in forced + passing) > criteria.word_budget:
            passing.pop()
    return sorted(forced + passing)


def passes_the_cut(pair, place, criteria):
    if not criteria.replaces_cut:
        return pair.score < THRESHOLD
    return (
        (criteria.max_score is None or pair.score <= criteria.max_score)
        and (criteria.max_loss is None or np.float32(pair.loss) <= criteria.max_loss)
        and (criteria.keep_fraction is None or place < round(criteria.keep_fraction * len(PAIRS)))
    )


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.builds(
        Criteria,
        keep_lines=st.sets(st.integers(1, 30), max_size=3),
        drop_lines=st.sets(st.integers(31, 60), max_size=3),
        keep=st.lists(st.sampled_from(REASONS), max_size=2).map(tuple),
        drop=st.lists(st.sampled_from(REASONS), max_size=2).map(tuple),
        max_score=st.none() | st.floats(0, 1),
        max_loss=st.none() | st.floats(0, 7),
        keep_fraction=st.none() | st.floats(0, 1),
        word_budget=st.none() | st.integers(0, 500),
        word_side=st.sampled_from(["source", "target"]),
    )
)
def test_every_mix_of_options_follows_the_rules_and_adds_up(folder, criteria):
    choices = select(folder, criteria)
    expected = by_the_rules(criteria)
    assert (np.flatnonzero(is_kept(choices)) + 1).tolist() == expected

    counts = count_export(folder, criteria, choices)
    assert counts.kept == len(expected)
    assert counts.words["target"] == sum(len(PAIRS[line - 1].target.split()) for line in expected)
    assert np.sum(list(counts.by_length.values()), axis=0).tolist() == [
        len(PAIRS) - len(expected),
        len(PAIRS),
    ]


@pytest.mark.parametrize(
    ("criteria", "kept"),
    [
        ({"keep": ("numbers",)}, [1, 3]),
        ({"keep": ("numbers",), "drop": ("duplicate",)}, [1]),
        ({"keep": ("numbers", "misaligned")}, [1, 2, 3]),
        ({"keep": ("test_overlap",)}, [4]),
        ({"keep": ("test_overlap",), "keep_lines": [5]}, [4, 5]),
        ({"keep": ("markup",), "keep_lines": [4, 5], "unique": ("pair",)}, []),
    ],
)
def test_keep_forgives_the_named_reasons_and_no_other(tmp_path, criteria, kept):
    reasons = "numbers", "misaligned numbers", "numbers duplicate", "test_overlap", "test_overlap markup"
    pairs = [Pair(each, "x", 0.9, tuple(each.split())) for each in reasons]
    assert kept_lines(make_run(tmp_path, pairs), **criteria) == kept


def test_a_score_equal_to_the_limit_is_kept(folder):
    assert 1 in kept_lines(folder, max_score=PAIRS[0].score)
    assert 1 not in kept_lines(folder, max_score=np.nextafter(PAIRS[0].score, 0))


def test_each_dropped_pair_is_counted_under_its_cause(folder):
    criteria = Criteria(drop_lines=[23], drop=("duplicate",), max_score=0.2)
    causes = count_export(folder, criteria, select(folder, criteria)).by_reason
    others = [pair for pair in PAIRS if "duplicate" not in pair.reasons]
    assert causes["decision"] == 1
    assert causes["empty"] == 1
    assert causes["duplicate"] == len(PAIRS) - len(others)
    assert causes["cut"] == sum(0.2 < pair.score < THRESHOLD for pair in others)


def test_a_file_of_line_numbers_takes_ranges_and_comments(folder, tmp_path):
    path = tmp_path / "lines.txt"
    path.write_bytes(b"\xef\xbb\xbfline\r\n3  # why\r\n\r\n# a remark\r\n22-24\r\n")
    assert kept_lines(folder, keep_lines=path, keep_fraction=0) == [3, 22, 23, 24]


@pytest.mark.parametrize("entry", ["0", "61", "9-3", "1.5", "five", "-2"])
def test_a_bad_line_number_is_located(folder, tmp_path, entry):
    path = tmp_path / "lines.txt"
    path.write_text(f"1\n{entry}\n")
    with pytest.raises(InputError, match=rf'lines.txt:2: .* from 1 to 60.*"{entry}"'):
        kept_lines(folder, drop_lines=path)


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ({"max_score": 1.5}, "from 0 to 1"),
        ({"max_score": float("nan")}, "from 0 to 1"),
        ({"keep_fraction": 80}, "from 0 to 1"),
        ({"max_loss": -1}, "0 or more"),
        ({"word_budget": "many"}, "0 or more"),
        ({"word_side": "en"}, "source or target"),
        ({"drop": ("copied",)}, "untranslated"),
        ({"drop_lines": [True, False]}, "whole number"),
        ({"drop_lines": [0]}, "no line 0"),
        ({"keep_lines": [4], "drop_lines": [4]}, "line 4 is in both"),
    ],
)
def test_senseless_options_are_refused(folder, criteria, message):
    with pytest.raises(UsageError, match=message):
        kept_lines(folder, **criteria)
