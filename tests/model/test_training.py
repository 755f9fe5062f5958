from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from corpusscore.errors import InputError, ModelError
from corpusscore.hardware import Hardware, torch_settings
from corpusscore.model import initialisation, products, training
from corpusscore.model.batch import Batch
from corpusscore.model.examples import Examples, Microbatch, plan_steps
from corpusscore.model.reference import (
    DESCRIPTION_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    is_reference,
    load_reference,
)
from corpusscore.model.training import Trainer, compute_gradients, train_reference
from corpusscore.recipe import Recipe
from tests.support.models import VOCABULARY, model_losses, random_pairs, random_transformer

RECIPE = Recipe(
    vocabulary=500,
    width=32,
    heads=2,
    feed_forward=32,
    encoder_layers=1,
    decoder_layers=1,
    token_budget=20_000,
    max_epochs=2,
    step_tokens=1536,
    learning_rate=0.04,
)


def made_up_pairs(count, seed):
    """Two languages of thirty words each, which translate word for word."""
    rng = np.random.default_rng(0)
    languages = [
        ["".join(rng.choice(list(letters), 4)) for _ in range(30)] for letters in ("abcdefgh", "stuvwxyz")
    ]
    rng = np.random.default_rng(seed)
    meanings = [rng.integers(30, size=rng.integers(3, 9)) for _ in range(count)]
    return [[" ".join(words[index] for index in meaning) for meaning in meanings] for words in languages]


SOURCES, TARGETS = made_up_pairs(1000, seed=1)
HELD_OUT = made_up_pairs(100, seed=2)
LINES = np.arange(len(SOURCES)) + 101


def train(folder, sources=SOURCES, targets=TARGETS, seed=0, hardware=None, **changes):
    recipe = RECIPE.overridden(changes)
    train_reference(sources, targets, LINES[: len(sources)], recipe, seed, hardware or Hardware(), folder)
    return load_reference(folder)


def mean_losses(translator, encoded):
    return np.array([losses.mean() for losses in model_losses(translator.transformer, encoded)])


def assert_it_translates(translator, sources, targets):
    encoded = translator.tokenizer.encode(sources, targets)
    own = mean_losses(translator, encoded)
    assert (own < mean_losses(translator, translator.tokenizer.encode(sources[::-1], targets))).mean() >= 0.98
    assert (own < mean_losses(translator, translator.tokenizer.without_source(encoded))).mean() >= 0.98


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    train(folder)
    return folder


@pytest.fixture
def translator(folder):
    return load_reference(folder)


@pytest.fixture
def examples(translator):
    return Examples.of(translator.tokenizer.encode(SOURCES, TARGETS), translator.tokenizer, LINES)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as pool:
        yield pool


def microbatch_of(*examples):
    return Microbatch(np.array(examples), np.zeros(len(examples), bool))


def test_the_product_kernel_gives_the_gradients_of_stock_operations(translator, examples, monkeypatch):
    batch = Batch.of(examples.encoded(microbatch_of(*range(50))))
    with monkeypatch.context() as stock:
        stock.setattr(products, "OWN_KERNEL", False)
        wanted = compute_gradients(translator.transformer, batch, torch.float32)
    monkeypatch.setattr(products, "OWN_KERNEL", True)
    products.train_on_own_kernel(translator.transformer)
    found = compute_gradients(translator.transformer, batch, torch.float32)
    torch.testing.assert_close(found.by_parameter, wanted.by_parameter, rtol=1e-3, atol=1e-3)


def test_it_learns_both_directions(translator):
    assert_it_translates(translator, *HELD_OUT)
    assert_it_translates(translator.reverse, *HELD_OUT[::-1])


def test_counts_alone_translate_and_steps_improve_on_them(translator, tmp_path):
    untrained = train(tmp_path, learning_rate=1e-9)
    assert_it_translates(untrained, *HELD_OUT)
    before, after = (
        mean_losses(each, each.tokenizer.encode(*HELD_OUT)).mean() for each in (untrained, translator)
    )
    assert after < before - 0.3


def test_counts_ignore_what_one_pair_alone_shows(translator):
    sources, targets = [*SOURCES, "0", *"1" * 9], [*TARGETS, "2", *"3" * 9]
    tokenizer = translator.tokenizer
    examples = Examples.of(tokenizer.encode(sources, targets), tokenizer, np.arange(len(sources)))
    source, *_ = initialisation.token_vectors(examples, len(tokenizer), 32, np.random.default_rng(0))
    zero, one = (tokenizer.processor.encode(digit)[-1] for digit in "01")
    assert not source[zero].any() and source[one].any()


def test_tokens_beyond_the_counted_ones_are_learnt_too(tmp_path, monkeypatch):
    monkeypatch.setattr(initialisation, "COUNTED_TYPES", 20)
    assert_it_translates(train(tmp_path, max_epochs=3, token_budget=40_000), *HELD_OUT)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_it_learns_on_a_gpu(tmp_path, precision):
    assert_it_translates(train(tmp_path, hardware=Hardware(("cuda:0",), precision)), *HELD_OUT)


def test_the_files_do_not_depend_on_workers_precision_or_the_callers_modes(folder, tmp_path):
    with torch.inference_mode(), torch.autocast("cpu"):
        train(tmp_path, hardware=Hardware(precision="bf16", workers=3))
    assert {path.name for path in tmp_path.iterdir()} == {DESCRIPTION_FILE, VOCABULARY_FILE, WEIGHTS_FILE}
    assert all(path.read_bytes() == (folder / path.name).read_bytes() for path in tmp_path.iterdir())


def test_many_microbatches_sum_alike_on_any_number_of_threads(folder, examples):
    outputs = []
    for threads in (1, 4):
        transformer = load_reference(folder).transformer
        with torch_settings(threads=1), ThreadPoolExecutor(threads) as pool:
            microbatches = [microbatch_of(*range(size)) for size in (90, 1, 30, 2, 7)]
            Trainer(transformer, examples, torch.float32, pool).step(microbatches, 0.02)
        outputs.append(torch.nn.utils.parameters_to_vector(transformer.parameters()))
    assert torch.equal(*outputs)


def test_another_seed_gives_other_weights(translator, tmp_path):
    assert train(tmp_path, seed=-1).model_hash != translator.model_hash


def test_torch_is_left_as_it_was(tmp_path):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    try:
        train(tmp_path, SOURCES[:20], TARGETS[:20], hardware=Hardware(workers=2))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.tensor(1e-30) * 1e-10 > 0


@pytest.mark.parametrize(
    ("sources", "targets"),
    [
        (["Hi"], ["Hallo"]),
        (["\u200c"], ["\ufffd"]),
        (["a b " * 3000], ["c"]),
        (["same"] * 50, ["same"] * 50),
        (["cat \ud83d", "dog\x00"], ["猫がいる。", "犬"]),
    ],
    ids=["one pair", "no tokens", "over-long", "all alike", "odd characters"],
)
def test_any_corpus_trains(tmp_path, sources, targets):
    translator = train(tmp_path, sources, targets)
    assert np.isfinite(mean_losses(translator, translator.tokenizer.encode(*HELD_OUT))).all()


def test_no_pairs_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no pair"):
        train(tmp_path, [], [])
    assert not is_reference(tmp_path)


@pytest.mark.parametrize(("budget", "epochs"), [(5000, 9), (10**9, 1.5), (1, 1)])
def test_the_plan_stops_at_the_budget_or_the_epochs(examples, budget, epochs):
    recipe = RECIPE.overridden({"token_budget": budget, "max_epochs": epochs})
    steps = plan_steps(examples, recipe, 3, np.random.default_rng(0))
    read = np.concatenate([microbatch.examples for step in steps for microbatch in step])
    tokens = examples.targets.lengths - 1
    assert 0 <= tokens[read].sum() - min(budget, epochs * tokens.sum()) < tokens.max()
    assert np.ptp(np.bincount(read, minlength=len(examples))) <= 1


def test_a_tenth_of_the_sources_are_blanked(examples):
    steps = plan_steps(examples, RECIPE, 3, np.random.default_rng(0))
    lengths = np.concatenate(
        [examples.encoded(microbatch).source.lengths for step in steps for microbatch in step]
    )
    assert 0.08 < (lengths == 1).mean() < 0.12


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_steps_at_reduced_precision_lower_the_loss(translator, examples, pool, dtype):
    trainer = Trainer(translator.transformer, examples, dtype, pool)
    losses = [trainer.step([microbatch_of(0, 1, 2), microbatch_of(3)], 0.02).loss_sum for _ in range(4)]
    assert losses[-1] < 0.9 * losses[0]
    assert all(weight.dtype == torch.float32 for weight in translator.transformer.parameters())


def test_a_step_that_overflows_fp16_is_done_in_fp32(folder, examples, pool):
    results = []
    for dtype in (torch.float16, torch.float32):
        transformer = load_reference(folder).transformer
        transformer.decoder.layers[0].feed_forward.up.weight.data *= 1e6
        results.append(Trainer(transformer, examples, dtype, pool).step([microbatch_of(0, 1)], 0.01))
    assert results[0] == results[1]


@pytest.mark.parametrize("overflowing", [None, 1])
def test_steps_without_a_wait_train_the_model_of_single_steps(
    folder, examples, pool, monkeypatch, overflowing
):
    def overflows(transformer, batch, dtype):
        found = compute_gradients(transformer, batch, dtype)
        if dtype == torch.float16 and batch.source.pairs == overflowing:
            found.by_parameter[0][0] = torch.inf
        return found

    monkeypatch.setattr(training, "compute_gradients", overflows)
    steps, rates = [[microbatch_of(0, 1, 2)], [microbatch_of(3)], [microbatch_of(4, 5)]], [0.02, 0.01, 0.03]
    together, singly = (Trainer(load_reference(folder).transformer, examples, torch.half, pool) for _ in "ab")
    assert together.run(steps, rates) == list(map(singly.step, steps, rates))
    assert all(map(torch.equal, together.transformer.parameters(), singly.transformer.parameters()))


def test_steps_need_no_value_from_their_device_until_the_last(translator, examples, pool):
    trainer = Trainer(translator.transformer.to("meta"), examples, torch.float32, pool)
    with pytest.raises(NotImplementedError, match="meta tensor"):
        trainer.run([[microbatch_of(0, 1)]] * 3, [0.01] * 3)
    assert trainer.steps == 3


def test_a_step_that_does_not_fit_in_memory_is_summed_from_parts(folder, examples, pool, monkeypatch):
    def step():
        transformer = load_reference(folder).transformer
        result = Trainer(transformer, examples, torch.float32, pool).step([microbatch_of(*range(11))], 0.01)
        return result, transformer.decoder.layers[0].feed_forward.up.weight

    def cramped(transformer, batch, dtype):
        if batch.source.pairs > room:
            raise torch.OutOfMemoryError
        return compute_gradients(transformer, batch, dtype)

    whole, wanted = step()
    monkeypatch.setattr(training, "compute_gradients", cramped)
    room = 3
    parted, found = step()
    assert (parted.tokens, parted.loss_sum) == (whole.tokens, pytest.approx(whole.loss_sum))
    torch.testing.assert_close(found, wanted)
    room = 0
    with pytest.raises(ModelError, match=r"ran out of memory while training.*--device"):
        train(folder / "cramped", SOURCES[:20], TARGETS[:20])


def test_the_steps_of_a_gpu_train_a_model_that_translates(tmp_path):
    like_a_gpu = SimpleNamespace(**vars(Hardware(workers=2)), device_type="cuda", dtype=torch.bfloat16)
    assert_it_translates(train(tmp_path, hardware=like_a_gpu), *HELD_OUT)


def test_a_non_finite_loss_names_its_pair_and_spoils_no_weight(translator, examples, pool):
    transformer = translator.transformer
    examples.sources.row(len(SOURCES) + 7)[0] = 0
    transformer.encoder.embedding.weight.data[0] = torch.nan
    with pytest.raises(ModelError, match=r"loss was not finite for the pair at line 108\."):
        Trainer(transformer, examples, torch.float32, pool).step(
            [microbatch_of(0, 1), microbatch_of(2, 1007, 3)], 0.01
        )
    assert transformer.output.weight.isfinite().all()


def test_a_run_that_diverges_leaves_no_model(tmp_path):
    with pytest.raises(ModelError, match=r"at lines \d+.*learning_rate"):
        train(tmp_path, learning_rate=1e30)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.half, 0.05), (torch.bfloat16, 0.2)]
)
def test_the_blockwise_gradient_matches_autograd(monkeypatch, device, dtype, tolerance):
    monkeypatch.setattr(training, "CPU_BLOCK_LOGITS", 5 * VOCABULARY)
    transformer, batch = (
        random_transformer().to(device),
        Batch.of(random_pairs([(3, 4), (20, 1), (1, 13), (9, 9)]), device),
    )
    losses = torch.nn.functional.cross_entropy(
        transformer.output(transformer(batch)), batch.labels, reduction="none"
    )
    wanted = torch.autograd.grad(losses.sum(), list(transformer.parameters()))

    found = compute_gradients(transformer, batch, dtype)

    assert (found.token_losses - losses).abs().max() < tolerance
    for ours, theirs in zip(found.by_parameter, wanted, strict=True):
        assert ours.dtype == torch.float32 and (ours - theirs).norm() < tolerance * theirs.norm()
    assert all(parameter.grad is None for parameter in transformer.parameters())
