"""Five failures that people have reported, each brought about by training a small model."""

import json
import math

import pytest
import torch

import corpusscore
from corpusscore import CorpusScoreError, Watchdog
from tests.support.training import (
    LONGEST,
    RARE,
    TinyTranslator,
    Training,
    adam,
    as_text,
    batches,
    by_sentence,
    make_pairs,
    token_mean,
)

PLANTED_STEP, PLANTED_LINE = 81, 965


def tripped(training, stream, **options):
    watchdog = Watchdog(training.model, scaler=training.scaler, folder=None, **options)
    with pytest.raises(CorpusScoreError) as raised:
        training.run(stream, watchdog)
    assert watchdog.incidents == [raised.value.incident]
    return raised.value.incident


def planted_run():
    """One pair holds a rare word, whose embedding is far larger than those that training has shaped."""
    pairs = make_pairs(12 * 95)
    pairs[PLANTED_LINE - 1] = ([2, 8, RARE, 12, 5],) * 2
    model = TinyTranslator(norm=False)
    model.embedding.weight.data[RARE] *= 20
    return Training(model, torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)), pairs


def test_the_planted_pair_looks_innocent_and_is_the_cause():
    training, pairs = planted_run()
    assert len(pairs[PLANTED_LINE - 1][1]) < LONGEST
    sources, targets = as_text(pairs[PLANTED_LINE - 5 : PLANTED_LINE + 5])
    assert not any(corpusscore.check(sources, targets).counts.values())
    pairs[PLANTED_LINE - 1] = pairs[0]
    assert max(training.run(batches(pairs)).losses[PLANTED_STEP - 1 :]) < 1


@pytest.mark.parametrize("spikes", [{}, {"loss_spike": math.inf, "gradient_spike": math.inf}])
def test_1_a_nan_is_traced_to_a_pair_several_steps_earlier(tmp_path, spikes):
    training, pairs = planted_run()
    watchdog = Watchdog(training.model, on_trip="warn", folder=tmp_path, **spikes)
    training.run(batches(pairs), watchdog)

    crash = next(each for each in watchdog.incidents if each.trigger == "nonfinite_loss")
    assert crash.step >= PLANTED_STEP + 3
    assert crash.cause == "data"
    assert (crash.suspects[0].line, crash.suspects[0].step) == (PLANTED_LINE, PLANTED_STEP)
    assert f"began at step {PLANTED_STEP}, with line {PLANTED_LINE}" in str(crash)

    stored = json.loads((crash.folder / "incident.json").read_text())
    first = 12 * (crash.step - 1) + 1
    assert [sample["line"] for sample in stored["samples"]] == list(range(first, first + 12))
    assert all(float(sample["loss"]) > 100 or sample["loss"] == "nan" for sample in stored["samples"])


def test_1_by_default_it_stops_before_the_damage():
    training, pairs = planted_run()
    incident = tripped(training, batches(pairs))
    assert (incident.step, incident.cause, incident.lines[0]) == (PLANTED_STEP, "data", PLANTED_LINE)
    batch = next(batches(pairs))
    assert token_mean(training.model, batch) < 1


def inflate(model, factor):
    """Move scale from one layer to the one before it. In fp32 the model is the same."""
    with torch.no_grad():
        model.cross_attention.value.weight *= factor
        model.cross_attention.value.bias *= factor
        model.cross_attention.out.weight /= factor


def drifting(model, pairs, factor):
    """Batches, during which the activations of one layer grow as they do over a long training."""
    for number, batch in enumerate(batches(pairs)):
        if number >= 20:
            inflate(model, factor)
        yield batch


def test_2_a_nan_that_was_turned_into_zero():
    def forgiving(model, batch):
        return torch.nan_to_num(token_mean(model, batch))

    model = TinyTranslator()
    model.cross_attention.requires_grad_(False)
    training = Training(model, adam(model), forgiving, True, torch.amp.GradScaler("cpu", init_scale=8))
    incident = tripped(training, drifting(model, make_pairs(12 * 60), 2))

    assert training.losses[-1] == 0 < min(training.losses[:-1])
    assert (incident.trigger, incident.cause) == ("zero_loss", "precision")
    assert (incident.first_module, incident.precision) == ("cross_attention.value", "fp16")
    assert incident.fp32_clean
    assert "turns the NaN into 0" in str(incident) and "65,504" in str(incident)


def test_3_a_loss_scale_that_collapses():
    def run(fp16):
        """The states before the last norm shrink, and the norm enlarges their gradients by as much."""
        model = TinyTranslator()
        model.norm.eps = 1e-20
        model.shrink = torch.nn.Linear(16, 16, bias=False).requires_grad_(False)
        model.norm.register_forward_pre_hook(lambda norm, args: model.shrink(*args).float())
        training = Training(model, adam(model), summed, fp16)

        def stream():
            for number, batch in enumerate(batches(make_pairs(12 * 60))):
                model.shrink.weight.copy_(torch.eye(16) * max(0.5 ** max(number - 20, 0), 2**-19))
                yield batch

        return training, stream()

    def summed(model, batch):
        return token_mean(model, batch) * batch["labels"].count_nonzero()

    training, stream = run(fp16=False)
    assert training.run(stream).losses[-1] < training.losses[0] / 2

    training, stream = run(fp16=True)
    incident = tripped(training, stream)
    assert all(map(math.isfinite, training.losses))
    assert (incident.trigger, incident.cause, incident.precision) == ("loss_scale", "precision", "fp16")
    assert incident.fp32_clean and training.scaler.get_scale() <= 1
    assert incident.first_module == "shrink"
    assert "backward pass" in str(incident) and "bf16" in str(incident)


@pytest.mark.parametrize(("layers", "trigger"), [(1, "loss_scale"), (2, "nonfinite_loss")])
def test_4_left_padding_is_the_codes_fault(layers, trigger):
    """With one layer the NaN stays at positions that the loss ignores, and only the gradients show it."""
    pairs = make_pairs(12 * 20)
    stream = [*batches(pairs[:120]), *batches(pairs, left=True)]
    model = TinyTranslator(self_attention=layers)
    assert all(map(math.isfinite, Training(model, adam(model)).run(stream).losses))

    model = TinyTranslator(self_attention=layers)
    incident = tripped(Training(model, adam(model), fp16=True), stream)
    assert incident.step > 10 and (incident.trigger, incident.cause) == (trigger, "code")
    assert incident.first_module == "self_attention"
    assert incident.only_padding and incident.fp32_clean
    assert incident.suspects == []


def test_4_the_verdict_holds_after_the_weights_are_spoilt():
    model, pairs = TinyTranslator(self_attention=2), make_pairs(12 * 3)
    watchdog = Watchdog(model, on_trip="warn", folder=None)
    training = Training(model, adam(model), fp16=True, scaler=torch.amp.GradScaler("cpu", enabled=False))
    training.run([*batches(pairs), *batches(pairs, left=True)], watchdog)
    assert [(each.step, each.cause, each.lines) for each in watchdog.incidents] == [
        (step, "code", []) for step in (4, 5, 6)
    ]
    assert "follows from the incident of step 4" in str(watchdog.incidents[-1])


@pytest.mark.parametrize(
    ("lost", "fp16", "module"), [("target", False, None), ("source", True, "cross_attention")]
)
def test_5_a_side_that_the_vocabulary_reduces_to_nothing(lost, fp16, module):
    pairs = make_pairs(12 * 40)
    source, target = pairs[400]
    pairs[400] = (source, []) if lost == "target" else ([], target)
    model = TinyTranslator()
    incident = tripped(Training(model, adam(model), by_sentence, fp16), batches(pairs))

    assert (incident.step, incident.trigger, incident.cause) == (34, "nonfinite_loss", "data")
    assert (incident.lines[0], incident.first_module) == (401, module)
    assert "a side of line 401 reaches the model as nothing but padding" in str(incident)
    assert [sample.line for sample in incident.samples if math.isnan(sample.loss)] == [401]


def test_a_learning_rate_that_is_too_high_is_not_blamed_on_the_data():
    model = TinyTranslator()
    training = Training(model, adam(model, 0.003))

    def stream():
        for number, batch in enumerate(batches(make_pairs(12 * 60)), 1):
            if number == 50:
                training.optimizer.param_groups[0]["lr"] = 3.0
            yield batch

    incident = tripped(training, stream())
    assert (incident.step, incident.cause) == (51, "code")
    assert "from about step 50" in str(incident) and "learning rate" in str(incident)


@pytest.mark.parametrize("seed", range(3))
def test_no_sample_is_blamed_for_having_the_largest_gradient_of_a_slow_divergence(seed):
    model = TinyTranslator(norm=False, seed=seed)
    training = Training(model, torch.optim.SGD(model.parameters(), 0.05, momentum=0.9))

    def stream():
        for number, batch in enumerate(batches(make_pairs(12 * 130, seed)), 1):
            training.optimizer.param_groups[0]["lr"] *= 1.05 if number > 50 else 1
            yield batch

    assert tripped(training, stream()).cause == "code"
