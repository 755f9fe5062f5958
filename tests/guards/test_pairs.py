import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusscore.guards.pairs import guard_and_scan, guard_chunk, quote_fault
from corpusscore.io.chunk import Chunk
from corpusscore.reasons import FLAGGING, Fault, reasons_of
from tests.support.guarding import SOUND, faults


@pytest.mark.parametrize(
    "text",
    [
        "",
        " ",
        "\t",
        "\u200b",
        "\xa0\u3000",
        "\x01",
        "\ufeff",
        "\u200e \u200f",
        "\u3164",
        "\u2800",
        "\ufe0f",
        "\xad",
    ],
)
def test_a_side_with_nothing_visible_is_empty_and_nothing_else(text):
    assert faults(text, "Wort <b>") == Fault.EMPTY


@pytest.mark.parametrize("text", [".", "7", "🙂", "€", "語", "\U00020000", "\ue000"])
def test_one_visible_character_is_not_empty(text):
    assert faults(text, "Wort") == SOUND


@pytest.mark.parametrize(
    "text", ["word " * 5000, "x" * 10_000_000, "語" * 70_000], ids=["words", "bytes", "han"]
)
def test_huge_sides_are_too_long(text):
    assert guard_and_scan(Chunk(1, [text], ["Wort"]), 4096).faults.tolist() == [Fault.TOO_LONG]


def test_a_fault_from_the_reader_is_the_only_one():
    chunk = Chunk(1, ["caf\ufffd 1", "lonely"], ["Café 2", ""], {0: Fault.UNDECODABLE, 1: Fault.MALFORMED})
    assert guard_chunk(chunk).tolist() == [Fault.UNDECODABLE, Fault.MALFORMED]


@pytest.mark.parametrize("character", "\r\x0b\x0c\x1c\x1d\x1e\x85\u2028\u2029")
def test_line_separators_are_noted_with_their_code_point(character):
    source = f"Wait.{character}Go."
    assert len(source.splitlines()) == 2
    assert faults(source, "Warte. Los.") == Fault.LINE_SEPARATOR
    assert quote_fault(Fault.LINE_SEPARATOR, source, "") == f"U+{ord(character):04X}"


@pytest.mark.parametrize("source", ["Wait.\nGo.", "Wait.\r\nGo.", "Wait. Go.\n", "Wait. Go.\r\n"])
def test_line_breaks_that_the_format_held_are_no_fault(source):
    assert faults(source, "Warte. Los.") == SOUND


@pytest.mark.parametrize("character", "\x00\x07\x1b\x7f\x9c")
def test_control_characters_are_noted_and_do_not_flag(character):
    assert faults(f"ab{character}cd", "Wort") == Fault.CONTROL
    assert Fault.CONTROL not in FLAGGING


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("The dog sleeps in the garden.", "The dog sleeps in the garden."),
        ("The dog sleeps in the garden.", "the dog  sleeps in the garden"),
        ("Der Hund schläft heute im Garten.", "Der Hund schläft heute im Garten."),
        ("Das ist ein Versuch.", "Das ist ein Versuch."),
        ("Собака спит в саду.", "Собака спит в саду."),
        ("Le cafe\u0301 est de\u0301ja\u0300 froid.", "Le café est déjà froid."),
        ("It &apos;s a very long way .", "It's a very long way."),
        ("今天下午我们一起去公园里散步然后回家吃晚饭。", "今天下午我们一起去公园里散步然后回家吃晚饭。"),
        ("▁The ▁dog ▁sle eps ▁in ▁the ▁garden .", "▁The ▁dog ▁sle eps ▁in ▁the ▁garden ."),
    ],
)
def test_copies(source, target):
    assert faults(source, target) == Fault.COPIED


@pytest.mark.parametrize(
    "text",
    [
        "OK",
        "Taxi",
        "Corvo Studio Pro Cloud Edition",
        "iWidget 15 Pro Max 512 GB",
        "Bank of the Northern Isles",
        "Ludwig van der Berg",
        "Node.js",
        "May",
        "東京大学",
        "Hea@@ ther@@ ing@@ ton @-@ Sm@@ ythe",
    ],
)
def test_names_and_short_text_may_stay_as_they_are(text):
    assert faults(text, text) == SOUND


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("Save", "Speichern"),
        ("We are going to the market together this afternoon.", "我们今天下午一起去市场。"),
        ("We are going to the market together this afternoon.", "今日の午後、一緒に市場へ行きます。"),
        ("We are going to the market together this afternoon.", "บ่ายนี้เราจะไปตลาดด้วยกัน"),
        ("We are going to the market together this afternoon.", "រសៀលនេះ\u200bយើង\u200bទៅផ្សារជាមួយគ្នា។"),
        ("I want to go.", "می\u200cخواهم بروم.\u200f"),
        ("a\ttab", "ein Tabulator"),
        ("Type </s> or <pad> here.", "Tippe das Endzeichen."),
    ],
)
def test_good_pairs_pass(source, target):
    assert faults(source, target) == SOUND


@pytest.mark.parametrize(
    ("text", "encodings"),
    [
        ("Die Tür ist schön.", ["cp1252", "latin-1", "cp1250", "cp1251", "mac-roman"]),
        ("Voilà un café.", ["cp1252", "latin-1", "mac-roman"]),
        ("It’s here.", ["cp1252", "latin-1", "cp1250", "cp1251", "mac-roman"]),
        ("Děkuji, příteli.", ["cp1252", "latin-1", "cp1250"]),
        ("Привет, мир.", ["cp1252", "latin-1", "cp1251"]),
        ("καλημέρα", ["cp1252", "latin-1"]),
        ("مرحبا بكم", ["cp1252", "latin-1"]),
        ("你好世界", ["cp1252", "latin-1"]),
        ("Colecția", ["cp1252", "latin-1"]),
        ("Apă și foc", ["cp1252", "latin-1"]),
        ("Școala", ["cp1252", "latin-1"]),
        ("Thư", ["cp1252", "latin-1"]),
        ("Việt", ["cp1252", "latin-1"]),
        ("Təbii", ["cp1252", "latin-1"]),
        ("Да", ["cp1252", "latin-1"]),
        ("כן", ["cp1252", "latin-1"]),
        ("好", ["cp1252", "latin-1"]),
        ("Fine 🙂 too", ["cp1252", "latin-1"]),
    ],
)
def test_utf_8_read_in_a_legacy_encoding_is_mojibake(text, encodings):
    assert faults("Hello.", text) == SOUND
    for encoding in encodings:
        assert Fault.MOJIBAKE in faults("Hello.", text.encode().decode(encoding, "ignore")), encoding


@pytest.mark.parametrize(
    "text",
    [
        "caf\ufffd",
        "Здравствуйте".encode("cp1251").decode("latin-1"),
        "สวัสดีครับ".encode().decode("cp874", "ignore"),
    ],
)
def test_other_mojibake(text):
    assert faults("Hello.", text) == Fault.MOJIBAKE


@pytest.mark.parametrize(
    "text",
    [
        "„Viel Spaß“, sagte er, „und Gruß…“",
        "«\xa0Un café\xa0» et un thé…»",
        "“IRMÃ” e NÃO, AMANHÃ…",
        "HYVÄÄ PÄIVÄÄ”, hääyöaie",
        "MÅ”, sa han",
        "Úžasné, VÝŠKA, těžší, víš, píšťala",
        "Þjóðþing óþýð",
        "ĂSTA e, MULȚUMITĂ”",
        "Ріка Сіверський Донець, «СССР», всё",
        "Âme, Ângela, CHÂTEAU",
        "x = 2√π, a√b",
        "Đã xong rồi, ĐÃ XONG",
        "Äääääääh",
        "เธอเน้นว่าเธอชอบเนย",
        "«PERCHÈ» e «È»; È\xa0vero, È…vero",
        "«\xa0Il est là\xa0», «\xa0à\xa0» et “é”…",
        "»på å»”, «Ø» og «å…»",
    ],
)
def test_sound_accents_are_not_mojibake(text):
    assert faults("Hello.", text) == SOUND


@pytest.mark.parametrize(
    "target",
    [
        "Das ist " + "sehr " * 6 + "gut.",
        "Es regnet, " + "und so weiter und so fort, " * 3,
        "Der Hund schläft im Garten. " * 3,
        "Gut" + "t" * 30,
        "这是" + "非常" * 8 + "好",
    ],
)
def test_a_looping_side(target):
    assert faults("That is very good.", target) == Fault.REPETITION


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("No, no, no, no, no!", "Nein, nein, nein, nein, nein!"),
        ("That is extremely good.", "Das ist sehr, sehr, sehr gut."),
        ("Contents", "Inhalt " + ". " * 40),
        ("A lot: 1000000000000000000000000", "Viel"),
        ("Funny!", "Hahahaha!"),
    ],
)
def test_repetition_that_people_write(source, target):
    assert faults(source, target) == SOUND


def test_endless_repetition_counts_on_both_sides():
    assert faults("buy now " * 30, "jetzt kaufen " * 30) == Fault.REPETITION


@pytest.mark.parametrize(
    "text",
    ["നന ് ദി", "നിങ ് ങൾക ് ക ് സ ് വാഗതം", "नमस ् ते", "ท ี่ น ี่", "வணக ் கம ்", "cafe \u0301 the \u0301"],
)
def test_marks_without_their_letters(text):
    assert faults("Hello.", text) == Fault.ILL_FORMED
    assert quote_fault(Fault.ILL_FORMED, "Hello.", text) in text


@pytest.mark.parametrize("text", ["നന്ദി", "നന@@ ്@@ ദി", "▁നന ് ദി", "ज ़रा रुकिए", "So ( ͡° ͜ʖ ͡°)"])
def test_marks_in_subwords_and_emoticons_and_one_slip(text):
    assert faults("Hello.", text) == SOUND


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *(
            (text, text)
            for text in (
                "=== * ===",
                "IMG_1207.PNG",
                "https://example.org/some/long/path-to-a/page.html",
                "write.to.me@example.org",
                "2021-06-03 14:05",
                "2021-06-03T14:05:00Z",
                "Thu, 3 Jun 2021 14:05:00 GMT",
                "12. März 2019, 10:00 Uhr",
                "2019年3月12日 10:00",
                "backup-2020.tar.bz2",
                "v1.2.3",
                "#FF00AA",
                "1920x1080",
                "SKU-12345-AB",
                "/usr/share/doc",
                "3f2a9c1e-77b0-4c1d-9e55-0a1b2c3d4e5f",
                "<b>%1</b>: {name}",
                "🙂 🙂",
            )
        ),
        ("6/3/2021 2:05 PM", "03.06.2021 14:05"),
        ("1.5", "١٫٥"),
    ],
)
def test_pairs_without_language(source, target):
    assert faults(source, target) == Fault.NON_LINGUISTIC


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("Untitled.txt", "Unbenannt.txt"),
        ("3 June", "3. Juni"),
        ("2 PM", "14 Uhr"),
        ("7", "七"),
        ("April 2019", "April 2019"),
        ("COVID-19", "COVID-19"),
        ("%d of %d", "%d/%d"),
    ],
)
def test_one_word_is_language(source, target):
    assert faults(source, target) == SOUND


@pytest.mark.parametrize(
    ("target", "seen"),
    [
        ("- Komm her.", "-"),
        ("-Komm her.", "-"),
        ("— Иди сюда.", "—"),
        ("• Viens ici.", "•"),
        ("2. Komm her.", "2."),
        ("3) ven aquí", "3)"),
        ("1、过来。", "1、"),
        ("１．こっちに来て。", "１．"),
        ("① 过来。", "①"),
        ("[1] Komm her.", "[1]"),
        (">> Ven aquí.", ">>"),
        ("-viens ici.", "-"),
        ("Komm her. 👍🏽", "👍🏽"),
        ("❤️ Komm her.", "❤️"),
    ],
)
def test_decoration_is_noted_and_does_not_flag(target, seen):
    assert faults("Come here.", target) == Fault.DECORATION
    assert quote_fault(Fault.DECORATION, "Come here.", target) == seen
    assert Fault.DECORATION not in FLAGGING


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("- Come here.", "– Komm her."),
        ('"Come here."', "— Иди сюда."),
        ("June 3 was warm.", "3. Juni war warm."),
        ("The second attempt failed.", "2. Versuch fehlgeschlagen."),
        ("The war began.", "2. světová válka začala."),
        ("Minus five degrees", "-5 Grad"),
        ("a) Come here.", "1) Komm her."),
        ("1. Come here.", "① 过来。"),
        ("Use -quiet to say less.", "-quiet macht es leiser."),
        ("Come 🙂 here.", "Komm her. 🙂"),
    ],
)
def test_edges_that_the_other_side_accounts_for(source, target):
    assert faults(source, target) == SOUND


def test_reasons_are_strongest_first_and_named_once():
    found = Fault.DUPLICATE | Fault.REPETITION | Fault.MOJIBAKE | Fault.SHIFTED
    assert reasons_of(found) == ["shifted", "garbled", "duplicate"]


TEXTS = st.text(
    st.sampled_from("ab 019.,%{}<>&#;@$€:/-\u0301▁万千月٣²Ã¤\r\x00") | st.characters(codec="utf-8"),
    max_size=40,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=6))
def test_any_text_gets_faults_that_ignore_its_neighbours(pairs):
    together = guard_chunk(Chunk(1, [source for source, _ in pairs], [target for _, target in pairs]))
    assert together.dtype == np.uint32
    assert together.tolist() == [guard_chunk(Chunk(1, [source], [target]))[0] for source, target in pairs]
