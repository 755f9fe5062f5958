"""Inputs that break other tools, through a whole run and its export."""

import gzip

import pandas as pd
import pytest

import corpusscore
from corpusscore.commands import score as steps
from tests.support.runs import command, manifest_of, sample_lines, score, table_of, write_sides

TMX = """<tmx version="1.4"><header srclang="en"/><body>
<tu><tuv xml:lang="EN-gb"><seg>She caught
your goats.</seg></tuv><tuv xml:lang="de-DE"><seg>Sie hat deine Ziegen gefangen.</seg></tuv></tu>
<tu><tuv xml:lang="EN-gb"><seg>Alone</seg></tuv></tu>
<tu><tuv xml:lang="EN-gb"><seg>The car</seg></tuv><tuv xml:lang="de-DE"><seg>Das Auto</seg></tuv></tu>
</body></tmx>"""


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def scored(tmp_path, run, sample_model):
    """Score two sides given as bytes, or one file, with the sample's model, and return the columns."""

    def scored(*corpus, options=()):
        paths = write_sides(tmp_path, *corpus) if len(corpus) == 2 else corpus
        assert score(*paths, "-o", run, "--model", sample_model, "--overwrite", *options) == 0
        return table_of(run).to_pydict()

    return scored


@pytest.fixture
def exported(tmp_path, run):
    def exported(*options):
        paths = [tmp_path / "clean.en", tmp_path / "clean.de"]
        assert command("export", run, *paths, *options) == 0
        return [path.read_bytes() for path in paths]

    return exported


def file_of(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def test_only_a_line_feed_ends_a_line(scored, exported):
    sides = [b"Wait.\rGo.\na\xe2\x80\xa8b\nc\xc2\x85d\nab\x00cd\n", b"Warte. Los.\nA B\nC D\nAB CD\n"]
    table = scored(*sides)
    assert table["source"] == ["Wait.\rGo.", "a\u2028b", "c\x85d", "ab\x00cd"]
    assert table["status"] == ["scored"] * 4
    assert all("control_characters" in reasons for reasons in table["reasons"])
    assert exported("--keep-fraction", 1) == [b"ab\x00cd\n", b"AB CD\n"]


@pytest.mark.parametrize(
    "recode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.rstrip().encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
    ids=["CRLF", "BOM", "UTF-16"],
)
def test_line_ends_and_encodings_change_no_number(scored, recode):
    sides = ("Yes.\nNo.\n", "Ja.\nNö.\n")
    assert scored(*map(recode, sides)) == scored(*map(str.encode, sides))


def test_unequal_counts_are_refused_before_any_model_loads(tmp_path, run, monkeypatch, capsys):
    monkeypatch.setattr(steps, "fit_scorer", None)
    corpus = write_sides(tmp_path, b"Red 1\nBlue 2\nGreen 3\n", b"Rot 1\n\nBlau 2\nGruen 3\n")
    assert score(*corpus, "-o", run) == 2
    error = capsys.readouterr().err
    assert all(part in error for part in ("3 lines", "4", "line 2", "corpusscore repair"))
    assert not run.exists()


def test_whole_pairs_are_dropped(scored, exported):
    table = scored(b"\nCat\nDog\n", b"Maus\nKatze\n\n")
    assert table["status"] == ["empty", "scored", "empty"]
    assert table["loss"][0] is table["loss_sum"][2] is None
    assert exported("--keep-fraction", 1) == [b"Cat\n", b"Katze\n"]


def test_one_undecodable_line_spares_its_neighbours(scored):
    table = scored(b"tea\ncoffee\nmilk\n", b"Tee\ncaf\xe9\nMilch\n")
    assert table["status"] == ["scored", "undecodable", "scored"]
    assert (table["target"][1], table["rank"][1]) == ("caf\ufffd", 1)


def test_a_huge_line_is_too_long_and_has_no_loss(scored, exported):
    source = b"x" * 10_000_000 + b"\n" + b"word " * 100_001 + b"\n" + b"a b c " * 40_000 + b"\nThe car\n"
    table = scored(source, b"Eins\nZwei\nDrei\nDas Auto\n")
    assert table["status"] == ["too_long"] * 3 + ["scored"]
    assert table["loss"][:3] == [None] * 3
    assert exported("--keep", "too_long,garbled", "--keep-fraction", 1)[0] == source


def test_a_cut_gzip_file_leaves_no_run(tmp_path, run, capsys):
    path = file_of(tmp_path, "corpus.tsv.gz", gzip.compress(b"One\tEins\n" * 99)[:-6])
    assert score(path, "-o", run) == 2
    assert "corpus.tsv.gz" in capsys.readouterr().err
    assert not run.exists()


def test_one_file_as_both_sides_and_no_pairs_are_refused(tmp_path, run, capsys):
    source, target = write_sides(tmp_path, b"", b"")
    assert score(source, target, "-o", run) == 2
    assert "no pairs" in capsys.readouterr().err
    source.write_text("One\n")
    assert score(source, source, "-o", run) == 2
    assert "both sides" in capsys.readouterr().err


def test_swapped_files_get_a_finding(scored, run, sample_corpus):
    english, german = sample_lines(sample_corpus, 200)
    scored(b"".join(german), b"".join(english))
    assert "swapped" in {finding["kind"] for finding in manifest_of(run)["findings"]}


def test_a_tsv_has_no_quoting_and_no_missing_values(scored, tmp_path):
    content = b'"Run\tLauf\nzero\tnull\nN/A\tNA\n007\t007\nHi\t\n\tHallo\nlonely\na\tb\tc\nEat"\tIss\n'
    table = scored(file_of(tmp_path, "corpus.tsv", content))
    assert table["source"][:4] + table["target"][:4] == [
        '"Run',
        "zero",
        "N/A",
        "007",
        "Lauf",
        "null",
        "NA",
        "007",
    ]
    assert table["status"] == ["scored"] * 4 + ["empty"] * 2 + ["malformed"] * 2 + ["scored"]


def test_a_translation_memory_exports_as_aligned_lines(scored, exported, tmp_path):
    table = scored(
        file_of(tmp_path, "memory.tmx", TMX.encode()), options=("--source-lang", "en", "--target-lang", "de")
    )
    assert table["status"] == ["scored", "empty", "scored"]
    assert [side.count(b"\n") for side in exported("--keep-fraction", 1)] == [2, 2]


def test_missing_values_and_lone_surrogates_from_python(sample_model):
    sources = pd.Series(["The car", None, float("nan"), pd.NA, "\ud83d"], dtype=object)
    frame = pd.DataFrame({"en": sources, "de": "Das Auto"})
    run = corpusscore.score(frame, source_column="en", target_column="de", model=sample_model, progress=False)
    assert run.table["status"].tolist() == ["scored", "empty", "empty", "empty", "undecodable"]


def test_text_that_looks_like_markup_stays_text(scored, exported, run, capsys):
    texts = ["<script>alert(1)</script>", "=1+1", "\x1b[31mred", "[bold]x[/nonsense]", "</s> and <pad>"]
    source = "".join(f"{text}\n" for text in texts).encode()
    assert scored(source, b"\n" * 5)["source"] == texts
    assert "\x1b[31m" not in capsys.readouterr().out
    assert "<script>alert(1)" not in (run / "report.html").read_text()
    assert "\t=1+1" not in (run / "outliers.tsv").read_text()
    assert exported("--keep", "empty")[0] == source


@pytest.mark.parametrize(
    ("source", "target", "statuses"),
    [
        (b"\xe2\x80\x8b\n\xc2\xa0\xe3\x80\x80\n\x01\n", b"Wort\n" * 3, ["empty"] * 3),
        (b"ab\x00cd\n", b"AB CD\n", ["scored"]),
        (b"Save\nTaxi\nOK\n\n", b"Speichern\nTaxi\nOK\nx\n", ["scored"] * 3 + ["empty"]),
    ],
    ids=["nothing visible", "one pair with a NUL", "short and alike"],
)
def test_any_corpus_with_a_pair_trains_and_gets_a_table(
    source, target, statuses, tmp_path, run, tiny_config, exported
):
    assert score(*write_sides(tmp_path, source, target), "-o", run, "--config", tiny_config) == 0
    table = table_of(run).to_pydict()
    assert table["status"] == statuses
    assert table["flagged"] == [status != "scored" for status in statuses]
    assert "too_small" in {finding["kind"] for finding in manifest_of(run)["findings"]}
    assert exported()[1].count(b"\n") == statuses.count("scored")
