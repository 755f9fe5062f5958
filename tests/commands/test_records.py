"""The commands on fine-tuning records."""

import io
import json

import pandas as pd
import pytest

import corpusscore
from corpusscore.commands.filter import PairScorer, filter_stream
from corpusscore.corpus.corpus import open_corpus, reopen_corpus
from corpusscore.corpus.options import InputOptions
from corpusscore.hardware import resolve_hardware
from tests.support.checkpoints import shared_checkpoint
from tests.support.records import chat, chat_lines, json_lines, prompted, sound_pairs
from tests.support.runs import ON_THE_CPU, command, score, table_of

PAIRS = sound_pairs(120)
TURNED = [pair[::-1] for pair in PAIRS]
CHATTY = 7  # the row of a reply with a preamble


@pytest.fixture
def records(tmp_path):
    """Both directions, one reply with chatter, and at the end a record of many turns."""
    exchanges = prompted(PAIRS[:70]) + prompted(TURNED[70:], a="German", b="English")
    exchanges[CHATTY] = exchanges[CHATTY][0], "Sure! Here is the translation: " + exchanges[CHATTY][1]
    path = tmp_path / "chat.jsonl"
    path.write_text(chat_lines([*exchanges, (*exchanges[0], "Thanks!", "You are welcome.")]))
    return path


def test_check_compares_the_sentences_with_a_test_set_that_may_be_records_too(records, tmp_path):
    (tmp_path / "test.en").write_text(PAIRS[3][0] + "\n")
    (tmp_path / "test.jsonl").write_text(chat_lines(prompted([(PAIRS[5][0], "…")], ["Translate: {s}"])))
    result = corpusscore.check(
        records, against=[tmp_path / "test.en", tmp_path / "test.jsonl"], progress=False
    )
    assert result.lines("test_overlap") == [4, 6]
    assert (result.lines("chatter"), result.lines("unjudged")) == ([CHATTY + 1], [121])


def test_score_export_and_filter_agree_and_keep_the_bytes(records, sample_model, tmp_path):
    run, lines = tmp_path / "run", records.read_bytes().splitlines(keepends=True)
    assert score(records, "-o", run, "--model", sample_model) == 0
    table = table_of(run).to_pandas()
    assert list(table.source[:120]) == [source for source, _ in PAIRS[:70] + TURNED[70:]]
    assert list(table.source_lang[:120]) == ["en"] * 70 + ["de"] * 50
    assert (
        table.reasons[CHATTY][0] == "chatter"
        and table.status[120] == "unjudged"
        and table.flagged.sum() < 10
    )

    kept = b"".join(line for line, flagged in zip(lines, table.flagged, strict=True) if not flagged)
    assert command("export", run, tmp_path / "kept.jsonl") == 0
    assert (tmp_path / "kept.jsonl").read_bytes() == kept

    passed = io.BytesIO()
    scorer = PairScorer(sample_model, resolve_hardware("cpu", "fp32", 1, None))
    filter_stream(scorer, io.BytesIO(b"".join(lines)), passed, InputOptions(), None)
    assert passed.getvalue() == kept

    assert command("export", run, tmp_path / "anew.jsonl", "--prompt", "To {target_lang}: {source}") == 0
    anew = pd.read_json(tmp_path / "anew.jsonl", lines=True).messages
    rows = table[~table.flagged & (table.status == "scored")]
    names = rows.target_lang.map({"en": "English", "de": "German"})
    assert [turns[0]["content"] for turns in anew] == list("To " + names + ": " + rows.source)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_fix_mends_the_sentence_and_leaves_the_wording(tmp_path, suffix):
    def content(pair):
        exchanges = prompted([*PAIRS[:30], pair])
        if suffix == "csv":
            return pd.DataFrame(exchanges, columns=["prompt", "completion"]).to_csv(index=False)
        return json_lines(chat(*exchange, system="Be exact.") for exchange in exchanges)

    (tmp_path / f"a.{suffix}").write_text(content(("The caf&eacute; is closed.", "Das Caf&eacute; ist zu.")))
    assert command("check", tmp_path / f"a.{suffix}", "--fix", "--to", tmp_path / f"b.{suffix}") == 0
    assert (tmp_path / f"b.{suffix}").read_text() == content(("The café is closed.", "Das Café ist zu."))


def test_check_lists_the_templates_as_json(records, capsys):
    assert command("check", records, "--json") == 0
    findings = {each["kind"]: each for each in json.loads(capsys.readouterr().out)["findings"]}
    assert {"template": "{language}: {source}\n{language}:", "records": 24} in findings["prompt_templates"][
        "templates"
    ]
    assert findings["many_turns"]["lines"] == [121]


@pytest.fixture
def prefixed(tmp_path):
    path = tmp_path / "prefixed.jsonl"
    rows = [
        {"input": f"translate English to German: {source}", "output": target} for source, target in PAIRS[:30]
    ]
    path.write_text(json_lines(rows))
    return path, [row["input"] for row in rows], [row["output"] for row in rows]


def test_t5_gets_its_prefix_once_whether_the_records_or_the_option_have_it(
    prefixed, tmp_path_factory, capsys
):
    (path, prompts, targets), model = prefixed, shared_checkpoint(tmp_path_factory, "t5")
    expected = (
        corpusscore.Scorer(model, source_prefix="", device="cpu", precision="fp32")
        .score(prompts, targets)
        .loss
    )
    for options in ((), ("--source-prefix", ""), ("--source-prefix", "translate English to German: ")):
        assert command("loss", path, "--model", model, *ON_THE_CPU, *options) == 0
        assert list(map(float, capsys.readouterr().out.split())) == pytest.approx(list(expected), abs=1e-4)


def test_a_run_of_format_1_still_reads_its_prompts_whole(prefixed, tmp_path):
    path, prompts, _ = prefixed
    description = open_corpus([path], InputOptions(), tmp_path).describe()
    assert next(reopen_corpus(description, tmp_path).rows()).sources[0] == PAIRS[0][0]
    del description["resolved"]
    assert next(reopen_corpus(description, tmp_path).rows()).sources == prompts
