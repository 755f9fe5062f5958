import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import corpusscore
from corpusscore.cli.main import build_parser, main
from corpusscore.commands.load import Run
from corpusscore.commands.options import COMMANDS, CheckOptions, ExportOptions, ScoreOptions


def parsed(*words):
    given = vars(build_parser().parse_args(list(map(str, words))))
    return COMMANDS[given["command"]].from_keywords(given)


@pytest.mark.parametrize("name", ["check", "repair", "score", "train", "Scorer", "learn", "export"])
def test_the_docstring_explains_every_keyword_in_pythons_spelling(name):
    function = getattr(Run, name, None) or getattr(corpusscore, name)
    text = inspect.getdoc(function.__init__ if name == "Scorer" else function)
    explained = re.findall(r"^    ([a-z_]+): \S", text, re.MULTILINE)
    assert sorted(explained) == sorted(inspect.signature(function).parameters.keys() - {"self"})
    assert "--" not in text


def test_flags_and_keywords_give_the_same_options():
    flags = "--fail-on empty:0.5,duplicate --to a.en a.de --drop duplicate --fix --source-lang en --workers 2"
    keywords = {
        "corpus": "a.tsv",
        "fail_on": ["empty:0.5", "duplicate"],
        "to": ["a.en", Path("a.de")],
        "drop": "duplicate",
        "fix": np.True_,
        "source_lang": "en",
        "workers": np.int64(2),
    }
    options = parsed("check", "a.tsv", *flags.split())
    assert options == CheckOptions.from_keywords(keywords)
    assert (options.to, options.hardware.workers) == ((Path("a.en"), Path("a.de")), 2)


def test_the_words_of_options_give_them_again():
    keywords = {"keep": ["length", "empty"], "best": 0, "word_budget": 1e3, "keep_lines": "a.txt"}
    keywords |= {"prompt": "-{source}", "dry_run": True, "input": ["a.en", "a.de"], "run": "run"}
    options = ExportOptions.from_keywords(keywords)
    words = [*options.criteria.as_words(), *options.as_words("prompt", "dry_run", "input")]
    assert parsed("export", "run", *words) == options


def test_numpys_numbers_become_those_that_json_holds():
    given = {"source": "a.tsv", "seed": np.int64(0), "source_column": np.int32(2), "group_by": np.int8(3)}
    job = ScoreOptions.from_keywords(given)
    values = job.settings.seed, job.reading.source_column, job.settings.group_by
    assert [(type(each), each) for each in values] == [(int, 0), (int, 2), (str, "3")]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"overwrite": "no"}, "overwrite must be True or False, not 'no'"),
        ({"batch_tokens": 0}, "batch_tokens must be a whole number of 1 or more"),
        ({"seed": 2**32}, "seed must be a number from 0 to 4294967295"),
        ({"precision": "fp8"}, "precision must be auto, fp32, bf16 or fp16"),
        ({"source_lang": 1}, "source_lang must be text"),
        ({"source_column": 1.5}, "source_column must be"),
        ({"against": [3]}, "expected a path"),
    ],
)
def test_a_wrong_keyword_is_named(keywords, message):
    with pytest.raises(corpusscore.CorpusScoreError, match=message):
        ScoreOptions.from_keywords({"source": "a.tsv", **keywords})


def test_a_missing_keyword_is_named():
    with pytest.raises(TypeError, match="to is required"):
        corpusscore.repair("a.tsv")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("score a.tsv -o run --batch-tokens 0", "--batch-tokens must be a whole number"),
        ("score -o run", "give a corpus"),
        ("filter --model m --max-score nan", "--max-score must be a number from 0 to 1"),
        ("show run --top -1", "--top must be a whole number of 0 or more"),
        ("show run --line 1 --reason length", "takes no --reason"),
        ("diagnose a.tsv --model m --line 1 --all", "takes no --line"),
    ],
)
def test_a_wrong_flag_is_named(words, message, capsys):
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
