import io
import re
import shlex

import pytest

from corpusscore.cli.main import main
from corpusscore.findings import Finding
from corpusscore.rank.cut import NoiseLeft
from corpusscore.store.manifest import Group, Grouping
from corpusscore.text.display import printable
from corpusscore.views.terminal import print_summary
from tests.support.made_runs import HOSTILE, Pair, make_run, varied_pairs


def shift(first):
    details = {"first_line": first, "last_line": first + 9, "offset": 1}
    return Finding("shift", f"Lines from {first} are out of step.", details)


def show(capsys, folder, *options):
    assert main(["show", str(folder.path), *options]) == 0
    return capsys.readouterr().out


def lines_in(text):
    return [int(line) for line in re.findall(r"^  line (\d+)  score", text, re.MULTILINE)]


def test_the_closing_summary_has_all_that_a_person_acts_on(tmp_path, capsys):
    hosts = Grouping("url", True, (Group("good.example", 80, 4), Group("bad.example", 20, 15)))
    findings = (shift(10), shift(10), *map(shift, range(20, 90, 10)), Finding("bpe", "It is split."))
    pairs = varied_pairs(100)
    folder = make_run(tmp_path, pairs, findings=findings, self_test={"swapped": 0.87}, groups=(hosts,))
    print_summary(folder)
    said = capsys.readouterr().out

    assert f"100 pairs, {folder.manifest.flagged} flagged" in said
    assert re.search(r"empty +4 +4\.0%", said)
    assert said.count("Lines from 10 ") == 1
    assert "3 more findings of kind shift" in said
    assert "It is split." in said
    assert "swapped  87%" in said
    assert re.search(r"bad\.example +75\.0% +15 of 20\n +good\.example", said)
    assert sorted(pairs[line - 1].reasons[0] for line in lines_in(said)) == sorted(
        folder.manifest.first_reasons
    )


def test_the_suggested_commands_work(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    print_summary(make_run(tmp_path / "a folder's name", varied_pairs(30)))
    commands = re.findall(r"  corpusscore (.*)", capsys.readouterr().out)
    assert [main(shlex.split(command)) for command in commands] == [0, 0, 0]
    assert (tmp_path / "clean.de").exists() and (tmp_path / "training.de").exists()


def test_top_and_reason_choose_the_pairs(tmp_path, capsys):
    folder = make_run(tmp_path, varied_pairs(100))
    assert lines_in(show(capsys, folder, "--top", "7")) == folder.worst_lines(7).tolist()
    assert lines_in(show(capsys, folder, "--top", "0")) == []
    only = show(capsys, folder, "--reason", "length", "--top", "3")
    assert lines_in(only) == folder.worst_lines(3, "length").tolist()
    assert "0 pairs with the reason swapped" in show(capsys, folder, "--reason", "swapped")


def test_a_line_is_shown_with_its_shift_and_its_neighbours(tmp_path, capsys):
    pairs = [Pair(f"s{line}", f"t{line}", 0.9, ("shifted",)) for line in range(20)]
    folder = make_run(tmp_path, pairs, findings=(shift(1), shift(11)))
    said = show(capsys, folder, "--line", "2")
    assert lines_in(said) == [2, 1, 2, 3, 4]
    assert "Lines from 1 are" in said
    assert "Lines from 11" not in said


def test_the_summary_says_how_much_noise_is_left_and_how_to_lessen_it(tmp_path, capsys):
    left = NoiseLeft(0.12, stricter_score=0.2, stricter_drops=9, stricter_share=0.055)
    said = show(capsys, make_run(tmp_path, varied_pairs(100), noise_left=left))
    assert "By their scores, 8% to 23% of the" in said and "A hundred marks" in said
    assert "--max-score 0.2`: it drops 9 more pairs, and leaves 2% to 15%" in said


@pytest.mark.parametrize("colour", [False, True])
def test_text_cannot_act_on_the_terminal(tmp_path, capsys, monkeypatch, colour):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(colour)))
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLUMNS", "200")
    pairs = [Pair(text, "b", 0.9, ("length",), meta={HOSTILE[3]: text}) for text in HOSTILE]
    folder = make_run(tmp_path, pairs, name=HOSTILE[3], findings=(Finding("bpe", HOSTILE[3]),))
    said = show(capsys, folder)
    assert "\x1b[31mred" not in said
    assert ("\x1b[" in said) == colour
    plain = re.sub(r"\x1b\[[\d;]*m", "", said)
    assert all(f"source  {printable(text)}" in plain for text in HOSTILE)
    assert not set(plain) & set("\x1b\x07\u202e")


def test_a_stream_that_is_not_utf8_gets_escapes(tmp_path):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    print_summary(make_run(tmp_path, [Pair("ก", "b", 0.9, ("length",))]), file=stream)
    assert rb"\u0e01" in stream.buffer.getvalue()


@pytest.mark.parametrize("options", [["--line", "0"], ["--line", "2"], ["--top", "-1"]])
def test_a_bad_number_is_a_usage_error(tmp_path, options):
    assert main(["show", str(make_run(tmp_path, [Pair("a", "b")]).path), *options]) == 2
