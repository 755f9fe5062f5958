import json
import math
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from corpusscore import CorpusScoreError, Watchdog
from corpusscore.debug.watchdog import origins, recorder, replay
from corpusscore.debug.watchdog import watchdog as watchdog_module
from corpusscore.export.criteria import line_mask
from tests.support.training import (
    BAD_LINE,
    PAD,
    RARE,
    TinyTranslator,
    Training,
    adam,
    batches,
    by_sentence,
    make_pairs,
    poisoned,
    same_weights,
    token_mean,
    weights_of,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_states():
    return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()


def test_2000_healthy_steps_raise_no_alarm_and_change_nothing(tmp_path, caplog):
    stream = list(batches(make_pairs(12 * 2000)))
    results = []
    for watched in (False, True):
        model = TinyTranslator(dropout=0.1)
        watchdog = Watchdog(model, folder=tmp_path / "incidents") if watched else None
        training = Training(model, adam(model, 0.003)).run(stream, watchdog)
        results.append((weights_of(model), random_states()))
    assert training.losses[-1] < 0.1
    assert watchdog.incidents == [] and not caplog.records and not (tmp_path / "incidents").exists()
    assert same_weights(results[0][0], results[1][0])
    assert results[0][1] == results[1][1]


def test_a_scalers_normal_skips_do_not_trip():
    model = TinyTranslator()
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, growth_interval=5)
    watchdog = Watchdog(model, scaler=scaler, folder=None)
    Training(model, adam(model), fp16=True, scaler=scaler).run(batches(make_pairs(12 * 80)), watchdog)
    skipped = [step.number for step in watchdog._history.steps if not step.applied]
    assert skipped[:3] == [1, 2, 3] and skipped[-1] > 40
    assert watchdog.incidents == []


def test_a_scale_that_is_stuck_at_its_own_minimum_trips():
    model = TinyTranslator()
    scaler = torch.amp.GradScaler("cpu", 2.0**24, backoff_factor=1 - 1e-9)
    training = Training(model, adam(model), fp16=True, scaler=scaler)
    with pytest.raises(CorpusScoreError, match="Step 11: the loss scale is down to"):
        training.run(batches(make_pairs(12 * 12)), Watchdog(model, scaler=scaler, folder=None))


def test_mistakes_in_the_three_lines_are_pointed_out_once(caplog):
    model = nn.Linear(2, 1)
    watchdog = Watchdog(model)
    for _ in range(2):
        assert watchdog.check() is None
        watchdog.watch(model, torch.ones(3, 2), lines=torch.arange(3))
        watchdog.check()
    assert {record.name for record in caplog.records} == {"corpusscore"}
    assert sorted(caplog.messages) == sorted([recorder.NO_GRADIENTS, recorder.NO_LOSS, origins.ZERO_LINE])


def test_a_forgotten_scaler_is_pointed_out():
    model = TinyTranslator()
    training = Training(model, adam(model), fp16=True, scaler=torch.amp.GradScaler("cpu", init_scale=2.0**24))
    with pytest.raises(CorpusScoreError, match="scaler="):
        training.run(batches(make_pairs(24)), Watchdog(model, folder=None))


def test_a_replay_leaves_no_trace():
    """Dropout, batch statistics, gradients and all three generators are as if nobody had looked."""

    def noisy(model, inputs):
        return model(inputs * (1 + random.random() + np.random.rand())).square().mean(1) * inputs[:, 0].exp()

    results = []
    for watched in (False, True):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
        optimizer, watchdog = adam(model), Watchdog(model, on_trip="warn", folder=None)
        for step in range(1, 40):
            inputs = torch.rand(6, 4)
            inputs[2, 0] += 9 * (step == 30)
            (watchdog.watch(noisy, model, inputs) if watched else noisy(model, inputs)).mean().backward()
            if watched:
                watchdog.check()
            optimizer.step(), optimizer.zero_grad()
        results.append((weights_of(model), random_states()))
    assert [incident.step for incident in watchdog.incidents] == [30]
    assert same_weights(results[0][0], results[1][0]) and results[0][1] == results[1][1]


def test_raise_comes_before_the_optimiser_and_names_sample_and_module(tmp_path):
    model, pairs = poisoned()
    with pytest.raises(CorpusScoreError) as raised:
        Training(model, adam(model)).run(batches(pairs), Watchdog(model, folder=tmp_path))
    incident = raised.value.incident
    assert (incident.step, incident.cause, incident.first_module) == (4, "data", "embedding")
    assert [each.line for each in incident.samples if each.grad_nonfinite] == [BAD_LINE]
    assert [each.line for each in incident.samples if each.output_nonfinite] == [BAD_LINE]
    assert all(weight.isfinite().all() for weight in model.parameters())

    assert incident.folder == tmp_path / "step-0000004"
    assert line_mask(incident.folder / "suspects.txt", len(pairs))[BAD_LINE - 1]
    stored = json.loads((incident.folder / "incident.json").read_text(), parse_constant=pytest.fail)
    assert [step["step"] for step in stored["steps"]] == [1, 2, 3, 4] and stored["steps"][3]["loss"] == "nan"
    rows = (incident.folder / "losses.tsv").read_text().splitlines()
    assert len(rows) == 1 + 48 and rows[BAD_LINE] == f"4\t0\t{BAD_LINE}\tnan"


@pytest.mark.parametrize("fp16", [False, True])
def test_skip_is_as_if_the_batch_had_never_come(fp16, caplog):
    results = []
    for with_bad_batch in (True, False):
        model, pairs = poisoned()
        model.dropout.p = 0
        stream = [batch for batch in batches(pairs) if with_bad_batch or BAD_LINE not in batch["line"]]
        scaler = torch.amp.GradScaler("cpu", 1024.0, backoff_factor=1 - 1e-9, enabled=fp16)
        optimizer = torch.optim.AdamW(model.parameters(), 0.01, weight_decay=0.1)
        watchdog = Watchdog(model, scaler=scaler, on_trip="skip", folder=None)
        Training(model, optimizer, fp16=fp16, scaler=scaler).run(stream, watchdog)
        results.append(weights_of(model))
    assert same_weights(*results)
    assert f"line {BAD_LINE}" in caplog.text and "The step is skipped." in caplog.text


@pytest.mark.parametrize("unscale_first", [False, True])
def test_a_finite_spike_is_skipped_under_a_scaler(unscale_first):
    torch.manual_seed(0)
    model = nn.Linear(4, 1)
    optimizer, scaler = adam(model), torch.amp.GradScaler("cpu")
    watchdog = Watchdog(model, scaler=scaler, on_trip="skip", folder=None)
    for step in range(1, 31):
        before, inputs = weights_of(model), torch.rand(8, 4)
        inputs[3] *= 1000 if step == 30 else 1
        loss = watchdog.watch(lambda x: (model(x)[:, 0] - 5).square(), inputs, lines=list("abcdefgh"))
        scaler.scale(loss.mean()).backward()
        if unscale_first:
            scaler.unscale_(optimizer)
        incident = watchdog.check()
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        assert (incident is not None) == same_weights(before, weights_of(model)) == (step == 30)
    assert (incident.cause, incident.lines[0]) == ("data", "d")


def test_a_lasting_fault_fills_no_disk_and_cannot_be_skipped_for_ever(tmp_path):
    model = nn.Linear(2, 1)
    model.weight.data[0, 0] = math.nan
    watchdog = Watchdog(model, on_trip="skip", folder=tmp_path)
    with pytest.raises(CorpusScoreError, match=r"(?s)100 steps in a row.*already non-finite, in weight"):
        for _ in range(101):
            watchdog.watch(model, torch.ones(3, 2)).sum().backward()
            watchdog.check()
    assert [incident.step for incident in watchdog.incidents] == [1, 2, 3, 4, 8, 16, 32, 64]
    assert watchdog.incidents[0].cause == "code" and len(list(tmp_path.iterdir())) == 8


def test_accumulation_finds_a_sample_of_an_earlier_micro_batch():
    model, pairs = poisoned()
    with pytest.raises(CorpusScoreError) as raised:
        Training(model, adam(model)).run(batches(pairs), Watchdog(model, folder=None), accumulate=3)
    incident = raised.value.incident
    assert (incident.step, incident.cause, incident.lines[0], len(incident.samples)) == (
        2,
        "data",
        BAD_LINE,
        36,
    )


def logits_of(model, batch):
    return model(batch["source"], batch["previous"])


def time_first(model, batch):
    logits = logits_of(model, batch).transpose(0, 1).contiguous().log_softmax(-1)
    return functional.nll_loss(logits.flatten(0, 1), batch["labels"].T.flatten(), ignore_index=PAD)


def ignoring_minus_100(model, batch):
    labels = batch["labels"].masked_fill(batch["labels"] == PAD, -100)
    return functional.cross_entropy(logits_of(model, batch).flatten(0, 1), labels.flatten(), reduction="sum")


def smoothed(model, batch):
    logits = logits_of(model, batch).mT
    return functional.cross_entropy(logits, batch["labels"], ignore_index=PAD, label_smoothing=0.1)


def by_token(model, batch):
    return functional.cross_entropy(
        logits_of(model, batch).mT, batch["labels"], ignore_index=PAD, reduction="none"
    )


@pytest.mark.parametrize(
    "function",
    [
        token_mean,
        by_sentence,
        by_token,
        time_first,
        ignoring_minus_100,
        smoothed,
        lambda model, batch: (token_mean(model, batch), "more"),
        lambda model, batch: {"loss": token_mean(model, batch)},
    ],
)
def test_each_samples_loss_is_recorded_however_the_loss_is_reduced(function):
    model, batch = TinyTranslator(), next(batches(make_pairs(12)))
    watchdog = Watchdog(model)
    watchdog.watch(function, model, batch, lines=batch["line"].numpy())
    watchdog.check()
    samples = watchdog._history.steps[0].samples
    assert [sample.line for sample in samples] == list(range(1, 13))
    assert [sample.loss for sample in samples] == pytest.approx(by_sentence(model, batch).tolist(), abs=1e-5)


def test_one_replay_gives_each_samples_own_gradient():
    model, batch = TinyTranslator(norm=False), next(batches(make_pairs(12)))
    model.positions.requires_grad_(False)
    model.embedding.requires_grad_(False)
    for name, weight in model.named_parameters():
        weight.requires_grad_(weight.requires_grad and not name.endswith("bias"))
    watchdog = Watchdog(model)
    watchdog.watch(by_sentence, model, batch, lines=batch["line"]).sum().backward()
    step, calls = watchdog._recorder.finish_step()
    replay.replay_step(model, calls, None)
    found = [sample.squared_norm for sample in step.samples]

    weights = [weight for weight in model.parameters() if weight.requires_grad]
    exact = [
        sum(part.square().sum().item() for part in torch.autograd.grad(loss, weights, retain_graph=True))
        for loss in by_sentence(model, batch)
    ]
    assert found == pytest.approx(exact, rel=1e-3)


def trip_once(model, function, *args, **options):
    watchdog = Watchdog(model, on_trip="warn", folder=None)
    watchdog.watch(function, *args, **options).mean().backward()
    return watchdog.check()


def test_a_finite_loss_with_an_infinite_gradient():
    model, inputs = nn.Sequential(nn.Linear(3, 3, bias=False)), torch.rand(6, 3)
    inputs[4] = 0
    incident = trip_once(model, lambda x: model(x).square().sum(1).sqrt(), inputs, lines=range(1, 7))
    assert (incident.trigger, incident.cause, incident.lines) == ("nonfinite_gradient", "data", [5])
    assert [each.line for each in incident.samples if each.grad_nonfinite] == [5]


def test_samples_that_go_bad_in_different_modules_are_all_named():
    model, inputs = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)), torch.ones(6, 1)
    model[0].weight.data[:] = model[1].weight.data[:] = 1e10
    inputs[1], inputs[4] = 1e30, 1e20
    incident = trip_once(model, model, inputs, lines=range(1, 7))
    assert (incident.cause, incident.first_module, incident.lines) == ("data", "0", [2, 5])


def test_reentrant_checkpointing_is_replayed_without_touching_the_gradients():
    model, inputs = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), torch.rand(6, 3)
    inputs[2] = 1e30

    def function(inputs):
        return checkpoint(model[1], model[0](inputs), use_reentrant=True).square().mean(1)

    watchdog = Watchdog(model, on_trip="warn", folder=None)
    watchdog.watch(function, inputs, lines=range(1, 7)).mean().backward()
    before = model[1].bias.grad.clone()
    assert watchdog.check().lines[0] == 3
    assert torch.equal(before, model[1].bias.grad)


def test_a_batch_without_lines_is_named_by_row():
    model, inputs = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), torch.rand(6, 3)
    inputs[1, 0] = math.nan
    incident = trip_once(model, lambda: model(inputs).square().mean(1))
    assert "It is the data: sample 2." in str(incident)
    assert (incident.first_module, incident.lines) == ("the model's input", [])


def test_a_fault_in_every_sample_is_the_codes():
    model = nn.Linear(3, 1)
    incident = trip_once(
        model, lambda x: (-model(x).square()).log()[:, 0], torch.rand(6, 3), lines=range(1, 7)
    )
    assert (incident.cause, incident.suspects) == ("code", [])


def test_minus_infinity_in_a_mask_is_no_fault_until_a_whole_row_has_it():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.softmax = nn.Embedding(RARE, 4, padding_idx=PAD), nn.Softmax(-1)

        def forward(self, ids):
            states = self.embedding(ids)
            hidden = torch.ones(3, 3, dtype=torch.bool).triu(1) | (ids == PAD)[:, None]
            scores = (states @ states.mT).masked_fill(hidden, -math.inf)
            return (self.softmax(scores[:, None])[:, 0] @ states).square().mean((1, 2))

    model = Model()
    assert trip_once(model, model, torch.tensor([[2, 3, PAD], [2, 3, 4]])) is None
    incident = trip_once(model, model, torch.tensor([[PAD, 2, 3], [2, 3, 4]]))
    assert (incident.cause, incident.first_module, incident.only_padding) == ("code", "softmax", True)


@pytest.mark.parametrize("way", ["inner autocast", "half weights", "checkpoint", "compiled"])
def test_the_fp32_replay_is_really_fp32(way):
    model, inputs = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2)), torch.full((4, 2), 300.0)
    model[0].weight.data = torch.tensor([[300.0, 0], [0, 1]])
    if way == "half weights":
        model, inputs = model.half(), inputs.half()
    forward = torch.compile(model, backend="eager") if way == "compiled" else model

    def function(inputs):
        with torch.autocast("cpu", torch.float16, enabled=way != "half weights"):
            outputs = (
                checkpoint(model, inputs, use_reentrant=False) if way == "checkpoint" else forward(inputs)
            )
        return outputs.float().exp().sum(1)

    incident = trip_once(model, function, inputs)
    assert (incident.cause, incident.first_module, incident.fp32_clean) == ("precision", "0", True)
    assert not torch.is_autocast_enabled("cpu") and not model[0]._forward_hooks


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (recorder, "sample_losses"),
        (recorder, "total_norm"),
        (watchdog_module, "explain_incident"),
        (replay, "replay"),
    ],
)
def test_a_failure_of_its_own_never_takes_training_down(monkeypatch, caplog, module, name):
    def broken(*args, **kwargs):
        raise ZeroDivisionError("the watchdog's own")

    monkeypatch.setattr(module, name, broken)
    model, pairs = poisoned()
    watchdog = Watchdog(model, on_trip="skip", folder=None)
    assert len(Training(model, adam(model)).run(batches(pairs), watchdog).losses) == 6
    assert caplog.text.count("the watchdog's own") == 1
    assert watchdog.incidents[0].step == 4
    assert all(weight.isfinite().all() for weight in model.parameters())


def test_a_folder_that_cannot_be_written_loses_only_the_files(tmp_path, caplog):
    (tmp_path / "file").touch()
    model, pairs = poisoned()
    with pytest.raises(CorpusScoreError, match=f"line {BAD_LINE}"):
        Training(model, adam(model)).run(batches(pairs), Watchdog(model, folder=tmp_path / "file"))
    assert "could not write the incident" in caplog.text


def test_the_users_own_error_passes_with_a_note_of_the_lines():
    model = TinyTranslator()
    batch = next(batches([([2, 3], [2, 3]), ([2, 99], [2, 3])]))
    with pytest.raises(IndexError) as raised:
        Watchdog(model, first_step=500).watch(token_mean, model, batch, lines=batch["line"])
    assert raised.value.__notes__ == ["corpusscore: this was step 500, with lines 1, 2."]


def test_history_is_bounded_and_leaves_out_validation():
    model = TinyTranslator()
    watchdog = Watchdog(model, history=5)
    with torch.no_grad():
        watchdog.watch(lambda: torch.tensor(math.nan))
    Training(model, adam(model)).run(batches(make_pairs(12 * 8)), watchdog)
    assert [step.number for step in watchdog._history.steps] == [4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    "options", [{"on_trip": "stop"}, {"history": 0}, {"loss_spike": 0.5}, {"scaler": 1024.0}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(CorpusScoreError, match=next(iter(options))):
        Watchdog(nn.Linear(1, 1), **options)


@pytest.mark.cuda
def test_on_a_gpu_the_replay_names_the_sample_and_keeps_the_generator():
    model, pairs = poisoned()
    model.cuda()
    batch = {name: tensor.cuda() for name, tensor in list(batches(pairs))[3].items()}
    watchdog = Watchdog(model, on_trip="warn", folder=None)
    watchdog.watch(token_mean, model, batch, lines=batch["line"]).backward()
    state = torch.cuda.get_rng_state()
    assert watchdog.check().lines[0] == BAD_LINE
    assert torch.equal(state, torch.cuda.get_rng_state())
