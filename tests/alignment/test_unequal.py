import shlex
from pathlib import Path
from random import Random

import pytest

from corpusscore.cli.main import main
from tests.support.shifted import sound_sides, write_sides


@pytest.fixture
def explained(tmp_path, monkeypatch, capsys):
    """What `score` says of these sides."""
    monkeypatch.chdir(tmp_path)

    def explain(sources, targets, *options):
        paths = write_sides(Path(), sources, targets)
        assert main(["score", *map(str, paths), "-o", "run", *options]) == 2
        return capsys.readouterr().err

    return explain


def test_a_stray_blank_line_is_named_and_the_command_repairs_it(explained):
    message = explained(
        ["Red 1", "Blue 2", "Green 3"], ["Rot 1", "", "Blau 2", "Gruen 3"], "--encoding", "cp1252"
    )
    assert "corpus.en has 3 lines, but corpus.de has 4." in message
    assert "target line 2 is blank" in message
    command = shlex.split(message.splitlines()[-1])
    assert command[:2] == ["corpusscore", "repair"] and command[-2:] == ["--encoding", "cp1252"]
    assert main(command[1:]) == 0
    assert Path("repaired.corpus.de").read_text() == "Rot 1\nBlau 2\nGruen 3\n"


def test_a_lost_line_is_shown_among_its_neighbours(explained):
    sources, targets = sound_sides()
    message = explained(sources, targets[:1100] + targets[1101:])
    assert "source line 1,101 has no partner" in message
    for text in (*sources[1099:1102], targets[1099], targets[1101]):
        assert text[:60] in message
    assert "again" not in message


def test_the_first_of_several_slips_is_named(explained):
    sources, targets = sound_sides()
    message = explained(sources[:300] + sources[340:], targets[:900] + targets[901:])
    assert "They part at line 301" in message
    assert "They slip again" in message


def test_a_split_line(explained):
    sources, targets = sound_sides()
    line = max(range(400, 500), key=lambda line: len(targets[line]))
    words = targets[line].split()
    targets[line : line + 1] = [" ".join(words[:5]), " ".join(words[5:])]
    assert f"target line {line + 1} and the next seem to be one line" in explained(sources, targets)


def test_a_file_that_was_cut_short(explained):
    sources, targets = sound_sides()
    assert "700 lines from source line 501" in explained(sources, targets[:500])


def test_double_spacing(explained):
    sources, targets = sound_sides(100)
    message = explained(sources, [line for target in targets for line in (target, "")])
    assert "They part at line 2. corpus.de has 100 more blank lines." in message


def test_no_place_is_made_up_for_unrelated_files(explained):
    sources, targets = sound_sides(500)
    Random(0).shuffle(targets)
    assert "where they part is unknown" in explained(sources, targets[:-3])


def test_an_empty_file(explained):
    assert "corpus.de has 0" in explained(["Red 1"], [])


def test_the_lines_shown_cannot_drive_the_terminal(explained):
    message = explained(["Red 1", "Blue \x1b[2J", "Green 3"], ["Rot 1", "", "Blau \x1b[2J", "Gruen 3"])
    assert "\x1b" not in message and "Blue \\x1b[2J" in message
