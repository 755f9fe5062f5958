"""A reading is a hypothesis: which fields are the sides, what parts them, and what is no corpus."""

import gzip
import json
import subprocess
import sys
import zipfile

import datasets
import numpy as np
import pandas as pd
import pytest

import corpusscore
from corpusscore import atomic
from corpusscore.errors import InputError, UsageError
from corpusscore.io.identifier import known_group
from corpusscore.reasons import Fault
from corpusscore.settings import read_config
from tests.support.reading import lines_of, sgml_of
from tests.support.records import chat, chat_lines, json_lines, sound_pairs
from tests.support.sample import in_han

GERMAN = sound_pairs(60)
CHINESE = [(in_han(target), source) for source, target in GERMAN]
SAVED = {
    "jsonl": json_lines,
    "parquet": lambda rows: pd.DataFrame(rows).to_parquet(),
    "csv": lambda rows: pd.DataFrame(rows).to_csv(index=False),
}


def turn(role, text, key="content"):
    return {"role": role, key: text}


def read(desk, record, pairs=GERMAN, format="jsonl", **options):
    """A record is made of a source, a target, and an unrelated pair."""
    rows = [record(*pair, pairs[(7 * at + 3) % len(pairs)]) for at, pair in enumerate(pairs)]
    return desk.read(f"a.{format}", SAVED[format](rows), **options)


def side(pairs, at):
    return lines_of([pair[at]] for pair in pairs)


FLAT = {
    "reply first": lambda s, t, _: {"text": f"{t}</s>", "prefix": f"### Input:\n{s}\n\n### Response:"},
    "preference": lambda s, t, other: {
        "chosen": f"Human: Translate: {s}\n\nAssistant: {t}",
        "rejected": f"Human: Translate: {s}\n\nAssistant: {other[1]}",
    },
    "context": lambda s, t, _: {"instruction": "Translate it.", "context": s, "response": t},
    "scores": lambda s, t, _: {"source": s, "ref_de_kiwi": len(t) / 99, "target": t},
}
NESTED = {
    "transcript": lambda s, t, _: {"text": f"<|user|>\nÜbersetze: {s}<|end|>\n<|assistant|>\n{t}<|end|>"},
    "two lines": lambda s, t, other: {
        "chosen": f"Translate: {s}\n{t}",
        "rejected": f"Translate: {s}\n{other[1]}",
    },
    "label": lambda s, t, _: {"id": len(s), "label": t, "sentence": s},
    "unknown names": lambda s, t, other: {"title": other[0], "body": s, "rendition": t},
    "sharegpt": lambda s, t, other: {
        "conversations": [{"from": "human", "value": f"Translate: {s}"}],
        "rejected": {"from": "gpt", "value": other[1]},
        "chosen": {"from": "gpt", "value": t},
    },
    "openai": lambda s, t, other: {
        "input": {"messages": [turn("user", f"翻译：{s}")]},
        "non_preferred_output": [turn("assistant", other[1])],
        "preferred_output": [turn("assistant", t)],
    },
    "cohere": lambda s, t, _: {"messages": [turn("User", f"Translate: {s}"), turn("Chatbot", t)]},
    "any roles": lambda s, t, _: {"log": [turn("Anna", f"Translate: {s}", "text"), turn("Bo", t, "text")]},
    "json reply": lambda s, t, _: chat(f"Translate: {s}", json.dumps({"original": s, "p": 0.5, "result": t})),
    "a number": lambda s, t, _: {"translation": {"xh": s, "zu": t, "ref_de_kiwi": 0.8}},
}


@pytest.mark.parametrize("shape", FLAT | NESTED)
def test_the_sides_follow_from_the_content(desk, shape):
    for pairs, format in ((GERMAN, "jsonl"), (CHINESE, "csv" if shape in FLAT else "parquet")):
        found = read(desk, (FLAT | NESTED)[shape], pairs, format)
        assert (found.pairs, found.faults) == (pairs, {})


@pytest.mark.parametrize("shape", ["reply first", "preference", "context"])
def test_a_few_records_are_enough(desk, shape):
    found = read(desk, FLAT[shape], GERMAN[:4])
    assert found.pairs == GERMAN[:4]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (lambda s, t, _: {"a": s, "b": t, "c": in_han(t)}, "several columns"),
        (lambda s, t, other: {"question": s, "answer": other[0]}, "no two columns that translate"),
        (lambda s, t, other: {"chosen": t, "rejected": other[1]}, "two columns of text"),
    ],
)
def test_no_reading_or_two_are_refused_with_the_options(desk, record, message):
    with pytest.raises(InputError, match=f"{message}.*--source-column"):
        read(desk, record)


@pytest.mark.parametrize("names", [("source", "target"), ("en", "de"), ("prompt", "completion")])
def test_a_plain_reading_holds_however_noisy(desk, names):
    found = read(
        desk, lambda s, t, other: {names[0]: s, names[1]: other[1], "ours": t * (names[0] != "prompt")}
    )
    assert found.pairs[0] == (GERMAN[0][0], GERMAN[3][1])


@pytest.mark.parametrize("command", ["check", "score"])
def test_no_command_passes_or_exports_what_it_has_misread(desk, command):
    others = [(f"Summarise: {source}", GERMAN[-at][0]) for at, (source, _) in enumerate(GERMAN)]
    copies = json_lines({"raw": source, "cleaned": source} for source, _ in GERMAN)
    path = desk.save("a.jsonl", chat_lines(others) if command == "check" else copies)
    with pytest.raises(InputError, match=r"(?s)read in the wrong way.*--template"):
        getattr(corpusscore, command)(path, workers=1, progress=False)


def test_a_guess_under_which_nearly_all_fail_is_at_fault(desk):
    faults = np.full(60, Fault.CHATTER.value, np.uint32)
    faults[:5] = 0
    guessed = read(desk, NESTED["unknown names"]).corpus
    with pytest.raises(InputError, match=r"(?s)55 of 60 pairs fail.*chatter.*--source-column.*--template"):
        guessed.require_sound_reading(faults, 60)
    guessed.require_sound_reading(faults, 100)
    guessed.require_sound_reading(np.full(60, Fault.TEST_OVERLAP.value, np.uint32), 60)
    stated = read(desk, NESTED["unknown names"], source_column="body", target_column="rendition")
    for plain in (stated, desk.read("a.tsv", lines_of(GERMAN))):
        plain.corpus.require_sound_reading(faults, 60)


@pytest.mark.parametrize(
    ("record", "template"),
    [
        (lambda s, t, _: chat(f"well then {s} go", t), "well then {source} go"),
        (lambda s, t, _: chat(f"To Kabardian:\n{s}", t), r"To {target_lang}:\n{source}"),
        (lambda s, t, other: {"b": t, "a": f"{other[0]} so {s}"}, "{…} so {source}"),
        (lambda s, t, _: {"text": f"in {s} out {t} end"}, "in {source} out {target} end"),
    ],
)
@pytest.mark.parametrize("pairs", [GERMAN[:1], CHINESE[:9]])
def test_the_user_can_state_the_template(desk, record, template, pairs):
    found = read(desk, record, pairs, template=template)
    assert (found.pairs, found.faults) == (pairs, {})


def test_a_template_can_forbid_any_and_must_fit(desk):
    pairs = [(f"translate English to German: {source}", target) for source, target in GERMAN]
    assert desk.read("a.tsv", lines_of(pairs), template="{source}").pairs == pairs
    for template, message in (("Say {source}", "fits no source"), ("{target}", "needs {source}")):
        with pytest.raises(UsageError, match=message):
            desk.read("a.tsv", lines_of(pairs), template=template)


def test_records_with_an_instruction_each(desk):
    asked = [
        (f"Translate this {source.split()[1]}{at} text into German: {source}", target)
        for at, (source, target) in enumerate(GERMAN)
    ]
    assert desk.read("a.jsonl", chat_lines(asked)).pairs == GERMAN


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    "record",
    [
        lambda s, t, _: chat(
            [{"text": s, "source_lang_code": "ss", "target_lang_code": "ve"}], [{"text": t}]
        ),
        lambda s, t, _: {"chat": [{**turn("user", s), "lang": "ss"}, {**turn("bot", t), "lang": "ve"}]},
    ],
)
def test_a_stated_language_is_never_guessed(desk, record, format):
    found = read(desk, record, format=format)
    assert (found.pairs, found.faults, found.languages) == (GERMAN, {}, ("ss", "ve"))


@pytest.mark.parametrize(("odd", "format"), [("EN", "jsonl"), ("English", "csv"), ("eng", "parquet")])
def test_another_spelling_is_the_same_language(desk, odd, format):
    def record(s, t, _):
        return {"src": s, "tgt": t, "src_lang": odd if s == GERMAN[7][0] else "en", "tgt_lang": "de"}

    assert read(desk, record, format=format).languages == ("en", "de")


@pytest.mark.parametrize("tag", ["kik_Latn", "fuv_Latn", "grn_Latn", "kok", "sr-Latn"])
def test_the_identifier_knows_a_language_under_any_of_its_tags(tag):
    assert known_group(tag)


def test_json_columns_read_as_the_same_rows_in_json_lines(desk):
    rows = [{"translation": {"en": en, "de": de}, "more": {"n": [1, "a"]}} for en, de in GERMAN]
    chats = [chat([{"type": "text", "text": f"Translate: {en}"}], de) for en, de in GERMAN]
    for records, kinds in (
        (rows, {"translation": datasets.Json(), "more": datasets.Json()}),
        (chats, {"messages": datasets.List({"role": datasets.Value("string"), "content": datasets.Json()})}),
    ):
        found = desk.open(datasets.Dataset.from_list(records, features=datasets.Features(kinds)))
        lines = desk.read("a.jsonl", json_lines(records))
        assert (found.pairs, found.meta) == (GERMAN, lines.meta)


@pytest.mark.parametrize("separator", ["||", " || ", "|", " <sep> ", "###", " => "])
@pytest.mark.parametrize("pairs", [GERMAN, CHINESE])
def test_any_mark_can_part_the_sides_and_a_quote_is_text(desk, separator, pairs):
    pairs = [*pairs, ('"Come in.', "Herein."), ('Sit down."', '"Setz dich"')]
    found = desk.read("a.txt", lines_of(pairs, separator))
    assert (found.pairs, found.faults) == (pairs, {})


@pytest.mark.parametrize("format", ["tsv", "csv"])
def test_a_table_past_the_limit_of_columns(desk, format):
    rows = pd.DataFrame([(*pair, *range(1200)) for pair in GERMAN[:6]])
    content = rows.to_csv(sep="\t" if format == "tsv" else ",", index=False, header=False, quoting=2)
    found = desk.read(f"a.{format}", content, quoting="csv")
    assert (found.pairs, found.faults) == (GERMAN[:6], {})


TWO_FILES = {"a.en": side(GERMAN, 0), "a.de": side(GERMAN, 1)}
PO = "".join(
    "msgid {}\nmsgstr {}\n".format(*(json.dumps(text, ensure_ascii=False) for text in pair))
    for pair in GERMAN
)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("corpus", "others"),
    [
        (TWO_FILES, {"mono-train-parts/b.deu": side(GERMAN, 1), "errors.tsv": "Site-1-eng\tNot found\n" * 6}),
        (TWO_FILES, {"a.bak": side(GERMAN, 0), "a.sh": "wc a.en\n", "Makefile": "all:\n\tls\n"}),
        ({"a.eng": side(GERMAN, 0), "a.bak": side(GERMAN, 1)}, {"stats.json": '{\n "a": 1,\n "b": 2\n}'}),
        (
            {"train.src": side(GERMAN, 0), "train.trg": side(GERMAN, 1)},
            {"train.id.gz": gzip.compress(b"Books-v1\teng\tdeu\n" * 60)},
        ),
        ({"de.po": PO}, {"de.mo": b"\xde\x12\x04\x95\0\0", "LINGUAS": "de\nfr\n"}),
    ],
)
def test_what_is_no_corpus_is_skipped_and_named(desk, corpus, others, packed):
    with zipfile.ZipFile(desk / "in.zip", "w") as archive:
        for name, content in (corpus | others).items():
            archive.write(desk.save(f"in/{name}", content), name)
    found = desk.open(desk / ("in.zip" if packed else "in"))
    assert found.pairs == GERMAN and all(name in found.findings["skipped"] for name in others)
    assert packed or {each.part for each in found.corpus.inputs.files} == set(corpus)


@pytest.mark.parametrize("turned", [False, True])
def test_wmts_four_files_are_one_corpus(desk, turned):
    for at, language in enumerate(("en", "de")):
        texts = {"ref": [pair[at] for pair in GERMAN]}
        source = sgml_of("srcset", texts).replace('srclang="en"', 'srclang="any"')
        desk.save(f"in/newstest2014-deen-src.{language}.sgm", source)
        desk.save(f"in/newstest2014-deen-ref.{language}.sgm", sgml_of("refset", texts, language))
    found = desk.open(desk / "in", source_lang="de" if turned else None)
    assert found.pairs == [pair[:: -1 if turned else 1] for pair in GERMAN]


@pytest.mark.parametrize(
    ("charset", "entry", "pair"),
    [
        ("UTF-8", r'msgid "Yes" msgstr "\320\224\xd0" "\260"', ("Yes", "Да")),
        ("ISO-8859-1", 'msgid\n"Door\\a"\nmsgstr\n"T\\374r ä" # seen', ("Door\a", "Tür ä")),
        ("KOI8-R", r'msgid "C:\\101" msgstr "Да"', (r"C:\101", "Да")),
    ],
)
def test_po_is_read_as_gettext_reads_it(desk, charset, entry, pair):
    header = f'msgid ""\nmsgstr "Language: ru\\nContent-Type: text/plain; charset={charset}\\n"\n\n'
    found = desk.read("a.po", (header + entry).encode(charset))
    assert (found.pairs, found.faults, found.languages[1]) == ([pair], {}, "ru")


@pytest.mark.parametrize(
    "content", ["corpora: " + "[" * 3000 + "]" * 3000, "recipe: &a {width: *a}"], ids=range(2)
)
def test_endless_yaml_gets_a_message(desk, content):
    for load in (desk.open, lambda path: read_config(path, ())):
        with pytest.raises(UsageError, match=r"a\.yaml (is nested too deep|refers to itself|.*recursive)"):
            load(desk.save("a.yaml", content))


def test_what_a_killed_export_left_is_removed_by_the_next(desk):
    ended = subprocess.run(
        [sys.executable, "-c", "import os; print(os.getpid())"], capture_output=True, check=True
    )
    names = [f"{atomic._OWN_PREFIX}{pid}-0-b.tsv" for pid in (json.loads(ended.stdout), 1)]
    dead, alive = (desk.save(f"out/{name}", "") for name in names)
    desk.read("a.tsv", lines_of(GERMAN)).export(desk / "out/b.tsv")
    assert alive.exists() and not dead.exists()
