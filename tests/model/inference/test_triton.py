"""The Triton kernels against the plain Transformer: on a card, and under Triton's interpreter."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from corpusscore.hardware import Hardware
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.replica import Replica
from corpusscore.model.inference.routes import triton_kernels
from corpusscore.model.loading import load_translator
from corpusscore.model.transformer import StackConfig
from tests.support.models import CONFIGS, model_losses, random_pairs, random_transformer
from tests.support.plain import plain_losses
from tests.support.runs import command, manifest_of, sample_lines, table_of, write_sides
from tests.support.scoring import overflowing_transformer, with_token

INTERPRETER = Hardware(precision="fp16")
in_fp16 = pytest.mark.parametrize(
    "hardware",
    [
        pytest.param(INTERPRETER, marks=pytest.mark.interpreted, id="interpreter"),
        pytest.param(Hardware(("cuda:0",), "fp16"), marks=pytest.mark.cuda, id="fp16"),
    ],
)
everywhere = pytest.mark.parametrize(
    "hardware",
    [*in_fp16.args[1], pytest.param(Hardware(("cuda:0",), "bf16"), marks=pytest.mark.cuda, id="bf16")],
)
# In a token's loss.
ERRORS = {"fp16": 0.03, "bf16": 0.25}
# Around the blocks of 16 and 32 tokens.
LENGTHS = [(1, 3), (2, 2), (15, 17), (33, 34), (36, 5)]
PAIRS, SHORT = random_pairs(LENGTHS), random_pairs([(2, 2), (3, 1), (5, 4)])
ONE_LAYER = StackConfig(1, 2, 16, 40)


def one_layer(family, **changes):
    return random_transformer(replace(CONFIGS[family], encoder=ONE_LAYER, decoder=ONE_LAYER, **changes))


def on_kernels(network, pairs, hardware):
    """The token losses of the kernels alone: with no check, no fall-back and no second opinion."""
    return Replica(network, hardware.devices[0], hardware.dtype, "triton").token_losses(pairs).cpu().numpy()


@everywhere
def test_every_family_has_the_losses_of_a_plain_pass(hardware):
    lengths = LENGTHS if hardware == INTERPRETER else [*LENGTHS, (300, 513), (513, 3)]
    for family, config in CONFIGS.items():
        transformer, pairs = random_transformer(config), random_pairs(lengths, 1 + (family == "m2m100"))
        wanted = np.concatenate(plain_losses(transformer, pairs))
        found = on_kernels(transformer, pairs, hardware)
        np.testing.assert_allclose(found, wanted, atol=ERRORS[hardware.precision], err_msg=family)


@everywhere
def test_odd_layouts_and_blank_sources(hardware):
    narrow = StackConfig(1, 3, 6, 24)
    converted = {"positions": "learnt", "position_rows": 9, "embedding_norm": True, "zero_start": True}
    for transformer in (
        one_layer("marian", target_vocabulary=8300),  # more than one program sums over
        one_layer("marian", activation="gelu_sigmoid", **converted),
        random_transformer(replace(CONFIGS["reference"], width=24, encoder=narrow, decoder=narrow)),
    ):
        for pairs in (SHORT, random_pairs([(1, 4), (1, 2)])):
            found, wanted = on_kernels(transformer, pairs, hardware), model_losses(transformer, pairs)
            np.testing.assert_allclose(found, np.concatenate(wanted), atol=ERRORS[hardware.precision])


@in_fp16
def test_every_nan_and_overflow_reaches_just_its_own_pairs(hardware):
    pairs, everyone = with_token(random_pairs([(2, 2), (17, 3), (5, 18)]), "source", [1]), [0, 1, 2]
    owners = np.repeat(everyone, pairs.target_tokens)
    for name, place, value, wanted in [
        ("encoder.embedding.weight", (0, 0), np.nan, [1]),
        ("encoder.embedding.weight", (0, 0), 1e30, [1]),
        ("encoder.layers.0.self_attention.key.weight", (1, 1), np.nan, everyone),
        ("decoder.layers.0.cross_attention.query.weight", (1, 1), np.nan, everyone),
        ("decoder.layers.0.feed_forward.up.weight", (1, 1), np.nan, everyone),
        ("output.bias", 0, np.nan, everyone),  # no target has this id
        ("output.bias", 0, -np.inf, everyone),
        ("output.bias", 0, 7e4, everyone),
    ]:
        transformer = one_layer("reference")
        transformer.get_parameter(name).data[place] = value
        found = np.unique(owners[np.isnan(on_kernels(transformer, pairs, hardware))])
        assert found.tolist() == wanted, (name, value)


@in_fp16
def test_a_real_overflow_gets_the_second_opinion_and_keeps_the_kernels(hardware):
    transformer, pairs = overflowing_transformer(), with_token(SHORT, "source", [1])
    engine = Engine(transformer, hardware)
    found, exact = engine.losses(pairs), Engine(transformer, Hardware()).losses(pairs)
    assert (engine.route, found.overflow.tolist()) == ("triton", [False, True, False])
    assert found.means[1] == pytest.approx(exact.means[1], abs=1e-4)


@pytest.mark.interpreted
def test_checkpoints_take_the_kernels(tmp_path_factory, tmp_path):
    from tests.support import auto_checkpoints, checkpoints, converted

    folders = [
        *((checkpoints.shared_checkpoint(tmp_path_factory, name), checkpoints.OPTIONS.get(name, {}))
          for name in ("marian_tagged", "m2m100", "nllb")),
        *((auto_checkpoints.auto_checkpoint(tmp_path_factory, name), auto_checkpoints.options_for(name))
          for name in ("llama", "mbart")),
        ("google-t5/t5-small", {"source_prefix": "translate English to German: "}),
        (converted.save_spec(converted.random_spec(pre_norm=False), tmp_path / "converted"), {}),
    ]  # fmt: skip
    for folder, options in folders:
        translator = load_translator(folder, **options)
        pairs = translator.tokenizer.encode(["A dog runs."], ["Ein Hund rennt."])
        engine = Engine(translator.transformer, INTERPRETER)
        assert 0 < engine.check_hardware(pairs) < 0.02 and engine.route == "triton", folder


class Broken:
    """A kernel that raises at every launch from the one with this number on."""

    def __init__(self, kernel, error, first=0):
        self.kernel, self.error, self.left = kernel, error, first

    def __getitem__(self, grid):
        self.left -= 1
        if self.left < 0:
            raise self.error
        return self.kernel[grid]


@pytest.mark.interpreted
def test_stock_operations_take_over_and_say_why(monkeypatch, capsys, tmp_path_factory):
    from triton.runtime.errors import OutOfResources

    from tests.support.auto_checkpoints import auto_checkpoint, options_for

    def assert_falls_back(cause, network=None, pairs=SHORT):
        network = network or one_layer("reference")
        engine = Engine(network, INTERPRETER)
        found, exact = engine.losses(pairs), Engine(network, Hardware()).losses(pairs)
        np.testing.assert_allclose(found.means, exact.means, atol=0.02)
        assert engine.route != "triton" and cause in engine.stock_cause and not found.nonfinite.any()
        assert capsys.readouterr().err.count(engine.stock_cause) == 1
        monkeypatch.undo()

    monkeypatch.setitem(sys.modules, "triton", None)
    assert_falls_back("Triton is not installed")
    kernels = triton_kernels()
    no_compiler, no_room = RuntimeError("Failed to find C compiler."), OutOfResources(9, 8, "shared memory")
    monkeypatch.setattr(kernels, "_add_and_norm", Broken(None, no_compiler))
    assert_falls_back("Failed to find C compiler")
    monkeypatch.setattr(kernels, "_log_sum_exp", Broken(kernels._log_sum_exp, no_room, first=1))
    assert_falls_back("too little shared memory")  # after the hardware check has passed
    for wrong in (0, torch.nan):
        monkeypatch.setattr(kernels, "attend", lambda query, *_, value=wrong: torch.full_like(query, value))
        assert_falls_back("failed the hardware check")
    assert_falls_back("Shaw's relative positions", one_layer("m2m100", positions="shaw"))
    capped = load_translator(auto_checkpoint(tmp_path_factory, "soft_cap"), **options_for("soft_cap"))
    assert_falls_back("soft cap", capped.transformer, capped.tokenizer.encode(["A dog."], ["Ein Hund."]))


@pytest.mark.interpreted
def test_running_out_of_memory_halves_the_batch_and_keeps_the_kernels(monkeypatch):
    kernels, transformer = triton_kernels(), one_layer("marian")
    launch, wanted = kernels._log_sum_exp, Engine(transformer, Hardware()).losses(SHORT)

    class Cramped:
        def __getitem__(self, grid):
            def run(states, *rest, **options):
                if len(states) > 4:
                    raise RuntimeError("Triton Error [CUDA]: out of memory")
                launch[grid](states, *rest, **options)

            return run

    monkeypatch.setattr(kernels, "_log_sum_exp", Cramped())
    engine = Engine(transformer, replace(INTERPRETER, devices=("cpu:0", "cpu:1")))
    np.testing.assert_allclose(engine.losses(SHORT).means, wanted.means, atol=0.02)
    assert engine.route == "triton"


def test_an_old_card_takes_stock_operations(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    monkeypatch.setattr(Engine, "_replicate", lambda *_: [])
    engine = Engine(random_transformer(), Hardware(("cuda:0",), "fp16"))
    assert engine.route == "stock" and "compute capability 8.0" in engine.stock_cause


@in_fp16
def test_score_records_the_route_and_flags_what_the_cpu_flags(
    hardware, sample_corpus, sample_model, tmp_path
):
    sources, targets = sample_lines(sample_corpus, 6)
    corpus = write_sides(tmp_path, b"".join(sources), b"".join([*targets[:4], targets[5], targets[4]]))
    for run, device, precision in (("plain", "cpu", "fp32"), ("kernels", hardware.devices[0], "fp16")):
        options = ["--model", sample_model, "--device", device, "--precision", precision]
        assert command("score", *corpus, "-o", tmp_path / run, *options) == 0
    wanted, found = (table_of(tmp_path / run).to_pandas() for run in ("plain", "kernels"))
    assert manifest_of(tmp_path / "kernels")["signature"]["route"] == "triton"
    assert found["flagged"].tolist() == wanted["flagged"].tolist() and found["flagged"].any()
    np.testing.assert_allclose(found["loss"], wanted["loss"], atol=0.02)
