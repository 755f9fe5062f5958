import subprocess
import sys

import pytest

from corpusscore.cli.main import COMMANDS, main

HELP_AND_IMPORTS = """
import contextlib, sys
from corpusscore.cli.main import COMMANDS, main
for words in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
slow = {"torch", "numpy", "numba", "pandas", "pyarrow", "rich"}
print(*sorted(slow & set(sys.modules)), file=sys.stderr, end="")
"""


def test_help_imports_nothing_slow():
    result = subprocess.run(
        [sys.executable, "-c", HELP_AND_IMPORTS], capture_output=True, text=True, check=True
    )
    assert all(f"usage: corpusscore {name}" in result.stdout for name in COMMANDS)
    assert result.stderr == ""


@pytest.mark.parametrize(
    "words", [[], ["scoer"], ["score", "a", "b"], ["score", "a", "-o", "r", "--seed", "x"]]
)
def test_bad_usage_exits_with_2(words, capsys):
    with pytest.raises(SystemExit) as stop:
        main(words)
    assert stop.value.code == 2
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", ""], "model is empty"),
        (["--device", "tpu"], "--device is 'tpu'"),
        (["--group-by", "domain"], "has no such column"),
        (["--config", "absent.yaml"], "absent.yaml"),
        (["--against", "absent.en"], "absent.en"),
        (["--trusted", "absent.tsv"], "absent.tsv"),
        (["--scheduler", " "], "takes an address"),
        (["--reverse-model", "some/model"], "Add --model"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_folder(options, message, sample_corpus, tmp_path, capsys):
    assert main(["score", *sample_corpus, "-o", str(tmp_path / "run"), *options]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert printed.out == ""
    assert list(tmp_path.iterdir()) == []


def test_the_output_cannot_be_a_file(sample_corpus, capsys):
    assert main(["score", *sample_corpus, "-o", __file__]) == 2
    assert "is a file" in capsys.readouterr().err


def test_the_output_cannot_be_the_folder_that_is_read(tmp_path, capsys):
    (tmp_path / "a.tsv").write_text("One\tEins\n")
    assert main(["score", str(tmp_path), "-o", str(tmp_path)]) == 2
    assert "is the corpus" in capsys.readouterr().err


def test_a_run_given_as_the_model_points_to_its_model(sample_corpus, sample_run, tmp_path, capsys):
    assert main(["score", *sample_corpus, "-o", str(tmp_path / "run"), "--model", str(sample_run)]) == 2
    assert str(sample_run / "model") in capsys.readouterr().err
