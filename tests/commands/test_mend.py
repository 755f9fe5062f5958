"""`score --mend`: every line stays, the table says where it stood, and exports have the mended text."""

import csv
import io
import json
import zipfile

import pandas as pd
import pytest

import corpusscore
from corpusscore.commands import score as score_steps
from tests.support.shifted import read_lines, rotated, sound_sides, write_sides

PAIRS = 300
SOURCES, TARGETS = sound_sides(PAIRS)
BROKEN = next(row for row in range(20, 90) if "ü" in TARGETS[row])


@pytest.fixture
def scored(tmp_path, monkeypatch, sample_model):
    monkeypatch.chdir(tmp_path)
    options = {"model": sample_model, "device": "cpu", "workers": 1, "progress": False}
    return lambda *inputs, out="run", mend=True, **more: corpusscore.score(
        *inputs, out=out, mend=mend, **options, **more
    )


def damaged_targets():
    targets = rotated(TARGETS, 101, 200, 1)
    targets[BROKEN] = targets[BROKEN].encode().decode("cp1252")
    return targets


def test_unequal_files_lose_no_line_and_export_mended(tmp_path, scored):
    targets = damaged_targets()
    del targets[250]
    run = scored(*write_sides(tmp_path, SOURCES, targets))
    table = run.table.sort_values("line")
    for side, count in (("source", PAIRS), ("target", PAIRS - 1)):
        assert list(table[f"meta_{side}_lines"].dropna()) == [str(line + 1) for line in range(count)]
    assert list(table.source[table.source != ""]) == SOURCES
    assert table.meta_mended.iloc[BROKEN] == "mojibake"
    assert table.flagged[table.meta_mended == "unpaired"].tolist() == [True] * 3
    (tmp_path / "corpus.en").unlink()
    run.export("clean.en", "clean.de", card="card.md")
    pairs = set(zip(*(read_lines(tmp_path / f"clean.{code}") for code in ("en", "de")), strict=True))
    assert (SOURCES[BROKEN], TARGETS[BROKEN]) in pairs
    assert pairs <= set(zip(SOURCES, TARGETS, strict=True)) and len(pairs) > 0.9 * PAIRS
    card = (tmp_path / "card.md").read_text()
    assert "-o run --mend" in card and "reversed a wrong decoding" in card


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows([("id", "en", "de"), *rows])
    return text.getvalue()


def as_chats(rows):
    turns = lambda source, target: [  # noqa: E731
        {"role": "user", "content": f"Translate into German: {source}"},
        {"role": "assistant", "content": target},
    ]
    return "".join(
        json.dumps({"id": row, "messages": turns(*sides)}, ensure_ascii=False) + "\n" for row, *sides in rows
    )


def as_alpaca(rows):
    records = (
        {"instruction": "Translate into German.", "input": source, "output": target, "id": row}
        for row, source, target in rows
    )
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", as_csv), ("a.jsonl", as_chats), ("b.jsonl", as_alpaca)]
)
def test_records_keep_their_format_and_their_other_fields(tmp_path, scored, name, content):
    (tmp_path / name).write_text(
        content(zip(range(PAIRS), SOURCES, damaged_targets(), strict=True)), newline=""
    )
    scored(name).export(f"clean.{name}")
    written = read_lines(tmp_path / f"clean.{name}")
    sound = content(zip(range(PAIRS), SOURCES, TARGETS, strict=True)).split("\n")
    assert set(written) <= set(sound) and len(written) > 0.9 * PAIRS


def test_each_corpus_of_a_folder_is_mended_by_itself(tmp_path, scored):
    (folder := tmp_path / "data").mkdir()
    with zipfile.ZipFile(folder / "a.en-de.txt.zip", "w") as archive:
        archive.writestr("a.en-de.en", "\n".join(SOURCES) + "\n")
        archive.writestr("a.en-de.de", "\n".join(damaged_targets()[1:]) + "\n")
    write_sides(folder, *(side[PAIRS:] for side in sound_sides(PAIRS + 60)))
    run = scored(folder)
    assert run.table.meta_source_lines.dropna().astype(int).max() == PAIRS
    run.export("clean", input=folder.rename("moved"))
    with zipfile.ZipFile(tmp_path / "clean" / "a.en-de.txt.zip") as archive:
        sides = [archive.read(f"a.en-de.{code}").decode().splitlines() for code in ("en", "de")]
    assert set(zip(*sides, strict=True)) <= set(zip(SOURCES, TARGETS, strict=True)) and len(sides[0]) > 270
    assert len(read_lines(tmp_path / "clean" / "corpus.de")) > 50


def test_what_is_kept_of_a_frame_or_of_unequal_lists_is_mended(scored):
    frame = pd.DataFrame({"en": SOURCES, "de": damaged_targets()})
    for kept in (scored(frame, out=None).kept(), scored(SOURCES, TARGETS[1:], out=None).kept()):
        assert set(zip(kept.source, kept.target, strict=True)) <= set(zip(SOURCES, TARGETS, strict=True))
        assert len(kept) > 0.9 * PAIRS


def test_a_stopped_run_is_not_mended_twice_and_a_plain_run_foretells_the_gain(tmp_path, scored, monkeypatch):
    paths = write_sides(tmp_path, SOURCES, damaged_targets())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(score_steps, "score_shards", lambda *_: 1 / 0)
        scored(*paths)
    monkeypatch.setattr("corpusscore.commands.resuming.mend_corpus", None)
    mended = scored(*paths)
    assert len(scored(*paths).table) == len(mended.table)
    with pytest.raises(corpusscore.CorpusScoreError, match="made with --mend"):
        scored(*paths, mend=False)
    plain = scored(*paths, out="plain", mend=False)
    (advice,) = [each for each in plain.findings if each.kind == "mendable"]
    assert advice.pairs == pytest.approx(len(mended.kept()) - len(plain.kept()), rel=0.25)
    assert "-o plain-mended --mend" in advice.message
