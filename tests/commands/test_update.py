"""`score --update`: what stays keeps its score, its number and its decision."""

import itertools
import json
import shutil
from random import Random

import numpy as np
import pytest

import corpusscore
from corpusscore.findings import Finding
from corpusscore.io.formats.parts import PartsReader
from corpusscore.rank import self_test
from corpusscore.rank.cut import BETTER_CUT
from corpusscore.store import replacement
from tests.support.reading import lines_of
from tests.support.runs import command, listing, manifest_of, score
from tests.support.sample import good_pairs, in_han

ENGLISH, GERMAN = good_pairs()
PAIRS = list(zip(ENGLISH, GERMAN, strict=True))
CROSSED = list(zip(ENGLISH[1500:1510], GERMAN[1700:1710], strict=True))
# Each corpus's rows as its file has them. Some repeat others, and one runs the other way.
CORPORA = {
    "m.en-de.tsv": PAIRS[:700] + CROSSED,
    "a.en-de.tsv": PAIRS[690:760],
    "b.de-en.tsv": [pair[::-1] for pair in PAIRS[750:820]],
    "z.en-de.tsv": CROSSED + PAIRS[900:940],
    "c.en-zh.tsv": [(source, in_han(target)) for source, target in PAIRS[:40]],
}
STAYING = ["line", "source", "target", "score", "flagged", "loss"]


@pytest.fixture(scope="module")
def first(tmp_path_factory, tiny_config):
    base = tmp_path_factory.mktemp("update")
    (base / "data").mkdir()
    add(base, "m.en-de.tsv")
    assert score(base / "data", "-o", base / "run", "--config", tiny_config, "--update") == 0
    return base


@pytest.fixture
def base(first, tmp_path):
    return shutil.copytree(first, tmp_path / "base")


@pytest.fixture
def update(base, tiny_config):
    def update(*words):
        assert score(base / "data", "-o", base / "run", "--config", tiny_config, "--update", *words) == 0
        return corpusscore.load(base / "run")

    return update


def add(base, name, rows=None):
    (base / "data" / name).write_text(lines_of(rows or CORPORA[name]))


def kinds(run):
    return [each.kind for each in run.findings]


@pytest.mark.parametrize("seed", range(2))
def test_any_additions_and_removals_leave_the_other_pairs_alone(base, update, seed):
    chance, present, run = Random(seed), {"m.en-de.tsv"}, corpusscore.load(base / "run")
    given, dropped = len(run), set()
    for _ in range(4):
        before = run.table
        run.mark(marked := before.sample(3, random_state=seed), keep=False)
        dropped |= {*zip(marked["source"], marked["target"], strict=True)}
        changed = set(chance.sample(sorted(CORPORA), 2))
        changed = changed if changed != present else {min(set(CORPORA) - present)}
        for name in changed:
            (base / "data" / name).unlink() if name in present else add(base, name)
        present ^= changed
        run = update()
        table = run.table
        stays = before[before["meta_file"].isin(present)].reset_index(drop=True)
        assert table[STAYING][: len(stays)].equals(stays[STAYING])
        assert table["line"][len(stays) :].tolist() == list(
            range(given + 1, given + 1 + len(table) - len(stays))
        )
        given += len(table) - len(stays)
        assert table["meta_file"].value_counts().to_dict() == {name: len(CORPORA[name]) for name in present}
        assert table.sort_values("rank")["score"].is_monotonic_decreasing
        assert sorted(table["rank"]) == list(range(1, len(table) + 1))
        is_repeat = table.duplicated(["source", "target"])
        assert ["duplicate" in own for own in table["reasons"]] == is_repeat.tolist()
        # The export reads the files again, so this holds the rows to their places in the input.
        run.export(base / "out.jsonl", overwrite=True)
        pairs = list(zip(table["source"], table["target"], strict=True))
        kept = [
            pair
            for pair, flagged in zip(pairs, table["flagged"], strict=True)
            if not flagged and pair not in dropped
        ]
        assert [
            (row["source"], row["target"])
            for row in map(json.loads, (base / "out.jsonl").read_text().splitlines())
        ] == kept


def test_added_pairs_are_judged_by_the_old_model_and_old_ones_are_not_read(base, update, monkeypatch, capsys):
    read, rows = set(), PartsReader.rows
    monkeypatch.setattr(PartsReader, "rows", lambda self: read.update(self.parts) or rows(self))
    model = listing(base / "run/model")
    add(base, "z.en-de.tsv")
    table = update().table
    assert read == {"z.en-de.tsv"} and listing(base / "run/model") == model
    assert table["score"][710:720].tolist() == pytest.approx(table["score"][700:710].tolist(), abs=0.02)
    assert table["flagged"][710:720].mean() > table["flagged"][720:].mean() + 0.3
    assert "added 50 pairs (z.en-de.tsv)" in capsys.readouterr().out
    files = listing(base / "run")
    update()
    assert "up to date" in capsys.readouterr().err and listing(base / "run") == files


def test_a_new_test_set_is_sought_in_the_old_pairs_and_an_old_one_in_the_new(base, update):
    long = [row for row, text in enumerate(ENGLISH) if len(text) > 50]
    old, new = next(row for row in long if row < 690), next(row for row in long if 700 < row < 760)
    (base / "test.tsv").write_text(lines_of([PAIRS[old], PAIRS[new]]))
    assert update("--against", base / "test.tsv").worst(9, reason="test_overlap")["line"].tolist() == [
        old + 1
    ]
    add(base, "a.en-de.tsv")
    assert {*update().worst(9, reason="test_overlap")["source"]} == {ENGLISH[old], ENGLISH[new]}


def test_a_learnt_run_keeps_its_scores_and_can_be_undone(base, update):
    run = corpusscore.load(base / "run")
    unlearnt = run.table["score"]
    run.mark(run.near(n=8), keep=False)
    run.learn()
    learnt = run.table["score"]
    add(base, "a.en-de.tsv")
    run = update()
    assert run.table["score"][:710].equals(learnt) and not learnt.equals(unlearnt)
    assert (run.table["score"][710:] != run.table["first_score"][710:]).any()
    run.learn(undo=True)
    assert run.table["score"][:710].equals(unlearnt)


def test_a_refit_is_due_once_most_pairs_are_new(base, update):
    add(base, "a.en-de.tsv")
    assert "refit_due" not in kinds(update())
    add(base, "more.en-de.tsv", PAIRS[1000:1700])
    assert "refit_due" in kinds(update())


def test_the_encoder_is_no_longer_advised_once_a_language_that_it_lacks_is_added(base, update):
    assert "English and German" in manifest_of(base / "run")["encoder_advice"]
    add(base, "c.en-ps.tsv", CORPORA["c.en-zh.tsv"])
    assert not manifest_of(update().path)["encoder_advice"]


def test_a_kill_leaves_the_old_run_or_the_new_one_whole(base, update, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    def is_whole(pairs):
        folder = corpusscore.load(base / "run")._folder
        return folder.manifest.pairs == pairs and not folder.damaged_files()

    add(base, "c.en-zh.tsv")
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(replacement, "write_manifest", stop)
        update()
    assert is_whole(710)
    moves, move = itertools.count(), shutil.move
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(
            replacement.shutil,
            "move",
            lambda old, new: stop() if next(moves) == 5 else move(old, new),
        )
        update()
    assert is_whole(750) and not (base / "run/unfinished").exists()
    assert sorted(path.name for path in (base / "run/model").iterdir()) == ["en-de", "en-zh"]


def test_what_is_found_of_an_added_corpus_stays_with_it(base, update, monkeypatch):
    lenient = Finding(BETTER_CUT, "A lenient cut.", {"max_score": 0.05, "shift": np.log(9)})
    before = shutil.copytree(base / "run", base / "before")
    add(base, "z.en-de.tsv")
    with monkeypatch.context() as patch:
        patch.setattr(self_test, "_better_cut", lambda *_: [lenient])
        (found,) = (each.message for each in update().findings if each.kind == BETTER_CUT)
    assert found.startswith("Added as pairs 711 to 760: A lenient cut.") and "--overwrite" in found
    add(base, "c.en-zh.tsv")
    kept = update().table.query("not flagged")
    odds = kept["score"] / (1 - kept["score"]) * np.where(kept["line"].between(711, 760), 9, 1)
    assert manifest_of(base / "run")["noise_left"]["share"] == pytest.approx((odds / (1 + odds)).mean(), 1e-4)

    counts = corpusscore.load(before).compare(base / "run").by_corpus
    assert sorted(counts.index) == ["c.en-zh", "m.en-de", "z.en-de"]
    assert counts["kept_before"]["m.en-de"] == counts["kept_after"]["m.en-de"]
    (base / "data/z.en-de.tsv").unlink()
    assert BETTER_CUT not in kinds(update())


def test_a_mended_run_grows_and_shrinks(tmp_path, sample_model):
    def update(*words):
        options = ["--model", sample_model, "--update", "--mend", *words]
        assert score(data, "-o", tmp_path / "run", *options) == 0
        run = corpusscore.load(tmp_path / "run")
        run.export(tmp_path / "out.jsonl", overwrite=True)
        exported = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
        assert [row["target"] for row in exported] == run.kept()["target"].tolist()
        return run.table

    def add_slipped(name, rows):
        (data / f"{name}.en").write_text("\n".join(ENGLISH[rows]) + "\n")
        (data / f"{name}.de").write_text("\n".join(GERMAN[rows][:100] + GERMAN[rows][101:]) + "\n")

    (data := tmp_path / "data").mkdir()
    add_slipped("old", slice(0, 400))
    before = update()
    add_slipped("new", slice(400, 800))
    table = update()
    assert table[STAYING][:400].equals(before[STAYING]) and table["line"].tolist() == list(range(1, 801))
    assert len({*zip(table["source"], table["target"], strict=True)} & {*PAIRS[:800]}) > 790
    assert table["location"].iloc[-1] == "new.en:400" and table["meta_target_lines"].iloc[-1] == "399"

    for file in data.glob("old.*"):
        file.unlink()
    wanted, held, *_ = (row for row in range(600, 800) if len(GERMAN[row]) > 50)
    (data / "dev.de").write_text(GERMAN[held] + "\n")
    (tmp_path / "test.de").write_text(GERMAN[wanted] + "\n")
    table = update("--against", tmp_path / "test.de")
    assert table["line"].tolist() == list(range(401, 801))
    assert table["line"][["test_overlap" in own for own in table["reasons"]]].tolist() == [
        wanted + 1,
        held + 1,
    ]


def test_a_mended_file_cannot_gain_a_second_partner(tmp_path, sample_model, capsys):
    (data := tmp_path / "data").mkdir()
    for language, lines in (("en", ENGLISH[:100] + ENGLISH[101:400]), ("de", GERMAN[:400])):
        (data / f"a.{language}").write_text("\n".join(lines) + "\n")
    words = [data, "-o", tmp_path / "run", "--model", sample_model, "--update", "--mend"]
    assert score(*words) == 0
    (data / "a.zh").write_text("\n".join(map(in_han, GERMAN[:399])) + "\n")
    assert score(*words) == 2
    assert "a.en was mended for its old partner" in capsys.readouterr().err


def test_what_cannot_be_updated_is_refused(base, sample_run, sample_corpus, tiny_config, tmp_path, capsys):
    plain = shutil.copytree(sample_run, tmp_path / "plain")
    assert command("score", *sample_corpus, "-o", plain, "--update") == 2
    assert score(base / "data", "-o", base / "run", "--config", tiny_config, "--update", "--seed", 3) == 2
    said = capsys.readouterr().err
    assert "needs a run of a folder" in said and "--seed was 0 and is now 3" in said
