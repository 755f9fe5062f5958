import json
import math
import shutil

import pandas as pd
import pytest

from corpusscore.cli.main import main
from corpusscore.model.loading import load_translator
from corpusscore.store.diagnosis import diagnosis_sentences
from tests.support.auto_checkpoints import auto_checkpoint, token_of_only
from tests.support.checkpoints import SOURCES, TARGETS, edited_copy, save_checkpoint


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save_checkpoint(tmp_path_factory.mktemp("mt5"), "mt5")


@pytest.fixture
def corpus(tmp_path):
    """Six pairs, and a seventh without a target."""
    for name, lines in (("a.en", [*SOURCES, "Alone"]), ("a.de", [*TARGETS, ""])):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return [tmp_path / "a.en", tmp_path / "a.de"]


@pytest.fixture
def run(sample_run, tmp_path):
    return shutil.copytree(sample_run, tmp_path / "run")


@pytest.fixture
def diagnose(capsys):
    def call(*words, status=0):
        capsys.readouterr()
        assert main(["diagnose", *map(str, words), "--device", "cpu", "--workers", "1"]) == status
        out, err = capsys.readouterr()
        if "--json" in words:
            return json.loads(out, parse_constant=pytest.fail)
        return " ".join((err if status else out).split())

    return call


def test_a_checkpoint_that_overflows_fp16(checkpoint, corpus, diagnose, tmp_path):
    def inflate(tensors):
        tensors["encoder.block.1.layer.1.DenseReluDense.wo.weight"][0] *= 10_000
        tensors["encoder.block.1.layer.1.DenseReluDense.wi_1.weight"] *= 1_000

    model = edited_copy(checkpoint, tmp_path / "inflated", inflate)
    found = diagnose(*corpus, "--model", model, "--precision", "fp16", "--json")
    assert (found["cause"], found["precision"]) == ("precision", "fp16")
    assert [pair["line"] for pair in found["pairs"]] == [1, 2, 3, 4, 5, 6]
    for pair in found["pairs"]:
        assert pair["first_module"] == "encoder.layers.1.feed_forward.down"
        assert pair["fp32_clean"] and pair["grad_nonfinite"] and pair["max_loss_scale"] == 0
        assert 0 < pair["grad_norm"] < math.inf
    assert not any(" " in layer["layer"] for layer in found["layers"])
    assert [layer["layer"] for layer in found["layers"] if layer["peak"] > 65504] == ["encoder.layers.1"]

    text = diagnose(*corpus, "--model", model, "--precision", "fp16")
    assert f"with the checkpoint {model}, in fp16" in text
    assert "It is the precision" in text and "with encoder.layers.1.feed_forward.down in fp32" in text
    assert "not run: line 7" in text

    found = diagnose(*corpus, "--model", model, "--precision", "bf16", "--line", 2, "--json")
    assert found["cause"] is None and found["pairs"][0]["first_module"] is None
    assert "would overflow fp16" in found["pairs"][0]["explanation"][0]


def test_a_nan_in_one_embedding_is_the_weights_fault(checkpoint, corpus, diagnose, tmp_path):
    encoded = load_translator(checkpoint).tokenizer.encode(SOURCES, TARGETS)
    others = {
        token for row in (0, 2, 3, 4, 5) for token in [*encoded.source.row(row), *encoded.target.row(row)]
    }
    token = min(set(encoded.source.row(1)) - others)

    def poison(tensors):
        tensors["shared.weight"][token] = math.nan

    model = edited_copy(checkpoint, tmp_path / "poisoned", poison)
    found = diagnose(*corpus, "--model", model, "--precision", "fp32", "--all", "--json")
    assert found["cause"] == "weights" and "shared.weight" in found["findings"][0]["message"]
    assert [pair["status"] for pair in found["pairs"]] == ["scored", "nonfinite", *["scored"] * 4, "empty"]
    assert found["findings"][1]["lines"] == [2]
    bad = found["pairs"][1]
    assert (bad["first_module"], bad["fp32_clean"], bad["loss"]) == ("encoder.embedding", False, None)
    assert bad["grad_norm"] == "nan" and bad["grad_nonfinite"]
    assert not any(pair["grad_nonfinite"] for pair in found["pairs"] if pair is not bad)

    found = diagnose(*corpus, "--model", model, "--precision", "fp32", "--top", 1, "--json")
    assert len(found["pairs"]) == 2 and 2 in [pair["line"] for pair in found["pairs"]]


def test_each_pair_is_shown_with_its_text_as_text(checkpoint, tmp_path, diagnose):
    path = tmp_path / "odd.tsv"
    path.write_bytes(
        b"A \x1b[31m cat\tEine Katze\n" + b"Good day\tGuten Tag\n" * 30 + b"Bad \xff\tSchlecht\n"
    )
    words = path, "--model", checkpoint, "--line", 1, "--line", 32
    assert "source A \\x1b[31m cat target Eine Katze" in diagnose(*words)
    first, second = diagnose(*words, "--json")["pairs"]
    assert (first["source"], first["target"], second["target"]) == (
        "A \x1b[31m cat",
        "Eine Katze",
        "Schlecht",
    )


def test_a_long_pair_is_never_cut(checkpoint, corpus, diagnose):
    found = diagnose(*corpus, "--model", checkpoint, "--max-length", 20, "--line", 4, "--json")
    assert (found["pairs"][0]["status"], found["pairs"][0]["grad_norm"]) == ("too_long", None)


def test_a_run_gets_a_table_of_its_worst_pairs(run, diagnose, capsys):
    text = diagnose(run, "--top", 5)
    assert "Examined 5 pairs with the reference model" in text and "Nothing examined is non-finite" in text
    scores, table = (pd.read_parquet(run / name) for name in ("scores.parquet", "diagnosis.parquet"))
    worst = scores[scores.status == "scored"].nsmallest(5, "rank").sort_values("line")
    assert table.line.tolist() == worst.line.tolist()
    assert table.loss.tolist() == pytest.approx(worst.loss.tolist(), abs=1e-4)
    assert table.first_module.isna().all() and (table.grad_norm > 0).all()

    best = int(scores.line[scores["rank"].idxmax()])
    assert diagnosis_sentences(run, best) == []
    diagnose(run, "--line", best)
    assert len(pd.read_parquet(run / "diagnosis.parquet")) == 6
    assert main(["show", str(run), "--line", str(best)]) == 0
    assert "Its gradient norm is" in " ".join(capsys.readouterr().out.split())


def test_another_model_replaces_the_table_and_is_named(run, checkpoint, diagnose):
    diagnose(run, "--line", 1)
    diagnose(run, "--line", 2, "--model", checkpoint)
    assert diagnosis_sentences(run, 1) == []
    assert diagnosis_sentences(run, 2)[0] == f"Examined with the checkpoint {checkpoint}."


def test_a_damaged_table_is_replaced(run, diagnose):
    (run / "diagnosis.parquet").write_bytes(b"cut short")
    assert "diagnosis.parquet is damaged" in diagnosis_sentences(run, 1)[0]
    diagnose(run, "--line", 1)
    assert diagnosis_sentences(run, 1)[0].startswith("Examined with")


def test_bad_usage_gets_a_message(run, checkpoint, corpus, diagnose):
    assert "--model CHECKPOINT" in diagnose(*corpus, status=2)
    assert "not a run folder" in diagnose(run / "missing", status=2)
    assert "there is no line 999999" in diagnose(run, "--line", 999999, status=2)
    assert "lines 1 to 7" in diagnose(*corpus, "--model", checkpoint, "--line", 8, status=2)


@pytest.mark.parametrize("family", ["llama", "mt5"])
def test_a_loss_above_uniform_guessing_is_a_finding(checkpoint, corpus, diagnose, tmp_path_factory, family):
    folder = auto_checkpoint(tmp_path_factory, "chat") if family == "llama" else checkpoint

    def findings(factor, *options):
        def scale(tensors):
            tensors["lm_head.weight"] *= factor

        model = edited_copy(folder, tmp_path_factory.mktemp("scaled") / "model", scale)
        return diagnose(*corpus, "--model", model, "--json", *options)["findings"]

    vocabulary = json.loads((folder / "config.json").read_text())["vocab_size"]
    for options in ((), ("--all",)):
        (finding,) = findings(30, *options)
        assert finding["kind"] == "worse_than_guessing"
        assert finding["loss"] > finding["guessing_loss"] == pytest.approx(math.log(vocabulary))
    assert findings(30, "--line", 1) == []


@pytest.mark.parametrize(
    ("family", "table"), [("llama", "model.embed_tokens.weight"), ("mt5", "shared.weight")]
)
def test_an_untrained_token_is_named_with_its_pair(
    checkpoint, corpus, diagnose, tmp_path_factory, family, table
):
    folder = auto_checkpoint(tmp_path_factory, "chat") if family == "llama" else checkpoint
    tokenizer = load_translator(folder, source_lang="en", target_lang="de").tokenizer
    token = token_of_only(tokenizer.encode(SOURCES, TARGETS), 1)

    def blank(tensors):
        tensors[table][[token, -1]] = 0  # no pair reads the last

    model = edited_copy(folder, tmp_path_factory.mktemp("untrained") / "model", blank)
    found = diagnose(*corpus, "--model", model, "--top", 1, "--json")
    (finding,) = (each for each in found["findings"] if each["kind"] == "untrained_embedding")
    assert finding["lines"] == [2] and 2 in [pair["line"] for pair in found["pairs"]]
    assert f"of {tokenizer.target_pieces([token])[0]!r} (id {token}) is far" in finding["message"]
