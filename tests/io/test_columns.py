import json

import numpy as np
import pytest

from corpusscore.errors import InputError, UsageError
from corpusscore.io.languages import languages_of_sides, pair_in_name
from tests.support.reading import PAIRS, lines_of

TURNED = [pair[::-1] for pair in PAIRS]
THREE = [
    (*pair, f"{['Une', 'Deux', 'Trois', 'Quatre', 'Cinq', 'Six'][at]} chose.")
    for at, pair in enumerate(PAIRS)
]


@pytest.mark.parametrize(
    "first",
    [
        ("Hello", "Hallo"),
        ("zero", "null"),
        ("Text", "Text"),
        ("text", "Text"),
        ("Name", "Name"),
        ("ID", "ID"),
        ("Source", "Quelle"),
        ("source", "source"),
        ("Target", "Ziel"),
        ("Translation", "Übersetzung"),
        ("Original", "Original"),
        ("English", "Englisch"),
        ("German", "Deutsch"),
        ("Language", "Sprache"),
        ("it", "es"),
        ("to", "zu"),
        ("No", "Ja"),
        ("cat", "kat"),
        ("en", "in"),
        ("en", "one"),
        ("Hi", "Hej"),
        ("src 1", "tgt 1"),
        ("source 0", "target 0"),
        ("1", "1"),
        ("The source", "Das Ziel"),
    ],
)
def test_a_first_row_of_data_is_never_lost(desk, first):
    assert desk.read("a.tsv", lines_of([first, *PAIRS])).pairs == [first, *PAIRS]


def test_a_first_row_with_language_codes_or_a_missing_score_is_data(desk):
    assert desk.read("a.tsv", lines_of(("en", "de", *pair) for pair in PAIRS)).pairs == PAIRS
    scored = [(*pair, "n/a" if at == 0 else 0.5 + at) for at, pair in enumerate(PAIRS)]
    assert desk.read("a.tsv", lines_of(scored)).pairs == PAIRS


def test_a_language_menu_is_data_where_the_files_name_says_so(desk):
    rows = [("Slovenian", "Spanisch"), *PAIRS]
    assert desk.read("a.en-de.tsv", lines_of(rows)).pairs == rows


def test_a_header_below_pairs_takes_none_of_them(desk):
    rows = [*PAIRS[:2], ("source", "target"), *PAIRS[2:]]
    found = desk.read("a.tsv", lines_of(rows))
    assert found.pairs == rows and "Row 3" in found.findings["header"]


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        (("source", "target"), (None, None)),
        (("SRC", "Tgt"), (None, None)),
        (("sourceString", "targetString"), (None, None)),
        (("Source text", "Translation"), (None, None)),
        (("#source", "target"), (None, None)),
        (("sentence1", "sentence2"), (None, None)),
        (("text", "translation"), (None, None)),
        (("0", "1"), (None, None)),
        (("en", "de"), ("en", "de")),
        (("EN-gb", "de_DE"), ("en-GB", "de_DE")),
        (("eng_Latn", "deu_Latn"), ("eng_Latn", "deu_Latn")),
        (("English", "German"), ("en", "de")),
        (("English (US)", "Deutsch"), ("en-US", "de")),
        (("text_en", "text_de"), ("en", "de")),
        (("Source (en)", "Target (de)"), ("en", "de")),
        (("en", "id"), ("en", "id")),
    ],
)
def test_a_header_is_known_by_its_names(desk, header, languages):
    found = desk.read("a.tsv", lines_of([header, *PAIRS]))
    assert (found.pairs, found.languages) == (PAIRS, languages)


def test_codes_that_are_words_are_a_header_above_their_languages(desk):
    rows = [
        ("Wir gehen heute Abend zusammen ins Kino.", "Esta noche vamos juntos al cine con los niños.")
    ] * 2
    assert desk.read("a.tsv", lines_of([("de", "es"), *rows])).pairs == rows


@pytest.mark.parametrize(
    "title", ["Our corpus\n", "Our corpus\t\t\n\t\t\n", "\n\n", "Exported:\t2024-01-02\t\n"]
)
def test_a_title_is_passed_over_and_kept_in_the_export(desk, title):
    content = title + lines_of([("id", "en", "de"), *[(at, *pair) for at, pair in enumerate(PAIRS)]])
    found = desk.read("a.tsv", content)
    assert found.pairs == PAIRS and found.meta == {"id": list("012345")}
    assert found.corpus.locate(1).endswith(f"a.tsv:{title.count(chr(10)) + 2}")
    found.export(desk / "out.tsv")
    assert (desk / "out.tsv").read_text() == content


def test_names_decide_over_order(desk):
    assert desk.read("a.tsv", lines_of([("target", "source"), *TURNED])).pairs == PAIRS
    found = desk.read("a.tsv", lines_of([("de", "en"), *TURNED]), source_lang="en")
    assert (found.pairs, found.languages) == (PAIRS, ("en", "de"))


def test_a_source_column_that_tells_the_origin_is_not_the_source(desk):
    for names in (("source", "en", "de"), ("source", "text", "translation")):
        found = desk.read("a.tsv", lines_of([names, *[("web", *pair) for pair in PAIRS]]))
        assert found.pairs == PAIRS and found.meta == {"source": ["web"] * 6}


def test_without_a_header_the_two_columns_of_text_are_found(desk, capsys):
    notice = "Licensed under the terms of our licence, item"
    rows = [
        (f"http://x.org/{at}", f"d{at}", *pair, at / 7, "ok", f"{notice} {at}")
        for at, pair in enumerate(PAIRS)
    ]
    found = desk.read("a.en-de.tsv", lines_of(rows))
    assert found.pairs == PAIRS and found.meta["column_2"] == [f"d{at}" for at in range(6)]
    assert "no header; source in column 3, target in column 4; en to de" in capsys.readouterr().err


def test_unknown_names_are_a_header_beside_id(desk):
    rows = [("id", "ours", "theirs"), *[(at, *pair) for at, pair in enumerate(PAIRS)]]
    assert desk.read("a.tsv", lines_of(rows)).pairs == PAIRS


def test_an_ambiguous_table_lists_its_candidates(desk):
    with pytest.raises(InputError, match=r"(?s)--source-column.*1: Good morning.*2: Guten.*3: Une"):
        desk.read("a.tsv", lines_of(THREE))
    with pytest.raises(InputError, match=r'(?s)--target-lang.*"en".*"de".*"fr"'):
        desk.read("a.tsv", lines_of([("en", "de", "fr"), *THREE]))


@pytest.mark.parametrize(
    "options",
    [
        {"source_column": 1, "target_column": "2"},
        {"source_column": "EN", "target_column": "de"},
        {"source_lang": "en-US", "target_lang": "deu"},
        {"source_column": "en", "target_lang": "de"},
    ],
)
def test_options_choose_among_columns(desk, options):
    found = desk.read("a.tsv", lines_of([("en", "de", "fr"), *THREE]), **options)
    assert found.pairs == PAIRS and list(found.meta) == ["fr"]


def test_given_names_make_a_header_of_any_row(desk):
    content = lines_of([("Made by", "us"), ("ours", "theirs"), *PAIRS])
    assert desk.read("a.tsv", content, source_column="theirs", target_column="ours").pairs == TURNED


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source_column": "nope"}, 'no column "nope"'),
        ({"source_column": 0, "target_column": 1}, 'no column "0"'),
        ({"target_column": 9}, 'no column "9"'),
        ({"source_column": 1, "target_column": "en"}, "the same column"),
        ({"target_lang": "fr"}, "no column for the language fr"),
    ],
)
def test_a_wrong_option_is_named(desk, options, message):
    with pytest.raises((InputError, UsageError), match=message):
        desk.read("a.tsv", lines_of([("en", "de"), *PAIRS]), **options)


def test_text_beside_its_ids_is_not_a_corpus(desk):
    with pytest.raises(InputError, match="two columns of text"):
        desk.read("a.tsv", lines_of((at, source) for at, (source, _) in enumerate(PAIRS)))


def test_turning_the_columns_turns_the_languages(desk):
    assert desk.read("a.en-de.tsv", lines_of(PAIRS), source_column=2).languages == ("de", "en")


def test_repeated_names_give_distinct_meta_columns(desk):
    rows = [("source", "target", "note", "note", ""), *[(*pair, 1, 2, 3) for pair in PAIRS]]
    assert list(desk.read("a.tsv", lines_of(rows)).meta) == ["note", "note_4", "column_5"]


@pytest.mark.parametrize(
    ("source", "target", "languages"),
    [
        ("train.en", "train.de.gz", ("en", "de")),
        ("train.de-en.en.xz", "train.de-en.de.xz", ("en", "de")),
        ("train.en.bpe.txt", "train.pt-BR.bpe.txt", ("en", "pt-BR")),
        ("dev.eng_Latn", "dev.pbt_Arab", ("eng_Latn", "pbt_Arab")),
        ("train_fr.txt", "train_zh_CN.txt", ("fr", "zh_CN")),
        ("/data/en/train.txt", "/data/km/train.txt", ("en", "km")),
        ("english.txt", "german.txt", ("en", "de")),
        ("train.en", "train.gez", ("en", None)),
        ("train.src", "train.tgt", (None, None)),
        ("train.src", "train.mt", (None, None)),
        ("a.txt", "b.txt", (None, None)),
    ],
)
def test_languages_of_two_files(source, target, languages):
    assert languages_of_sides(source, target) == languages


@pytest.mark.parametrize(
    ("name", "languages"),
    [
        ("corpus.en-de.tsv.gz", ("en", "de")),
        ("news-commentary-v18.cs-en.tsv", ("cs", "en")),
        ("g_en_ps.csv", ("en", "ps")),
        ("ui.en_US-pt_BR.csv", ("en_US", "pt_BR")),
        ("strings.pt-BR.tsv", (None, None)),
        ("data.src-tgt", (None, None)),
        ("/en-de/garden-den.tsv", (None, None)),
    ],
)
def test_languages_of_one_file(name, languages):
    assert pair_in_name(name) == languages


def test_a_rare_code_is_a_header_only_if_something_confirms_it(desk):
    content = lines_of([("en", "gez"), *PAIRS])
    assert desk.read("a.gez.tsv", content).pairs == PAIRS
    assert desk.read("a.tsv", content, target_lang="gez").pairs == PAIRS
    assert "Row 1" in desk.read("a.tsv", content).findings["header"]


def test_headings_over_groups_of_columns_are_a_title(desk):
    rows = [("Details", "", "", "Values"), ("id", "en", "de", "score"), *[(1, *pair, 0.5) for pair in PAIRS]]
    assert desk.read("a.tsv", lines_of(rows)).pairs == PAIRS


@pytest.mark.parametrize("header", [("target", "domain"), ("text", "label")])
def test_one_side_beside_its_labels_is_not_a_corpus(desk, header):
    with pytest.raises(InputError, match="two columns of text"):
        desk.read("a.tsv", lines_of([header, *[(target, "news") for _, target in PAIRS]]))


def test_a_column_number_from_numpy_can_be_stored(desk):
    found = desk.read("a.tsv", lines_of(PAIRS), source_column=np.int64(2))
    assert found.pairs == TURNED
    assert json.loads(json.dumps(found.corpus.describe()))["options"]["source_column"] == 2


@pytest.mark.parametrize("option", ["source_column", "target_lang", "encoding"])
def test_an_option_of_the_wrong_type_is_named(desk, option):
    with pytest.raises(UsageError, match=option):
        desk.read("a.tsv", lines_of(PAIRS), **{option: ["en"]})


@pytest.mark.parametrize(
    ("name", "languages"),
    [
        ("subs.en-pt_br.tsv", ("en", "pt-BR")),
        ("subs.en-zh_tw.tsv", ("en", "zh-TW")),
        ("subs.pt_br-zh_cn.tsv", ("pt-BR", "zh-CN")),
        ("subs-en-pt-br.tsv", ("en", "pt-BR")),
        ("subs_en_us_fr_ca.tsv", ("en-US", "fr-CA")),
        ("subs.de_de-ar_tn.tsv", ("de-DE", "ar-TN")),
        ("subs.en-es_419.tsv", ("en", "es-419")),
        ("subs.en-zh_hant.tsv", ("en", "zh-Hant")),
        ("flores.eng_Latn-ban_Latn.tsv", ("eng_Latn", "ban_Latn")),
        ("flores.min_Arab-nqo_Nkoo.tsv", ("min_Arab", "nqo_Nkoo")),
        ("subs.fr-ca.tsv", ("fr", "ca")),
        ("my_de-en.tsv", ("de", "en")),
        ("subs.pt_br.tsv", (None, None)),
        ("subs.zh-tw.tsv", (None, None)),
    ],
)
def test_regions_and_scripts_in_a_files_name(name, languages):
    assert pair_in_name(name) == languages


@pytest.mark.parametrize(
    ("suffix", "tag"), [("pt_br", "pt-BR"), ("zh_tw", "zh-TW"), ("ban_Latn", "ban_Latn")]
)
def test_regions_and_scripts_of_two_files(suffix, tag):
    assert languages_of_sides(f"subs.en-{suffix}.en", f"subs.en-{suffix}.{suffix}") == ("en", tag)


@pytest.mark.parametrize(
    "first", [("as", "als"), ("as", "som"), ("of", "av"), ("to", "bis"), ("he", "hij"), ("so", "asm")]
)
@pytest.mark.parametrize(("name", "separator"), [("words.tsv", "\t"), ("words.csv", ",")])
def test_a_word_list_may_begin_with_words_that_are_codes(desk, first, name, separator):
    words = [first, ("ash", "Asche"), ("ask", "fragen"), ("aunt", "Tante")]
    assert desk.read(name, lines_of(words, separator)).pairs == words
    assert desk.read(name, lines_of([("en", "als"), *words[1:]], separator)).pairs == words[1:]
