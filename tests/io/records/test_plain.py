"""Wording and tags that plain pairs share."""

import csv
import io
import json
from itertools import pairwise

import pandas as pd
import pytest

from corpusscore.io.corpus import open_corpus, reopen_corpus, stream_pairs
from corpusscore.io.options import InputOptions
from tests.support.reading import lines_of, read_all
from tests.support.records import directions, json_lines, sound_pairs
from tests.support.sample import in_han

PAIRS = sound_pairs(80)
T5 = "translate English to German: {}"


def worded(template, pairs=PAIRS):
    return [(template.format(source), target) for source, target in pairs]


def test_a_prefix_is_a_template_in_every_container(desk):
    pairs = worded(T5)
    frame = pd.DataFrame(pairs, columns=["source", "target"])
    frame.to_parquet(desk / "a.parquet")
    csv.writer(text := io.StringIO()).writerows(pairs)
    for at, name in enumerate(("a.src", "a.tgt")):
        (desk / name).write_text(lines_of([pair[at]] for pair in pairs))
    for found in (
        desk.read("a.tsv", lines_of(pairs)),
        desk.read("a.csv", text.getvalue()),
        desk.read("a.jsonl", json_lines({"translation": {"en": en, "de": de}} for en, de in pairs)),
        desk.open(desk / "a.src", desk / "a.tgt"),
        desk.open(desk / "a.parquet"),
        desk.open(frame, source_column="source"),
        desk.open(list(frame.source), list(frame.target)),
    ):
        assert (found.pairs, found.faults, found.languages) == (PAIRS, {}, ("en", "de"))
    ((chunk, _),) = stream_pairs(io.BytesIO(lines_of(pairs).encode()), InputOptions())
    assert list(zip(chunk.sources, chunk.targets, strict=True)) == PAIRS


@pytest.mark.parametrize(
    "template",
    [
        *(
            "Übersetze ins Deutsche: {}",
            "把下面的句子翻译成德语：{}",
            'Translate "{}" into German.',
            "en2de: {}",
        ),
        *(">>deu<< {}", "<2de> {}", "__de__ {}", "<de> {}", "deu_Latn {}", "{} </s> en_XX", "<bt> {}"),
        *(">>deu<< [BT] {}", "｟de｠ {}", "en-de {}", "__opt_tgt_de {}", "translate English to German {}"),
    ],
)
def test_other_wording_and_tags(desk, template):
    found = desk.read("a.en-de.tsv", lines_of(worded(template, PAIRS[:70]) + PAIRS[70:]))
    assert (found.pairs, found.faults, found.languages) == (PAIRS, {}, ("en", "de"))


@pytest.mark.parametrize(
    "tags", [(">>deu<< ", ">>zho<< "), ("<2de> ", "<2zh> "), ("To German: ", "To Chinese: ")]
)
def test_tags_give_the_directions_however_the_file_is_sorted(desk, tags):
    chinese = [(source, in_han(target)) for source, target in PAIRS[:10]]
    pairs = worded(tags[0] + "{}", PAIRS * 15) + worded(tags[1] + "{}", chinese)
    found = desk.read("a.tsv", lines_of(pairs))
    assert found.pairs == PAIRS * 15 + chinese
    assert [target[:2] for _, target in directions(found)] == ["de"] * 1200 + ["zh"] * 10


@pytest.mark.parametrize("wrapper", ["deu_Latn {}", "Here is the translation: {}", "{} </s>"])
def test_targets_may_have_wording_too_and_the_user_is_told(desk, wrapper):
    found = desk.read("a.tsv", lines_of((source, wrapper.format(target)) for source, target in PAIRS))
    assert found.pairs == PAIRS and "Most targets are read as" in found.corpus.findings[0].message


@pytest.mark.parametrize(
    "openings",
    [("A man says ", "Ein Mann sagt "), ("A man says ", ""), ("Error: ", "Fehler: "), ("- ", ""), ('"', "")],
)
def test_sentences_that_only_open_alike_are_left_alone(desk, openings):
    pairs = [(openings[0] + source, openings[1] + target) for source, target in PAIRS]
    found = desk.read("a.tsv", lines_of(pairs), quoting="none")
    assert found.pairs == pairs and not found.corpus.reader.prompts


def test_wording_that_few_pairs_have_is_left_to_the_guards(desk):
    pairs = worded(T5, PAIRS[:20]) + PAIRS[20:]
    assert desk.read("a.tsv", lines_of(pairs)).pairs == pairs


@pytest.mark.parametrize("template", ["<bt> {}", "[BT] {}", ">>deu<< {}"])
def test_tags_may_be_on_a_part_of_the_corpus(desk, template):
    found = desk.read("a.en-de.tsv", lines_of(PAIRS * 100 + worded(template, PAIRS * 20)))
    assert (found.pairs, found.languages) == (PAIRS * 120, ("en", "de"))


def test_no_real_corpus_has_wording(desk, shared_data):
    files = sorted((shared_data / "clean").iterdir()) + sorted((shared_data / "noisy").iterdir())
    for one, other in pairwise(files):
        if one.name.split(".")[0] == other.name.split(".")[0]:
            assert not open_corpus([one, other], InputOptions(), desk.spool).reader.prompts, one.name


def test_every_export_keeps_the_wording(desk):
    pairs = [(f">>deu<< {source}", f"{target} </s>") for source, target in PAIRS]
    found = desk.read("parts/a.tsv", lines_of(pairs))
    again = read_all(reopen_corpus(json.loads(json.dumps(found.corpus.describe())), desk.spool))
    assert again.pairs == PAIRS
    for number, each in enumerate((again, desk.open(desk / "parts"))):
        tsv, source, target = (desk / f"{number}.{suffix}" for suffix in ("tsv", "en", "de"))
        each.export(tsv, drop=[1])
        each.export(source, target, drop=[1])
        assert tsv.read_text() == lines_of(pairs[1:])
        assert (
            list(zip(*(side.read_text().splitlines() for side in (source, target)), strict=True)) == pairs[1:]
        )
