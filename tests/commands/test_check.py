import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
import sentencepiece

import corpusscore
from corpusscore.cli.main import main

SAMPLES = Path(__file__).parents[2] / "data_samples"
GOOD = [("Red wine", "Rotwein"), ("Blue sky", "Blauer Himmel"), ("Green tea", "Grüner Tee")]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(source, target):
    Path("train.en").write_bytes(source)
    Path("train.de").write_bytes(target)
    return ["train.en", "train.de"]


def corpus(pairs):
    return files(*("".join(f"{text}\n" for text in side).encode() for side in zip(*pairs, strict=True)))


@pytest.fixture
def check(capsys):
    def run(*words):
        status = main(["check", *map(str, words), "--json"])
        report = json.loads(capsys.readouterr().out)
        assert status == (0 if report["passed"] else 1)
        return report

    return run


def test_a_sound_corpus_passes(check):
    report = check(*corpus(GOOD))
    assert (report["pairs"], report["counts"], report["findings"], report["passed"]) == (3, {}, [], True)


def test_torch_is_never_imported(tokenizer):
    code = (
        "import sys; from corpusscore.cli.main import main; main(sys.argv[1:]); print('torch' in sys.modules)"
    )
    words = ["check", *corpus(GOOD), "--tokenizer", tokenizer, "--to", "out.tsv"]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "False"
    assert Path("out.tsv").exists()


@pytest.mark.parametrize(
    ("source", "target", "counts"),
    [
        (b"\nCat\nDog\n", b"Maus\nKatze\n\n", {"empty": 2}),
        (b"\xe2\x80\x8b\n\xc2\xa0\xe3\x80\x80\n\x01\n", b"Wort\n" * 3, {"empty": 3}),
        (b"tea\ncoffee\nmilk\n", b"Tee\ncaf\xe9\nMilch\n", {"undecodable": 1}),
    ],
)
def test_default_gates(check, source, target, counts):
    report = check(*files(source, target))
    assert (report["pairs"], report["counts"], list(report["failures"])) == (3, counts, list(counts))


def test_malformed_rows_fail(check):
    Path("train.tsv").write_bytes(b"a\tA\nHi\t\n\tHallo\nlonely\na\tb\tc\nb\tB\n")
    report = check("train.tsv")
    assert report["examples"] == {"malformed": [4, 5], "empty": [2, 3]}
    assert set(report["failures"]) == {"empty", "malformed"}


def test_unequal_counts_fail_with_both_counts_and_write_nothing(check, capsys):
    inputs = files(b"Red 1\nBlue 2\nGreen 3\n", b"Rot 1\n\nBlau 2\nGruen 3\n")
    report = check(*inputs, "--to", "out.tsv")
    finding = report["findings"][0]
    assert (finding["kind"], finding["source_lines"], finding["target_lines"]) == ("unequal_lines", 3, 4)
    assert not report["passed"]
    assert not Path("out.tsv").exists()
    assert main(["check", *inputs]) == 1
    assert "corpusscore repair" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "lines", "named"),
    [
        (b"Wait.\rGo.\nStop.\n", [1], ["U+000D"]),
        (b"a\xe2\x80\xa8b\nc\xc2\x85d\n", [1, 2], ["U+2028", "U+0085"]),
        (b"Stop.\nab\x00cd\n", [2], ["U+0000"]),
    ],
)
def test_odd_characters_are_noted_and_only_line_separators_fail(check, source, lines, named):
    report = check(*files(source, b"Warte. Los.\nHalt.\n"))
    (finding,) = report["findings"]
    assert (report["pairs"], report["flagged"], finding["lines"]) == (2, 0, lines)
    assert report["passed"] == (named == ["U+0000"])
    assert all(code in finding["message"] for code in named)


@pytest.mark.parametrize("line", [b"x" * 10_000_000, b"word " * 100_001], ids=len)
def test_long_lines_fail_only_against_a_stated_limit(check, line):
    inputs = files(b"Hi\n" + line + b"\nBye\n", b"Hallo\nLang\nTschuess\n")
    report = check(*inputs)
    assert (report["pairs"], report["examples"], report["passed"]) == (3, {"too_long": [2]}, True)
    assert list(check(*inputs, "--max-length", 100)["failures"]) == ["too_long"]


@pytest.mark.parametrize(
    ("gates", "failed"),
    [
        ([], ["empty"]),
        (["empty:0.2"], []),
        (["empty:19%"], ["empty"]),
        (["duplicate"], ["empty", "duplicate"]),
        (["empty:1,duplicate:25%"], []),
        (["empty:1", "duplicate:0.1", "numbers"], ["duplicate"]),
    ],
)
def test_fail_on(check, gates, failed):
    inputs = corpus([*GOOD, GOOD[0], ("", "Leer")])
    assert list(check(*inputs, *(f"--fail-on={gate}" for gate in gates))["failures"]) == failed


def test_swapped_files_are_a_finding_that_can_be_a_gate(check):
    inputs = files(
        *(
            b"".join((SAMPLES / name).read_bytes().splitlines(True)[:10])
            for name in ("sample.de", "sample.en")
        )
    )
    report = check(*inputs)
    assert ([finding["kind"] for finding in report["findings"]], report["passed"]) == (["swapped"], True)
    assert list(check(*inputs, "--fail-on", "swapped")["failures"]) == ["swapped"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--fail-on", "emtpy"], "no such reason"),
        (["--fail-on", "misaligned"], "corpusscore score"),
        (["--fail-on", "empty:5"], "0.01 or 1%"),
        (["--fail-on", "empty:nan"], "0.01 or 1%"),
        (["--fail-on", "test_overlap"], "--against"),
        (["--vocab-size", "8"], "--tokenizer"),
        (["--max-length", "0"], "of 1 or more"),
        (["--drop", "duplicate"], "--to"),
        (["--tokenizer", "missing.model"], "missing.model"),
        (["--tokenizer", "train.en"], "not a SentencePiece model"),
        (["--tokenizer", "blank"], "not a SentencePiece model"),
        (["--against", "missing.en"], "missing.en"),
        (["--against", "train.en"], "the corpus itself"),
        (["--against", "blank"], "no sentences"),
        (["--to", "blank", "out.de"], "--overwrite"),
        (["--to", "train.en", "out.de", "--overwrite"], "train.en"),
    ],
)
def test_bad_usage(capsys, words, said):
    Path("blank").touch()
    assert main(["check", *corpus(GOOD), *words]) == 2
    captured = capsys.readouterr()
    assert said in captured.err
    assert not captured.out


def test_no_pairs(capsys):
    assert main(["check", *files(b"", b"")]) == 2
    assert "no pairs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.en", b"Nothing\nBLUE  sky!\n"),
        ("test.de.gz", gzip.compress(b"Blauer Himmel\r\n", mtime=0)),
        ("test.tsv", b"Blue sky\tDer Himmel ist blau\n"),
        ("test.txt", b"The sky ||| Blauer Himmel\n"),
        ("test.jsonl", b'{"translation": {"en": "Blue sky", "de": "Himmel"}}\n'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_overlap_with_either_side_of_a_test_set(check, name, content):
    Path(name).write_bytes(content)
    report = check(*corpus([*GOOD, ("Blue sky 2", "Blauer Himmel 2")]), "--against", name)
    assert (report["examples"], report["passed"]) == ({"test_overlap": [2]}, True)


@pytest.mark.parametrize(
    ("words", "kept"),
    [([], [0, 3, 4]), (["--drop", "duplicate"], [0, 4]), (["--keep", "numbers"], [0, 2, 3, 4])],
)
def test_to_writes_the_passing_lines_byte_for_byte(check, words, kept):
    source = [b"Cat \r\n", b"\r\n", b"40 kg\r\n", b"Cat \r\n", b"a &apos;@@ b\x07\r\n"]
    target = [b"Katze\n", b"Maus\n", b"70 kg\n", b"Katze\n", b"c\td\n"]
    report = check(*files(b"".join(source), b"".join(target)), "--to", "out.en", "out.de", *words)
    assert report["written"] == len(kept)
    assert Path("out.en").read_bytes() == b"".join(source[index] for index in kept)
    assert Path("out.de").read_bytes() == b"".join(target[index] for index in kept)


def test_every_pair_empty_gives_an_empty_output_and_a_warning(capsys):
    assert main(["check", *files(b"\n\n", b"a\n\n"), "--to", "out.en", "out.de"]) == 1
    assert Path("out.en").read_bytes() == Path("out.de").read_bytes() == b""
    assert "Warning" in capsys.readouterr().err


def test_the_summary_names_lines_and_shows_text_as_text(capsys):
    assert main(["check", *corpus([*GOOD, ("[bold]40 kg \x1b[31m", "70 kg")])]) == 0
    out = capsys.readouterr().out
    assert "train.en:4" in out
    assert "[bold]40 kg \\x1b[31m" in out
    assert "\x1b" not in out


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([text for pair in GOOD for text in pair] * 5 + ["Quiz"]),
        model_writer=model,
        model_type="char",
        character_coverage=1.0,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    path = tmp_path_factory.mktemp("tokenizer") / "spm.model"
    path.write_bytes(model.getvalue())
    return path


def test_the_users_own_set_up(check, tokenizer):
    processor = sentencepiece.SentencePieceProcessor(str(tokenizer))
    size = max(max(processor.encode(text)) for pair in GOOD for text in pair) + 1
    length = len(processor.encode("Blauer Himmel")) + 1
    assert max(processor.encode("Quiz")) >= size
    extra = [
        ("tea", "▁"),
        ("tea", "Зелёный чай"),
        ("tea", "Tee 茶"),
        ("Blauer Himmels", "Tee"),
        ("Quiz", "Tee"),
    ]
    report = check(
        *corpus(GOOD + extra), "--tokenizer", tokenizer, "--max-length", length, "--vocab-size", size
    )
    assert report["examples"] == {
        "empty": [4],
        "unknown_tokens": [5],
        "too_long": [7],
        "beyond_vocabulary": [8],
    }
    assert set(report["failures"]) == set(report["examples"])
    assert "vocabulary_size" in [finding["kind"] for finding in report["findings"]]
    assert check(*corpus(GOOD), "--tokenizer", tokenizer, tokenizer, "--max-length", length)["passed"]


def test_python_mirrors_the_command(check, capsys):
    pairs = [*GOOD, ("", "Leer"), ("40 kg", "70 kg")]
    result = corpusscore.check(*corpus(pairs), fail_on="numbers", progress=False)
    assert capsys.readouterr() == ("", "")
    assert result.to_json() == check("train.en", "train.de", "--fail-on", "numbers")
    assert (result.pairs, result.passed, result.counts) == (5, False, {"empty": 1, "numbers": 1})
    assert (result.lines("numbers"), result.lines("markup")) == ([5], [])
    assert "40 against 70" in repr(result)


def test_python_takes_lists():
    result = corpusscore.check(["Cat", None], ["Katze", "Maus"], to=("out.en", "out.de"))
    assert result.failures == {"empty": "1 pair"}
    assert Path("out.de").read_text() == "Katze\n"


def test_pairs_on_standard_output_come_alone(capsys):
    assert main(["check", *corpus([("40 kg", "70 kg"), GOOD[0]]), "--to", "-"]) == 0
    captured = capsys.readouterr()
    assert captured.out == "Red wine\tRotwein\n"
    assert "40 against 70" in captured.err


@pytest.mark.parametrize(
    "fault", [b"caf\xe9", b" ", b"a\x07b", b"<b>Tee</b>", "TÃ¼r".encode(), b"ja " * 600], ids=len
)
@pytest.mark.parametrize("side", [0, 1])
def test_the_file_that_holds_the_fault_is_named(capsys, fault, side):
    sound = "Grün\nBlau\nWeiß\n".encode()
    inputs = files(*(sound + (fault if each == side else b"Rot") + b"\n" for each in (0, 1)))
    main(["check", *inputs])
    out = capsys.readouterr().out
    assert f"{inputs[side]}:4" in out
    assert f"{inputs[1 - side]}:4" not in out


def test_pairs_written_to_dev_stdout_are_not_mixed_with_the_summary(capfd):
    assert main(["check", *corpus(GOOD[:1]), "--to", "/dev/stdout"]) == 0
    captured = capfd.readouterr()
    assert captured.out == "Red wine\tRotwein\n" and "Passed." in captured.err


def test_a_column_name_in_a_note_cannot_drive_the_terminal(capsys):
    Path("a.tsv").write_text("en\tde\tid\x1b[2J\nRed wine\tRotwein\t1\n")
    assert (
        main(["check", "a.tsv", "--source-column", "en", "--target-column", "de", "--to", "b.en", "b.de"])
        == 0
    )
    assert r"(id\x1b[2J)" in capsys.readouterr().err


def test_units_of_xml_are_named_by_pair_and_by_line(capsys):
    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg> </seg></tuv></tu>'
    first, second = ("".join(map(unit.format, words)) for words in (["One", "Two"], ["Three", "Four"]))
    Path("a.tmx").write_text(f'<tmx><header srclang="en"/><body>\n{first}\n{second}</body></tmx>')
    main(["check", "a.tmx"])
    assert "pair 1 (a.tmx:2)  empty  (also pair 2 (a.tmx:2), pair 3" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("own", "held_out"),
    [
        ("Le café est prêt.", "Le cafe\u0301 est pre\u0302t."),
        ("\u1112\u1161\u11ab\u1100\u116e\u11a8 \u1106\u1161\u11af", "한국 말"),
        ("It's [very] good.", "It &apos;s &#91; very &#93; good ."),
        ("L&#39;eau est là.", "L&ap@@ os@@ ; eau est l@@ à ."),
        ("Der Bär ist 2 m² groß…", "▁Der ▁B <0xC3> <0xA4> r ▁ist ▁2 ▁m 2 ▁groß ..."),
        ("Press <b>Start</b> now.", "Press Start now."),
    ],
)
def test_the_same_text_in_another_form_overlaps(check, own, held_out):
    Path("test.txt").write_text(f"{held_out}\n")
    assert check(*corpus([*GOOD, (own, "Text")]), "--against", "test.txt")["examples"]["test_overlap"] == [4]


@pytest.mark.parametrize(
    ("kept", "written"), [("numbers", 4), ("test_overlap", 3), ("test_overlap,numbers", 6)]
)
def test_a_test_sentence_is_written_only_if_asked_for_by_name(check, kept, written):
    Path("test.en").write_text("Add 40 kg\n")
    inputs = corpus([*GOOD, ("Add 40 kg", "Plus 70 kg"), ("Add 40 kg", "Plus 70 kg"), ("3 dogs", "7 Hunde")])
    assert check(*inputs, "--against", "test.en", "--to", "out.tsv", "--keep", kept)["written"] == written
    assert ("Add 40" in Path("out.tsv").read_text()) == (kept == "test_overlap,numbers")


@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ",")])
def test_under_a_header_pairs_keep_the_numbers_of_the_table(capsys, name, separator):
    rows = [("en", "de"), *GOOD, ("Bell", "Glo\x07cke")]
    Path(name).write_text("".join(f"{separator.join(row)}\n" for row in rows))
    main(["check", name])
    out = capsys.readouterr().out
    assert out.count("pair 4") == 2
    assert f"{name}:5" not in out


def test_line_breaks_that_json_and_readlines_hold_get_no_warning():
    Path("a.jsonl").write_text(json.dumps({"en": "Wait.\nGo.", "de": "Warte.\r\nLos."}))
    for inputs in (["a.jsonl"], [["Cat\n", "Dog\r\n"], ["Katze\n", "Hund\r\n"]]):
        result = corpusscore.check(*inputs, progress=False)
        assert (result.counts, result.findings) == ({}, [])


def test_a_few_unknown_characters_in_every_line_are_a_finding(check, tokenizer):
    report = check(*corpus([(source, f"{target} ß") for source, target in GOOD]), "--tokenizer", tokenizer)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["side"], finding["share"]) == ("unknown_characters", "target", 1)
    assert finding["characters"] == ["ß"]


def test_fail_on_takes_a_mapping():
    sides = ["Cat", ""], ["Katze", "Maus"]
    assert corpusscore.check(*sides, fail_on={"empty": 0.5}, progress=False).passed
    assert not corpusscore.check(*sides, fail_on={"empty": "40%"}, progress=False).passed
    with pytest.raises(corpusscore.CorpusScoreError, match="share"):
        corpusscore.check(*sides, fail_on={"empty": 5})


@pytest.mark.parametrize("fix", [False, True])
@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ",")])
def test_formulas_are_counted_and_can_be_escaped(name, separator, fix, capsys):
    rows = [("en", "de"), ("=SUM(A1) adds", "=SUM(A1) addiert"), ("Cheese", "K&auml;se")]
    Path(name).write_text("".join(f"{separator.join(row)}\n" for row in rows))
    corpusscore.check(name, to="live.csv", fix=fix)
    assert "2 cells starting with =" in capsys.readouterr().err
    corpusscore.check(name, to="safe.csv", fix=fix, escape_formulas=True)
    assert Path("safe.csv").read_text() == Path("live.csv").read_text().replace("=SUM", "'=SUM")


@pytest.mark.parametrize("name", ["check", "load", "repair", "score", "train", "Scorer", "Watchdog"])
def test_a_misspelt_keyword_of_any_function_gets_a_message(name):
    with pytest.raises(corpusscore.CorpusScoreError, match="no keyword 'progres'"):
        getattr(corpusscore, name)("a.tsv", progres=False)
