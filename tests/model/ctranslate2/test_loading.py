import json
import subprocess
import sys

import numpy as np
import pytest
from ctranslate2.converters import marian
from ctranslate2.specs import model_spec

import corpusscore
from corpusscore.errors import ModelError, UsageError
from corpusscore.model.loading import load_translator
from tests.support.converted import (
    CONTROLS,
    SOURCES,
    TARGETS,
    WIDTH,
    WORDS,
    ctranslate2_losses,
    largest_difference,
    random_spec,
    save_spec,
    token_losses,
)
from tests.support.runs import ON_THE_CPU, command, sample_lines, score, table_of, write_sides

TOKEN = "w2"
ON_ONE_CORE = (*ON_THE_CPU, "--workers", "1")


@pytest.fixture
def corpus(tmp_path):
    return write_sides(
        tmp_path, *("".join(f"{line}\n" for line in side).encode() for side in (SOURCES, TARGETS))
    )


@pytest.fixture
def diagnose(corpus, capsys):
    def call(folder):
        capsys.readouterr()
        assert (
            command("diagnose", *corpus, "--model", folder, "--tokenizer", "none", "--json", *ON_ONE_CORE)
            == 0
        )
        found = json.loads(capsys.readouterr().out)
        failed = {
            pair["line"]: pair["first_module"] for pair in found["pairs"] if pair["status"] == "nonfinite"
        }
        return found, failed, {finding["kind"]: finding for finding in found["findings"]}

    return call


def poisoned(tables, value, **layout):
    tokens = [*CONTROLS, *WORDS]
    spec = random_spec(source=tokens, target=tokens, **layout)
    for table in tables:
        model_spec.index_spec(spec, table).weight[tokens.index(TOKEN), 3] = value
    return spec


def lines_with_token(side):
    lines = [line for line, text in enumerate(side, 1) if TOKEN in text.split()]
    assert 1 < len(lines) < len(side)
    return lines


@pytest.mark.filterwarnings("ignore:invalid value encountered")
@pytest.mark.parametrize(
    ("value", "quantisation", "layout"),
    [
        (np.nan, None, {}),
        (np.inf, None, {"pre_norm": False}),
        (np.nan, None, {"with_relative_position": True}),
        (np.nan, "int8", {}),
        (-np.inf, "int8", {}),
        (np.nan, "bfloat16", {}),
    ],
)
@pytest.mark.parametrize("stack", ["encoder", "decoder"])
def test_a_poisoned_embedding_is_traced_to_exactly_its_pairs(
    tmp_path, diagnose, stack, value, quantisation, layout
):
    table, side = ("encoder/embeddings_0", SOURCES) if stack == "encoder" else ("decoder/embeddings", TARGETS)
    found, failed, findings = diagnose(
        save_spec(poisoned([table], value, **layout), tmp_path / "model", quantisation)
    )
    assert failed == dict.fromkeys(lines_with_token(side), f"{stack}.embedding")
    assert found["cause"] == "weights"
    assert findings["nonfinite_weights"]["tokens"] == [TOKEN]
    assert findings["broken_embedding"]["lines"] == lines_with_token(side)


@pytest.mark.filterwarnings("ignore:invalid value encountered")
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_int16_spreads_a_nan_over_its_tensor_and_the_user_is_told(tmp_path, diagnose, value):
    _, failed, findings = diagnose(
        save_spec(poisoned(["encoder/embeddings_0"], value), tmp_path / "model", "int16")
    )
    assert len(failed) == len(SOURCES)
    assert "tokens" not in findings["nonfinite_weights"]
    assert "its whole tensor NaN" in findings["quantised_weights"]["message"]


def test_a_tied_table_that_holds_nan_is_still_one_table(tmp_path, diagnose):
    tables = ["encoder/embeddings_0", "decoder/embeddings", "decoder/projection"]
    _, _, findings = diagnose(save_spec(poisoned(tables, np.nan, tied=True), tmp_path / "model"))
    weights, embedding = findings["nonfinite_weights"], findings["broken_embedding"]
    assert (weights["tensors"], weights["tokens"]) == (["encoder.embedding.weight"], [TOKEN])
    assert embedding["tied"]
    assert embedding["lines"] == sorted({*lines_with_token(SOURCES), *lines_with_token(TARGETS)})


def test_a_checkpoint_that_trained_on_after_its_nan_loads_and_is_blamed(tmp_path, diagnose):
    spec = random_spec(positions=np.ones((40, WIDTH)))
    for values in spec.variables().values():
        if isinstance(values, np.ndarray):
            values.fill(np.nan)
    found, failed, findings = diagnose(save_spec(spec, tmp_path / "model"))
    assert (found["cause"], len(failed)) == ("weights", len(SOURCES))
    assert "tokens" not in findings["nonfinite_weights"]
    assert not findings["broken_embedding"]["tied"]


def test_loss_runs_without_the_ctranslate2_package(tmp_path, corpus):
    folder = save_spec(random_spec(), tmp_path / "model")
    program = "import runpy, sys; sys.modules['ctranslate2'] = None; "
    program += "runpy.run_module('corpusscore', run_name='__main__')"
    words = ["loss", *corpus, "--model", folder, "--format", "opennmt", *ON_ONE_CORE]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True, check=True)
    sums, tokens = zip(*(line.split(" ||| ") for line in done.stdout.splitlines()), strict=True)
    wanted = [losses.sum() for losses in ctranslate2_losses(folder, SOURCES, TARGETS)]
    np.testing.assert_allclose(list(map(float, sums)), wanted, atol=0.001)
    assert list(tokens) == [line.replace("never", "<unk>") for line in TARGETS]
    assert "has no tokenizer" in done.stderr


def test_a_run_scores_in_both_directions_and_is_diagnosed_with_its_own_options(
    tmp_path, sample_corpus, capsys
):
    sides = sample_lines(sample_corpus, 60)
    texts = [[line.decode().strip() for line in side] for side in sides]
    english, german = ([*CONTROLS, *sorted(set(" ".join(side).split()))] for side in texts)
    forward = save_spec(random_spec(source=english, target=german), tmp_path / "forward")
    reverse = save_spec(random_spec(source=german, target=english), tmp_path / "reverse")
    corpus, run = write_sides(tmp_path, *map(b"".join, sides)), tmp_path / "run"
    assert (
        score(*corpus, "-o", run, "--model", forward, "--reverse-model", reverse, "--tokenizer", "none") == 0
    )
    table = table_of(run).to_pandas().query("status == 'scored'")
    assert len(table) > 50
    for column, folder, pair in (
        ("loss", forward, ("source", "target")),
        ("reverse_loss", reverse, ("target", "source")),
    ):
        wanted = ctranslate2_losses(folder, *(table[side].str.split() for side in pair))
        np.testing.assert_allclose(table[column], [losses.mean() for losses in wanted], atol=1e-4)
    capsys.readouterr()
    assert command("diagnose", run, "--line", table.line.iloc[0], "--json", *ON_ONE_CORE) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["findings"], found["pairs"][0]["loss"]) == ([], pytest.approx(table.loss.iloc[0], abs=1e-4))


def test_a_pair_beyond_the_table_of_positions_is_too_long(tmp_path):
    folder = save_spec(
        random_spec(positions=np.ones((10, WIDTH)), config={"add_source_eos": True}), tmp_path / "model"
    )
    fits, longer = " ".join(["w1"] * 9), " ".join(["w1"] * 10)
    for max_length in (None, 500):
        scorer = corpusscore.Scorer(folder, max_length=max_length, progress=False)
        table = scorer.score([fits, longer, fits], [fits, fits, longer])
        assert table.status.tolist() == ["scored", "too_long", "too_long"]


def assert_same_losses(folder, as_trained):
    """The first folder is scored as CTranslate2 scores the second, and not as it scores the first."""
    found = token_losses(folder, SOURCES, TARGETS, tokenizer="none")
    assert largest_difference(found, ctranslate2_losses(as_trained, SOURCES, TARGETS)) < 2e-5
    assert (
        folder == as_trained or largest_difference(found, ctranslate2_losses(folder, SOURCES, TARGETS)) > 1e-4
    )


@pytest.mark.parametrize(
    ("controls", "epsilon"),
    [(["<blank>", "<s>", "</s>", "<unk>"], 1e-3), (["<unk>", "<blank>", "<s>", "</s>"], 1e-6)],
)
def test_opennmt_gets_the_epsilon_that_its_converter_drops_unless_one_is_stated(tmp_path, controls, epsilon):
    def converted(name, **config):
        spec = random_spec(target=[*controls, *WORDS], positions=np.zeros((100, WIDTH)), config=config)
        spec.decoder.embeddings.weight *= 0.01  # small states, beside which an epsilon tells
        return save_spec(spec, tmp_path / name)

    assert_same_losses(converted("as converted"), converted("as trained", layer_norm_epsilon=epsilon))
    stated = converted("stated", layer_norm_epsilon=1e-4)
    assert_same_losses(stated, stated)


@pytest.mark.parametrize("layout", [{"pre_norm": False}, {"pre_norm": True}])
def test_marian_gets_its_own_sinusoids_in_place_of_its_converters(tmp_path, layout):
    def converted(name, positions, is_marian=True):
        spec = random_spec(positions=positions, config={"add_source_eos": is_marian}, **layout)
        spec.decoder.start_from_zero_embedding = True
        return save_spec(spec, tmp_path / name)

    angles = np.arange(2048)[:, None] / 10000 ** (np.arange(WIDTH // 2) / (WIDTH // 2 - 1))
    made_up = marian._make_sinusoidal_position_encodings(WIDTH)
    own = converted("own", np.hstack([np.sin(angles), np.cos(angles)]))
    assert_same_losses(converted("as converted", made_up), own)
    for unchanged in (own, converted("trained in transformers", made_up, is_marian=False)):
        assert_same_losses(unchanged, unchanged)


def test_a_folder_that_lacks_a_file_or_has_the_wrong_config_is_named(tmp_path):
    folder = save_spec(random_spec(), tmp_path / "model")
    with pytest.raises(UsageError, match="takes no --prompt"):
        load_translator(folder, prompt="Translate: {source}")
    for content, message in (
        ("{", r"Cannot read .*config\.json"),
        ('{"model_type": "marian"}', "that of transformers"),
        ("{}", "no valid unk_token"),
    ):
        (folder / "config.json").write_text(content)
        with pytest.raises(ModelError, match=message):
            load_translator(folder)
    (folder / "config.json").unlink()
    with pytest.raises(ModelError, match=r"has no config\.json"):
        load_translator(folder)
    (folder / "model.bin").unlink()
    with pytest.raises(ModelError, match=r"has no model\.bin"):
        load_translator(folder)


@pytest.mark.parametrize(("file", "converter"), [("checkpoint_last.pt", "fairseq"), ("model.npz", "marian")])
def test_a_toolkits_own_checkpoint_is_pointed_to_its_converter(tmp_path, file, converter):
    (tmp_path / file).touch()
    with pytest.raises(ModelError, match=f"ct2-{converter}-converter"):
        load_translator(tmp_path / file)
