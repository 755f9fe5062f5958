"""Each kind of broken text, in several languages, as `check` and `score` report it."""

import json
import re
import textwrap
import unicodedata
from functools import cache
from gettext import GNUTranslations
from importlib.resources import files
from itertools import product
from urllib.parse import quote

import pytest

import corpusscore
from corpusscore.guards.pairs import quote_fault
from corpusscore.reasons import Fault
from tests.support.guarding import SOUND, faults

SANTALI = "ᱱᱚᱣᱟ ᱫᱚ ᱚᱲᱟᱜ ᱮᱞ {} ᱠᱟᱱᱟ ᱾"


@cache
def sentences(language):
    """Django's messages that end as sentences do, with their translations."""
    pairs = {}
    for app in ("conf", "contrib/admin", "contrib/auth"):
        with (files("django") / app / "locale" / language / "LC_MESSAGES/django.mo").open("rb") as file:
            pairs |= GNUTranslations(file)._catalog
    return [pair for pair in pairs.items() if isinstance(pair[0], str) and pair[0].endswith(".")]


def checked(language, damage=str, tag=None):
    sources, targets = zip(*sentences(language), strict=True)
    targets = list(map(damage, targets))
    return corpusscore.check(list(sources), targets, target_lang=tag or language, progress=False)


def findings(result, *kinds):
    return [finding for finding in result.findings if finding.kind in kinds]


def in_ascii(text):
    return text.encode("ascii", "ignore").decode()


def misread(text, page="cp1252"):
    return text.encode().decode(page, "ignore")


@pytest.mark.parametrize("language", ["ca", "hr", "ja", "ro", "th"])
def test_a_sound_side_has_no_finding(language):
    result = checked(language)
    assert not findings(result, "garbled", "escaped", "length_limit", "wrong_language", "mixed_scripts")
    assert not {"garbled", "length"} & result.counts.keys()


@pytest.mark.parametrize(
    ("language", "damage", "letter"),
    [
        ("ca", in_ascii, "ó"),
        ("de", lambda text: text.encode("ascii", "replace").decode(), "ü"),
        ("tr", lambda text: text.encode("latin-1", "ignore").decode("latin-1"), "ı"),
        ("hi", lambda text: re.sub("[\u093e-\u094d]", "", text), "\u093e"),
    ],
)
def test_a_side_that_has_lost_letters(language, damage, letter):
    (finding,) = findings(checked(language, damage), "garbled")
    assert finding.side == "target" and letter in finding.letters


@pytest.mark.parametrize("language", ["cs", "hu"])
def test_a_side_that_has_lost_letters_in_half_of_its_lines(language):
    (finding,) = findings(
        checked(language, lambda text: in_ascii(text) if len(text) % 2 else text), "garbled"
    )
    assert finding.share == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(("language", "written_in"), [("pl", "cp1250"), ("lv", "cp1257"), ("el", "cp1253")])
def test_a_side_in_the_wrong_code_page(language, written_in):
    result = checked(language, lambda text: text.encode(written_in, "ignore").decode("cp1252", "ignore"))
    assert findings(result, "garbled") and result.counts["garbled"] > result.pairs / 2


@pytest.mark.parametrize(
    "word", ["дoма", "нe", "рукy", "кнuга", "бiлий", "сəлем", "Hаus", "Grüßе", "Mέγιστος", "λόγoς"]
)
def test_look_alike_letters(word):
    assert faults("Hello.", f"1 {word} 2") == Fault.ILL_FORMED
    assert quote_fault(Fault.ILL_FORMED, "Hello.", f"1 {word} 2") == word


@pytest.mark.parametrize("text", ["iPhone-ом", "iPhoneом", "TNFα", "5 μg", "XXв.", "ХIХ", "кIант", "æмæ"])
def test_scripts_that_are_mixed_on_purpose(text):
    assert faults("Hello.", text) == SOUND


@pytest.mark.parametrize(
    ("sound", "broken"),
    [("ସେହି", "ସହେି"), ("में", "म\u0902\u0947"), ("ที่", "ท\u0e48\u0e35"), ("ខ្មែរ", "ខ\u17c2\u17d2មរ")],
)
def test_marks_in_an_impossible_order(sound, broken):
    assert (faults("Hello.", sound), faults("Hello.", broken)) == (SOUND, Fault.ILL_FORMED)


@pytest.mark.parametrize("text", ["ကျောင်းကို", "ক\u09c7\u09beন", "অ্যাপ", "ක\u0dd9\u0dcf\u0dca", "അവനു്"])
def test_marks_that_stack_or_compose(text):
    assert faults("Hello.", text) == SOUND


@pytest.mark.parametrize(
    ("language", "tag", "written", "stated"),
    [
        ("sr", "sr-Latn", "Cyrillic", "Latin"),
        ("hi", "kas_Arab", "Devanagari", "Arabic"),
        ("el", "ti", "Greek", "Ethiopic"),
    ],
)
def test_a_side_in_another_script_than_its_tag_is_named_and_kept(language, tag, written, stated):
    result = checked(language, tag=tag)
    assert any(
        written in each.message and stated in each.message for each in findings(result, "wrong_language")
    )
    assert "wrong_language" not in result.counts


@pytest.mark.parametrize("tag", ["sat", "sat_Olck", None])
def test_a_line_in_another_script_than_its_side(tag):
    targets = ["এটা আমার নতুন বাড়ি নয়", *map(SANTALI.format, range(99))]
    sources = ["That is not my new home.", *(f"This is house number {n}." for n in range(99))]
    assert corpusscore.check(sources, targets, target_lang=tag, progress=False).lines("wrong_language") == [1]


@pytest.mark.parametrize("text", ["la concentració", "el órgano", "Er ist müde", "très bien", "každý den"])
@pytest.mark.parametrize("form", ["NFKC", "NFD", "lower"])
def test_mojibake_that_was_changed_afterwards(text, form):
    broken = misread(text).lower() if form == "lower" else unicodedata.normalize(form, misread(text))
    # In lower case, ã³ at the end of a word is no odder than a footnote.
    assert Fault.MOJIBAKE in faults("Hello.", broken + "n" * (form == "lower"))


@pytest.mark.parametrize(
    "text",
    [
        '"Er sagte: ""Nein."""',
        'Он сказал: ""Нет"".',
        json.dumps("Нет")[1:-1],
        str("Käse".encode()),
        quote("un café noir"),
        'Dijo \\"no\\".',
        "l''eau",
        "Gut.\\nDanke.",
        "fin_x000D_",
    ],
)
def test_escapes_of_another_format(text):
    assert faults("Hello.", text) == Fault.MARKUP


@pytest.mark.parametrize(
    "text", ['Leer: ""', "In C:\\neu", 'print("a \\"b\\"")', "x=25, %20 indirim", "צה''ל", "a.de/K%C3%A4se"]
)
def test_what_only_looks_like_an_escape(text):
    assert faults("Hello.", text) == SOUND


@pytest.mark.parametrize(
    ("language", "cut", "limit"),
    [
        ("de", lambda text: " ".join(text.split(" ")[:8]), (8, "words")),
        ("ja", lambda text: text[:25], (25, "characters")),
        ("ru", lambda text: text.encode()[:100].decode(errors="ignore"), (100, "bytes")),
        ("fi", lambda text: textwrap.shorten(text, 50, placeholder="..."), (50, "characters")),
    ],
)
def test_a_side_that_was_cut_at_a_limit(language, cut, limit):
    result = checked(language, cut)
    (finding,) = findings(result, "length_limit")
    assert (finding.side, finding.limit, finding.unit) == ("target", *limit)
    shortened = {line for line, (_, text) in enumerate(sentences(language), 1) if cut(text) != text}
    assert len(shortened ^ set(result.lines("length"))) <= 0.15 * len(shortened)


@pytest.mark.parametrize(
    "label", ["Blue cotton shirt for {} and more", "一件给{}的蓝色棉质衬衫以及更多其他颜色的衣服"]
)
def test_labels_of_one_length_were_not_cut(label):
    names = ["".join(letters) for letters in product("abcde", repeat=3)]
    sources, targets = (
        [f"Blaues Hemd aus Baumwolle für {name}" for name in names],
        list(map(label.format, names)),
    )
    assert "length" not in corpusscore.check(sources, targets, progress=False).counts


@pytest.mark.parametrize("marker", ["<range>", "[MISSING]", "<unk> <unk>", "<|endoftext|>", "#REF!", "NULL"])
def test_a_marker_is_no_language(marker):
    assert faults(marker, marker) == Fault.NON_LINGUISTIC


def test_a_marker_that_is_translated_is_language():
    assert faults("[Music]", "[Musik]") == faults("<empty>", "<пусто>") == SOUND


def test_score_reports_the_same(tiny_config):
    sources, targets = map(list, zip(*sentences("ca"), strict=True))
    targets = [" ".join(in_ascii(text).split(" ")[:8]) for text in targets]
    sources[:4] = "Dоor", "concentraciÃ3", '"He said ""no"""', "<range>"
    targets[3] = "<range>"
    run = corpusscore.score(
        sources,
        targets,
        source_lang="eng_Cyrl",
        target_lang="ca",
        config=tiny_config,
        device="cpu",
        progress=False,
    )
    assert {"garbled", "length_limit", "wrong_language"} <= {finding.kind for finding in run.findings}
    table = run.table.sort_values("line")
    for reasons, reason in zip(
        table.reasons, ("garbled", "garbled", "markup", "non_linguistic"), strict=False
    ):
        assert reason in reasons
    cut = [len(text.split()) == 8 and not text.endswith((".", ")", '"')) for text in targets]
    assert table.flagged[cut].all()
