"""A pair of a folder is shown by its file and its line there."""

import json
import zipfile

import pandas as pd
import pytest

import corpusscore
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from tests.support.reading import PAIRS, lines_of, tmx_of, xliff_of
from tests.support.runs import command, sample_lines


def test_locations_are_true_in_every_format(tmp_path):
    (data := tmp_path / "data" / "sub").mkdir(parents=True)
    sources, targets = zip(*PAIRS, strict=True)
    frame = pd.DataFrame({"en": sources, "de": targets})
    texts = {
        "a.en": "\n".join(sources),
        "a.de": "\n".join(targets),
        "b.tsv": lines_of([("en", "de"), *PAIRS]),
        "c.csv": frame.replace(", ", ",\n\n", regex=True).to_csv(index=False),
        "d.json": json.dumps(frame.to_dict("records"), indent=1),
        "e.tmx": tmx_of(*frame.to_dict("records")),
        "f.xlf": xliff_of(*PAIRS),
        "g.de.po": "".join(
            f'msgid {json.dumps(one)}\nmsgstr "Ja, {at}."\n\n' for at, one in enumerate(sources)
        ),
    }
    for name, text in texts.items():
        (data / name).write_text(text)
    frame.to_parquet(data / "h.parquet")
    with zipfile.ZipFile(data / "i.zip", "w") as archive:
        archive.writestr("one.tsv", texts["b.tsv"])
        archive.writestr("two.tsv", texts["b.tsv"])
    corpus = open_corpus([data.parent], InputOptions(), tmp_path / "spool")
    locator = corpus.locator()
    found = [each.removeprefix("sub/") for chunk in corpus.rows() for each in locator(chunk)]
    expected = {
        "a.en:": range(1, 7),
        "b.tsv:": range(2, 8),
        "c.csv:": [2, 7, 8, 9, 10, 11],
        "d.json:": range(2, 26, 4),
        "e.tmx:": range(3, 9),
        "f.xlf:": range(2, 8),
        "g.de.po:": range(1, 19, 3),
        "h.parquet, row ": range(1, 7),
        "i.zip/one.tsv:": range(2, 8),
        "i.zip/two.tsv:": range(2, 8),
    }
    assert found == [f"{file}{line}" for file, lines in expected.items() for line in lines]


@pytest.mark.parametrize("mend", [False, True])
def test_views_give_the_location_and_exports_do_not(tmp_path, sample_corpus, sample_model, capsys, mend):
    (data := tmp_path / "data").mkdir()
    sources, targets = ([each.decode().strip() for each in side] for side in sample_lines(sample_corpus, 260))
    (data / "news.en").write_text("\n".join(sources[:200]))
    (data / "news.de").write_text("\n".join(targets[mend:200]))
    copied_last = zip(sources[200:], targets[200:-1] + sources[-1:], strict=True)
    (data / "web.tsv").write_text(lines_of([("en", "de"), *copied_last]))
    run = corpusscore.score(
        data, out=tmp_path / "run", model=sample_model, mend=mend, device="cpu", workers=1
    )
    files = {path.name: path.read_text().split("\n") for path in data.iterdir()}
    located = run.table[run.table["location"].notna() & run.table["source"].isin(sources)]
    assert len(located) > 250
    for source, location in zip(located["source"], located["location"], strict=True):
        name, line = location.split(":")
        assert files[name][int(line) - 1].split("\t")[0].strip() == source
    run.export(tmp_path / "clean.jsonl", rejects=tmp_path / "rejects.tsv")
    run.export(tmp_path / "sentences.jsonl", sentences=True)
    for name in ("clean.jsonl", "sentences.jsonl"):
        assert "news.en:" not in (tmp_path / name).read_text()
    data.rename(tmp_path / "gone")
    assert command("show", run.path, "--search", "web.tsv:61") == 0
    shown = [capsys.readouterr().out, repr(run.explain(len(run))), run.worst(len(run))._repr_html_()]
    for text in (*shown, (tmp_path / "rejects.tsv").read_text(), (run.path / "outliers.tsv").read_text()):
        assert "web.tsv:61" in text
