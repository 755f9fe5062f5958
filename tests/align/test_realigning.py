"""Which lines `repair` pairs."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusscore
from tests.support.shifted import in_script, read_lines, rotated, sound_sides, write_sides


def repaired(folder, sources, targets, **options):
    """The result and its pairs, once the log has been checked against the input and every file written."""
    paths = write_sides(folder, sources, targets)
    outputs = [folder / "fixed.en", folder / "fixed.de"]
    result = corpusscore.repair(*paths, to=outputs, overwrite=True, progress=False, **options)
    rows = [row.split("\t") for row in read_lines(result.log)[1:]]
    assert [int(row[0]) for row in rows if row[0]] == list(range(1, result.pairs + 1))
    for side, lines in enumerate((sources, targets)):
        logged = [(row[0], list(map(int, row[1 + side].split("+")))) for row in rows if row[1 + side]]
        assert [number for _, numbers in logged for number in numbers] == list(range(1, len(lines) + 1))
        for path, written in ((outputs[side], True), (result.unpaired_files[side], False)):
            expected = [
                " ".join(lines[n - 1] for n in numbers) for out, numbers in logged if bool(out) == written
            ]
            assert read_lines(path) == expected
        assert read_lines(paths[side]) == lines
    return result, list(zip(*map(read_lines, outputs), strict=True))


def assert_restored(pairs, surviving, but=1):
    assert set(pairs) <= set(surviving)
    assert len(surviving) - but <= len(pairs) <= len(surviving)


def test_sound_files_are_left_alone(tmp_path):
    sides = sound_sides()
    result, pairs = repaired(tmp_path, *sides)
    assert pairs == list(zip(*sides, strict=True))
    assert not result.changed and not result.findings


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("lost", [[0], [1199], [200, 201, 700], range(100, 140), range(0, 1200, 60)])
def test_lost_lines(tmp_path, side, lost):
    sides = list(sound_sides())
    surviving = [pair for line, pair in enumerate(zip(*sides, strict=True)) if line not in lost]
    sides[side] = [pair[side] for pair in surviving]
    assert_restored(repaired(tmp_path, *sides)[1], surviving, but=2)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("start", [0, 600, 1300])
def test_a_jump_of_a_thousand_lines(tmp_path, side, start):
    sides = list(sound_sides(2300))
    surviving = list(zip(*sides, strict=True))
    del sides[side][start : start + 1000], surviving[start : start + 1000]
    result, pairs = repaired(tmp_path, *sides)
    assert_restored(pairs, surviving, but=2)
    (finding,) = result.findings
    assert (finding.kind, finding.side) == ("no_partner", ("target", "source")[side])
    assert abs(finding.first_line - start) <= 3 and abs(finding.last_line - start - 1000) <= 3


@pytest.mark.parametrize("side", [0, 1])
def test_added_blank_and_repeated_lines(tmp_path, side):
    sides = sound_sides()
    surviving, lines = list(zip(*sides, strict=True)), sides[side]
    for line, extra in ((900, [lines[899]]), (600, ["", " "]), (300, ["Seite 12"]), (100, lines[98:100])):
        lines[line:line] = extra
    assert_restored(repaired(tmp_path, *sides)[1], surviving)


@pytest.mark.parametrize("side", [0, 1])
def test_split_and_merged_lines_are_joined(tmp_path, side):
    sides = sound_sides()
    expected, lines = list(zip(*sides, strict=True)), sides[side]
    lines[800:802] = [" ".join(lines[800:802])]
    expected[800:802] = [tuple(map(" ".join, zip(*expected[800:802], strict=True)))]
    words = lines[300].split(" ")
    lines[300:301] = [" ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])]
    result, pairs = repaired(tmp_path, *sides)
    assert pairs == expected
    assert result.joined == 2


def test_equal_counts_with_most_lines_shifted_in_a_script_without_spaces(tmp_path):
    sources, targets = sound_sides()
    targets = in_script(targets, 0xE01, "")
    surviving = list(zip(sources, targets, strict=True))
    assert_restored(repaired(tmp_path, sources, rotated(targets, 51, 1150, -2))[1], surviving, but=3)


def test_double_spacing_and_a_lost_line(tmp_path):
    sources, targets = sound_sides()
    surviving = list(zip(sources, targets, strict=True))
    del targets[500], surviving[500]
    spaced = [line for target in targets for line in (target, "")]
    assert_restored(repaired(tmp_path, sources, spaced)[1], surviving)


def test_double_spacing_and_a_split_line(tmp_path):
    sources, targets = sound_sides()
    surviving = list(zip(sources, targets, strict=True))
    words = targets[300].split(" ")
    targets[300:301] = [" ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])]
    spaced = [line for target in targets for line in (target, "")]
    assert_restored(repaired(tmp_path, sources, spaced)[1], surviving)


def test_missing_translations_that_are_in_step_stay(tmp_path):
    sources, targets = sound_sides()
    targets[::15] = [""] * 80
    surviving = list(zip(sources, targets, strict=True))
    del sources[607], surviving[607]
    assert_restored(repaired(tmp_path, sources, targets)[1], surviving)


@pytest.mark.parametrize(("lost", "kind"), [(100, "unsure"), (1000, "unconfirmed")])
def test_an_unrelated_stretch_is_reported_and_never_moved(tmp_path, lost, kind):
    sources, targets = sound_sides()
    targets[500:600] = sound_sides(2300)[1][:-101:-1]
    stretch = list(zip(sources[500:600], targets[500:600], strict=True))
    del targets[lost]
    result, pairs = repaired(tmp_path, sources, targets)
    (finding,) = result.findings
    assert finding.kind == kind and finding.message in repr(result)
    assert abs(finding.first_line - 501) <= 3 and abs(finding.last_line - 600) <= 3
    assert (stretch[50] in pairs) == (kind == "unconfirmed")


@pytest.mark.parametrize("lost", [0, 5])
def test_unrelated_files_are_refused(tmp_path, lost):
    sources, targets = sound_sides()
    Random(0).shuffle(targets)
    with pytest.raises(corpusscore.CorpusScoreError, match="too weak"):
        repaired(tmp_path, sources, targets[lost:])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus.de", "corpus.en"]


def test_workers_change_nothing(tmp_path):
    sources, targets = sound_sides()
    del sources[::170]
    assert (
        repaired(tmp_path, sources, targets, workers=1)[1]
        == repaired(tmp_path, sources, targets, workers=3)[1]
    )


EDITS = st.lists(
    st.tuples(st.integers(0, 1), st.floats(0, 1), st.integers(0, 70), st.integers(0, 70), st.booleans()),
    max_size=5,
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(count=st.integers(1, 300), edits=EDITS)
def test_whatever_the_damage_every_line_is_accounted_for(tmp_path_factory, count, edits):
    sides = sound_sides(count)
    for side, place, removed, added, blank in edits:
        start = int(place * len(sides[side]))
        sides[side][start : start + removed] = [""] * added if blank else sides[side][:added]
    try:
        repaired(tmp_path_factory.mktemp("edits"), *sides)
    except corpusscore.CorpusScoreError as error:
        assert "too weak" in str(error) or "no pairs" in str(error)
        touched = sum(removed + added for _, _, removed, added, _ in edits)
        assert count < 2 * touched + 50, "files that are mostly sound must not be refused"


def test_a_sorted_corpus_is_repaired(tmp_path, shared_data):
    sources, targets = (
        read_lines(shared_data / "clean" / f"tatoeba.{code}")[90_000:100_000] for code in ("en", "de")
    )
    true = set(zip(sources, targets, strict=True))
    del sources[300::900], targets[5000:5200]
    _, pairs = repaired(tmp_path, sources, targets)
    assert len(pairs) > 9500
    assert sum(pair not in true for pair in pairs) < 0.002 * len(pairs)
