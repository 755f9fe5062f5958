import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import corpusscore
from corpusscore.store.decisions import hash_text
from corpusscore.text.hashing import pair_hashes
from tests.support.made_runs import Pair, make_run

GOOD, BAD = Pair("good", "gut"), Pair("=bad", "schlecht\t", 0.9, ("misaligned",))
EMPTY, OTHER = Pair("alone", "", 1.0, ("empty",), None), Pair("other", "andere")


def load(base, pairs):
    return corpusscore.load(make_run(base, pairs).path)


def test_decisions_win_over_every_option_and_can_be_undone(tmp_path):
    run = load(tmp_path, [GOOD, BAD, EMPTY, OTHER])
    run.mark([2, 3], keep=True)
    run.mark(1, keep=False)
    assert run.kept().line.tolist() == [2, 3, 4]
    assert run.kept(drop="misaligned", keep_fraction=0).line.tolist() == [2, 3]
    run.mark(run.table[:2], keep=None)
    assert corpusscore.load(run.path).kept().line.tolist() == [1, 3, 4]


def test_a_decision_follows_the_text_to_other_lines_and_to_copies(tmp_path, capsys):
    first = load(tmp_path / "first", [GOOD, BAD, EMPTY])
    first.mark([2, 3], keep=True)
    first.mark(1, keep=False)
    second = load(tmp_path / "second", [BAD, OTHER, GOOD, BAD])
    assert second.kept(decisions=first.path / "decisions.tsv").line.tolist() == [1, 2, 4]
    assert "1 decision on text that is not in this corpus" in capsys.readouterr().err


def test_a_later_file_overrules_or_withdraws_the_runs_own(tmp_path):
    run = load(tmp_path, [GOOD, BAD, OTHER])
    run.mark([1, 3], keep=False)
    header, first, third = (run.path / "decisions.tsv").read_text().splitlines()
    later = tmp_path / "later.tsv"
    later.write_text("\r\n".join([header, first.replace("drop", "none"), third.replace("drop", "Keep")]))
    assert run.kept(decisions=[later], keep_fraction=0).line.tolist() == [3]
    assert run.kept(decisions=[later]).line.tolist() == [1, 3]


def test_the_latest_word_holds_in_any_order_of_files_and_a_withdrawal_too(tmp_path):
    run, saved = load(tmp_path, [GOOD, BAD, OTHER]), []
    for lines, keep in (([1, 3], False), (2, True), ([2, 3], None)):
        run.mark(lines, keep=keep)
        saved.append(shutil.copy(run.path / "decisions.tsv", tmp_path / f"{len(saved)}.tsv"))
    assert run.kept(decisions=saved[:2]).line.tolist() == [3]
    (run.path / "decisions.tsv").unlink()
    assert run.kept(decisions=saved[::-1]).line.tolist() == [3]


def test_a_row_without_a_time_is_the_latest_and_notes_outlive_a_save(tmp_path):
    run = load(tmp_path, [GOOD, OTHER])
    run.mark([1, 2], keep=False)
    own = run.path / "decisions.tsv"
    before = shutil.copy(own, tmp_path / "before.tsv")
    first, second = (row.split("\t")[1] for row in own.read_text().splitlines()[1:])
    own.write_text(own.read_text() + f"keep\t{first}\t1\ta\tb\tmy note\n")
    (tmp_path / "mine.tsv").write_text(f"keep\t{second}\n")
    assert run.kept(decisions=[tmp_path / "mine.tsv", before]).line.tolist() == [1, 2]
    run.mark(2, keep=None)
    assert "Z\tmy note\n" in own.read_text()


def test_the_file_is_safe_in_a_spreadsheet(tmp_path):
    run = load(tmp_path, [BAD])
    run.mark(1, keep=True)
    row = (run.path / "decisions.tsv").read_text().splitlines()[1].split("\t")
    assert row[2:5] == ["1", "'=bad", r"schlecht\t"]


@pytest.mark.parametrize("row", ["12", "keep\t12", "maybe\t0x0123456789abcdef", "keep\t0x0123456789abcdeg"])
def test_a_bad_row_is_located(tmp_path, row):
    (tmp_path / "mine.tsv").write_text(f"decision\tpair\n{row}\n")
    with pytest.raises(corpusscore.CorpusScoreError, match=r"mine.tsv:2: expected keep, drop or none"):
        load(tmp_path, [GOOD]).kept(decisions=tmp_path / "mine.tsv")


@pytest.mark.parametrize(("lines", "keep"), [(0, True), (2, True), (1.0, True), ([True], True), (1, "no")])
def test_a_senseless_mark_saves_nothing(tmp_path, lines, keep):
    run = load(tmp_path, [GOOD])
    with pytest.raises(corpusscore.CorpusScoreError):
        run.mark(lines, keep=keep)
    assert not (run.path / "decisions.tsv").exists()


def test_decisions_survive_overwrite(tmp_path, sample_run, sample_model):
    shutil.copytree(sample_run, tmp_path / "run")
    before = corpusscore.load(tmp_path / "run")
    good = before.kept().head(20)
    before.mark(good.line.iloc[0], keep=False)
    sides = [good[side].tolist()[::-1] for side in ("source", "target")]
    after = corpusscore.score(*sides, out=before.path, model=sample_model, overwrite=True, progress=False)
    assert after.dropped(max_score=1).line.tolist() == [20]


@pytest.mark.parametrize("option", ["decisions", "keep_lines", "drop_lines"])
def test_a_missing_list_is_an_error_of_our_own(tmp_path, option):
    with pytest.raises(corpusscore.CorpusScoreError, match="nowhere does not exist"):
        load(tmp_path, [GOOD]).kept(**{option: tmp_path / "nowhere"})


MARK_A_SHARE = """
import sys, corpusscore
run = corpusscore.load(sys.argv[1])
print(flush=True)
sys.stdin.readline()
for line in range(41, 81):
    run.mark(line, keep=False)
"""


def test_no_mark_is_lost_among_threads_and_processes(tmp_path):
    run = load(tmp_path, [Pair(f"good {line}", "gut") for line in range(80)])
    words = [sys.executable, "-c", MARK_A_SHARE, run.path]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        other.stdin.close()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda line: run.mark(line, keep=False), range(1, 41)))
    assert len(run.dropped()) == 80


@pytest.mark.parametrize(
    ("name", "frame", "unit"),
    [
        (
            "a.tmx",
            '<tmx><header srclang="en"/><body>{}</body></tmx>',
            '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>',
        ),
        (
            "a.xlf",
            '<xliff><file source-language="en" target-language="de"><body>{}</body></file></xliff>',
            "<trans-unit><source>{}</source><target>{}</target></trans-unit>",
        ),
    ],
)
def test_a_decision_on_text_without_its_inline_codes_still_holds(name, frame, unit, tmp_path, sample_model):
    units = unit.format("Sent <ph>%d</ph> files", "<ph>%d</ph> gesendet") + unit.format("Dog", "Hund")
    (tmp_path / name).write_text(frame.format(units))
    run = corpusscore.score(tmp_path / name, model=sample_model, device="cpu", progress=False)
    older = hash_text(pair_hashes(["Sent  files"], [" gesendet"])[0])
    (run.path / "decisions.tsv").write_text(f"drop\t{older}\n")
    assert list(run.kept(keep_fraction=1).line) == [2]
    run.mark(1, keep=True)
    assert list(run.kept(keep_fraction=1).line) == [1, 2]
