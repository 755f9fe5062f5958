import math

import pytest
import torch
from datasets import Dataset
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, T5Config, T5ForConditionalGeneration

from corpusscore import CorpusScoreError, Watchdog
from tests.support.training import (
    BAD_LINE,
    PAD,
    RARE,
    VOCABULARY,
    padded,
    poisoned,
    same_weights,
    weights_of,
)


def collate(rows):
    sources, labels = (padded([list(row[name]) for row in rows]) for name in ("input_ids", "labels"))
    inputs = {"input_ids": sources, "attention_mask": sources != PAD}
    previous = torch.nn.functional.pad(labels[:, :-1], (1, 0), value=PAD)
    return {**inputs, "decoder_input_ids": previous, "labels": labels.masked_fill(labels == PAD, -100)}


def make_trainer(folder, poison=True, wrap=list, **options):
    rows = [{"input_ids": source, "labels": target} for source, target in poisoned(48)[1]]
    torch.manual_seed(0)
    shape = {"d_model": 16, "d_kv": 8, "num_heads": 2, "d_ff": 16, "num_layers": 1}
    model = T5ForConditionalGeneration(T5Config(vocab_size=VOCABULARY, decoder_start_token_id=PAD, **shape))
    if poison:
        model.encoder.embed_tokens.register_forward_hook(
            lambda _, args, out: out / (args[0] != RARE)[..., None]
        )
    options = {"num_train_epochs": 1, "per_device_train_batch_size": 6, "save_strategy": "no", **options}
    arguments = Seq2SeqTrainingArguments(folder, use_cpu=True, report_to=[], disable_tqdm=True, **options)
    dataset = wrap(rows)
    return Seq2SeqTrainer(model, arguments, collate, dataset, eval_dataset=dataset)


def test_a_healthy_run_is_unchanged_and_the_trainer_is_left_as_it_was(tmp_path):
    weights = []
    for watched in (False, True):
        options = {"gradient_accumulation_steps": 3, "num_train_epochs": 2, "eval_strategy": "epoch"}
        trainer = make_trainer(tmp_path, poison=False, wrap=Dataset.from_list, **options)
        watchdog = Watchdog.for_trainer(trainer) if watched else None
        trainer.train()
        weights.append(weights_of(trainer.model))
    assert same_weights(*weights) and watchdog.incidents == []
    steps = watchdog._history.steps
    assert [step.number for step in steps] == [1, 2, 3, 4, 5, 6]
    assert sorted(line for step in (1, 2, 3) for line in watchdog.samples(step).lines) == list(range(1, 49))
    assert not {"training_step", "compute_loss"} & set(vars(trainer))


@pytest.mark.parametrize(
    "options", [{}, {"label_smoothing_factor": 0.1}, {"gradient_accumulation_steps": 2, "bf16": True}]
)
def test_it_stops_at_the_row_that_is_at_fault(tmp_path, options):
    trainer = make_trainer(tmp_path, **options)
    Watchdog.for_trainer(trainer)
    with pytest.raises(CorpusScoreError) as raised:
        trainer.train()
    incident = raised.value.incident
    assert (incident.cause, incident.lines[0]) == ("data", BAD_LINE)
    assert incident.first_module == "encoder.embed_tokens"
    assert incident.precision == ("bf16" if "bf16" in options else "fp32")
    assert [sample.line for sample in incident.samples if math.isnan(sample.loss)] == [BAD_LINE]
    assert incident.step == trainer.state.global_step + 1
    assert incident.folder.parent == tmp_path / "incidents"


def test_it_skips_and_takes_lines_from_a_column_after_resuming(tmp_path):
    def numbered(rows):
        return Dataset.from_list(rows).add_column("line", range(1001, 1049)).shuffle(seed=1)

    options = {"wrap": numbered, "num_train_epochs": 2, "save_strategy": "steps", "save_steps": 1}
    found = []
    for checkpoint in (None, tmp_path / "checkpoint-9"):
        trainer = make_trainer(tmp_path, **options)
        watchdog = Watchdog.for_trainer(trainer, on_trip="skip")
        trainer.train(checkpoint and str(checkpoint))
        assert all(weight.isfinite().all() for weight in trainer.model.parameters())
        found.append([(incident.step, incident.lines[0]) for incident in watchdog.incidents])
    assert [line for _, line in found[0]] == [1000 + BAD_LINE] * 2
    assert found[1] == found[0][1:]


def test_deepspeed_is_refused_before_any_step(tmp_path):
    """Stand-ins with the marks of DeepSpeed 0.20, which is too heavy for the tests."""

    class DeepSpeedEngine(torch.nn.Sequential):
        pass

    trainer = make_trainer(tmp_path)
    trainer.is_deepspeed_enabled = True
    model, partitioned = torch.nn.Linear(2, 1), torch.nn.Linear(2, 1)
    early = Watchdog(partitioned)
    partitioned.weight.ds_id = 0
    for attempt in (
        lambda: Watchdog.for_trainer(trainer),
        lambda: Watchdog(DeepSpeedEngine(model)),
        lambda: Watchdog(model).watch(DeepSpeedEngine(model), torch.ones(2)),
        lambda: early.watch(partitioned, torch.ones(2)),
    ):
        with pytest.raises(CorpusScoreError, match="does not work under DeepSpeed"):
            attempt()


def test_a_step_that_was_taken_inside_backward_is_not_called_skipped(caplog):
    model = torch.nn.Linear(2, 1)
    watchdog = Watchdog(model, on_trip="skip", folder=None)
    watchdog.watch(model, torch.full((3, 2), math.nan)).sum().backward()
    model.zero_grad()
    assert (
        watchdog.check() and "may already have been taken" in caplog.text and "is skipped" not in caplog.text
    )
