from pathlib import Path

import lxml.html
import numpy as np
import pytest

import corpusscore
from corpusscore.findings import Finding
from corpusscore.store.manifest import Group, Grouping
from corpusscore.text.display import printable
from corpusscore.views.overview import overview_of
from tests.support.made_runs import HOSTILE, Pair, make_run, varied_pairs

REPOSITORY = Path(__file__).resolve().parents[2]
PASHTO = "BBC وايي چې دا سمه ده"
PAIRS = [
    *(Pair(text, PASHTO, 1.0, ("misaligned",), meta={"id": text}) for text in HOSTILE),
    *varied_pairs(60),
]
SHIFT = Finding("shift", HOSTILE[0], {"first_line": 30, "last_line": 40, "offset": 1})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    groups = (Grouping(HOSTILE[0], False, (Group(HOSTILE[1], 5, 1),)),)
    base = tmp_path_factory.mktemp("notebook")
    return make_run(
        base, PAIRS, name=HOSTILE[1], findings=(SHIFT,), groups=groups, self_test={"swapped": 0.5}
    )


@pytest.fixture
def run(folder):
    return corpusscore.load(folder.path)


def page_of(result):
    return lxml.html.fromstring(result._repr_html_())


def test_markup_is_text_in_every_view(run, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    for result in (run, run.worst(), run.near(0.99), run.explain(2), run.worst()[["source"]]):
        page = page_of(result)
        assert not page.xpath("//script | //img | //@onerror")
        assert HOSTILE[0] in page.text_content()
        assert not set(repr(result)) & set("\x1b\x07\u202e")


def test_both_sides_are_shaded_and_read_in_their_own_direction(run):
    page = page_of(run.worst(len(HOSTILE), shade="loss"))
    sources, targets = page.xpath("//div[@dir='ltr']"), page.xpath("//div[@dir='rtl']")
    assert [side.text_content().removesuffix(" ¶") for side in sources] == list(map(printable, HOSTILE))
    assert [token.text.strip() for token in targets[0].xpath("span[@title='9.00']")] == [
        *PASHTO.split(),
        "¶",
    ]
    assert "id: =1+1" in page.text_content()


def test_unmatched_words_are_what_is_shaded_by_default(run):
    page = page_of(run.worst(1))
    assert page.xpath("//div[@dir='rtl']/span/text()") == [PASHTO.split()[-1]]
    assert "nothing for a word" in page.text_content()
    with pytest.raises(corpusscore.CorpusScoreError, match="words or loss"):
        run.worst(shade="colour")


def test_shading_follows_rows_and_ends_when_the_content_changes(run):
    worst = run.worst(5)
    assert page_of(worst[worst.line > 2].sort_values("line", ascending=False)).xpath("//b/text()") == [
        f"line {line}" for line in (5, 4, 3)
    ]
    for changed in (worst.assign(note=1), worst.assign(source="new"), worst[["line", "loss"]]):
        assert page_of(changed).xpath("//table")


def test_near_draws_the_cut_between_the_two_sides(run):
    above, below = page_of(run.near(0.3, 2)).text_content().split("over a score of 0.3")
    assert above.count("line ") == below.count("line ") == 2


def test_the_overview_agrees_with_the_export(folder, run):
    overview = overview_of(folder)
    bars = [each.get_data().values.sum() for each in run.plot().axes[0].patches]
    assert bars == [len(run), len(run.kept())]
    means = run.table.groupby(np.arange(len(run)) // overview.stretch).score.mean()
    assert overview.mean_scores == pytest.approx(means.to_numpy())


def test_the_plot_has_its_three_panels_the_cut_and_the_shift(run):
    figure = run.plot()
    labels = [text.get_text() for axes in figure.axes for text in axes.get_legend().get_texts()]
    assert len(figure.axes) == 3
    assert {"cut at 0.50", "shift"} <= set(labels)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_run_without_one_loss_still_shows(tmp_path):
    run = corpusscore.load(make_run(tmp_path, [Pair("", "", 1.0, ("empty",), None)], threshold=None).path)
    assert run.plot()._repr_png_()
    assert all("empty" in result._repr_html_() for result in (run, run.worst(), run.near(), run.explain(1)))


def test_the_example_notebook_runs(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(REPOSITORY / "docs" / "example.ipynb", as_version=4)
    (tmp_path / "docs").mkdir()
    (tmp_path / "data_samples").symlink_to(REPOSITORY / "data_samples")
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path / "docs"}})
    client.execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("text/html" in data for data in shown) >= 5
    assert sum("image/png" in data for data in shown) == 1
    assert (tmp_path / "docs" / "clean.de").stat().st_size
