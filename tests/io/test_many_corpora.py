"""Folders of downloads, lists of corpora, and tables whose rows vary in their languages."""

import gzip
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusscore
from corpusscore.errors import InputError, UsageError
from corpusscore.io.corpus import reopen_corpus
from corpusscore.io.language_pairs import group_directions
from corpusscore.io.writing import Output
from tests.support.reading import PAIRS, lines_of, tmx_of, xliff_of
from tests.support.runs import listing

ENGLISH, GERMAN = ("".join(f"{pair[side]}\n" for pair in PAIRS) for side in (0, 1))
FRENCH = "".join(f"Voici la phrase numéro {number}.\n" for number in range(len(PAIRS)))
MIXED = [
    ("en", "de", "Where is the door to the garden?", "Wo ist die Tür zum Garten?"),
    ("en", "fr", "The weather is fine this morning.", "Il fait beau ce matin dans la ville."),
    ("en", "de", "We need more chairs for the guests.", "Wir brauchen mehr Stühle für die Gäste."),
    ("en", "ru", "I am reading an interesting book.", "Я читаю очень интересную книгу."),
]


def rows_of(corpus):
    """Each pair's languages and text. It must be the same once the corpus is opened again."""

    def read(corpus):
        return [
            row
            for chunk in corpus.rows()
            for row in zip(
                chunk.labels["source_lang"],
                chunk.labels["target_lang"],
                chunk.sources,
                chunk.targets,
                strict=True,
            )
        ]

    assert read(reopen_corpus(json.loads(json.dumps(corpus.describe())), corpus.paths[0])) == read(corpus)
    return read(corpus)


def corpora_of(corpus):
    """The languages and the first source of each corpus."""
    names = [name for chunk in corpus.rows() for name in chunk.labels["corpus"]]
    return {name: row[:3] for name, row in reversed(list(zip(names, rows_of(corpus), strict=True)))}


@pytest.fixture
def downloads(desk):
    desk.save("in/Books.de-en.de", GERMAN)
    desk.save("in/Books.de-en.en", ENGLISH)
    desk.save("in/Books.de-en.ids", "1\n" * len(PAIRS))
    desk.save("in/README", "Downloads.")
    desk.save("in/crawl.en-de.tsv", lines_of(PAIRS))
    desk.save("in/train-parts/Site-news-1-eng-fra.eng.gz", gzip.compress(ENGLISH.encode()))
    desk.save("in/train-parts/Site-news-1-eng-fra.fra.gz", gzip.compress(FRENCH.encode()))
    with zipfile.ZipFile(desk / "in/en-fr.txt.zip", "w") as archive:
        archive.writestr("Talks.en-fr.en", ENGLISH)
        archive.writestr("Talks.en-fr.fr", FRENCH)
    return desk / "in"


def test_a_folder_of_downloads_has_one_direction_for_each_language_pair(desk, downloads):
    english, german = PAIRS[0]
    assert corpora_of(desk.open(downloads).corpus) == {
        "Books.de-en": ("de", "en", german),
        "crawl.en-de": ("de", "en", german),
        "en-fr": ("en", "fr", english),
        "train-parts/Site-news-1-eng-fra": ("en", "fr", english),
    }
    assert "Books.de-en.ids" in desk.open(downloads).findings["skipped"]
    assert {row[2] for row in corpora_of(desk.open(downloads, source_lang="en").corpus).values()} == {english}


def test_both_languages_choose_the_corpora_and_the_others_are_named(desk, downloads):
    found = desk.open(downloads, source_lang="en", target_lang="de")
    assert (found.pairs, found.languages) == (PAIRS * 2, ("en", "de"))
    assert "en-fr, train-parts/Site-news-1-eng-fra" in found.findings["skipped"]


def test_a_folder_is_exported_as_the_same_corpora(desk, downloads):
    found = desk.open(downloads, source_lang="en")
    found.export(desk / "out", drop=range(1, len(found.pairs), len(PAIRS)))
    assert listing(desk / "out").keys() == listing(downloads).keys() - {"README", "Books.de-en.ids"}
    assert (desk / "out/Books.de-en.de").read_text() == GERMAN.partition("\n")[2]
    kept = [row for at, row in enumerate(rows_of(found.corpus)) if at % len(PAIRS)]
    assert rows_of(desk.open(desk / "out", source_lang="en").corpus) == kept


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "parquet", "tmx"])
def test_one_file_keeps_every_pairs_languages_and_corpus(desk, downloads, suffix):
    found = desk.open(downloads)
    found.export(desk / f"all.{suffix}")
    again = desk.open(desk / f"all.{suffix}")
    assert rows_of(again.corpus) == rows_of(found.corpus)
    assert corpora_of(again.corpus) == corpora_of(found.corpus)


def test_tables_of_one_shape_in_other_directions_are_not_just_joined(desk):
    desk.save("in/a.en-de.tsv", lines_of(PAIRS))
    desk.save("in/b.de-en.tsv", lines_of(pair[::-1] for pair in PAIRS))
    desk.open(desk / "in").export(desk / "all.tsv")
    assert (desk / "all.tsv").read_text() == lines_of(PAIRS * 2)


@pytest.mark.parametrize(
    "names",
    [
        ("news.en", "news.de"),
        ("news.en.txt", "news.de.txt"),
        ("news_en.txt", "news_de.txt"),
        ("en/news.txt", "de/news.txt"),
        ("en-de/train.src", "en-de/train.tgt"),
    ],
)
def test_two_sides_are_known_by_their_names(desk, names):
    for name, text in zip(names, (ENGLISH, GERMAN), strict=True):
        desk.save(f"in/{name}", text)
    found = desk.open(desk / "in")
    assert (found.pairs, found.languages, found.corpus.is_labelled) == (PAIRS, ("en", "de"), False)


def test_tables_named_after_languages_and_shards_are_no_sides(desk):
    for name in ("a/deu.txt", "a/fra.txt", "b/part-0.tsv", "b/part-1.tsv"):
        desk.save(name, lines_of(PAIRS))
    assert desk.open(desk / "a").pairs == desk.open(desk / "b").pairs == PAIRS * 2
    assert not desk.open(desk / "b").corpus.is_labelled


def test_many_languages_of_one_text_are_each_paired_with_english(desk):
    for language, text in (("de", GERMAN), ("en", ENGLISH), ("fr", FRENCH)):
        desk.save(f"in/news.{language}", text)
    found = desk.open(desk / "in")
    assert list(corpora_of(found.corpus)) == ["news.en-fr", "news.en-de"]
    found.export(desk / "out", drop=[1])
    assert (desk / "out/news.en-fr.en").read_text() == ENGLISH != (desk / "out/news.en-de.en").read_text()
    (desk / "in/news.en").rename(desk / "in/news.it")
    with pytest.raises(InputError, match=r"not clear which of news\.de.*--source-lang"):
        desk.open(desk / "in")


def test_mtdatas_merged_copy_and_test_sets_are_not_read(desk):
    desk.save("in/mtdata.signature.txt", "mtdata get -l eng-deu")
    for stem in ("train", "dev", "tests/Site-test-1-eng-deu", "train-parts/Site-news-1-eng-deu"):
        desk.save(f"in/{stem}.eng", ENGLISH)
        desk.save(f"in/{stem}.deu", GERMAN)
    found = desk.open(desk / "in")
    assert found.pairs == PAIRS and "dev.deu, dev.eng, tests/" in found.findings["held_out"]


def test_a_part_that_cannot_be_written_is_converted_and_named(desk):
    desk.save("in/a.xlf", xliff_of(*PAIRS))
    assert "a.tmx" in desk.open(desk / "in").export(desk / "out").notes[-1]
    assert desk.open(desk / "out").pairs == PAIRS


def test_each_corpus_of_unequal_lines_is_named_with_its_repair(desk, downloads):
    desk.save("in/Books.de-en.de", GERMAN + "Noch eine Zeile.\n")
    desk.save("in/z.en", ENGLISH)
    desk.save("in/z.fr", FRENCH.partition("\n")[2])
    message = corpusscore.check(downloads, progress=False).findings[0].message
    assert f"repair {downloads}/Books.de-en.de {downloads}/Books.de-en.en --to" in message
    assert f"repair {downloads}/z.en {downloads}/z.fr --to" in message
    with pytest.raises(UsageError, match="one corpus"):
        corpusscore.repair(downloads, to=desk / "out.tsv", progress=False)


def test_a_list_names_its_corpora_and_says_how_to_read_each(desk, downloads):
    desk.save("other/odd.tsv", lines_of(("x", *pair[::-1]) for pair in PAIRS))
    config = desk.save(
        "lists/corpora.yaml",
        "preset: fast\ncorpora:\n- ../in/en-fr.txt.zip\n- [../in/Books.de-en.en, ../in/Books.de-en.de]\n"
        "- {name: odd, path: ../other/odd.tsv, source_column: 3, target_column: 2, "
        "source_lang: en, target_lang: no}",
    )
    found, english = desk.open(config), PAIRS[0][0]
    assert corpora_of(found.corpus) == {
        "in/en-fr": ("en", "fr", english),
        "in/Books.de-en": ("en", "de", english),
        "odd": ("en", "no", english),
    }
    found.export(desk / "out")
    assert (desk / "out/other/odd.tsv").read_bytes() == (desk / "other/odd.tsv").read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("preset: fast", "lists no corpora"),
        ("corpora: [{file: a.tsv}]", "corpus 1: unknown key 'file'"),
        ("corpora: [[a, b, c]]", "two files"),
        ("corpora: [a.tsv, a.tsv]", "a.tsv twice"),
        ("corpora: [b.tsv]", "b.tsv does not exist"),
        ("corpora: [list.yaml]", "another list"),
    ],
)
def test_a_bad_list_is_refused(desk, content, message):
    desk.save("a.tsv", lines_of(PAIRS))
    with pytest.raises((InputError, UsageError), match=message):
        desk.read("list.yaml", content)


def translations():
    return [{"translation": {first: source, second: target}} for first, second, source, target in MIXED]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", lines_of([("src_lang", "tgt_lang", "src", "tgt"), *MIXED])),
        ("a.tsv", lines_of([("lp", "src", "tgt"), *((f"{row[0]}-{row[1]}", *row[2:]) for row in MIXED)])),
        ("a.tsv", lines_of([("lang", "en", "text"), *(row[1:] for row in MIXED)])),
        ("a.jsonl", "".join(json.dumps(row) + "\n" for row in translations())),
        ("a.json", json.dumps(translations(), indent=1)),
        ("a.tmx", tmx_of(*({row[1]: row[3], row[0]: row[2]} for row in MIXED))),
    ],
)
def test_each_row_has_its_own_languages(desk, name, content):
    found = desk.read(name, content)
    assert rows_of(found.corpus) == MIXED and not found.faults
    assert [pair.name for pair in found.corpus.language_pairs] == ["en-de", "en-fr", "en-ru"]
    found.export(desk / f"out-{name}")
    assert (desk / f"out-{name}").read_text() == content


@pytest.mark.parametrize("kind", [None, pa.map_(pa.string(), pa.string())])
def test_translation_keys_vary_in_parquet(desk, kind):
    column = pa.array([row["translation"] for row in translations()], kind)
    pq.write_table(pa.table({"translation": column}), desk / "a.parquet")
    found = desk.open(desk / "a.parquet", source_lang="en")
    assert rows_of(found.corpus) == MIXED and not found.meta


def test_a_language_that_begins_after_the_first_rows_is_found(desk):
    rows = [translations()[0]] * 3000 + [translations()[1]]
    found = desk.read("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert found.pairs[-1] == MIXED[1][2:] and len(found.corpus.language_pairs) == 2


def test_a_column_of_original_languages_and_a_broken_row_make_no_language_pair(desk):
    rows = [(tag, *pair) for tag, pair in zip(["en", "de"] * 3, PAIRS, strict=True)]
    assert not desk.read("a.tsv", lines_of([("lang", "source", "target"), *rows])).corpus.is_labelled
    rows = [
        ("src_lang", "tgt_lang", "src", "tgt"),
        *(("en", "de", *pair) for pair in PAIRS),
        ("so", "it"),
        (),
    ]
    assert desk.read("b.tsv", lines_of(rows)).languages == ("en", "de")


def test_tags_of_one_language_share_a_pair_unless_their_scripts_differ():
    directions = [("en", "de"), ("deu_Latn", "en-US"), ("en", "zh-CN"), ("en", "zh_Hant"), ("../x", None)]
    pairs = group_directions(directions)
    assert [pair.name for pair in pairs] == ["en-de", "en-zh_Hans", "en-zh_Hant", "___x-und"]
    assert pairs[0].backward == (("deu_Latn", "en-US"),)
    assert len(group_directions(directions, directed=True)) == 5


def test_a_row_keeps_its_own_direction(desk):
    back = ("de", "en", "Guten Tag.", "Good day.")
    corpus = desk.read("a.tsv", lines_of([("src_lang", "tgt_lang", "src", "tgt"), *MIXED, back])).corpus
    Output(corpus, [desk / "out.jsonl"]).write(np.arange(5) == 4)
    assert json.loads((desk / "out.jsonl").read_text())["source"] == "Guten Tag."
