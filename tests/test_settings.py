from pathlib import Path

import pytest

from corpusscore.commands.options import ScoreOptions
from corpusscore.errors import UsageError
from corpusscore.settings import Settings

EXAMPLES = sorted((Path(__file__).parents[1] / "configs").glob("*.yaml"))


def make_settings(config, **keywords):
    return ScoreOptions.from_keywords({"source": "corpus.tsv", "config": config, **keywords}).settings


def config(tmp_path, text):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    return path


def test_an_option_beats_the_file_and_the_file_beats_the_default(tmp_path):
    path = config(tmp_path, "preset: fast\nseed: 3\nmax-length: 80\nrecipe:\n  max_epochs: 1\n")
    settings = make_settings(path, seed=0, preset=None)
    assert settings == Settings(preset="fast", seed=0, max_length=80, recipe={"max_epochs": 1})


def test_a_file_of_comments_changes_nothing(tmp_path):
    assert make_settings(config(tmp_path, "# preset: fast\nrecipe:\n")) == Settings()


def test_a_number_in_exponent_form_is_a_number(tmp_path):
    path = config(tmp_path, "sample_pairs: 1e5\nrecipe:\n  learning_rate: 3e-4\n  token_budget: 2.5e6\n")
    settings = make_settings(path)
    assert (settings.sample_pairs, settings.recipe) == (
        100_000,
        {"learning_rate": 0.0003, "token_budget": 2_500_000},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("presett: fast", "unknown setting 'presett'. Did you mean 'preset'"),
        ("recipe:\n  widht: 8", "unknown recipe setting 'widht'. Did you mean 'width'"),
        ("device: cpu", "give it as --device"),
        ("recipe: 3", "recipe must hold"),
        ("recipe:\n  width: wide", "width must be a positive whole number"),
        ("preset: quick", "config.yaml: preset must be fast, default or thorough, not 'quick'"),
        ("seed: -1", "seed must be a whole number of 0 or more"),
        ("seed: true", "seed must be a whole number"),
        ("model: 12", "model must be text"),
        ("- fast", "must hold `name: value` lines"),
        ("preset: [", "not valid YAML"),
        ("source_prefix: 'translate: '", "Add --model"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        make_settings(config(tmp_path, text))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"cannot read the config file .*absent\.yaml"):
        make_settings(tmp_path / "absent.yaml")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert isinstance(make_settings(path), Settings)


def test_one_example_mentions_every_setting():
    text = next(path for path in EXAMPLES if path.stem == "all-settings").read_text()
    assert all(f"{name}:" in text for name in Settings().to_json())


def test_tokenizers_come_from_the_file_unless_an_option_names_some(tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_text("model: m\ntokenizer: [a.spm, b.spm]")
    assert make_settings(config, tokenizer=()).tokenizer == ("a.spm", "b.spm")
    assert make_settings(config, tokenizer=tmp_path).tokenizer == (str(tmp_path),)
    with pytest.raises(UsageError, match="one file or name for both sides"):
        make_settings(config, tokenizer=["a", "b", "c"])
