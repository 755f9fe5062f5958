"""Which records hold a test sentence, and what a test set's files give."""

import json
import pickle
import zipfile

import pandas as pd
import pytest

import corpusscore
from corpusscore.errors import InputError
from corpusscore.guards.overlap import read_held_out
from corpusscore.io.chunk import Chunk
from tests.support.reading import Desk, lines_of
from tests.support.records import TEMPLATES, chat, chat_lines, json_lines, prompted, sound_pairs

SENTENCES = {
    "en": "The ferry leaves at seven from the old harbour.",
    "de": "Niemand hatte den Schlüssel zum Keller gesehen.",
    "ru": "Паром уходит в семь часов из старой гавани.",
    "ar": "تغادر العبارة الميناء القديم في الساعة السابعة.",
    "hi": "नौका सात बजे पुराने बंदरगाह से रवाना होती है।",
    "th": "เรือข้ามฟากออกจากท่าเรือเก่าเวลาเจ็ดโมง",
    "zh": "渡轮七点钟从老港口出发。",
    "ja": "フェリーは七時に古い港から出発します。",
}
EN = SENTENCES["en"]
PAIRS = sound_pairs(60)
TESTS = [pair for pair in sound_pairs()[100:] if 45 < len(pair[0]) < 70 and not {*'";:'} & {*"".join(pair)}][
    :10
]
SYSTEM = "You are a careful assistant who never adds a word of comment."


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def held_out(desk, name, content):
    corpus = desk.read("train.en-de.tsv", lines_of(PAIRS)).corpus
    return read_held_out([desk.save(name, content)], corpus)


def found(tests, *sources):
    return tests.overlaps(Chunk(1, list(sources), ["x"] * len(sources))).tolist()


def overlapping(*inputs, **options):
    return corpusscore.check(*inputs, progress=False, **options).lines("test_overlap")


@pytest.mark.parametrize("language", SENTENCES)
def test_a_sentence_within_a_paragraph_of_the_corpus_or_of_the_test_set(desk, language):
    sentence = SENTENCES[language]
    before, after = sentence[::-1].lstrip(".।。") + "!", sentence[len(sentence) // 2 :]
    paragraph = ("" if language in ("zh", "ja") else " ").join([before, sentence, after.capitalize()])
    near_miss = sentence[:2] + sentence[3:]
    tests = pickle.loads(pickle.dumps(held_out(desk, "test.txt", sentence)))
    assert found(tests, paragraph, before, near_miss) == [True, False, False]
    assert found(held_out(desk, "test.txt", paragraph), sentence, near_miss) == [True, False]


@pytest.mark.parametrize("token", [">>rus<< ", "<2ru> ", "__ru__ ", "rus_Cyrl "])
def test_a_language_token_hides_no_sentence_however_short(desk, token):
    tests = held_out(desk, "test.en", f"{EN}\nGood night!\n")
    assert found(tests, token + EN, token + "Good night.", token + "Good day.") == [True, True, False]
    assert found(held_out(desk, "test.en", f"{token}{EN}\n{token}Good night"), EN, "Good night") == [True] * 2


@pytest.mark.parametrize("language", ["de", "zh"])
def test_an_escaped_sentence(desk, language):
    sentence = SENTENCES[language]
    escaped = json.dumps(f"Look:\n{sentence}"), sentence.encode("ascii", "xmlcharrefreplace").decode()
    assert all(found(held_out(desk, "test.txt", sentence), *escaped, json.dumps(escaped[0])))
    assert all(found(held_out(desk, "test.txt", text), sentence)[0] for text in escaped)


def test_a_short_phrase_counts_only_as_a_whole_side(desk):
    tests = held_out(desk, "test.txt", "Thank you.\n谢谢你。\nNews\nThank you for your support.\n")
    assert all(found(tests, "THANK YOU", "谢谢你！", "news", "Well. Thank you for your support! Bye."))
    assert not any(found(tests, "Thank you. Next.", "谢谢你的帮助。", "We thank you for your support today."))
    assert not tests.overlaps(Chunk(1, ["a"], ["b"], meta={"domain": ["news"]})).any()


def test_a_headline_in_a_test_paragraph_needs_no_full_stop(desk):
    headline = "Harbour closed for a week after the storm"
    tests = held_out(desk, "test.txt", f"{headline} {EN} Come on! {SENTENCES['de']}")
    assert found(tests, headline, EN, "Come on!", "after the storm") == [True, True, False, False]


SHAPES = {
    "prompts.jsonl": json_lines({"prompt": prompt} for prompt, _ in prompted(TESTS)),
    "unmarked.txt": lines_of([f"Put into German {source[:-1]} right away please"] for source, _ in TESTS),
    "french.jsonl": json_lines({"text": f"[INST] Traduis en allemand {a} [/INST]"} for a, _ in TESTS),
    "around.txt": lines_of([f"请把{source}翻译成德语。"] for source, _ in TESTS),
    "own.jsonl": json_lines(
        {"prompt": f"Translate line {at} into German.\n{a}"} for at, (a, _) in enumerate(TESTS)
    ),
    "chinese.json": json.dumps([{"instruction": f"请翻译成德语：{source}"} for source, _ in TESTS]),
    "few-shot.jsonl": json_lines(
        chat(*prompted(PAIRS)[0], f"Into German: {source}", system=SYSTEM) for source, _ in TESTS
    ),
    "drawn.jsonl": json_lines(
        {"text": "\n".join(f"English: {a}\nGerman: {b}" for a, b in (TESTS * 2)[at : at + 4])}
        for at in range(len(TESTS))
    ),
    "languages.jsonl": json_lines(
        {"prompt": f"Translate into {name}: {source}"}
        for source, _ in TESTS
        for name in ("German", "Thai", "French")
    ),
    "references.jsonl": json_lines({"id": 1, "references": ["Nein, so nicht.", a]} for a, _ in TESTS),
    "keys.json": json.dumps(dict(TESTS), indent=1),
    "csv.txt": pd.DataFrame(TESTS, columns=["en", "de"]).to_csv(),
    "headless.txt": lines_of(TESTS, ";"),
    "chats.parquet": pd.DataFrame([chat(*each, system=SYSTEM) for each in prompted(TESTS)]).to_parquet(),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_test_set_of_any_shape_gives_its_sentences_and_not_its_wording(desk, name):
    tests = held_out(desk, name, SHAPES[name])
    assert all(found(tests, *(source for source, _ in TESTS)))
    others = [f"{SYSTEM}\n{prompt}" for prompt, _ in prompted(PAIRS[1:], TEMPLATES)]
    assert not any(found(tests, *others, "user", "German"))


def test_templates_that_take_turns_in_a_long_test_set(desk):
    pairs = [(f"{source} ({at})", target) for at in range(40) for source, target in sound_pairs()[100:149]]
    tests = held_out(desk, "test.jsonl", chat_lines(prompted(pairs)))
    assert not any(found(tests, *(prompt for prompt, _ in prompted(PAIRS))))


def test_sentences_that_differ_in_one_word_are_no_wording(desk):
    suite = [f"The {who} counted every crate on the quay." for who in ["baker", "miller", "mayor", "nurse"]]
    assert all(found(held_out(desk, "test.en", "\n".join(suite)), *suite))


def test_each_file_says_what_it_gave_and_one_that_gave_nothing_is_refused(desk, capsys):
    held_out(desk, "test.jsonl", json_lines(chat(source, system=SYSTEM) for source, _ in TESTS))
    said = f'test.jsonl: 10 sentences, such as "{TESTS[0][0]}", without the wording "{SYSTEM}".'
    assert said in capsys.readouterr().err
    with pytest.raises(InputError, match=r"scores\.tsv holds no sentences"):
        held_out(desk, "scores.tsv", "1\t0.5\n2\t0.25\n")


def test_a_sentence_past_the_limit_of_a_side(desk):
    corpus = desk.save("a.tsv", lines_of([*PAIRS, ("word " * 30_000 + EN, "Wort")]))
    assert overlapping(corpus, against=desk.save("test.en", EN)) == [len(PAIRS) + 1]


def save_sides(desk, stem, pairs, suffixes=("en", "de")):
    for suffix, side in zip(suffixes, zip(*pairs, strict=True), strict=True):
        desk.save(f"{stem}.{suffix}", "\n".join(side) + "\n")


def test_against_a_folder_takes_its_tests_and_not_its_training_data(desk):
    corpus = desk.save("a.jsonl", chat_lines(prompted([*TESTS[:3], *PAIRS])))
    desk.save("mtdata/mtdata.signature.txt", "mtdata get -l eng-deu")
    for stem, pairs in {
        "tests/Site-news": TESTS[:1],
        "dev": TESTS[1:2],
        "train-parts/Site-test": PAIRS,
    }.items():
        save_sides(desk, f"mtdata/{stem}", pairs, ("eng", "deu"))
    desk.save("more/_test.en", TESTS[2][0])
    save_sides(desk, "more/train", PAIRS)
    assert overlapping(corpus, against=[desk / "mtdata", desk / "more"]) == [1, 2, 3]


@pytest.mark.parametrize("zipped", [False, True])
def test_the_test_sets_among_a_folders_corpora_are_held_out(desk, zipped):
    save_sides(desk, "in/news", [*PAIRS, *TESTS[:2]])
    save_sides(desk, "in/test", TESTS[:1])
    desk.save("in/dev.en-de.tsv", lines_of(TESTS[1:]))
    with zipfile.ZipFile(desk / "in.zip", "w") as archive:
        for path in (desk / "in").iterdir():
            archive.write(path, path.name)
    result = corpusscore.check(desk / ("in.zip" if zipped else "in"), to=desk / "out.tsv", progress=False)
    assert (result.pairs, result.lines("test_overlap")) == (len(PAIRS) + 2, [len(PAIRS) + 1, len(PAIRS) + 2])
    assert TESTS[0][0] not in (desk / "out.tsv").read_text()
