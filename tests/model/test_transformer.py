import json
from dataclasses import asdict

import numpy as np
import pytest
import torch

from corpusscore.model.batch import Batch
from corpusscore.model.positions import CACHED_LENGTH, _cached_table
from corpusscore.model.transformer import Transformer, TransformerConfig
from tests.support.models import CONFIGS, VOCABULARY, model_losses, random_pairs, random_transformer
from tests.support.plain import plain_losses

MIXED = [(3, 4), (40, 1), (1, 33), (17, 17), (2, 2)]
every_family = pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
cuda = pytest.param("cuda", marks=pytest.mark.cuda)


def largest_difference(found, wanted):
    assert list(map(len, found)) == list(map(len, wanted))
    return np.abs(np.concatenate(found) - np.concatenate(wanted)).max()


@every_family
@pytest.mark.parametrize("prefix", [1, 2])
@pytest.mark.parametrize("lengths", [MIXED, [(6, 5)] * 3], ids=["ragged", "even"])
def test_it_matches_a_plain_padded_pass(config, prefix, lengths):
    transformer, pairs = random_transformer(config), random_pairs(lengths, prefix)
    assert largest_difference(model_losses(transformer, pairs), plain_losses(transformer, pairs)) < 1e-4


@pytest.mark.parametrize("family", ["reference", "m2m100"])
@pytest.mark.parametrize("length", [CACHED_LENGTH, CACHED_LENGTH + 1])
def test_positions_and_priors_hold_beyond_the_cached_length(family, length):
    transformer, pairs = random_transformer(CONFIGS[family]), random_pairs([(length, 3), (4, length)])
    assert largest_difference(model_losses(transformer, pairs), plain_losses(transformer, pairs)) < 1e-4


def test_tables_that_scoring_has_cached_serve_training():
    transformer, pairs = random_transformer(), random_pairs([(CACHED_LENGTH, CACHED_LENGTH)])
    _cached_table.cache_clear()
    with torch.inference_mode():
        transformer(Batch.of(pairs))
    transformer(Batch.of(pairs)).sum().backward()
    assert transformer.encoder.embedding.weight.grad.any()


@every_family
def test_neighbours_move_no_loss(config):
    transformer, pairs = random_transformer(config), random_pairs(MIXED)
    alone = [model_losses(transformer, pairs.select([row]))[0] for row in range(len(pairs))]
    assert largest_difference(model_losses(transformer, pairs), alone) < 1e-4


@every_family
def test_a_loss_does_not_depend_on_what_follows(config):
    transformer, pairs = random_transformer(config), random_pairs([(9, 12)])
    shorter = type(pairs)(pairs.source, pairs.target.clipped(6), pairs.target_prefix)
    assert (
        largest_difference(model_losses(transformer, shorter), [model_losses(transformer, pairs)[0][:5]])
        < 1e-4
    )


@every_family
@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.half, 0.03), (torch.bfloat16, 0.3)]
)
def test_each_precision_is_near_fp32(config, device, dtype, tolerance):
    transformer, pairs = random_transformer(config), random_pairs(MIXED)
    wanted = plain_losses(transformer, pairs)
    with torch.autocast(device, dtype, enabled=dtype != torch.float32):
        assert largest_difference(model_losses(transformer.to(device), pairs), wanted) < tolerance
    assert largest_difference(model_losses(transformer.to(dtype), pairs), wanted) < tolerance


@every_family
def test_it_runs_on_the_meta_device(config):
    """Which fails on any read-back, and on any tensor made on the wrong device."""
    pairs = random_pairs(MIXED, prefix=2)
    transformer = random_transformer(config).to("meta", torch.bfloat16)
    logits = transformer.output(transformer(Batch.of(pairs, "meta")))
    assert (logits.shape, logits.dtype) == ((pairs.target_tokens.sum(), VOCABULARY), torch.bfloat16)


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("family", ["reference", "mt5"])
@pytest.mark.parametrize("stack", ["encoder", "decoder"])
@pytest.mark.parametrize("victim", range(len(MIXED)))
def test_a_nan_embedding_spoils_its_own_pair_and_no_other(device, family, stack, victim):
    transformer, pairs = random_transformer(CONFIGS[family]), random_pairs(MIXED)
    getattr(transformer, stack).embedding.weight.data[0] = torch.nan
    (pairs.source if stack == "encoder" else pairs.target).row(victim)[0] = 0
    spoilt = [not np.isfinite(losses).all() for losses in model_losses(transformer.to(device), pairs)]
    assert spoilt == [row == victim for row in range(len(pairs))]


@pytest.mark.parametrize("family", ["reference", "marian"])
@pytest.mark.parametrize("part", ["query", "key"])
@pytest.mark.parametrize("length", [1, 2, 7, 15, 16])
@pytest.mark.parametrize(
    "attention",
    [
        "encoder.layers.0.self_attention",
        "decoder.layers.0.self_attention",
        "decoder.layers.0.cross_attention",
    ],
)
def test_attention_hides_no_nan_in_a_short_sentence(family, part, length, attention):
    transformer = random_transformer(CONFIGS[family])
    transformer.get_submodule(f"{attention}.{part}").weight.data[0, 0] = torch.nan
    assert np.isnan(model_losses(transformer, random_pairs([(length, length)]))[0]).all()


def test_linear_layers_see_real_tokens_only():
    transformer, pairs, shapes = random_transformer(), random_pairs(MIXED), set()
    for module in transformer.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(lambda module, inputs, output: shapes.add(output.shape[:-1]))
    model_losses(transformer, pairs)
    assert shapes == {(pairs.source_tokens.sum(),), (pairs.target_tokens.sum(),)}


@every_family
def test_every_parameter_gets_a_finite_gradient(config):
    transformer, batch = random_transformer(config), Batch.of(random_pairs(MIXED))
    torch.nn.functional.cross_entropy(transformer.output(transformer(batch)), batch.labels).backward()
    assert all(parameter.grad.isfinite().all() for parameter in transformer.parameters())


def test_tied_tables_are_one_parameter():
    transformer = random_transformer(CONFIGS["t5"])
    assert (
        transformer.output.weight
        is transformer.decoder.embedding.weight
        is transformer.encoder.embedding.weight
    )


def test_a_missing_or_misshapen_tensor_is_named():
    transformer = random_transformer()
    weights = {**transformer.weights(), "output.bias": torch.zeros(3)}
    with pytest.raises(ValueError, match=r"output\.bias has shape \[3\]"):
        Transformer.from_weights(transformer.config, weights)
    del weights["output.bias"]
    with pytest.raises(ValueError, match=r"output\.bias is missing"):
        Transformer.from_weights(transformer.config, weights)


@every_family
def test_a_config_survives_json(config):
    assert TransformerConfig.from_json(json.loads(json.dumps(asdict(config)))) == config
