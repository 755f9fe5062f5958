"""A sample's line and text, however its dataset was shuffled, filtered or mapped."""

import math
import random

import pytest
from datasets import Dataset, concatenate_datasets, load_dataset, load_from_disk
from torch.utils.data import ConcatDataset, Subset

import corpusscore
from corpusscore import CorpusScoreError, Watchdog
from corpusscore.debug.watchdog.corpus_text import CorpusText, LineFinder
from corpusscore.export.criteria import line_mask
from tests.support import training
from tests.support.fine_tuning import (
    BAD_LINE,
    BAD_PAIR,
    POISON,
    make_model,
    make_records,
    make_trainer,
    tokenised,
    write_records,
)
from tests.support.made_runs import Pair, make_run

RECORDS = make_records()
# Each keeps the bad pair, and moves it. The first five only keep indices into the rows as they were.
CHANGES = {
    "shuffle": lambda rows: rows.shuffle(seed=1),
    "filter": lambda rows: rows.filter(lambda _, index: index % 4 != 1, with_indices=True),
    "select": lambda rows: rows.select([40, 3, BAD_LINE - 1, 7, 8, 9]),
    "split": lambda rows: rows.train_test_split(6, seed=1)["train"],
    "subset": lambda rows: Subset(Subset(rows, range(10, 48)), range(5, 30)),
    "range": lambda rows: rows.select(range(20, 48)),
    "map": lambda rows: rows.shuffle(seed=1).map(lambda row: {"length": len(row["labels"])}),
    "renamed": lambda rows: CHANGES["map"](rows).rename_column("length", "size"),
    "concatenation": lambda rows: concatenate_datasets([rows.skip(24), rows.take(24)]),
    "torch concatenation": lambda rows: ConcatDataset([rows.skip(24), rows.take(24)]),
}
FOLLOWED = list(CHANGES)[:5]


def as_ids(records=RECORDS):
    return Dataset.from_list([tokenised(each) for each in records])


def incident_of(folder, dataset, corpus=None, **options):
    trainer = make_trainer(folder, make_model(poison=math.nan), dataset, **options)
    Watchdog.for_trainer(trainer, corpus=corpus)
    with pytest.raises(CorpusScoreError) as raised:
        trainer.train()
    return raised.value.incident


def listed_in(incident, pairs=48):
    return (line_mask(incident.folder / "suspects.txt", pairs).nonzero()[0] + 1).tolist()


@pytest.mark.parametrize("change", ["filter", "subset", "map", "torch concatenation"])
def test_with_the_corpus_a_sample_is_found_by_its_text(tmp_path, change):
    corpus = write_records(tmp_path / "train.jsonl", RECORDS)
    incident = incident_of(tmp_path, CHANGES[change](as_ids()), corpus)
    assert incident.lines == listed_in(incident) == [BAD_LINE]
    assert "source: {}\n    target: {}\n".format(*BAD_PAIR) in str(incident)
    assert incident.doubt is None and "--drop-lines" in str(incident)
    assert all(row.split("\t")[2] for row in (incident.folder / "losses.tsv").read_text().splitlines())


@pytest.mark.parametrize("change", CHANGES)
def test_without_it_no_innocent_line_is_named_and_none_is_offered(tmp_path, change):
    dataset = CHANGES[change](as_ids())
    incident = incident_of(tmp_path, dataset)
    assert incident.lines == ([BAD_LINE] if change in FOLLOWED else []) and listed_in(incident) == []
    assert "The watchdog cannot" in incident.doubt and incident.doubt in str(incident)
    assert "--drop-lines" not in str(incident)
    (suspect,) = incident.suspects
    assert POISON in dataset[suspect.dataset_row]["input_ids"]
    assert (suspect.source, suspect.target) == (f"Translate : {BAD_PAIR[0]} Answer :", BAD_PAIR[1])


def test_a_shuffled_list_is_found_in_a_run(tmp_path):
    make_run(tmp_path, [Pair(*each.values()) for each in RECORDS])
    rows = random.Random(0).sample([tokenised(each) for each in RECORDS], 48)
    assert incident_of(tmp_path, rows, corpusscore.load(tmp_path / "run")).lines == [BAD_LINE]


@pytest.mark.parametrize("shuffle", [False, True])
def test_what_load_dataset_read_stands_in_for_the_corpus(tmp_path, monkeypatch, shuffle):
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)  # or it calls home
    path = write_records(tmp_path / "train.jsonl", RECORDS)
    rows = load_dataset("json", data_files=str(path), cache_dir=str(tmp_path / "cache"), split="train")
    rows = (rows.shuffle(seed=1) if shuffle else rows).map(tokenised, remove_columns=["en", "de"])
    assert incident_of(tmp_path, rows).lines == [BAD_LINE]


def test_a_dataset_that_was_saved_after_shuffling_gets_no_lines(tmp_path):
    as_ids().shuffle(seed=1).save_to_disk(tmp_path / "saved")
    assert incident_of(tmp_path, load_from_disk(tmp_path / "saved")).lines == []


def test_columns_of_text_need_no_tokenizer(tmp_path):
    rows = (
        Dataset.from_list(RECORDS).add_column("id", list(map(str, range(48)))).shuffle(seed=1).map(tokenised)
    )
    corpus = write_records(tmp_path / "train.jsonl", RECORDS)
    assert incident_of(tmp_path, rows, corpus, tokenizer=None).lines == [BAD_LINE]
    incident = incident_of(tmp_path, rows.remove_columns(["id", "en", "de"]), corpus, tokenizer=None)
    assert incident.lines == [] and "processing_class" in incident.doubt


@pytest.mark.parametrize("keep_text", [False, True])
def test_chat_records_are_shown_without_their_prompt(tmp_path, keep_text):
    def turns(record):
        prompt = f"Translate this into German: {record['en']}"
        return [{"role": "user", "content": prompt}, {"role": "assistant", "content": record["de"]}]

    chats = [{"messages": turns(each)} for each in RECORDS]
    rows = [
        {**tokenised(each), **(chat if keep_text else {})} for each, chat in zip(RECORDS, chats, strict=True)
    ]
    corpus = write_records(tmp_path / "chat.jsonl", chats)
    (suspect,) = incident_of(tmp_path, Dataset.from_list(rows).shuffle(seed=1), corpus).suspects
    assert (suspect.line, suspect.source, suspect.target) == (BAD_LINE, *BAD_PAIR)


def test_every_copy_of_a_pair_is_listed(tmp_path):
    records = make_records(48, (3, 17, 40))
    corpus = write_records(tmp_path / "train.jsonl", records)
    incident = incident_of(tmp_path, as_ids(records[10:30]), corpus)
    assert incident.lines == listed_in(incident) == [3, 17, 40]


def test_another_corpus_gives_no_lines(tmp_path):
    corpus = write_records(tmp_path / "other.jsonl", make_records(48, ()))
    incident = incident_of(tmp_path, as_ids(), corpus)
    assert incident.lines == [] and "no one pair of the corpus" in incident.doubt


@pytest.mark.parametrize(
    ("lines", "doubt"),
    [(range(48), "line 0"), ([*range(1, 25)] * 2, "repeats numbers")],
    ids=["zero", "twice"],
)
def test_a_column_that_cannot_be_the_lines_is_doubted_and_the_text_wins(tmp_path, lines, doubt):
    rows = as_ids().add_column("line", lines).shuffle(seed=1)
    incident = incident_of(tmp_path, rows)
    assert doubt in incident.doubt and "--drop-lines" not in str(incident)
    assert incident.suspects and incident.lines == listed_in(incident) == []
    incident = incident_of(tmp_path, rows, write_records(tmp_path / "train.jsonl", RECORDS))
    assert (incident.lines, incident.doubt) == ([BAD_LINE], None)


def test_a_stream_has_lines_only_in_a_column(tmp_path):
    stream = as_ids().add_column("line", range(1, 49)).to_iterable_dataset().shuffle(seed=1)
    incident = incident_of(tmp_path, stream, write_records(tmp_path / "train.jsonl", RECORDS), max_steps=8)
    assert (incident.lines, incident.suspects[0].target) == ([BAD_LINE], BAD_PAIR[1])
    incident = incident_of(tmp_path, stream.remove_columns("line"), max_steps=8)
    assert incident.lines == [] and "stream" in incident.doubt


def test_a_plain_loop_shows_the_text_of_its_lines_as_text(tmp_path):
    model, pairs = training.poisoned()
    sources, targets = training.as_text(pairs)
    sources[training.BAD_LINE - 1] = "\x1b[31m red\n7"
    watchdog = Watchdog(model, on_trip="skip", folder=tmp_path, corpus=(sources, targets))
    training.Training(model, training.adam(model)).run(training.batches(pairs), watchdog)
    (incident,) = watchdog.incidents
    assert "source: \\x1b[31m red\\n7\n    target: Katze Vogel Hund\n" in str(incident)
    assert listed_in(incident, len(pairs)) == [training.BAD_LINE]


def test_a_corpus_that_is_not_there_is_refused_before_training(tmp_path):
    with pytest.raises(CorpusScoreError, match=r"missing\.tsv"):
        Watchdog(make_model(), corpus=tmp_path / "missing.tsv")


LONG = "This sentence goes on for longer than the model has room for"
CORPUS = [
    ("Tom is here.", "Tom ist hier."),
    ("Tom is here. Go away.", "Tom ist hier. Geh weg."),
    ("Go!", "Geh!"),
    ("Go.", "Geh."),
    ("", "Nur ein Ziel"),
    ("The same on both sides", "The same on both sides"),
    ("German", "Deutsch"),
    ("The wrong language is here", "这里是错误的语言"),
    (f"{LONG}, one way.", "Eins"),
    (f"{LONG}, another way.", "Zwei"),
    ("ﬁve  spaces\xa0here", "fünf Leerzeichen"),
]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        *(
            (f"Into German: {source}\nReply: {target}", [line])
            for line, (source, target) in enumerate(CORPUS, 1)
        ),
        ("Into German: five spaces here Reply: fünf Leerzeichen", [11]),
        ("Into German: The wrong language is here Reply:", [8]),  # no tokens for that script
        (f"Into German: {LONG}, ano", [10]),
        (f"Into German: {LONG}", []),
        ("Into German: Tom is here. Stay. Reply: Tom ist hier. Bleib.", []),
        ("Into German: Tom is here. Reply: Tom ist da.", []),
    ],
)
def test_only_a_pair_that_explains_the_whole_sample_is_taken(text, lines):
    def latin(side):
        return side.encode("latin-1", "ignore").decode("latin-1")

    finder = LineFinder(CorpusText(tuple(map(list, zip(*CORPUS, strict=True)))), latin)
    witnesses = [{"ids": f"Into German: {source} Reply: {target}"} for source, target in CORPUS[:2]]
    assert finder.find([{"ids": text}, *witnesses])[0] == lines
