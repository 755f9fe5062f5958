import gzip
import json
import shlex
from pathlib import Path
from random import Random

import pytest

import corpusscore
from corpusscore.align import shifts
from corpusscore.cli.main import main
from tests.support.shifted import in_script, read_lines, rotated, sound_sides, write_sides


def shifts_of(*inputs, **options):
    findings = corpusscore.check(*inputs, progress=False, **options).findings
    return [(found.first_line, found.last_line, found.offset) for found in findings if found.kind == "shift"]


def assert_near(found, expected):
    assert [offset for _, _, offset in found] == [offset for _, _, offset in expected]
    for (first, last, _), (true_first, true_last, _) in zip(found, expected, strict=True):
        assert abs(first - true_first) <= 2 and abs(last - true_last) <= 2, (found, expected)


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """Take the route of a large corpus too, in which only suspects are aligned."""
    if request.param == "large":
        monkeypatch.setattr(shifts, "MAX_LINES_READ_WHOLE", 0)


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize(
    "blocks",
    [
        [],
        [(101, 108, 1), (301, 330, -2), (701, 740, 3)],
        [(1, 12, -1), (1189, 1200, 1)],
        [(51, 1200, -1)],
        [(1, 1200, 1)],
        [(201, 400, 1), (401, 600, -1)],
    ],
    ids=["none", "short", "at the ends", "to the end", "everything", "adjacent"],
)
def test_each_stretch_is_one_finding(tmp_path, blocks):
    sources, targets = sound_sides()
    for block in blocks:
        targets = rotated(targets, *block)
    assert_near(shifts_of(*write_sides(tmp_path, sources, targets)), blocks)


def test_two_documents_that_changed_places(tmp_path):
    sources, targets = sound_sides()
    paths = write_sides(tmp_path, sources, rotated(targets, 101, 1100, 300))
    assert_near(shifts_of(*paths), [(101, 800, 300), (801, 1100, -700)])


def test_check_fails_and_counts_the_pairs(tmp_path, capsys):
    sources, targets = sound_sides()
    paths = write_sides(tmp_path, sources, rotated(targets, 1001, 1040, -1))
    assert main(["check", *map(str, paths), "--json"]) == 1
    printed = json.loads(capsys.readouterr().out)
    (finding,) = [finding for finding in printed["findings"] if finding["kind"] == "shift"]
    assert (finding["first_line"], finding["last_line"], finding["offset"]) == (1001, 1040, -1)
    assert "From source line 1,001 to 1,040 the target is 1 line ahead" in finding["message"]
    assert printed["counts"]["shifted"] == 40


def test_a_block_that_ends_in_repeated_targets_is_covered_exactly(tmp_path):
    sources, targets = sound_sides()
    targets[500:520] = targets[502:522]
    assert shifts_of(*write_sides(tmp_path, sources, targets)) == [(501, 520, -2)]


def test_two_columns_of_a_compressed_file(tmp_path):
    sources, targets = sound_sides()
    rows = enumerate(zip(sources, rotated(targets, 201, 230, 1), strict=True))
    path = tmp_path / "corpus.tsv.gz"
    path.write_bytes(
        gzip.compress("".join(["id\ten\tde\r\n", *(f"{n}\t{s}\t{t}\r\n" for n, (s, t) in rows)]).encode())
    )
    assert_near(shifts_of(path), [(201, 230, 1)])


@pytest.mark.parametrize(
    ("first_letter", "space"),
    [(0x430, " "), (0x621, " "), (0xE01, ""), (0x4E00, "")],
    ids=["Cyrl", "Arab", "Thai", "Hani"],
)
def test_any_script(tmp_path, first_letter, space):
    sources, targets = sound_sides()
    targets = rotated(in_script(targets, first_letter, space), 601, 625, -1)
    assert_near(shifts_of(*write_sides(tmp_path, sources, targets)), [(601, 625, -1)])


@pytest.mark.usefixtures("either_size")
def test_amid_other_noise(tmp_path):
    sources, targets = sound_sides()
    random = Random(0)
    for line in random.sample(range(len(sources)), 180):
        if not (395 < line < 405 or 455 < line < 465):
            targets[line] = random.choice(["", sources[line], targets[line][:8], random.choice(targets)])
    paths = write_sides(tmp_path, sources, rotated(targets, 401, 460, 1))
    paths[1].write_bytes(paths[1].read_bytes().replace("ß".encode(), b"\xdf", 5))
    assert_near(shifts_of(*paths), [(401, 460, 1)])


def test_a_corpus_that_is_sorted_by_length(tmp_path):
    pairs = sorted(zip(*sound_sides(2300), strict=True), key=lambda pair: len(pair[0]))
    sources, targets = map(list, zip(*pairs, strict=True))
    assert shifts_of(*write_sides(tmp_path, sources, targets)) == []
    assert_near(
        shifts_of(*write_sides(tmp_path, sources, rotated(targets, 1201, 1500, 1))), [(1201, 1500, 1)]
    )


def test_unrelated_sides_are_no_shift(tmp_path):
    sources, targets = sound_sides()
    Random(0).shuffle(targets)
    assert shifts_of(*write_sides(tmp_path, sources, targets)) == []


@pytest.mark.parametrize("period", [1, 7, 100])
def test_a_corpus_that_repeats_itself_is_no_shift(tmp_path, period):
    sources, targets = (side * (700 // period) for side in sound_sides(period))
    targets[300:303] = ["Das gehört nicht hierher."] * 3
    assert shifts_of(*write_sides(tmp_path, sources, targets)) == []


@pytest.mark.parametrize("count", [1, 5, 30, 300])
def test_few_lines_and_blank_ones(tmp_path, count):
    sources, targets = sound_sides(count)
    for sides in ((sources, targets), (sources, [""] * count), ([""] * count, [""] * count)):
        assert shifts_of(*write_sides(tmp_path, *sides)) == []


def test_score_learns_nothing_from_a_shift_that_is_most_of_the_corpus(tmp_path, tiny_config):
    sources, targets = sound_sides(2000)
    # A word that only the shifted stretch has, and has so often that a tokenizer would keep it.
    sources[700:] = [f"{source} Qqzqq" for source in sources[700:]]
    paths = write_sides(tmp_path, sources, rotated(targets, 701, 2000, 1))
    run = corpusscore.score(*paths, out=tmp_path / "run", config=tiny_config, device="cpu", progress=False)
    shifted = run.table[["shifted" in reasons for reasons in run.table.reasons]]
    assert shifted.line.tolist() == list(range(701, 2001))
    assert shifted.flagged.all()
    vocabularies = [path.read_bytes() for path in (tmp_path / "run" / "model").glob("*.spm")]
    assert vocabularies and not any(b"zqq" in vocabulary for vocabulary in vocabularies)


def test_planted_blocks_are_found_and_mined_corpora_have_none(shared_data):
    assert shifts_of(shared_data / "labelled" / "raw-crawl.en-de.tsv") == []
    path = shared_data / "planted" / "mixed.en-ps.tsv"
    labels = [row.split("\t")[2] for row in read_lines(path)[1:]]
    found = set(corpusscore.check(path, progress=False).lines("shifted"))
    assert found >= {line for line, label in enumerate(labels, 1) if label == "shifted"}
    assert sum(labels[line - 1] == "clean" for line in found) <= 2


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


def with_four_translations(sources, targets):
    """Each source four times running. Its translations differ by a word."""
    random = Random(0)

    def reworded(text):
        words = text.split()
        words[random.randrange(len(words))] = random.choice(["wohl", "da", "eben", "nun einmal"])
        return " ".join(words)

    return [text for text in sources for _ in range(4)], [
        reworded(text) for text in targets for _ in range(4)
    ]


@pytest.mark.parametrize("offset", [0, 1, -1])
@pytest.mark.parametrize("script", ["Latin", "Cyrillic"])
def test_a_shift_among_repeated_sources(tmp_path, script, offset):
    sources, targets = with_four_translations(*sound_sides(500))
    targets = targets if script == "Latin" else in_script(targets, ord("а"))
    found = shifts_of(
        *write_sides(tmp_path, sources, rotated(targets, 501, 1300, offset) if offset else targets)
    )
    assert [each[2] for each in found] == [offset] * bool(offset)
    assert all(abs(first - 501) <= 16 and abs(last - 1300) <= 16 for first, last, _ in found)


@pytest.mark.parametrize("header", ["", "en\tde\n", "A title\n\nen\tde\n"])
def test_a_shift_is_given_in_pair_numbers_whatever_stands_above_the_pairs(tmp_path, header):
    sources, targets = sound_sides(400)
    rows = "".join(map("{}\t{}\n".format, sources, rotated(targets, 101, 140, 1)))
    (tmp_path / "a.tsv").write_text(header + rows)
    assert shifts_of(tmp_path / "a.tsv") == shifts_of(sources, rotated(targets, 101, 140, 1)) != []
