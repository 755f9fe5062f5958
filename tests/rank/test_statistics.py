import numpy as np
import pytest

from corpusscore.rank.signals.catalogue import SIGNALS
from corpusscore.rank.signals.fluency import LeaveOneOut, count_ngrams
from corpusscore.rank.signals.statistics import Statistics
from corpusscore.rank.signals.texts import letters_of, wording_keys
from corpusscore.text.ragged import best_stretches, means
from tests.support.sample import good_pairs

ODD = ["", " ", "...", "12", "a", "\u200b", "猫", "ที่นี่", "x " * 900, "A. B. "]


@pytest.fixture(scope="module")
def statistics():
    sources, targets = good_pairs()
    return Statistics.fit(sources[:800], targets[:800], workers=2)


def test_leaving_out_a_texts_counts_equals_counting_without_it():
    texts = ["the cat sat", "the mat", "a cat and the hat"]
    first = letters_of(texts[:1])
    left_out = LeaveOneOut(count_ngrams(letters_of(texts)), first, np.array([True])).score(first)
    unseen = LeaveOneOut(count_ngrams(letters_of(texts[1:])), first, np.array([False])).score(first)
    np.testing.assert_allclose(left_out, unseen, rtol=1e-6)


def test_spans():
    values, starts = np.array([1, -3, 2, -1, 2, -5.0]), np.array([0, 5, 5, 6])
    assert best_stretches(values, starts).tolist() == [3, 0, 0]
    assert means(values, starts).tolist() == pytest.approx([0.2, 0, -5])


def test_wording_ignores_case_digits_and_marks_but_not_the_sides():
    keys = wording_keys(["Room 12, left", "room 7 left!", "Room", "x"], ["x", "X", "left x", "Room left"])
    assert keys[0] == keys[1]
    assert len(set(keys.tolist())) == 3


def test_every_text_signal_is_measured_and_finite_for_any_text(statistics):
    pairs = [(source, target) for source in ODD for target in ODD]
    columns = statistics.measure(*zip(*pairs, strict=True), workers=1).signals
    assert columns.keys() == {name for name, signal in SIGNALS.items() if signal.group == "text"}
    assert [name for name, values in columns.items() if not np.isfinite(values).all()] == []


def test_a_pairs_signals_do_not_depend_on_its_neighbours(statistics):
    sources, targets = (side[790:810] + ODD for side in good_pairs())
    together = statistics.measure(sources, targets, workers=1).signals
    for row in range(len(sources)):
        alone = statistics.measure(sources[row : row + 1], targets[row : row + 1], workers=1).signals
        assert [name for name in alone if alone[name][0] != together[name][row]] == []


def test_saved_counts_give_the_same_signals(statistics, tmp_path):
    statistics.save(tmp_path)
    pairs = [side[700:900] for side in good_pairs()]
    before, after = (
        statistics.measure(*pairs, 1).signals,
        Statistics.load(tmp_path).measure(*pairs, 2).signals,
    )
    for name, values in before.items():
        np.testing.assert_allclose(after[name], values, atol=1e-5, err_msg=name)


def test_near_repeats_of_a_misaligned_pair_are_left_out_with_it():
    sources, targets = (side[:800] for side in good_pairs())
    names = [
        "Anna",
        "Bruno",
        "Clara",
        "Dario",
        "Elif",
        "Farid",
        "Greta",
        "Hugo",
        "Ines",
        "Jonas",
        "Kira",
        "Luca",
    ]
    source = "{} quietly polished seventeen violet trombones beneath an enormous marble staircase yesterday"
    target = "Laut {} wurde wegen anhaltender Trockenheit jede Bewässerung privater Gärten vorerst untersagt"
    pairs = [source.format(name) for name in names], [target.format(name) for name in names]

    def evidence(repeats):
        fitted = Statistics.fit(pairs[0][:repeats] + sources, pairs[1][:repeats] + targets, workers=1)
        return fitted.measure(pairs[0][:repeats], pairs[1][:repeats], 1).signals["target_lexicon"]

    assert np.median(evidence(len(names))) < evidence(1)[0] + 0.5
