"""A decoder-only model with masked prompts, under the Trainer."""

import math

import pytest
import torch
from transformers import DataCollatorWithFlattening, Trainer

from corpusscore import CorpusScoreError, Watchdog
from tests.support.fine_tuning import (
    BAD_LINE,
    POISON,
    make_model,
    make_records,
    make_trainer,
    own_loss,
    tokenised,
)

FLAT = {"collator": DataCollatorWithFlattening()}
ONE_BY_ONE = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 6}


def make_rows(count=48, bad_lines=(BAD_LINE,), masked=()):
    rows = [{**tokenised(each), "line": line} for line, each in enumerate(make_records(count, bad_lines), 1)]
    for line in masked:
        rows[line - 1]["labels"] = [-100] * len(rows[line - 1]["labels"])
    return rows


def trained(folder, model, rows, on_trip="skip", **options):
    trainer = make_trainer(folder, model, rows, **options)
    watchdog = Watchdog.for_trainer(trainer, on_trip=on_trip)
    trainer.train()
    return watchdog


def recorded(watchdog):
    return {each.line: each.loss for step in watchdog._history.steps for each in step.samples}


@pytest.mark.parametrize(
    "options",
    [{}, {"gradient_accumulation_steps": 2}, ONE_BY_ONE, {"label_smoothing_factor": 0.1}, FLAT],
    ids=["plain", "accumulated", "one by one", "smoothed", "padding-free"],
)
def test_each_samples_loss_is_that_of_its_reply(tmp_path, options):
    model, rows = make_model(), make_rows(12, ())
    model.lm_head.weight.data *= 30
    watchdog = trained(tmp_path, model, rows, learning_rate=0, **options)
    assert recorded(watchdog) == pytest.approx({row["line"]: own_loss(model, row) for row in rows}, abs=1e-4)


def test_positions_are_not_taken_for_samples_where_there_are_as_many(tmp_path):
    """GPT-2's position embedding is [1, positions, width], which looks time-first."""
    records = [{"en": "cat dog", "de": f"Katze {word}"} for word in ("Hund", "Maus", "Fisch", "alt") * 9]
    records[20]["en"] = "cat lynx"
    rows = [{**tokenised(record), "line": line} for line, record in enumerate(records, 1)]
    assert len(rows[0]["input_ids"]) == 9
    watchdog = trained(tmp_path, make_model("gpt2", math.nan), rows, per_device_train_batch_size=9)
    (incident,) = watchdog.incidents
    assert [each.line for each in incident.samples if each.output_nonfinite] == [21]


@pytest.mark.parametrize(
    ("family", "poison", "options"),
    [
        ("llama", math.nan, {}),
        ("llama", math.inf, {"gradient_accumulation_steps": 2, "bf16": True}),
        ("llama", math.nan, ONE_BY_ONE),
        ("llama", math.nan, FLAT),
        ("llama", math.nan, {"gradient_checkpointing": True}),
        ("gpt2", torch.tensor([1e30, -1e30] * 8), {}),
    ],
    ids=["nan", "accumulated", "one by one", "padding-free", "checkpointed", "finite"],
)
def test_a_poisoned_embedding_is_traced_to_exactly_its_samples(tmp_path, family, poison, options):
    model, bad_lines = make_model(family, poison), [5, 29, 30, 44]
    model.lm_head.weight.data *= 100  # so that some sound samples have outlying losses
    watchdog = trained(tmp_path, model, make_rows(48, bad_lines), **options)
    assert sorted(line for incident in watchdog.incidents for line in incident.lines) == bad_lines
    assert {incident.cause for incident in watchdog.incidents} == {"data"}
    assert sorted(watchdog.highest_losses(4).lines) == bad_lines
    assert not any(math.isnan(each.loss) for each in watchdog.highest_losses()[4:])
    if family == "llama":
        assert f"row {POISON} of model.embed_tokens" in str(watchdog.incidents[0])


def test_a_poisoned_row_that_the_output_layer_shares_is_the_checkpoints_fault(tmp_path):
    with pytest.raises(CorpusScoreError) as raised:
        trained(tmp_path, make_model(poison=math.nan, tied=True), make_rows(6, [3]), "raise")
    incident = raised.value.incident
    assert (incident.cause, incident.lines) == ("code", [3])
    assert "every sample fails" in str(incident) and "--drop-lines" not in str(incident)


@pytest.mark.parametrize("options", [{}, ONE_BY_ONE, FLAT], ids=["plain", "one by one", "padding-free"])
def test_a_sample_without_labels_has_no_loss_and_is_pointed_out(tmp_path, caplog, options):
    watchdog = trained(tmp_path, make_model(), make_rows(12, (), masked=[7]), **options)
    assert watchdog.incidents == []
    assert [line for line, loss in recorded(watchdog).items() if loss is None or math.isnan(loss)] == [7]
    assert recorded(watchdog)[7] is None and 7 not in watchdog.highest_losses().lines
    assert "Every label of line 7 is masked" in caplog.text


def test_a_sample_without_labels_is_not_blamed_for_its_neighbour(tmp_path):
    watchdog = trained(tmp_path, make_model(poison=math.nan), make_rows(6, [2], masked=[4]))
    assert watchdog.incidents[0].lines == [2]


class Averaging(Trainer):
    def compute_loss(self, model, inputs, **_):
        return model(**inputs).loss


@pytest.mark.parametrize(
    "options", [{"per_device_train_batch_size": 1}, {**ONE_BY_ONE, "kind": Averaging}], ids=["step", "mean"]
)
def test_a_loss_over_no_labels_is_traced_to_its_sample(tmp_path, options):
    (incident,) = trained(tmp_path, make_model(), make_rows(12, (), masked=[7]), **options).incidents
    assert (incident.cause, incident.lines) == ("data", [7])
    assert "every label of line 7 is masked" in str(incident)


def test_labels_that_are_masked_throughout_are_the_codes_fault(tmp_path):
    (incident,) = trained(tmp_path, make_model(), make_rows(6, (), masked=range(1, 7))).incidents
    assert (incident.cause, incident.lines) == ("code", [])


def test_damage_shows_though_accumulation_makes_each_loss_small(tmp_path):
    class Ruining(Trainer):
        def training_step(self, model, inputs, *args):
            if self.state.global_step == 2 and model.lm_head.weight.std() < 0.1:
                model.lm_head.weight.data *= 50
                inputs["input_ids"][0, 2] = POISON
            return super().training_step(model, inputs, *args)

    options = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 40, "kind": Ruining}
    (incident,) = trained(tmp_path, make_model(poison=math.nan), make_rows(120, ()), **options).incidents
    assert "already damaged: the batch of step 2 had a loss of 3." in str(incident)


def packed(rows):
    """Three pairs to a row, each with positions of its own."""
    parts = [rows[start : start + 3] for start in range(0, len(rows), 3)]
    flat = [FLAT["collator"](part) for part in parts]
    return [{name: values[0].tolist() for name, values in row.items()} for row in flat]


def test_packed_rows_are_named_as_such_and_get_no_lines(tmp_path, caplog):
    def joined(rows):
        return {name: torch.tensor([[value for row in rows for value in row[name]]]) for name in rows[0]}

    options = {"collator": joined, "per_device_train_batch_size": 2}
    (incident,) = trained(tmp_path, make_model(poison=math.nan), packed(make_rows()), **options).incidents
    assert "packed" in caplog.text and "packed" in incident.doubt
    assert incident.lines == [] and "--drop-lines" not in str(incident)


def test_a_padding_free_batch_in_a_plain_loop():
    model, rows = make_model(poison=math.nan), make_rows(6, [4])
    watchdog = Watchdog(model, on_trip="skip", folder=None)
    watchdog.watch(model, **FLAT["collator"](rows)).loss.backward()
    assert "sample 4" in watchdog.check().sentences[1]


def test_a_fused_head_gives_its_losses_as_trls_does(tmp_path):
    """SFTTrainer makes no logits: the model returns each label's log-probability, and the Trainer sums."""

    class Fused(Trainer):
        __module__ = "trl.trainer.sft_trainer"

        def compute_loss(self, model, inputs, num_items_in_batch=None):
            return -model(**inputs)["log_probs"].sum() / num_items_in_batch

    def fuse(_, args, kwargs, outputs):
        logits, labels = outputs.logits[:, :-1], kwargs["labels"][:, 1:]
        chosen = logits.gather(-1, labels.clamp(min=0)[..., None])[..., 0] - logits.logsumexp(-1)
        return {"log_probs": chosen * (labels >= 0), "label_mask": labels >= 0}

    model, rows = make_model(), make_rows(12, ())
    model.lm_head.weight.data *= 30
    expected = {row["line"]: own_loss(model, row) for row in rows}
    model.register_forward_hook(fuse, with_kwargs=True)
    assert recorded(trained(tmp_path, model, rows, learning_rate=0, kind=Fused)) == pytest.approx(expected)
