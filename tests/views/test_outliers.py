import pandas as pd

from corpusscore.text.display import printable
from corpusscore.views import outliers
from tests.support.made_runs import HOSTILE, Pair, make_run, varied_pairs


def written(base, pairs):
    folder = make_run(base, pairs)
    before = set(folder.path.iterdir())
    with outliers.writing_outliers(folder, folder.path / "outliers.tsv") as add:
        for batch in folder.batches():
            add(batch)
    assert set(folder.path.iterdir()) - before == {folder.path / "outliers.tsv"}
    return folder, pd.read_csv(folder.path / "outliers.tsv", sep="\t", keep_default_na=False)


def test_the_flagged_pairs_come_worst_first_from_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(outliers, "RANKS_PER_FILE", 4)
    folder, listed = written(tmp_path, varied_pairs(300))
    table = pd.read_parquet(folder.table_path).query("flagged").sort_values("rank")
    assert len(listed) > 44
    assert listed.line.tolist() == table.line.tolist()
    assert listed.source.tolist() == table.source.tolist()
    assert listed.reasons.tolist() == table.reasons.map(", ".join).tolist()


def test_text_stays_one_cell_of_text(tmp_path):
    texts = [*HOSTILE, "tab\there", "x" * 40_000]
    _, listed = written(tmp_path, [Pair(text, "b", 0.9, ("length",), meta={"id": text}) for text in texts])
    expected = [{"=1+1": "'=1+1"}.get(text, printable(text)) for text in texts[:-1]]
    assert listed.source[:-1].tolist() == listed.meta_id[:-1].tolist() == expected
    assert len(listed.source.iloc[-1]) == outliers.CELL_CHARACTERS
    assert set(listed.target) == {"b"}


def test_a_clean_corpus_gives_a_header_alone(tmp_path):
    _, listed = written(tmp_path, [Pair("a", "b")])
    assert listed.empty
    assert list(listed) == ["rank", "line", "score", "reasons", "loss", "source", "target"]
