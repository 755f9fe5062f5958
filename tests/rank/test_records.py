"""Paragraphs, documents and chats, from the input to the table."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import corpusscore
from corpusscore.align.pieces import Pieces
from corpusscore.io.chunk import EXCHANGE_BREAK
from corpusscore.rank.folding import fold_verdicts
from corpusscore.rank.verdicts import Verdicts
from corpusscore.text.words import split_words
from tests.support.checkpoints import shared_checkpoint
from tests.support.records import chat, json_lines, sound_pairs

PAIRS = [pair for pair in sound_pairs(2000) if len(pair[0].split()) >= 8 and '"' not in pair[0]]
OPTIONS = {"device": "cpu", "precision": "fp32", "progress": False}
OTHER = PAIRS[-1]


def joined(pairs):
    return tuple(" ".join(filter(None, side)) for side in zip(*pairs, strict=True))


def score(records, **options):
    return corpusscore.score(*map(list, zip(*records, strict=True)), **OPTIONS, **options)


def at_fault(row):
    spans = [(each, side) for each in row.pieces if each["at_fault"] for side in ("source", "target")]
    return tuple(row[side][each[f"{side}_start"] : each[f"{side}_end"]] for each, side in spans)


FAULTY = {
    "omission": (OTHER[0], ""),
    "untranslated": (OTHER[0], OTHER[0]),
}
RECORDS = [
    joined(PAIRS[:120]),
    PAIRS[500],
    joined([FAULTY["omission"], *PAIRS[120:180]]),
    joined([*PAIRS[180:240], FAULTY["omission"]]),
    joined([FAULTY["untranslated"], *PAIRS[240:300]]),
    joined([*PAIRS[300:360], FAULTY["untranslated"]]),
    joined([("", OTHER[1]), PAIRS[3]]),
]


@pytest.fixture(scope="module")
def run(sample_model, tmp_path_factory):
    return score(RECORDS, model=sample_model, out=tmp_path_factory.mktemp("records") / "run")


def test_one_sentence_flags_a_document_wherever_it_lies_and_is_named(run):
    table = run.table
    assert list(table.flagged[:6]) == [False, False, True, True, True, True]
    assert table.pieces[1] is None and len(table.pieces[0]) == 120 and not at_fault(table.iloc[0])
    for row, reason in zip(range(2, 6), np.repeat(list(FAULTY), 2), strict=True):
        assert (table.reasons[row][0], at_fault(table.iloc[row])) == (reason, FAULTY[reason])


def test_a_short_pair_keeps_its_own_score_and_shows_its_spare_sentence(run, sample_model, monkeypatch):
    assert at_fault(run.table.iloc[6]) == ("", OTHER[1])
    monkeypatch.setattr("corpusscore.rank.records.UNEVEN_SPREADS", np.inf)
    whole = score(RECORDS[6:], model=sample_model).table
    assert "pieces" not in whole and whole.score[0] == pytest.approx(run.table.score[6], abs=1e-4)


def test_the_loss_and_the_shading_cover_all_of_a_record(run, sample_model):
    alone, row = score(PAIRS[:120], model=sample_model).table, run.table.iloc[0]
    assert (row.source_tokens, row.target_tokens) == (alone.source_tokens.sum(), alone.target_tokens.sum())
    assert row.loss_sum == pytest.approx(alone.loss_sum.sum(), rel=1e-4)
    tokens = pq.read_table(run.path / "tokens.parquet").to_pylist()
    assert sum(tokens[0]["target_losses"]) == pytest.approx(row.loss_sum, rel=1e-4)
    assert tokens[0]["target_ends"][-1] == len(row.target)
    omitted = len(split_words([OTHER[0]]).keys)
    assert len(tokens[3]["source_words"]) == len(split_words([RECORDS[3][0]]).keys)
    assert np.mean(tokens[3]["source_words"][-omitted:]) > 0.5 > np.mean(tokens[3]["source_words"][:-omitted])


def test_odds_do_not_grow_with_the_pieces():
    rows = np.repeat([0, 1], [3, 300])
    pieces = Pieces(rows, rows * 0, np.tile([0, 9], (303, 2, 1)), np.zeros(303))
    verdicts, _ = fold_verdicts(pieces, Verdicts(np.full(303, -1.0), [[]] * 303), np.zeros(2, np.uint32))
    assert verdicts.evidence[0] == pytest.approx(verdicts.evidence[1]) and not verdicts.flagged.any()


def test_a_few_documents_are_no_small_corpus(tiny_config):
    run = score([joined(PAIRS[at : at + 100]) for at in range(0, 700, 100)], config=tiny_config)
    assert "too_small" not in [each.kind for each in run.findings] and not run.table.flagged.any()


def test_check_and_score_refuse_the_same_records_and_name_the_option(sample_model):
    records = [joined(PAIRS[:100]), joined(PAIRS[100:110])]
    sides = [list(side) for side in zip(*records, strict=True)]
    assert not corpusscore.check(*sides, progress=False).lines("too_long")
    assert corpusscore.check(*sides, max_length=200, progress=False).lines("too_long") == [1]
    run = score(records, model=sample_model, max_length=200)
    assert list(run.table.status) == ["too_long", "scored"]
    assert any("--max-length" in each.message for each in run.findings)


def test_a_checkpoint_gives_the_loss_of_a_whole_record_that_fits(tmp_path_factory):
    model, records = (
        shared_checkpoint(tmp_path_factory, "marian"),
        [joined(PAIRS[:3]), joined(PAIRS[3:60]), *PAIRS[60:65]],
    )
    whole = corpusscore.Scorer(model, **OPTIONS).score(*zip(*records, strict=True))
    table = score(records, model=model).table
    assert list(whole.status[:2]) == ["scored", "too_long"] and list(table.status[:2]) == ["scored"] * 2
    assert table.pieces[0] is not None and table.loss[0] == pytest.approx(whole.loss[0], abs=1e-4)
    limited = score(records, model=model, max_length=int(whole.target_tokens[1]) - 1).table
    assert list(limited.status[:2]) == ["scored", "too_long"]


def test_a_chat_is_judged_and_known_by_all_its_exchanges_in_either_direction(sample_model, tmp_path):
    def record(pairs, language):
        return chat(
            *(text for source, target in pairs for text in (f"Translate into {language}: {source}", target))
        )

    chats = [[PAIRS[0], PAIRS[at], PAIRS[at + 40]] for at in range(1, 40)]
    chats[4][1] = chats[4][1][0], f"Sure! Here is the translation: {chats[4][1][1]}"
    chats[30][2] = chats[30][2][0], chats[30][2][0]
    turned = [[pair[::-1] for pair in each] for each in chats[25:]]
    records = [
        *(record(each, "German") for each in chats[:25]),
        *(record(each, "English") for each in turned),
    ]
    (tmp_path / "a.jsonl").write_text(json_lines(records))
    run = corpusscore.score(tmp_path / "a.jsonl", model=sample_model, **OPTIONS)
    table = run.table
    assert list(table.line[table.flagged]) == [5, 31]
    assert (at_fault(table.iloc[4]), at_fault(table.iloc[30])) == (chats[4][1], chats[30][2])
    assert table.source[26] == EXCHANGE_BREAK.join(source for source, _ in turned[1])
    last = table.pieces[26][-1]
    assert table.source[26][last["source_start"] : last["source_end"]] == turned[1][-1][0]
    run.export(tmp_path / "b.jsonl", unique="source")
    assert len((tmp_path / "b.jsonl").read_text().splitlines()) == 37
