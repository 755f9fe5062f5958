import gzip
import json
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusscore
from corpusscore.errors import CorpusScoreError
from corpusscore.guards.mending import mend_text
from tests.support.reading import PAIRS, tmx_of


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fixed(*inputs, **options):
    return corpusscore.check(*inputs, fix=True, progress=False, **options)


@pytest.mark.parametrize(
    ("text", "mended", "fixes"),
    [
        ("Die TÃ¼r", "Die Tür", ["mojibake"]),
        ("ColecÈ›ia", "Colecția", ["mojibake"]),
        ("Привет, мир".encode().decode("cp1251"), "Привет, мир", ["mojibake"]),
        ("好".encode().decode("cp1252"), "好", ["mojibake"]),
        ("Une clÃ© d’Ã©valuation demandÃ©e", "Une clé d’évaluation demandée", ["mojibake"]),
        ("Děkuji, pĹ™Ă\xadteli, za vĹˇe", "Děkuji, příteli, za vše", ["mojibake"]),
        ("Très bien, √† l‚Äô√©t√©", "Très bien, à l’été", ["mojibake"]),
        ("TÃƒÂ¼r", "Tür", ["mojibake"]),
        ("Нoвый дoм и Windоws", "Новый дом и Windows", ["look_alikes"]),
        ('"Er sagte: ""Nein."""', 'Er sagte: "Nein."', ["escapes"]),
        ('\\"K\\u00e4se\\" \\ud83d\\ude42', '"Käse" 🙂', ["escapes"]),
        ("l''eau d''ici", "l'eau d'ici", ["escapes"]),
        ("K=C3=A4se und %D0%B4%D0%B0", "Käse und да", ["escapes"]),
        ("It\x92s", "It’s", ["mojibake"]),
        ("T&Atilde;&frac14;r", "Tür", ["character_references", "mojibake"]),
        ("l&amp;apos;eau&#10;ici", "l'eau ici", ["character_references"]),
        ("<b>a &lt; b</b> &eacute;", "<b>a &lt; b</b> é", ["character_references"]),
        ("\x1b[1mHalt\x07 \u2028da\x85", "Halt da", ["control_characters"]),
        ("Vie\u0323\u0302t", "Việt", ["composition"]),
    ],
)
def test_what_is_mended(text, mended, fixes):
    assert mend_text(text) == (mended, fixes)


@pytest.mark.parametrize(
    "text",
    [
        "„Spaß“ … ﬁ ２",
        "a\tb\r\nc\n",
        "می\u200cخواهم",
        "R&D; a?b=1&copy=2 &#0;",
        "voilÃ  caf\ufffd Ã\x9c",
        "“IRMÃ”",
        "DÄ›kuji, Ĺ editeli",
        "Caf√© na ul. Wa≈ oraz ż",
        "oznaÄenÃ©",
        "f\\'fcr",
        "Espa\x96a",
        "Сосна y дoма",
        'M\\"uller und K\\"onig',
        'Er sagte \\"ja\\".\\nGut.',
    ],
)
def test_what_is_sound_or_cannot_be_reversed_stays(text):
    assert mend_text(text) == (text, [])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("aé語 &#;19\x07\x85\u2028\u0301Ã©"), max_size=20))
def test_mending_never_splits_a_row(text):
    assert not {"\t", "\r", "\n"} & set(mend_text(text)[0])


def test_two_files_keep_every_other_byte_and_the_log_has_each_change():
    source = "\ufeffThe door \r\nCome here.\r\n40 kg\r\nSecond division\r\nTea"
    target = "Die TÃ¼r\n- Komm her.\n70&nbsp;kg\n1. Liga\nTe\x07e\n"
    Path("a.en").write_bytes(source.encode("utf-16-le"))
    Path("a.de").write_bytes(target.encode())
    result = fixed("a.en", "a.de", to=["b.en", "b.de.gz"])
    assert Path("b.en").read_bytes() == source.replace("40 kg\r\n", "").encode("utf-16-le")
    assert gzip.decompress(Path("b.de.gz").read_bytes()).decode() == "Die Tür\nKomm her.\n1. Liga\nTee\n"
    assert result.counts == {"numbers": 1, "decoration": 1}
    assert result.fixed == {
        "character_references": 1,
        "mojibake": 1,
        "control_characters": 1,
        "decoration": 1,
    }
    log = [row.split("\t") for row in Path("b.fixes.tsv").read_text().splitlines()]
    assert [row[0] for row in log] == ["line", "1", "2", "3", "5"]
    assert log[1] == ["1", "target", "mojibake", "yes", "Die TÃ¼r", "Die Tür"]
    assert (log[3][3], log[4][4]) == ("no", "Te\\x07e")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.tsv", "id\ten\tde\r\n\tDoor\tTÃ¼r\r\n2\tTea\tTee", "id\ten\tde\r\n\tDoor\tTür\r\n2\tTea\tTee"),
        ("a.txt", "Door ||| TÃ¼r\nTea ||| Tee\n", "Door ||| Tür\nTea ||| Tee\n"),
        (
            "a.csv",
            'en,de\n"The\ndoor","Die\nTÃ¼r"\n"Tea",Tee&#44; &quot;gut&quot;\n',
            'en,de\n"The\ndoor","Die\nTür"\n"Tea","Tee, ""gut"""\n',
        ),
        (
            "a.jsonl",
            '{"n":1.50,"was":"Die TÃ¼r","translation":{"en":"Door", "de":"TÃ¼r"}}\n',
            '{"n":1.50,"was":"Die TÃ¼r","translation":{"en":"Door", "de":"Tür"}}\n',
        ),
    ],
    ids=["tsv", "bars", "csv", "jsonl"],
)
def test_a_table_changes_only_in_the_mended_cells(name, before, after):
    Path(name).write_bytes(before.encode())
    fixed(name, to=f"out-{name}")
    assert Path(f"out-{name}").read_bytes() == after.encode()
    assert Path(name).read_bytes() == before.encode()


def test_other_formats_are_written_from_the_mended_text():
    fixed(["Door", "Tea"], ["TÃ¼r", "Tee"], to="out.parquet")
    assert pd.read_parquet("out.parquet").target.tolist() == ["Tür", "Tee"]


def test_without_to_it_shows_examples_and_without_fix_no_byte_changes():
    Path("a.tsv").write_text("Come here.\t- Komm her\x07.\nCoffee\tCafe\u0301\n")
    shown = repr(fixed("a.tsv"))
    assert "- Komm her\\x07." in shown and "after   Komm her." in shown
    corpusscore.check("a.tsv", to="b.tsv", progress=False)
    assert sorted(map(str, Path().iterdir())) == ["a.tsv", "b.tsv"]
    assert Path("b.tsv").read_bytes() == Path("a.tsv").read_bytes()


@pytest.mark.parametrize("test_sentence", ["Die Tür ist zu.", "1. Die TÃ¼r ist zu."])
def test_a_mended_test_sentence_stays_out(test_sentence):
    Path("test.de").write_text(f"{test_sentence}\n")
    sides = ["It is shut.", "Tea"], ["1. Die TÃ¼r ist zu.", "Tee"]
    assert fixed(*sides, against="test.de", to="out.jsonl").counts == {"test_overlap": 1}
    assert json.loads(Path("out.jsonl").read_text())["target"] == "Tee"


def test_a_character_that_the_encoding_lacks_is_refused_and_leaves_no_file():
    Path("a.tsv").write_bytes("Café\tKaffee &#33590;\n".encode("cp1252"))
    with pytest.raises(CorpusScoreError, match=r"pair 1 .* cp1252"):
        fixed("a.tsv", encoding="cp1252", to="b.tsv")
    assert list(Path().iterdir()) == [Path("a.tsv")]


def test_an_earlier_log_needs_overwrite():
    Path("b.fixes.tsv").write_text("mine")
    with pytest.raises(CorpusScoreError, match="--overwrite"):
        fixed(["Door"], ["TÃ¼r"], to="b.tsv")


def mended_file(name, content):
    Path(name).write_text(content)
    result = fixed(name, to=f"out-{name}")
    return result, Path(f"out-{name}").read_text()


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("The café closes", "Das CafÃ© schlie\ufffdt"),
        ("The café closes", "Das CafÃ© schlie\x1at"),
        ("The song is ready", "La canciÃ³n est\ufffd lista"),
        ("Hello, world", "Привет".encode().decode("cp1251") + " \ufffdир"),
    ],
)
def test_text_that_has_lost_a_character_stays_garbled(source, target):
    result, written = mended_file("a.tsv", f"Tea\tTee\n{source}\t{target}\n")
    assert (result.lines("garbled"), result.fixed, written) == ([2], {}, "Tea\tTee\n")


@pytest.mark.parametrize(
    ("source", "target", "mended"),
    [
        ("The rating is five stars", "Die Bewertung ist ⭐⭐⭐⭐⭐", None),
        ("I love pizza.", "Я люблю 🍕", None),
        ("Pizza is tasty.", "🍕很好吃。", None),
        ("Good food. Five stars.", "Bonne cuisine. ⭐⭐⭐⭐⭐", None),
        ("Click Play", "Klicke auf ▶", None),
        ("A star marks a required field.", "* marque un champ obligatoire.", None),
        ("My heart", "Mon c\x9aur\x81", None),
        ("Come here.", "Komm her. 😀", "Komm her."),
        ("Come here.", "• Иди сюда.", "Иди сюда."),
    ],
)
def test_a_sign_that_may_stand_for_a_word_stays(source, target, mended):
    assert mended_file("a.tsv", f"{source}\t{target}\n")[1] == f"{source}\t{mended or target}\n"


def preference(source, target):
    return {"rejected": target, "prompt": f"Translate to German: {source}", "chosen": target, "note": "Ã¼"}


def chat(source, target):
    turns = [("user", f"Translate to German: {source}"), ("assistant", target)]
    return {"draft": target, "messages": [{"role": role, "content": text} for role, text in turns]}


def nested(source, target):
    return {"orig": {"de": target}, "translation": {"en": source, "de": target}, "id": 7}


@pytest.mark.parametrize(
    ("suffix", "shape"),
    [
        (".jsonl", preference),
        (".jsonl", chat),
        (".jsonl", nested),
        (".csv", preference),
        (".parquet", nested),
    ],
)
def test_the_string_that_was_read_is_mended_with_its_copies(suffix, shape):
    def save(name, pairs):
        frame = pd.DataFrame([shape(*pair) for pair in pairs])
        writers = {
            ".jsonl": partial(frame.to_json, orient="records", lines=True),
            ".parquet": frame.to_parquet,
        }
        writers.get(suffix, partial(frame.to_csv, index=False))(name)
        return pq.read_table(name) if suffix == ".parquet" else Path(name).read_text()

    save(f"a{suffix}", [[side.encode().decode("cp1252") for side in pair] for pair in PAIRS])
    assert fixed(f"a{suffix}", to=f"b{suffix}").fixed == {"mojibake": 3}
    written = pq.read_table("b.parquet") if suffix == ".parquet" else Path(f"b{suffix}").read_text()
    assert written == save(f"c{suffix}", PAIRS)


def test_a_translation_memory_keeps_its_other_languages_and_codes():
    def memory(door, cheese):
        return tmx_of(
            {"en": "The " + bold.format("door"), "fr": "La porte Ã©", "de": door},
            {"en": "Cheese &#38; tea", "fr": "Fromage", "de": cheese},
        )

    bold = '<bpt i="1">&lt;b&gt;</bpt>{}<ept i="1">&lt;/b&gt;</ept>'
    Path("a.tmx").write_text(memory("- Die " + bold.format("TÃ¼r"), "K&amp;auml;se &amp; Tee"))
    fixed("a.tmx", target_lang="de", to="b.tmx")
    assert Path("b.tmx").read_text() == memory("Die " + bold.format("Tür"), "Käse &amp; Tee")
