"""A run whose numbers have gaps gives what its twin without gaps does, but for the numbers."""

import json
import re
import shutil
import zlib
from base64 import b64decode
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusscore
from corpusscore.debug.watchdog.corpus_text import CorpusText
from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.review.review import Review
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import write_manifest
from corpusscore.views.live import LiveReview
from tests.support.made_runs import GROUP_ROWS, learnable_pairs, make_run
from tests.support.runs import command

PAIRS = 120
GAPS = ((1, 70_000), (70_041, 71_040), (71_121, 71_200))
# No other number in any output lies among these.
LINES = {line: line + (70_000 if line <= 40 else 71_000) for line in range(1, PAIRS + 1)}
_BACK = {form.format(new): str(old) for old, new in LINES.items() for form in ("{}", "{:,}")}
_A_LINE = re.compile(r"(?<![\w.])7[01],?\d{3}\b")


def shift(first, last):
    details = {"first_line": first, "last_line": last, "offset": 1}
    return (Finding("shift", "Some lines are shifted.", details),)


@pytest.fixture
def twins(tmp_path):
    """The two folders that hold a `run`, each with its line for each line of the one without gaps."""
    pairs = learnable_pairs(PAIRS)
    pairs[60] = pairs[20]
    pairs[49] = replace(pairs[49], score=0.99, reasons=("shifted",))
    plain = make_run(tmp_path / "a", pairs, findings=shift(45, 55))
    gapped = shutil.copytree(plain.path, tmp_path / "b" / "run")
    for path in gapped.glob("*.parquet"):
        table = pq.read_table(path).set_column(0, "line", pa.array(LINES.values()))
        pq.write_table(table, path, row_group_size=GROUP_ROWS)
    manifest = replace(plain.manifest, gaps=GAPS, findings=shift(LINES[45], LINES[55]))
    write_manifest(manifest, gapped / "run.json")
    return (tmp_path / "a", int), (tmp_path / "b", LINES.get)


def report_data(path):
    packed = re.search(r'id="data"[^>]*>([^<]+)<', path.read_text())[1].split()
    return [json.loads(zlib.decompress(b64decode(each))) for each in packed]


def without_times(record):
    return {name: value for name, value in record.items() if name not in ("now", "decided")}


def outputs(base, line, capsys):
    """Everything that a user can get of the run, as text."""
    (base / "keep.txt").write_text(f"{line(50)}\n{line(61)}\n")
    (base / "drop.txt").write_text(f"{line(1)}\n{line(39)}-{line(42)}\n{line(120)}\n")
    lists = "--keep-lines keep.txt --drop-lines drop.txt"
    run = corpusscore.load("run")
    run.mark([line(7), line(119)], keep=False)
    for bad, rows in run.to_review(20).groupby("meta_bad"):
        run.mark(rows, keep=bad == "0")
    for words in (
        f"export run 1.tsv {lists} --unique pair --rejects rejects.tsv --weights weights.txt --card card.md",
        f"export run 2.tsv {lists} --sentences --rejects sentences.tsv",
        "learn run",
        "show run",
        "show run --search 11",
        "show run --reason shifted",
        f"show run --lines {line(38)}-{line(43)}",
        *(f"show run --line {line(each)}" for each in (1, 41, 50, 120)),
        "compare run --after=--max-score=0.1",
    ):
        assert command(*words.split()) == 0
        yield capsys.readouterr().out
    for name in (
        "1.tsv",
        "2.tsv",
        "rejects.tsv",
        "sentences.tsv",
        "weights.txt",
        "card.md",
        "run/outliers.tsv",
    ):
        yield (base / name).read_text()
    frames = run.table, run.near(), run.worst(), run.kept(), run.words([line(41)]), run.estimate()
    yield from map(pd.DataFrame.to_csv, frames)
    about, *blocks = report_data(base / "run" / "report.html")
    yield str([about[name] for name in ("toReview", "meanScores", "points", "shifts", "dropped")])
    live, some = LiveReview(Review(RunFolder("run")), print), [line(21), line(41), line(120)]
    yield from (str(without_times(each)) for each in (*blocks, live.offer(5, some), live.pairs(some)))
    yield str(without_times(live.status(30, some)))
    yield str([live.find("11", line(39), line(42), "", "", None), live.at_cut(None, 3)])
    yield str([CorpusText("run").pairs(some), CorpusText("run").lines_beginning_in("source41Ziel41")])
    yield run.plot().axes[-1].xaxis.get_major_formatter()(41, 0)


def test_every_output_is_that_of_the_twin_but_for_the_numbers(twins, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    found = []
    for base, line in twins:
        monkeypatch.chdir(base)
        found.append([text.replace(str(base / "run"), "") for text in outputs(base, line, capsys)])
    assert sum(bool(_A_LINE.search(text)) for text in found[1]) >= 20
    for plain, gapped in zip(*found, strict=True):
        assert _A_LINE.sub(lambda number: _BACK[number[0]], gapped) == plain


def test_a_retired_line_is_named_as_such_and_passed_over_in_a_list(twins, capsys):
    (plain, _), (gapped, _) = twins
    run = corpusscore.load(gapped / "run")
    for line in (1, 70_041, 71_200):
        for ask in (run.explain, run.words, lambda line: run.mark(line, keep=True)):
            with pytest.raises(UsageError, match=f"no line {line} any more: its corpus was removed"):
                ask(line)
        assert command("show", run.path, "--lines", line) == 2
        assert "its corpus was removed" in capsys.readouterr().err
    with pytest.raises(UsageError, match="the run has lines 1 to 71200"):
        run.kept(drop_lines=[71_201])
    assert command("export", run.path, "--dry-run", "--drop-lines", listed(gapped, "5\n71100-71200")) == 0
    assert capsys.readouterr().err.count("Passing over 81 listed lines whose corpus was removed.") == 1
    changes = corpusscore.load(plain / "run").compare(run, after={"max_score": 1, "keep_lines": [5]})
    assert changes.moved == PAIRS and changes.added == 0 and changes.now_kept > 0
    assert changes.crossed["line"].tolist() == changes.crossed["line_before"].map(LINES).tolist()


def listed(base, text):
    (base / "lines.txt").write_text(text)
    return base / "lines.txt"
