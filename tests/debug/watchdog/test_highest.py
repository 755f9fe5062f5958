"""The samples of a recent step, and those with the highest losses of a whole training."""

import math
import random

import pytest
import torch
from torch import nn

from corpusscore import CorpusScoreError, Watchdog
from corpusscore.cli.main import main
from corpusscore.debug.watchdog import highest
from tests.support.made_runs import Pair, make_run
from tests.support.training import TinyTranslator, Training, adam, as_text, batches, make_pairs


def watched(steps, **options):
    """A watchdog that has seen these steps, each of which gives its lines' losses."""
    model = nn.Linear(1, 1, bias=False)
    watchdog = Watchdog(model, on_trip="warn", folder=None, **options)
    for losses in steps:
        values = torch.tensor(list(losses.values()))
        watchdog.watch(
            lambda x: x + model.weight[0] - model.weight[0].detach(), values, lines=losses
        ).mean().backward()
        watchdog.check()
        model.zero_grad()
    return watchdog


def falling(count, size, planted):
    """Steps whose losses fall from about 9 to about 1.1, and vary by a fifth."""
    rng = random.Random(0)
    for step in range(count):
        usual = 1.1 + 8 * math.exp(-step / 8)
        lines = range(step * size + 1, (step + 1) * size + 1)
        yield {line: planted.get(line, usual * rng.uniform(0.8, 1.2)) for line in lines}


@pytest.mark.parametrize("size", [1, 8])
def test_a_loss_of_4_outranks_the_first_steps_and_outlives_the_history(size):
    planted = {50 * size: 4.0, 70 * size: 3.5, 120 * size: 3.0}
    watchdog = watched(falling(120, size, planted), history=5, loss_spike=math.inf)
    found = watchdog.highest_losses(3)
    assert found.lines == list(planted) and [each.step for each in found] == [50, 70, 120]
    assert f"line {50 * size}, step 50: its loss was 4, where 1.1" in str(found)


def test_a_whole_step_of_bad_pairs_stands_out():
    planted = dict.fromkeys(range(401, 409), 2.1)
    watchdog = watched(falling(80, 8, planted))
    assert watchdog.incidents == [] and sorted(watchdog.highest_losses(8).lines) == list(planted)
    assert str(watchdog.samples(51)).startswith("Step 51 had a loss of 2.1, where 1.")
    assert sorted(watchdog.samples(51).lines) == list(planted)


def test_memory_is_bounded_and_each_line_comes_once(monkeypatch):
    monkeypatch.setattr(highest, "MAX_KEPT", 10)
    epochs = [{line: 1 + line / 100 + epoch / 1000 for line in range(1, 41)} for epoch in range(60)]
    watchdog = watched(epochs)
    assert watchdog.highest_losses(10).lines == list(range(40, 30, -1))
    assert len(watchdog._highest._kept) <= 20


def test_the_victims_of_damaged_weights_are_not_listed():
    pairs, model = make_pairs(12 * 60), TinyTranslator()
    watchdog, training = Watchdog(model, on_trip="warn", folder=None), Training(model, adam(model, 0.003))
    stream = list(batches(pairs))
    training.run(stream[:55], watchdog)
    model.output.weight.data *= -20
    training.run(stream[55:], watchdog)
    assert watchdog.incidents and max(each.step for each in watchdog.highest_losses()) <= 55


def test_a_step_lists_its_highest_loss_first_and_an_old_one_is_refused():
    watchdog = watched([{1: 1.0}, {2: 1.0}, {3: 1.0, 4: 3.0, 5: 2.0}], history=2, first_step=11)
    assert watchdog.samples().lines == watchdog.samples(13).lines == [4, 5, 3]
    assert watchdog.samples(13)[:2].lines == [4, 5] and watchdog.samples(13)[0].loss == 3
    with pytest.raises(CorpusScoreError, match="no record of step 11: the watchdog has steps 12 to 13"):
        watchdog.samples(11)
    with pytest.raises(CorpusScoreError, match="1,000"):
        watchdog.highest_losses(1001)


def test_a_loss_that_cannot_be_taken_apart_is_said_to_be_so():
    model = nn.Linear(2, 1)
    watchdog = Watchdog(model)
    watchdog.watch(lambda x: model(x).square().mean(), torch.rand(3, 2), lines=[1, 2, 3]).backward()
    watchdog.check()
    assert not watchdog.highest_losses() and "return one per sample" in str(watchdog.highest_losses())
    assert watchdog.samples().lines == [1, 2, 3]


def test_export_drops_exactly_the_misaligned_pairs_that_raised_no_alarm(tmp_path):
    pairs, planted = make_pairs(12 * 150), [905, 1211, 1500, 1799]
    for line in planted:
        source = pairs[line - 1][0]
        pairs[line - 1] = (source, [2 + (token + 3) % 12 for token in source])
    sources, targets = as_text(pairs)
    make_run(tmp_path, [Pair(*pair) for pair in zip(sources, targets, strict=True)], group_rows=500)
    model = TinyTranslator()
    watchdog = Watchdog(
        model, folder=None, history=10, corpus=tmp_path / "run", loss_spike=math.inf, gradient_spike=math.inf
    )
    Training(model, adam(model)).run(batches(pairs), watchdog)

    found = watchdog.highest_losses()[:4]
    assert all(
        (each.source, each.target) == (sources[each.line - 1], targets[each.line - 1]) for each in found
    )
    found.save(tmp_path / "high.txt")
    arguments = ["export", tmp_path / "run", tmp_path / "out.tsv", "--drop-lines", tmp_path / "high.txt"]
    assert main(list(map(str, arguments))) == 0
    kept = [
        f"{each[0]}\t{each[1]}"
        for at, each in enumerate(zip(sources, targets, strict=True), 1)
        if at not in planted
    ]
    assert (tmp_path / "out.tsv").read_text().splitlines()[-len(kept) - 1 :] in (
        kept,
        ["source\ttarget", *kept],
    )
