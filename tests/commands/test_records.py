"""The commands on fine-tuning records."""

import io
import json

import pandas as pd
import pytest

import corpusscore
from corpusscore.commands.filter import PairScorer, filter_stream
from corpusscore.hardware import resolve_hardware
from corpusscore.io.corpus import open_corpus, reopen_corpus
from corpusscore.io.options import InputOptions
from corpusscore.store.decisions import COLUMNS, hash_text
from corpusscore.text.hashing import pair_hashes
from tests.support.checkpoints import shared_checkpoint
from tests.support.reading import lines_of
from tests.support.records import TEMPLATES, chat, chat_lines, json_lines, prompted, sound_pairs
from tests.support.runs import ON_THE_CPU, command, score, table_of

PAIRS = sound_pairs(120)
TURNED = [pair[::-1] for pair in PAIRS]
CHATTY = 7  # the row of a reply with a preamble


@pytest.fixture
def records(tmp_path):
    """Both directions, one reply with chatter, and at the end a chat that ends without a reply."""
    exchanges = prompted(PAIRS[:70]) + prompted(TURNED[70:], a="German", b="English")
    exchanges[CHATTY] = exchanges[CHATTY][0], "Sure! Here is the translation: " + exchanges[CHATTY][1]
    path = tmp_path / "chat.jsonl"
    path.write_text(chat_lines([*exchanges, (*exchanges[0], "Thanks!")]))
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
        table.reasons[CHATTY][0] == "chatter" and table.status[120] == "unjudged" and table.flagged.sum() < 10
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


T5 = "translate English to German: {}"


@pytest.fixture
def prefixed(tmp_path):
    path = tmp_path / "prefixed.jsonl"
    rows = [{"input": T5.format(source), "output": target} for source, target in PAIRS[:30]]
    path.write_text(json_lines(rows))
    return path, [row["input"] for row in rows], [row["output"] for row in rows]


def losses_of(model, sources, targets, **options):
    scorer = corpusscore.Scorer(model, device="cpu", precision="fp32", **options)
    return pytest.approx(list(scorer.score(sources, targets).loss), abs=1e-4)


def test_t5_gets_its_prefix_once_whether_the_lines_or_the_option_have_it(prefixed, tmp_path_factory, capsys):
    (path, prompts, targets), model = prefixed, shared_checkpoint(tmp_path_factory, "t5")
    path.with_suffix(".tsv").write_text(lines_of(zip(prompts, targets, strict=True)))
    expected = losses_of(model, prompts, targets, source_prefix="")
    for options in ((), ("--source-prefix", ""), ("--source-prefix", T5.format(""))):
        for each in (path, path.with_suffix(".tsv")):
            assert command("loss", each, "--model", model, *ON_THE_CPU, *options) == 0
            assert list(map(float, capsys.readouterr().out.split())) == expected


@pytest.mark.parametrize(
    ("family", "template", "is_read"),
    [
        ("t5", T5, True),
        ("t5", 'Translate "{}" into German.', True),
        ("marian_tagged", ">>de<< {}", True),
        ("marian", T5, False),
        ("marian", "<bt> {}", True),
    ],
)
def test_a_run_judges_the_sentence_and_the_model_reads_what_it_was_trained_on(
    family, template, is_read, tmp_path, tmp_path_factory
):
    model, (sources, targets) = shared_checkpoint(tmp_path_factory, family), zip(*PAIRS[:40], strict=True)
    lines = list(map(template.format, sources))
    run = corpusscore.score(lines, targets, model=model, device="cpu", precision="fp32", out=tmp_path / "run")
    assert list(run.table.source) == list(sources) and not run.table.flagged.any()
    assert list(run.table.loss) == losses_of(model, lines if is_read else sources, targets, source_prefix="")
    assert list(run.kept().source) == lines
    assert command("diagnose", run.path, "--line", 3, *ON_THE_CPU) == 0
    assert pd.read_parquet(run.path / "diagnosis.parquet").loss[0] == pytest.approx(
        run.table.loss[2], abs=1e-3
    )


def test_each_direction_gets_its_own_prefix(tmp_path, tmp_path_factory):
    model = shared_checkpoint(tmp_path_factory, "t5")
    exchanges = prompted(PAIRS[:30], ["{a} to {b}: {s}"]) + prompted(
        TURNED[30:60], ["{a} to {b}: {s}"], "German", "English"
    )
    (tmp_path / "a.tsv").write_text(lines_of(exchanges))
    assert score(tmp_path / "a.tsv", "-o", tmp_path / "run", "--model", model) == 0
    expected = losses_of(model, *zip(*exchanges, strict=True), source_prefix="")
    assert table_of(tmp_path / "run")["loss"].to_pylist() == expected
    assert command("export", tmp_path / "run", tmp_path / "b.tsv") == 0
    assert (tmp_path / "b.tsv").read_bytes() == (tmp_path / "a.tsv").read_bytes()
    assert command("export", tmp_path / "run", tmp_path / "c.src", tmp_path / "c.tgt") == 0
    assert command("check", tmp_path / "c.src", tmp_path / "c.tgt", "--to", tmp_path / "d.tsv") == 0
    assert (tmp_path / "d.tsv").read_bytes() == (tmp_path / "a.tsv").read_bytes()


@pytest.mark.parametrize("name", ["a.tsv", "a.jsonl"])
def test_a_decision_on_a_pair_as_it_is_written_holds(name, sample_model, tmp_path):
    written = [(T5.format(source), f"<think>Hm.</think>{target}") for source, target in PAIRS[:30]]
    (tmp_path / name).write_text((lines_of if name == "a.tsv" else chat_lines)(written))
    assert score(tmp_path / name, "-o", tmp_path / "run", "--model", sample_model) == 0
    hashes = pair_hashes([written[2][0], PAIRS[4][0]], [written[2][1], written[4][1]]).tolist()
    rows = [COLUMNS, *(("drop", hash_text(pair), "", "", "") for pair in hashes)]
    (tmp_path / "run" / "decisions.tsv").write_text(lines_of(rows))
    assert list(corpusscore.load(tmp_path / "run").dropped().line) == [3, 5]


def test_negative_examples_stay_in_their_own_format_and_in_no_other(sample_model, tmp_path, capsys):
    """A positive that is misaligned goes, and so does a negative with a test sentence."""
    prompts, replies = zip(*prompted(PAIRS[:60], TEMPLATES[:1]), strict=True)
    rows = [
        {"prompt": prompt, "completion": reply, "label": True}
        for prompt, reply in zip(prompts, replies, strict=True)
    ]
    rows[0]["completion"] = prompts[0].partition(": ")[2]
    rows += [
        {"prompt": prompt, "completion": PAIRS[-at][1], "label": False}
        for at, prompt in enumerate(prompts[:20], 1)
    ]
    (path := tmp_path / "kto.jsonl").write_text(json_lines(rows))
    (tmp_path / "test.de").write_text(PAIRS[-1][1] + "\n")
    assert (
        score(path, "-o", tmp_path / "run", "--model", sample_model, "--against", tmp_path / "test.de") == 0
    )
    assert "20 records of" in capsys.readouterr().out
    expected = json_lines(rows[1:60] + rows[61:])
    assert command("export", tmp_path / "run", tmp_path / "a.jsonl", "--max-score", 0.49) == 0
    assert command("check", path, "--against", tmp_path / "test.de", "--to", tmp_path / "b.jsonl") == 0
    assert (tmp_path / "a.jsonl").read_text() == (tmp_path / "b.jsonl").read_text() == expected
    run = corpusscore.load(tmp_path / "run")
    assert run.kept(best=50).line.max() <= 60 and run.table.score[61:].max() < 0.01
    assert list(run.kept(unique="source").line[:59]) == list(range(2, 61))
    assert command("export", tmp_path / "run", tmp_path / "a.tsv") == 0
    assert (tmp_path / "a.tsv").read_text() == lines_of(PAIRS[1:60])
    assert command("loss", path, "--model", sample_model, *ON_THE_CPU) == 0
    assert "nan" not in capsys.readouterr().out.split()


def test_a_run_of_format_1_still_reads_its_prompts_whole(prefixed, tmp_path):
    path, prompts, _ = prefixed
    description = open_corpus([path], InputOptions(), tmp_path).describe()
    assert next(reopen_corpus(description, tmp_path).rows()).sources[0] == PAIRS[0][0]
    description["resolved"] = None
    assert next(reopen_corpus(description, tmp_path).rows()).sources == prompts
