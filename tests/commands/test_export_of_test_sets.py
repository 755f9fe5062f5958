"""No test sentence is exported unless it was asked for by name."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusscore
from corpusscore.reasons import REASONS
from corpusscore.store.decisions import hash_text
from corpusscore.text.hashing import pair_hashes
from tests.support.runs import command, sample_lines

PAIRS = 60
HELD_OUT = ["The ferry leaves at 7 from the old harbour.", "Niemand hatte den Schlüssel zum Keller gesehen."]
# Sound pairs, and pairs that have other reasons too: a number, an empty side, a copy, a repeat and markup.
LEAKS = {
    3: (HELD_OUT[0], "Die Fähre legt um 7 im alten Hafen ab."),
    11: (HELD_OUT[0], "Die Fähre legt um 93 im alten Hafen ab."),
    19: (HELD_OUT[0], ""),
    27: (HELD_OUT[1], HELD_OUT[1]),
    35: ("Nobody had seen the key to the cellar.", HELD_OUT[1]),
    43: ("Nobody had seen the key to the cellar.", HELD_OUT[1]),
    51: ("<b>Nobody</b> had seen the key\x07.", HELD_OUT[1]),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory, sample_corpus, sample_model):
    base = tmp_path_factory.mktemp("leaks")
    sides = sample_lines(sample_corpus, PAIRS)
    for at, language in enumerate(("en", "de")):
        for line, pair in LEAKS.items():
            sides[at][line - 1] = f"{pair[at]}\n".encode()
        (base / f"train.{language}").write_bytes(b"".join(sides[at]))
        (base / f"test.{language}").write_text(f"{HELD_OUT[at]}\n", encoding="utf-8")
    options = {"model": sample_model, "device": "cpu", "precision": "fp32", "progress": False}
    against = [base / "test.en", base / "test.de"]
    return corpusscore.score(
        base / "train.en", base / "train.de", out=base / "run", against=against, **options
    )


def leaks_in(path):
    return [row for row in path.read_bytes().split(b"\n") if any(each.encode() in row for each in HELD_OUT)]


reasons = st.lists(st.sampled_from(sorted(REASONS)), max_size=2) | st.just(
    [reason for reason in REASONS if reason != "test_overlap"]
)
limits = {
    "max_score": st.just(1) | st.floats(0, 1),
    "max_loss": st.floats(0, 100),
    "keep_fraction": st.just(1) | st.floats(0, 1),
    "word_budget": st.integers(0, 3000),
    "word_side": st.sampled_from(["source", "target"]),
}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    cut=st.fixed_dictionaries({}, optional=limits),
    keep=reasons,
    drop=st.lists(st.sampled_from(sorted(REASONS)), max_size=2),
    keep_lines=st.sets(st.integers(1, PAIRS), max_size=3),
    decided=st.sets(st.sampled_from(list(LEAKS.values())), max_size=1),
)
def test_under_any_mix_of_options_a_test_sentence_needs_naming(run, cut, keep, drop, keep_lines, decided):
    out, weights, decisions = (run.path.with_name(name) for name in ("out.tsv", "weights", "mine.tsv"))
    hashes = [pair_hashes([source], [target])[0] for source, target in decided]
    decisions.write_text("".join(f"keep\t{hash_text(pair)}\n" for pair in hashes))
    options = {**cut, "keep": keep, "drop": drop, "keep_lines": keep_lines, "decisions": decisions}
    named = [line for line in run.kept(**options).line if line in LEAKS]
    assert "test_overlap" in keep or not named
    run.export(out, overwrite=True, **options)
    assert leaks_in(out) == ["\t".join(LEAKS[line]).encode() for line in named]
    run.export(weights=weights, overwrite=True, **options)
    assert [line for line in LEAKS if float(weights.read_text().split()[line - 1])] == named


def test_the_export_says_what_stayed_out_and_what_was_let_in(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run.export(keep_fraction=1, dry_run=True).by_reason["test_overlap"] == len(LEAKS)
    assert command("export", run.path, "a.jsonl", "--keep-fraction", 1, "--keep", "numbers") == 0
    assert "--keep test_overlap" in capsys.readouterr().out
    assert not leaks_in(Path("a.jsonl"))
    assert command("export", run.path, "b.jsonl", "--keep", ",".join(REASONS)) == 0
    assert f"{len(LEAKS)} pairs with a test sentence" in capsys.readouterr().out
    assert len(leaks_in(Path("b.jsonl"))) == len(LEAKS)
