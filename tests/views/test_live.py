"""The live view: its answers, and the view itself in a real JupyterLab."""

import shlex
import sys

import pandas as pd
import pytest
from playwright.sync_api import expect

import corpusscore
from corpusscore import CorpusScoreError
from corpusscore.cli.main import main
from corpusscore.text.display import printable
from tests.support.browser import chromium, until
from tests.support.jupyterlab import (
    NOTEBOOK,
    jupyterlab,
    open_notebook,
    restart_kernel,
    run_cell,
)
from tests.support.made_runs import HOSTILE, Pair, learnable_pairs, make_run, review_by_truth

LEARNABLE = learnable_pairs(500)
OWN = {"signals": LEARNABLE[0].signals}
LONG = "word " * 400 + "needle"
PAIRS = [
    *LEARNABLE,
    *(
        Pair(text, "دا كار 5 سمه ده", 0.99, ("wrong_language",), meta={"bad": "1", "qe": text}, **OWN)
        for text in HOSTILE
    ),
    Pair(LONG, "Gru\u0308ße (a+b)", 0.95, ("length",), meta={"bad": "1"}, **OWN),
    Pair("in the test set", "x", 0.96, ("test_overlap",), meta={"bad": "1"}, **OWN),
    LEARNABLE[0],
]
# A kernel under load takes its time to start and to import.
PATIENCE_MS = 90_000


@pytest.fixture
def run(tmp_path):
    return corpusscore.load(make_run(tmp_path, PAIRS, group_rows=100).path)


def exported(command, folder, monkeypatch):
    """The sources that the view's command writes."""
    monkeypatch.chdir(folder)
    for part in command.split(" && "):
        words = shlex.split(part)[1:]
        assert main([*words, "--overwrite"] if words[0] == "export" else words) == 0
    return (folder / words[2]).read_text().splitlines()


def test_the_counts_are_those_of_the_command_at_any_cut(run, tmp_path, monkeypatch):
    live = run.review()._live
    for marks, steps in ((0, "export"), (30, "learn export"), (0, "export")):
        review_by_truth(run, marks)
        live.folder.follow_learning()
        status = live.status(None, [])
        assert " ".join(part.split()[1] for part in status["command"].split(" && ")) == steps
        assert (
            len(exported(status["command"], tmp_path, monkeypatch)) == len(PAIRS) - status["droppedByDefault"]
        )
        assert [len(run.dropped(max_score=step / 100)) for step in (0, 7, 50, 100)] == [
            status["dropped"][step] for step in (0, 7, 50, 100)
        ]
        for name in ("clean.en", "clean.de"):
            (tmp_path / name).unlink()
    run.mark(len(PAIRS) - 1, keep=True)
    assert live.status(None, [])["dropped"][100] == len(run.dropped(max_score=1))
    run.mark(range(1, len(PAIRS) + 1), keep=None)
    assert "--undo" in live.status(None, [])["command"]


def test_lists_cover_every_pair_in_the_order_that_learning_gives(run):
    review_by_truth(run, 30)
    live = run.review()._live

    def find(text="", first=0, last=0, reason="", fate=""):
        return live.find(text, first, last, reason, fate, None)["lines"]

    found = {"all": find(), "learnt": find(reason="learnt"), "goes": find(fate="goes")}
    run.learn()
    assert found["all"] == run.worst(len(PAIRS)).line.tolist()
    assert found["learnt"] == run.worst(len(PAIRS), reason="learnt").line.tolist() != []
    assert sorted(found["goes"]) == run.dropped().line.tolist()
    assert find(first=len(PAIRS) - 1, last=len(PAIRS) + 5) == [len(PAIRS) - 1, len(PAIRS)]
    assert find("NEEDLE") == find("grüße (A+") == [len(PAIRS) - 2]
    assert len(find("کار ۵")) == len(HOSTILE)


def test_a_loose_cut_has_an_interval_like_the_whole_corpus(run):
    review_by_truth(run, 60)
    run.mark(run.table[~run.table.flagged & (run.table.meta_bad == "1")], keep=True)
    found = run.estimate(max_score=0.999)
    assert found.low["export"] > found.low["corpus"] / 4 > 0


def test_without_anywidget_the_message_names_the_extra(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "corpusscore.views.widget", raising=False)
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(CorpusScoreError, match="extra `review`"):
        run.review()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One notebook of two cells, open in a window of 1280 by 800, and its folder."""
    folder = tmp_path_factory.mktemp("lab")
    expect.set_options(timeout=PATIENCE_MS)
    with jupyterlab(folder, "", "") as address, chromium() as browser:
        context = browser.new_context(viewport={"width": 1280, "height": 800})
        context.set_default_timeout(PATIENCE_MS)
        yield open_notebook(context, address), folder, address


class View:
    """The live view of a new run in the notebook's first cell, and the decisions that it was given."""

    def __init__(self, page, run):
        self.page, self.run, self.given = page, run, {}
        self.asked = page.locator("#queue > .asked")

    def open(self):
        run_cell(
            self.page, 0, f"import corpusscore; run = corpusscore.load({str(self.run.path)!r}); run.review()"
        )
        self.asked.locator(".source").click()

    def line(self):
        return int(self.asked.get_attribute("data-line"))

    def judge(self, count):
        for _ in range(count):
            pair = PAIRS[(line := self.line()) - 1]
            self.given[line] = "drop" if pair.meta["bad"] == "1" else "keep"
            self.page.keyboard.press(self.given[line][0])

    def press(self, *keys):
        for key in keys:
            self.asked.wait_for()
            self.page.keyboard.press(key)

    def has_saved(self):
        expect(self.page.locator("#status[aria-busy=false]")).to_be_attached()
        expect(self.page.locator("#marks")).to_have_text(f"{len(self.given)} marks saved")
        stored = pd.read_csv(self.run.path / "decisions.tsv", sep="\t").query("decision != 'none'")
        return dict(zip(stored.line, stored.decision, strict=True)) == self.given


@pytest.fixture
def view(lab, run):
    view, errors = View(lab[0], run), []
    view.page.on("pageerror", lambda error: "blob:" in (error.stack or "") and errors.append(error.stack))
    view.open()
    yield view
    assert errors == [] and view.page.locator(".jp-Cell").count() == 2


def test_a_whole_review_follows_the_notebook_and_a_second_tab(view, lab, monkeypatch):
    (page, folder, address), top = lab, view.asked.bounding_box()["y"]
    view.judge(24)
    assert view.has_saved() and view.asked.bounding_box()["y"] == top
    assert "%" in page.inner_text("#bad-export")
    for part in ("#outcome", "#command", ".asked"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.9)
    page.keyboard.press("Control+s")
    until(lambda: "run.review()" in (folder / NOTEBOOK).read_text())
    assert "source " not in (folder / NOTEBOOK).read_text()

    view.given[500] = "drop"
    run_cell(page, 1, "run.mark(500, keep=False); run.export('clean.en', 'clean.de');")
    expect(page.locator("#command")).to_contain_text("clean2.en")
    assert view.has_saved()

    second = View(
        open_notebook(page.context, address.replace("lab/tree", "lab/workspaces/second/tree")), view.run
    )
    second.given = view.given
    second.asked.locator(".source").click()
    second.judge(3)
    second.page.click("[role=tab][value=cut]")
    second.page.fill("#slider", "0.3")
    expect(page.locator("#command")).to_contain_text("--max-score 0.3")
    assert second.has_saved() and view.has_saved()
    second.page.close()

    outcome = page.inner_text("#outcome")
    page.click("#apply")
    page.wait_for_selector("#apply", state="hidden")
    assert page.inner_text("#outcome") == outcome
    kept = exported(page.inner_text("#command"), view.run.path.parent, monkeypatch)
    assert outcome.endswith(f"keeps {len(kept)}.")
    assert {line: "keep" if PAIRS[line - 1].source in kept else "drop" for line in view.given} == view.given
    view.judge(1)
    assert view.has_saved()


def test_keys_reach_only_the_pair_that_is_asked_about(view):
    page = view.page
    view.judge(1)
    page.keyboard.press("ArrowDown")
    view.judge(1)
    page.locator("#queue > .pair").nth(1).locator(".line").click()
    view.judge(1)
    view.given[view.line()] = "keep"
    view.asked.locator("[value=keep]").dblclick()
    page.click(".corpusscore h1")
    view.given[view.line()] = "drop"
    page.evaluate(
        "document.activeElement.dispatchEvent(new KeyboardEvent('keydown', { key: 'в', code: 'KeyD' }))"
    )
    assert view.has_saved()

    line = view.line()
    view.press("d", "s")
    page.click("[role=tab][value=cut]")
    for place in ("#histogram", "#slider", "#reset"):
        page.click(place, position={"x": 50, "y": 10})
        page.keyboard.type("dd")
    page.click("[role=tab][value=judge]")
    view.press("u", "u")
    assert view.line() == line and view.has_saved()

    skipped = []
    for _ in range(4):
        skipped.append(view.line())
        view.press("s")
    expect(page.locator("#skipped")).to_contain_text("You skipped 4 pairs")
    page.click("#resume")
    view.asked.locator(".source").click()
    view.judge(4)
    assert view.given.keys() & skipped
    page.locator(".jp-Cell .cm-content").last.click()
    page.keyboard.type("kd")
    assert "kd" in page.locator(".jp-Cell .cm-content").last.inner_text() and view.has_saved()


def test_a_list_reads_every_pair_and_its_count_follows_the_cut(view):
    page = view.page
    page.click("[role=tab][value=pairs]")
    page.fill("#search", "سمه")
    expect(page.locator("#found")).to_have_text(f"{len(HOSTILE)} pairs")
    assert sorted(page.locator("#list .source").all_text_contents()) == sorted(map(printable, HOSTILE))
    assert page.evaluate("window.pwned") is None
    assert page.locator(".corpusscore img, .corpusscore mjx-container").count() == 0
    page.fill("#search", "needle")
    page.wait_for_selector("#list mark:text-is('needle')")
    page.click("#list .line")
    expect(page.locator(".around .pair")).to_have_count(5)
    page.fill("#search", "9" * 23)
    expect(page.locator("#found")).to_have_text("0 pairs")
    page.fill("#search", "")
    page.select_option("#fate", "goes")
    for cut in (0.2, 0.7):
        page.click("[role=tab][value=cut]")
        page.fill("#slider", str(cut))
        page.click("[role=tab][value=pairs]")
        expect(page.locator("#found")).to_have_text(f"{len(view.run.dropped(max_score=cut))} pairs")


def test_an_error_is_in_sight_and_clears_and_a_narrow_view_cuts_nothing_off(view):
    page, path = view.page, view.run.path / "decisions.tsv"
    path.write_text("nonsense\n")
    view.judge(2)
    expect(page.locator("#trouble")).to_contain_text("decisions.tsv:1: expected keep")
    expect(page.locator("#trouble")).to_be_in_viewport()
    run_cell(page, 1, "(run.path / 'decisions.tsv').unlink()")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#trouble")).to_be_hidden()
    assert view.has_saved()
    page.locator(".corpusscore").evaluate("host => host.style.width = '330px'")
    assert page.locator("#judge").evaluate(
        "it => it.scrollHeight <= it.clientHeight && it.scrollWidth <= 330"
    )


def test_after_a_restart_the_next_step_is_named_and_the_latest_word_holds(view):
    page = view.page
    view.judge(2)
    assert view.has_saved()
    restart_kernel(page)
    overruled = view.line()
    view.press("d")
    view.judge(1)
    expect(page.locator("#trouble")).to_contain_text("cell again to go on. This browser keeps 2 decisions")
    expect(page.locator("#trouble")).to_be_in_viewport()
    view.run.mark(overruled, keep=True)
    view.given[overruled] = "keep"
    view.open()
    assert view.has_saved()
