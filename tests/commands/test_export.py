import csv
import json
import os
import re
import shlex
import signal
from pathlib import Path

import pandas as pd
import pytest
import zstandard

import corpusscore
from corpusscore.cli.main import main
from corpusscore.commands import export
from tests.support.made_runs import HOSTILE, THRESHOLD, Pair, make_run, varied_pairs
from tests.support.runs import score

PAIRS = [*varied_pairs(50), *(Pair(text, text, 0.9, ("untranslated",), meta={"id": "7"}) for text in HOSTILE)]
INPUT_FILES = {"run", "train.en", "train.de"}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    make_run(tmp_path, PAIRS)
    monkeypatch.chdir(tmp_path)


def run_export(words):
    return main(["export", "run", *words.split()])


def lines_of(name):
    return Path(name).read_bytes().decode().split("\n")[:-1]


def new_files():
    return {path.name for path in Path().iterdir()} - INPUT_FILES


def read_rejects(name):
    if name.endswith(".parquet"):
        return pd.read_parquet(name)
    if ".jsonl" in name:
        return pd.read_json(name, lines=True, dtype=False)
    return pd.read_csv(name, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)


def test_the_default_drops_the_flagged_pairs_and_says_what_went(capsys):
    assert run_export("clean.en clean.de") == 0
    kept = [pair for pair in PAIRS if pair.score < THRESHOLD]
    assert lines_of("clean.en") == [pair.source for pair in kept]
    assert lines_of("clean.de") == [pair.target for pair in kept]
    said = capsys.readouterr().out
    assert f"Kept {len(kept)} of {len(PAIRS)} pairs" in said
    assert "untranslated" in said
    assert "4-9 words" in said


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--max-score 0.1",
        "--max-score 1",
        "--max-loss 3",
        "--keep-fraction 0.5",
        "--keep-fraction 0",
        "--word-budget 100 --word-side target",
        "--drop duplicate",
        "--keep empty,numbers --keep length",
        "--drop-lines some.txt",
        "--keep-lines some.txt --keep-fraction 0",
    ],
)
def test_kept_plus_rejected_is_the_input(options):
    Path("some.txt").write_text("2\n20-25\n")
    assert run_export(f"clean.en clean.de --rejects gone.jsonl --weights weights {options}") == 0
    restored = list(zip(lines_of("clean.en"), lines_of("clean.de"), strict=True))
    assert len(lines_of("weights")) == len(restored)
    for reject in read_rejects("gone.jsonl").itertuples():
        restored.insert(reject.line - 1, (reject.source, reject.target))
    assert restored == [(pair.source, pair.target) for pair in PAIRS]


@pytest.mark.parametrize("name", ["gone.tsv", "gone.tsv.gz", "gone.jsonl", "gone.parquet"])
def test_rejects_say_who_dropped_them_and_why(name):
    Path("first.txt").write_text("1\n")
    assert run_export(f"--rejects {name} --drop duplicate --drop-lines first.txt") == 0
    rejects = read_rejects(name).set_index("line")
    assert rejects.dropped_by[[1, 17, 23, 51]].tolist() == ["decision", "reason", "status", "cut"]
    assert "untranslated" in rejects.reasons[51]
    guarded = [f"'{text}" if text == "=1+1" and ".tsv" in name else text for text in HOSTILE]
    assert rejects.source[-len(HOSTILE) :].tolist() == guarded
    assert str(rejects.meta_id[51]) == "7"


def test_a_tab_in_a_reject_makes_no_new_column(tmp_path, capsys):
    make_run(tmp_path / "tabs", [Pair("a\tb", "c", 0.9, ("length",)), Pair("d", "e")])
    assert main(["export", "tabs/run", "--rejects", "gone.tsv"]) == 0
    assert read_rejects("gone.tsv")[["source", "target"]].to_numpy().tolist() == [["a b", "c"]]
    assert "1 reject" in capsys.readouterr().err


def test_json_rejects_keep_every_separator_on_one_line(tmp_path):
    text = "a\tb\u2028c\x85d"
    make_run(tmp_path / "odd", [Pair(text, "c", 0.9, ("length",))])
    assert main(["export", "odd/run", "--rejects", "gone.jsonl"]) == 0
    assert [json.loads(line)["source"] for line in Path("gone.jsonl").read_text().splitlines()] == [text]


def test_weights_follow_the_export_or_else_the_input():
    run_export("clean.en clean.de --weights exported --keep untranslated")
    run_export("--weights every --keep untranslated")
    expected = [
        1 if "untranslated" in pair.reasons else (1 - pair.score) * (pair.score < THRESHOLD) for pair in PAIRS
    ]
    assert list(map(float, lines_of("every"))) == pytest.approx(expected, abs=1e-4)
    assert list(map(float, lines_of("exported"))) == pytest.approx(list(filter(None, expected)), abs=1e-4)


def test_standard_output_holds_the_pairs_alone(capsys):
    assert run_export("- --rejects new/gone.tsv") == 0
    said = capsys.readouterr()
    assert said.out == "".join(f"{pair.source}\t{pair.target}\n" for pair in PAIRS if pair.score < THRESHOLD)
    assert "Kept" in said.err
    assert len(read_rejects("new/gone.tsv")) + said.out.count("\n") == len(PAIRS)


def test_outputs_may_follow_the_options():
    assert run_export("--keep-fraction 0.1 clean.en clean.de") == 0
    assert len(lines_of("clean.de")) == round(0.1 * len(PAIRS))


def test_a_dry_run_needs_no_input_and_writes_nothing(capsys):
    Path("train.en").unlink()
    assert run_export("clean.en clean.de --rejects gone.tsv --keep-fraction 0.2 --dry-run") == 0
    assert f"Would keep {round(0.2 * len(PAIRS))} of" in capsys.readouterr().out
    assert not new_files()


def test_an_empty_export_is_valid_and_warned_of(capsys):
    assert run_export("clean.en clean.de --keep-fraction 0") == 0
    assert lines_of("clean.en") == lines_of("clean.de") == []
    assert "empty" in capsys.readouterr().err


def test_a_failure_leaves_no_file_behind(monkeypatch):
    def disk_full(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(export.Output, "write", disk_full)
    assert run_export("clean.en clean.de --rejects gone.tsv --weights weights") == 2
    assert not new_files()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name one or two files"),
        ("a b c", "3 output paths"),
        ("a a", "named twice"),
        ("a b --weights ./b", "named twice"),
        ("a b --weights run", "not a file's name"),
        ("a run --overwrite", "is a folder"),
        ("a train.de --overwrite", "is the input"),
        ("a b --weights train.en --overwrite", "is the input"),
        ("run/scores.parquet --overwrite", "part of the run"),
        ("a b --rejects gone.docx", ".jsonl"),
        ("a b --drop-lines nowhere.txt", "nowhere.txt"),
    ],
)
def test_bad_destinations_are_refused_before_anything_is_written(words, message, capsys):
    assert run_export(words) == 2
    assert message in capsys.readouterr().err
    assert not new_files()
    assert lines_of("train.de") == [pair.target for pair in PAIRS]


def test_a_link_to_the_input_is_the_input(capsys):
    os.link("train.en", "other.en")
    assert run_export("other.en other.de --overwrite") == 2
    assert "is the input" in capsys.readouterr().err


def test_an_existing_file_is_replaced_only_on_request():
    Path("clean.de").write_text("mine\n")
    assert run_export("clean.en clean.de") == 2
    assert new_files() == {"clean.de"}
    assert lines_of("clean.de") == ["mine"]
    assert run_export("clean.en clean.de --overwrite") == 0
    assert len(lines_of("clean.de")) == len(lines_of("clean.en")) > 1


def test_a_moved_input_can_be_named_and_a_changed_one_is_refused(capsys):
    Path("train.en").rename("moved.en")
    assert run_export("a b") == 2
    assert "--input" in capsys.readouterr().err
    assert run_export("a b --input moved.en train.de") == 0
    Path("moved.en").write_bytes(Path("moved.en").read_bytes().replace(b"source 3 ", b"source 4 "))
    assert run_export("c d --input moved.en train.de") == 2
    assert "changed" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["out other --weights weights", "out.tsv.gz --rejects gone.tsv"])
def test_overwrite_keeps_links_and_modes(words):
    names = [word for word in words.split() if not word.startswith("-")]
    Path("disk").mkdir()
    for number, name in enumerate(names):
        Path(f"disk/{number}").touch(0o600)
        Path(name).symlink_to(f"disk/{number}")
    assert run_export(f"{words} --overwrite") == 0
    assert all(Path(name).is_symlink() and Path(name).stat().st_size for name in names)
    assert [path.stat().st_mode & 0o777 for path in Path("disk").iterdir()] == [0o600] * len(names)
    assert Path(names[0]).read_bytes().startswith(b"\x1f\x8b") == names[0].endswith(".gz")


def test_a_link_to_itself_is_refused(capsys):
    Path("loop.tsv").symlink_to("loop.tsv")
    assert run_export("loop.tsv --overwrite") == 2
    assert "leads back to itself" in capsys.readouterr().err


def test_sigterm_leaves_no_file_behind(monkeypatch):
    monkeypatch.setattr(export.Output, "write", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    assert run_export("clean.en clean.de --rejects gone.tsv --weights weights") == 143
    assert not new_files()


def test_python_takes_a_list_of_outputs_and_a_single_line():
    summary = corpusscore.load("run").export(["a.en", Path("a.de")], keep_fraction=0, keep_lines=3)
    assert (summary.kept, lines_of("a.de")) == (1, [PAIRS[2].target])


@pytest.mark.parametrize(
    ("method", "arguments", "keywords", "message"),
    [
        ("export", ["a.tsv"], {"max_scor": 0.5}, "Did you mean 'max_score'"),
        ("kept", [], {"keep_fractoin": 0.5}, "Did you mean 'keep_fraction'"),
        ("dropped", [], {"rejects": "a.tsv"}, "no keyword 'rejects'"),
        ("worst", [], {"reasons": "length"}, "Did you mean 'reason'"),
        ("mark", [1], {"kep": True}, "Did you mean 'keep'"),
        ("export", ["a.tsv", 0.5], {}, "expected a path, and found 0.5"),
        ("export", ["a.tsv"], {"weights": True}, "expected a path, and found True"),
        ("kept", [], {"drop": [["length"]]}, "drop must be empty, too_long"),
        ("kept", [], {"drop_lines": 1.5}, "whole number"),
    ],
)
def test_a_slip_in_python_gets_a_message(method, arguments, keywords, message):
    with pytest.raises(corpusscore.CorpusScoreError, match=message):
        getattr(corpusscore.load("run"), method)(*arguments, **keywords)
    assert not new_files()


@pytest.mark.parametrize("inputs", [["clean.en", "clean.de"], ["clean.tsv"]])
def test_the_suggested_export_works_as_pasted(inputs, sample_model, capsys):
    for name, text in zip(inputs, ["One\n", "Eins\n"] if inputs[1:] else ["One\tEins\n"], strict=True):
        Path(name).write_text(text)
    assert score(*inputs, "-o", "./-my run", "--model", sample_model) == 0
    for _ in range(2):  # the second time, the first export is in the way too
        capsys.readouterr()
        assert main(["show", "./-my run"]) == 0
        (pasted,) = re.findall("corpusscore (export .*)", capsys.readouterr().out)
        assert main(shlex.split(pasted)) == 0


def test_formulas_in_a_csv_export_are_counted_and_can_be_escaped(capsys):
    assert run_export("live.csv --keep untranslated") == 0
    assert "--escape-formulas" in capsys.readouterr().err and "\n=1+1,=1+1" in Path("live.csv").read_text()
    assert run_export("safe.csv --keep untranslated --escape-formulas") == 0
    corpusscore.load("run").export("safe.tsv", keep="untranslated", escape_formulas=True)
    assert "\n'=1+1,'=1+1" in Path("safe.csv").read_text() and "'=1+1\t'=1+1" in lines_of("safe.tsv")


def test_a_prompt_writes_the_kept_pairs_as_messages():
    template = "From {source_lang} to {target_lang}, as {json}:\n{source}"
    corpusscore.load("run").export("chat.jsonl", prompt=template, keep="untranslated", card="card.md")
    kept = [pair for pair in PAIRS if pair.score < THRESHOLD or "untranslated" in pair.reasons]
    written = [json.loads(line)["messages"] for line in lines_of("chat.jsonl")]
    assert run_export("plain.jsonl --keep untranslated") == 0 and len(written) == len(kept)
    assert written == [
        [
            {"role": "user", "content": "From English to German, as {json}:\n" + row["source"]},
            {"role": "assistant", "content": row["target"]},
        ]
        for row in map(json.loads, lines_of("plain.jsonl"))
    ]
    assert "--prompt $'From {source_lang}" in Path("card.md").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("chat.tsv --prompt {source}", "writes JSON Lines"),
        ("a.en a.de --prompt {source}", "writes JSON Lines"),
        ("chat.jsonl --prompt Translate:", "needs {source} once"),
    ],
)
def test_a_prompt_that_cannot_be_meant_writes_nothing(capsys, words, message):
    assert run_export(words) == 2
    assert message in capsys.readouterr().err and not new_files()


def test_rejects_can_be_packed_with_zstd():
    assert run_export("--keep-fraction 0 --rejects gone.jsonl.zst") == 0
    with zstandard.open("gone.jsonl.zst", "rt") as file:
        assert len(list(file)) == len(PAIRS)
