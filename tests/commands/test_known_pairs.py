"""A `--model` of one language pair, on an input of several."""

import json
import shutil

import pytest

import corpusscore
from tests.support.checkpoints import shared_checkpoint
from tests.support.reading import lines_of
from tests.support.runs import ON_THE_CPU, command, manifest_of, score
from tests.support.sample import good_pairs, in_han

ENGLISH, GERMAN = (side[:520] for side in good_pairs())


def marian(factory, folder):
    shutil.copytree(shared_checkpoint(factory, "marian"), folder)
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"source_lang": "en", "target_lang": "de"}))
    return folder


@pytest.mark.parametrize("kind", ["trained", "marian"])
def test_a_language_pair_that_the_model_lacks_is_fitted_on_the_input(
    kind, sample_model, tiny_config, tmp_path, tmp_path_factory, capsys
):
    model = sample_model if kind == "trained" else marian(tmp_path_factory, tmp_path / "marian")
    (folder := tmp_path / "corpora").mkdir()
    (folder / "a.en-de.tsv").write_text(lines_of(zip(ENGLISH[:60], GERMAN, strict=False)))
    (folder / "b.en-zh.tsv").write_text(lines_of(zip(ENGLISH, map(in_han, GERMAN), strict=True)))
    words = folder, "-o", tmp_path / "run", "--model", model, "--config", tiny_config
    assert score(*words) == 0
    run = corpusscore.load(tmp_path / "run")
    assert [each.details for each in run.findings if each.kind == "own_fit"] == [
        {"language_pairs": ["en-zh"]}
    ]
    assert run.table.flagged[60:].mean() < 0.1
    fitted = [fit["fitted"] for fit in manifest_of(run.path)["fits"]]
    assert fitted == [str(model) if kind == "trained" else "statistics/en-de", "model/en-zh"]
    assert score(*words) == 0 and "already finished" in capsys.readouterr().err
    assert command("diagnose", run.path, "--line", 100, *ON_THE_CPU) == 0
