"""Faults that are in the weights from the start: fp16, and tokens that were never trained."""

import math

import pytest
import torch

from corpusscore import CorpusScoreError, Watchdog
from tests.support.fine_tuning import BAD_LINE, POISON, make_model, make_records, make_trainer, tokenised

FAMILIES = ["llama", "gpt2"]


def make_rows():
    return [{**tokenised(record), "line": line} for line, record in enumerate(make_records(), 1)]


def step(watchdog, model, batch):
    model.zero_grad()
    watchdog.watch(model, **batch).loss.backward()
    return watchdog.check()


def make_batch(samples=4):
    ids = torch.tensor([[3, 4, 5, 6, 7]] * samples)
    return {"input_ids": ids, "labels": ids}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("dtype", "frozen"), [(torch.float16, False), (torch.float16, True), (torch.bfloat16, False)]
)
def test_trained_fp16_weights_are_named_before_the_first_step(caplog, family, dtype, frozen):
    model = make_model(family)
    watchdog = Watchdog(model, folder=None)
    model.to(dtype).requires_grad_(not frozen)
    watchdog.watch(model, **make_batch())
    assert ("trains fp16 weights" in caplog.text) == (dtype == torch.float16 and not frozen)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_loss_that_gets_worse_than_guessing_trips_in_the_first_steps(family, dtype):
    model = make_model(family).to(dtype).eval()
    watchdog = Watchdog(model, folder=None)
    assert step(watchdog, model, make_batch()) is None
    model.lm_head.weight.data *= 300
    assert step(Watchdog(model, folder=None), model, make_batch()) is None  # it may begin so
    with pytest.raises(
        CorpusScoreError, match=r"Step 2: the loss is .*, and is worse than guessing"
    ) as raised:
        step(watchdog, model, make_batch())
    assert raised.value.incident.cause == ("precision" if dtype == torch.float16 else "code")


def test_one_hard_sample_does_not_trip_in_the_first_steps():
    model = make_model().eval()
    watchdog = Watchdog(model, folder=None)
    step(watchdog, model, make_batch(1))
    model.lm_head.weight.data *= 300
    assert step(watchdog, model, make_batch(1)) is None


@pytest.mark.parametrize("family", FAMILIES)
def test_an_untrained_token_is_named_beside_its_line(tmp_path, family):
    """A norm divides the gradient of a row of zeros by the root of its epsilon, which here is none."""
    model = make_model(family, poison=0.0)
    if family == "gpt2":
        model.transformer.wpe.weight.data.zero_()
        model.transformer.h[0].ln_1.eps = 0.0
    else:
        model.model.layers[0].input_layernorm.variance_epsilon = 1e-30
    trainer = make_trainer(tmp_path, model, make_rows(), learning_rate=0)
    watchdog = Watchdog.for_trainer(trainer, on_trip="skip")
    trainer.train()
    (incident,) = watchdog.incidents
    assert incident.lines == [BAD_LINE]
    assert f"The embedding of 'lynx' (id {POISON}) is far from the usual size" in str(incident)


def test_a_poisoned_token_is_spelt_and_the_padding_is_not_called_untrained(tmp_path):
    model = make_model(poison=math.nan)
    model.get_input_embeddings().weight.data[0] = 0
    trainer = make_trainer(tmp_path, model, make_rows())
    watchdog = Watchdog.for_trainer(trainer, on_trip="skip")
    trainer.train()
    assert "'lynx'" in str(watchdog.incidents[0]) and "usual size" not in str(watchdog.incidents[0])
