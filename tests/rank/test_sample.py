import numpy as np
import pytest

from corpusscore.guards.survey import survey
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.rank.sample import Sample, choose_rows, draw_sample, without_swapped
from corpusscore.rank.subpopulations import find_minority
from corpusscore.reasons import Fault
from corpusscore.settings import Settings
from scripts.planting import CLEAN, plant
from tests.support.runs import partition_of
from tests.support.sample import good_pairs


def drawn(folder, pairs, **settings):
    corpus = open_corpus([list(side) for side in zip(*pairs, strict=True)], InputOptions(), folder)
    return draw_sample(partition_of(corpus, folder), survey(corpus, workers=1).faults, Settings(**settings))


def sample_of(sources, targets):
    return Sample(list(sources), list(targets), list(range(1, len(sources) + 1)))


def test_the_sample_follows_content_and_seed_alone(tmp_path):
    pairs = list(zip(*good_pairs(), strict=True))[:600]
    plain = drawn(tmp_path / "plain", pairs, sample_pairs=100)
    assert [pairs[line - 1] for line in plain.lines] == list(zip(*plain.pairs, strict=True))
    assert min(plain.lines) < 100 < 500 < max(plain.lines)
    assert drawn(tmp_path / "sorted", sorted(pairs * 2), sample_pairs=100).pairs == plain.pairs
    assert drawn(tmp_path / "seeded", pairs, sample_pairs=100, seed=1).pairs != plain.pairs


def test_the_sample_ends_where_the_fit_has_text_enough(tmp_path, monkeypatch):
    pairs = list(zip(*good_pairs(), strict=True))[:600]
    whole = drawn(tmp_path / "whole", pairs)
    monkeypatch.setattr("corpusscore.rank.sample.MAX_CHARACTERS", 5000)
    for budget, characters in ((100, 10_000), (1000, 20_000)):
        part = drawn(tmp_path / str(budget), pairs, recipe={"token_budget": budget})
        assert part == whole.first(len(part))
        assert 0.9 * characters < sum(map(len, part.sources + part.targets)) <= characters


def test_shifted_and_unusable_pairs_are_never_drawn():
    hashes = np.random.default_rng(0).integers(2**63, size=200_000).astype(np.uint64)
    faults = np.full(len(hashes), Fault.SHIFTED.value, np.uint32)
    faults[::1000], faults[1::1000], faults[2::1000] = 0, Fault.EMPTY.value, Fault.DUPLICATE.value
    assert sorted(choose_rows(hashes, faults, 1000, 0)) == list(range(0, len(hashes), 1000))
    assert choose_rows(hashes, faults, 50, 0).tolist() == choose_rows(hashes, faults, 1000, 0)[:50].tolist()


def test_a_third_of_pairs_the_wrong_way_round_is_not_learnt_from():
    pairs = [pair if row % 3 else pair[::-1] for row, pair in enumerate(zip(*good_pairs(), strict=True))]
    kept = np.array(without_swapped(sample_of(*zip(*pairs, strict=True))).lines) - 1
    assert (kept % 3 == 0).mean() < 0.02
    assert len(kept) > 0.66 * len(pairs)


def test_sides_in_one_language_are_all_learnt_from():
    sources = good_pairs()[0]
    assert len(without_swapped(sample_of(sources[:1000], sources[1000:2000]))) > 980


def test_a_large_minority_is_found_and_one_language_is_not():
    sources, targets = good_pairs()
    assert find_minority(sample_of(sources, targets)) == []
    mixed = [target if row % 4 else sources[row - 1] for row, target in enumerate(targets)]
    (finding,) = find_minority(sample_of(sources, mixed))
    assert (finding.side, finding.share) == ("target", pytest.approx(0.25, abs=0.03))
    assert all(line % 4 == 1 for line in finding.lines)


def test_planted_noise_is_labelled_truly():
    sources, targets = good_pairs()
    planted = plant(sources, targets, 0.24, seed=0)
    changed = [new != old for new, old in zip(planted.targets, targets, strict=True)]
    assert changed == [kind != CLEAN for kind in planted.kinds]
    assert len(set(planted.kinds)) == 9
    assert np.mean(changed) == pytest.approx(0.24, abs=0.02)
