import contextlib
import io
import signal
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


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [
        (ZeroDivisionError("a bug \x1b[31m"), 70, "ZeroDivisionError: a bug \\x1b[31m"),
        (SystemExit(1), 70, "crashed"),
        (SystemExit("a library gives up"), 70, "a library gives up"),
        (MemoryError(), 70, "out of memory"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_no_crash_passes_for_a_failed_check(error, status, said, monkeypatch, capsys):
    def fail(arguments):
        raise error

    monkeypatch.setattr("corpusscore.commands.check.run", fail)
    assert main(["check", "a.en", "a.de"]) == status
    assert said in capsys.readouterr().err


def test_a_broken_install_does_not_pass_for_a_failed_check(monkeypatch):
    monkeypatch.setitem(sys.modules, "corpusscore.commands.check", None)
    assert main(["check", "a.en", "a.de"]) == 70


@pytest.mark.parametrize(
    ("words", "step"),
    [
        (["check", "-"], "corpusscore.commands.check.survey"),
        (["score", "-", "-o", "run"], "corpusscore.commands.score.make_tasks"),
        (["train", "-", "-o", "model"], "corpusscore.commands.train.survey_partition"),
    ],
)
def test_sigterm_leaves_no_copy_of_the_corpus(words, step, tmp_path, monkeypatch):
    def stop(*arguments, **options):
        assert any(tmp_path.rglob("input-*"))
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"One\tEins\nTwo\tZwei\n")))
    monkeypatch.setattr(step, stop)
    assert main(words) == 143
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        ["check", "{}.en", "{}.de"],
        ["check", "{}.en", "{}.de", "--to", "{}.tsv"],
        ["check", "{}.en", "{}.absent"],
        ["show", "{}"],
        ["show", "run", "{}"],
    ],
)
def test_an_escape_in_a_name_is_shown_as_text(words, tmp_path, monkeypatch, capsys):
    name = "a\x1b[31m\x07"
    monkeypatch.chdir(tmp_path)
    for suffix, text in (("en", "One\n"), ("de", "Eins\n")):
        (tmp_path / f"{name}.{suffix}").write_text(text)
    with contextlib.suppress(SystemExit):
        main([word.format(name) for word in words])
    said = "".join(capsys.readouterr())
    assert "\\x1b[31m\\x07" in said and "\x1b" not in said
