import csv
import io
import json

import datasets
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusscore.io.chunk import EXCHANGE_BREAK
from corpusscore.io.corpus import reopen_corpus, stream_pairs
from corpusscore.io.options import InputOptions
from tests.support.reading import Desk, read_all
from tests.support.records import chat, chat_lines, json_lines, prompted, sound_pairs

PAIRS = sound_pairs(60)
EXCHANGES = prompted(PAIRS)


def turn(role, text):
    return {"role": role, "content": text}


SHAPES = {
    "messages": lambda prompt, reply: chat(prompt, reply, system="Be brief."),
    "parts": lambda *turns: chat(*([{"type": "text", "text": text}] for text in turns)),
    "sharegpt": lambda prompt, reply: {
        "id": "7",
        "conversations": [{"from": "human", "value": prompt}, {"from": "gpt", "value": reply}],
    },
    "gemini": lambda prompt, reply: {
        "contents": [
            {"role": "user", "parts": [{"text": prompt}]},
            {"role": "model", "parts": [{"text": reply}]},
        ]
    },
    "thought": lambda prompt, reply: {
        "contents": [
            {"role": "user", "parts": [{"text": prompt}]},
            {"role": "model", "parts": [{"text": "Let me see.", "thought": True}, {"text": reply}]},
        ]
    },
    "reasoning": lambda prompt, reply: chat(
        [{"type": "text", "text": prompt}],
        [{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": reply}],
    ),
    "completion": lambda prompt, reply: {"completion": reply, "prompt": prompt},
    "conversational": lambda prompt, reply: {
        "prompt": [turn("user", prompt)],
        "completion": [turn("assistant", reply)],
    },
    "preference": lambda prompt, reply: {"prompt": prompt, "chosen": reply, "rejected": reply[::-1]},
    "whole preference": lambda prompt, reply: {
        "chosen": chat(prompt, reply)["messages"],
        "rejected": chat(prompt, "No.")["messages"],
    },
    "instruction": lambda prompt, reply: {"instruction": prompt, "output": reply},
    "empty input": lambda prompt, reply: {"instruction": prompt, "input": "", "output": reply},
    "flan": lambda prompt, reply: {"inputs": prompt, "targets": reply, "source": "wmt"},
    "as a string": lambda *turns: {"messages": json.dumps(chat(*turns)["messages"])},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_sentences_in_any_container(desk, shape):
    records = [SHAPES[shape](*exchange) for exchange in EXCHANGES]
    pd.DataFrame(records).to_parquet(desk / "a.parquet")
    for found in (
        desk.read("a.jsonl", json_lines(records)),
        desk.read("a.json", json.dumps(records, indent=2)),
        desk.open(desk / "a.parquet"),
        desk.open(pd.DataFrame(records)),
        desk.open(datasets.Dataset.from_list(records)),
    ):
        assert (found.pairs, found.faults, found.languages) == (PAIRS, {}, ("en", "de"))


def test_turns_of_mixed_types_in_a_dataframe(desk):
    records = [SHAPES["parts" if at % 2 else "messages"](*each) for at, each in enumerate(EXCHANGES)]
    assert desk.open(pd.DataFrame(records)).pairs == PAIRS


def test_prompts_in_csv(desk):
    text = io.StringIO()
    csv.writer(text).writerows([("prompt", "completion"), *EXCHANGES])
    assert desk.read("a.csv", text.getvalue()).pairs == PAIRS


@pytest.mark.parametrize(
    "keys",
    [("instruction", "input"), ("input", "instruction"), ("instruction", "context"), ("instruction", "text")],
)
def test_an_instruction_beside_the_sentence(desk, keys):
    asks = ("Translate into German.", "Give the German for this English text.")
    records = [{keys[0]: asks[at % 2], keys[1]: pair[0], "output": pair[1]} for at, pair in enumerate(PAIRS)]
    found = desk.read("a.jsonl", json_lines(records))
    assert (found.pairs, found.faults, found.languages) == (PAIRS, {}, ("en", "de"))
    assert {each["template"] for each in found.corpus.findings[0].templates} == {
        f"{ask}\n{{source}}" for ask in asks
    }


def test_what_is_no_pair_is_named_and_moves_no_other(desk):
    odd = [
        chat(*EXCHANGES[0], "And in French?"),
        chat("What is the tallest mountain in the world?", "The tallest mountain is Mount Everest."),
        chat(EXCHANGES[1][0]),
        {"messages": [7, None]},
        {"id": 3},
    ]
    found = desk.read(
        "a.jsonl", chat_lines(EXCHANGES[:9]) + json_lines(odd) + "\n{\n" + chat_lines(EXCHANGES[9:])
    )
    assert found.pairs[:9] + found.pairs[16:] == PAIRS
    assert found.faults == {10: "unjudged", 11: "unjudged"} | dict.fromkeys([12, 13, 14, 16], "malformed")
    assert {each.kind: each.lines for each in found.corpus.findings[1:]} == {
        "many_turns": [10],
        "no_sentence": [11],
        "no_exchange": [12, 13, 14],
    }


@pytest.mark.parametrize("key", ["label", "kto_tag"])
@pytest.mark.parametrize("shape", ["messages", "completion", "conversational", "bare"])
def test_negative_examples_are_not_judged_and_the_user_is_told(desk, shape, key):
    rows = [{"prompt": source, "completion": target} for source, target in PAIRS]
    rows = rows if shape == "bare" else [SHAPES[shape](*each) for each in EXCHANGES]
    records = [{**row, key: at % 3 > 0} for at, row in enumerate(rows)]
    found = [desk.read("a.jsonl", json_lines(records)), desk.open(pd.DataFrame(records))]
    if shape in ("completion", "bare"):
        found.append(desk.read("a.csv", pd.DataFrame(records).to_csv(index=False)))
    for each in found:
        assert each.pairs == PAIRS and each.faults == dict.fromkeys(range(1, 61, 3), "unjudged")
        assert each.findings["negative"].startswith("20 records")


def test_a_label_beside_plain_pairs_may_mean_anything(desk):
    records = [{"source": source, "target": target, "label": False} for source, target in PAIRS]
    assert not desk.read("a.jsonl", json_lines(records)).faults


def joined(pairs):
    return tuple(map(EXCHANGE_BREAK.join, zip(*pairs, strict=True)))


def test_a_chat_is_all_its_translations_without_wording_or_small_talk(desk):
    records = [chat(*first, *second) for first, second in zip(EXCHANGES[::2], EXCHANGES[1::2], strict=True)]
    records[3] = chat(*EXCHANGES[6], "Thank you, that was a great help!", "You are welcome.", *EXCHANGES[7])
    found = desk.read("a.jsonl", json_lines(records))
    assert found.pairs == [joined(PAIRS[at : at + 2]) for at in range(0, len(PAIRS), 2)]
    assert (found.faults, found.languages) == ({}, ("en", "de"))


def test_a_chat_runs_in_the_direction_of_its_first_exchange_and_in_one_language_pair(desk):
    def turns(pair, language):
        return f"Translate into {language}: {pair[0]}", pair[1]

    records = [chat(*turns(pair, "German"), *turns(pair[::-1], "English")) for pair in PAIRS]
    records[1] = chat(
        *turns(PAIRS[1], "German"), *turns((PAIRS[1][0], "Le chien dort sur le lit."), "French")
    )
    found = desk.read("a.jsonl", json_lines(records))
    assert found.pairs[2:] == [joined([pair, pair]) for pair in PAIRS[2:]]
    assert found.faults == {2: "unjudged"}


def test_a_history_holds_earlier_exchanges(desk):
    records = [{"instruction": prompt, "output": reply, "history": []} for prompt, reply in EXCHANGES]
    records[4]["history"], records[5]["history"] = [EXCHANGES[0]], "none"
    records[6]["history"] = json.dumps([("Half a character: \ud83d", "Ein halbes Zeichen")])
    found = desk.read("a.jsonl", json_lines(records))
    assert (found.pairs[4], found.faults) == (joined([PAIRS[0], PAIRS[4]]), {6: "unjudged", 7: "unjudged"})


@pytest.mark.parametrize(
    "record",
    [
        lambda source, target: {"prompt": source, "completion": target},
        lambda source, target: {"input": source, "output": target},
        lambda source, target: {**chat("Say it.", "No."), "source": source, "target": target},
        lambda source, target: {
            "prompt": f"Translate: {source}",
            "completion": "",
            "en": source,
            "de": target,
        },
    ],
)
def test_plain_pairs_stay_plain(desk, record):
    found = desk.read("a.jsonl", json_lines(record(*pair) for pair in PAIRS))
    assert found.pairs == PAIRS and not found.findings and not found.corpus.reader.prompts


def test_a_column_that_is_named_as_the_source_holds_plain_pairs(desk):
    exchanges = EXCHANGES[:20] + PAIRS[20:]
    content = json_lines(SHAPES["completion"](*exchange) for exchange in exchanges)
    found = desk.read("a.jsonl", content, source_column="prompt")
    assert found.pairs == exchanges and not found.faults


def test_records_are_read_again_as_described_and_written_byte_for_byte(desk):
    lines = [json.dumps(chat(*each), indent=None, separators=(" ,", ":")) + "\r\n" for each in EXCHANGES]
    found = desk.read("a.jsonl", "".join(lines))
    again = read_all(reopen_corpus(json.loads(json.dumps(found.corpus.describe())), desk.spool))
    assert (again.pairs, again.languages) == (PAIRS, ("en", "de"))
    assert again.corpus.describe() == found.corpus.describe()
    again.export(desk / "b.jsonl", drop=[1])
    assert (desk / "b.jsonl").read_bytes() == "".join(lines[1:]).encode()


def test_a_stream_learns_a_template_that_comes_late(monkeypatch):
    blocks = [chat_lines(prompted(PAIRS, [each])).encode() for each in ("To German: {s}", "{s} =>")]
    monkeypatch.setattr("corpusscore.io.corpus.read_blocks", lambda *_: iter(blocks))
    read = list(stream_pairs(io.BytesIO(), InputOptions()))
    assert [list(zip(chunk.sources, chunk.targets, strict=True)) for chunk, _ in read] == [PAIRS, PAIRS]
    assert [b"".join(lines) for _, lines in read] == blocks and not any(chunk.faults for chunk, _ in read)


def test_a_stream_learns_a_direction_that_comes_late(monkeypatch):
    turned = [pair[::-1] for pair in PAIRS]
    blocks = [chat_lines(prompted(pairs, ["Translate: {s}"])).encode() for pairs in (PAIRS, turned)]
    monkeypatch.setattr("corpusscore.io.corpus.read_blocks", lambda *_: iter(blocks))
    read = stream_pairs(io.BytesIO(), InputOptions())
    assert [set(chunk.labels["source_lang"]) for chunk, _ in read] == [{"en"}, {"de"}]


def test_half_a_character_in_a_turn_is_undecodable(desk):
    records = [chat(*exchange) for exchange in EXCHANGES]
    records[2]["messages"][1]["content"] += "\ud83d"
    lines = "".join(json.dumps(record) + "\n" for record in records)
    for found in (desk.read("a.jsonl", lines), desk.open(pd.DataFrame(records))):
        assert found.faults == {3: "undecodable"} and found.pairs[3:] == PAIRS[3:]


PIECES = [
    "Translate",
    "German",
    ":",
    " ",
    "\n",
    '"',
    "“",
    "<b>",
    ". ",
    "。",
    "(",
    "-",
    "猫",
    "cat",
    "\ufdd0",
    "\ufdd1",
    "\r",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=12), TEXTS, TEXTS)
@settings(max_examples=60, deadline=None)
def test_any_records_give_a_pair_each_that_lies_within_them(tmp_path_factory, pairs, before, after):
    exchanges = [(before + source + after, target) for source, target in pairs]
    found = Desk(tmp_path_factory.mktemp("any")).read("a.jsonl", chat_lines(exchanges))
    for (source, target), (prompt, reply) in zip(found.pairs, exchanges, strict=True):
        assert source in prompt and target in reply
