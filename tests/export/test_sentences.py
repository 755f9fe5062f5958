"""`export --sentences` writes the good pieces, whatever became of their records, and no other."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusscore
from tests.support.made_runs import Pair, make_run

GOOD, BAD = 0.1, 0.9
# Each record's reasons, and its pieces: source, target and score. The last was judged whole.
RECORDS = [
    ((), [("One cat.", "Eine Katze.", 0.3), ("Two dogs.", "Zwei Hunde.", GOOD)]),
    (("omission",), [("NEWS", "", BAD), ("It rains.", "Es regnet.", 0.01), ("Go.", "Nein.", BAD)]),
    (("test_overlap",), [("A test.", "Ein Test.", GOOD), ("More.", "Mehr.", GOOD)]),
    (("misaligned",), [("Red.", "Rot.", GOOD), ("Up.", "Kuh.", BAD), ("Sea.", "Tür.", BAD)]),
    (("untranslated",), [("Hi.", "", BAD), ("Let it be so.", "Lass it be so.", GOOD)]),
    ((), [("Two dogs.", "Zwei Hunde.", 0.2)]),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs, column = [], []
    for reasons, pieces in RECORDS:
        sides = {"source": "", "target": ""}
        column.append([])
        for *texts, score in pieces:
            own = ["omission" if "" in texts else "misaligned"] * (score == BAD)
            column[-1].append({"score": score, "at_fault": False, "reasons": own})
            for side, text in zip(sides, texts, strict=True):
                column[-1][-1] |= {f"{side}_start": len(sides[side]), f"{side}_end": len(sides[side] + text)}
                sides[side] += f"{text} "
        pairs.append(Pair(*map(str.rstrip, sides.values()), BAD if reasons else 0.2, reasons))
    path = make_run(tmp_path, pairs).table_path
    table = pq.read_table(path).append_column("pieces", pa.array([*column[:-1], None]))
    pq.write_table(table, path, row_group_size=2)
    return corpusscore.load("run")


def sources(run, **options):
    run.export("out.jsonl", sentences=True, overwrite=True, **options)
    return [json.loads(line)["source"] for line in Path("out.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, ["One cat.", "Two dogs.", "It rains.", "Two dogs."]),
        ({"word_budget": 1000}, ["One cat.", "Two dogs.", "It rains.", "Two dogs."]),
        ({"unique": "pair"}, ["One cat.", "Two dogs.", "It rains."]),
        ({"max_score": 0.15}, ["Two dogs.", "It rains."]),
        ({"best": 1}, ["It rains."]),
        ({"drop_lines": [1], "keep_lines": [2, 3], "keep": "omission"}, ["It rains.", "Two dogs."]),
    ],
)
def test_the_options_choose_among_good_pieces(run, options, kept):
    assert sources(run, **options) == kept


def test_decisions_rejects_weights_and_the_card_follow_the_pieces(run, tmp_path):
    run.mark(1, keep=False)
    assert sources(run, rejects="rejects.jsonl", weights="weights", card="card.md") == [
        "It rains.",
        "Two dogs.",
    ]
    rejects = map(json.loads, (tmp_path / "rejects.jsonl").read_text().splitlines())
    assert [(row["line"], row["source"], row["dropped_by"]) for row in rejects][1:6] == [
        (1, "Two dogs.", "decision"),
        (2, "NEWS", "cut"),
        (2, "Go.", "cut"),
        (3, "A test.", "reason"),
        (3, "More.", "reason"),
    ]
    assert (tmp_path / "weights").read_text().split() == ["0.9900", "0.8000"]
    card = (tmp_path / "card.md").read_text()
    assert "2 of 13 pairs" in card and "--sentences" in card
