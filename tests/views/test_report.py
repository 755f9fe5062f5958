"""The report, driven in Chromium."""

import json
import re
import shlex
from contextlib import contextmanager

import lxml.html
import pytest

import corpusscore
from corpusscore.cli.main import main
from corpusscore.findings import Finding
from corpusscore.text.display import printable
from corpusscore.views import report as report_module
from corpusscore.views.report import write_report
from tests.support.browser import chromium
from tests.support.made_runs import HOSTILE, Pair, learnable_pairs, make_run, varied_pairs

PASHTO = "BBC وايي چې دا سمه ده"
PAIRS = [
    *(Pair(text, PASHTO, 1.0, ("wrong_language",), meta={text: text}) for text in HOSTILE),
    *varied_pairs(300),
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def opened(browser, path, width=1200):
    """The page. It may report no error, and ask for nothing but itself."""
    troubles = []
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
        page.goto(path.as_uri())
        yield page
    assert troubles == []


def report_of(base, pairs, **manifest):
    folder = make_run(base, pairs, group_rows=100, **manifest)
    write_report(folder, folder.path / "report.html")
    return folder.path / "report.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    findings = (Finding("shift", HOSTILE[1], {"first_line": 30, "last_line": 40, "offset": 1}),)
    return report_of(tmp_path_factory.mktemp("report"), PAIRS, name=HOSTILE[1], findings=findings)


@pytest.fixture(scope="module")
def long_report(tmp_path_factory):
    messages = (
        "From source line 1,401 to the end (1,424) it is 3 lines late.",
        "Odd, such as lines 12, 873.",
    )
    findings = tuple(Finding("odd", message) for message in messages)
    return report_of(tmp_path_factory.mktemp("long"), varied_pairs(1424), findings=findings)


@pytest.fixture
def page(browser, report):
    with opened(browser, report) as page:
        yield page


@pytest.fixture(scope="module")
def run(report):
    return corpusscore.load(report.parent)


def lines_in(page, place="#list"):
    return page.eval_on_selector_all(f"{place} .pair", "rows => rows.map(row => Number(row.dataset.line))")


def run_the_command(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    words = shlex.split(page.inner_text("#command"))[1:]
    assert main([*words, "--overwrite"]) == 0
    return (folder / words[2]).read_text().splitlines()


def test_the_slider_shows_what_its_command_then_does(page, run, tmp_path, monkeypatch):
    for cut in (0.2, 0.93, 0):
        page.fill("#slider", str(cut))
        dropped = len(run.dropped(max_score=cut))
        assert f"drops {dropped} pairs" in page.inner_text("#outcome")
        assert lines_in(page, "#cut") == run.near(cut, 3).line.tolist()
        assert len(run_the_command(page, tmp_path, monkeypatch)) == len(PAIRS) - dropped
    page.click("#reset")
    assert f"drops {run.table.flagged.sum()} pairs" in page.inner_text("#outcome")
    assert "--max-score" not in page.inner_text("#command")


def test_filter_search_and_paging(page, run):
    assert lines_in(page) == run.worst(50).line.tolist()
    page.click("#more")
    assert lines_in(page) == run.worst(100).line.tolist()
    page.select_option("#reason", "length")
    assert lines_in(page) == run.worst(50, reason="length").line.tolist()
    page.select_option("#reason", "")
    page.fill("#search", "ZIEL 25")
    assert set(lines_in(page)) == set(run.table.line[run.table.target.str.contains("Ziel 25")])
    page.fill("#search", "سمه")
    assert len(lines_in(page)) == len(HOSTILE)
    page.fill("#search", "(nowhere")
    assert lines_in(page) == []
    page.click("[data-reason=numbers]")
    assert lines_in(page) == run.worst(50, reason="numbers").line.tolist()


def focused_line(page):
    return int(page.evaluate("document.activeElement.closest('.pair').dataset.line"))


def pressed(page, line):
    return page.locator(f"#list > [data-line='{line}'] [aria-pressed=true]").all_inner_texts()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def save(page, folder):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(saved := folder / download.value.suggested_filename)
    return saved


def test_a_bar_leads_to_its_lines(page):
    page.click("#along svg", position={"x": 41, "y": 100})
    assert lines_in(page) == list(range(1, 9))


def test_neighbours_open_in_place_and_leave_the_filter(page, run):
    page.select_option("#reason", "length")
    listed = lines_in(page)
    line = listed[20]
    page.click(f"#list [data-line='{line}'] .source")
    scrolled = page.evaluate("scrollY")
    press(page, "n")
    assert lines_in(page, ".around") == list(range(line - 2, line + 3))
    assert (page.input_value("#reason"), focused_line(page), page.evaluate("scrollY")) == (
        "length",
        line,
        scrolled,
    )
    press(page, "d")
    assert focused_line(page) == listed[21]
    page.click(f"#list > [data-line='{line}'] .line")
    assert lines_in(page) == listed


@pytest.mark.parametrize(
    ("typed", "lines"),
    [("1,401", [1401]), ("1,401 to 1,404", range(1401, 1405)), ("lines 1401–1402", [1401, 1402])],
)
def test_lines_are_found_as_findings_print_them(browser, long_report, typed, lines):
    with opened(browser, long_report) as page:
        page.fill("#search", typed)
        assert lines_in(page) == list(lines)


def test_a_finding_links_to_its_lines(browser, long_report):
    with opened(browser, long_report) as page:
        assert page.locator("[data-lines]").all_inner_texts() == ["1,401 to the end (1,424)", "12", "873"]
        page.click("[data-lines] >> nth=0")
        assert lines_in(page) == list(range(1401, 1425))


def test_hits_are_highlighted_whatever_their_case_or_form(browser, tmp_path):
    pairs = [Pair("Gru\u0308ße, grüße", "ＧRÜßE", 0.9, ("length",)), Pair("a", "b")]
    with opened(browser, report_of(tmp_path, pairs)) as page:
        page.fill("#search", "grü")
        assert page.locator("#list mark").all_text_contents() == ["Gru\u0308", "grü", "ＧRÜ"]
        assert page.locator("#list .side").all_text_contents() == [pairs[0].source, pairs[0].target]


def test_what_the_page_lacks_is_named_with_a_command_that_shows_it(browser, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(report_module, "MAX_PAIRS", 1)
    long = Pair("word " * 3000 + "last", "b", 0.9, ("length",))
    with opened(browser, report_of(tmp_path, [Pair("first", "x"), long, Pair("a", "b")])) as page:
        page.click("#list .line")
        assert page.inner_text(".around .gap >> nth=0").startswith("Line 1 is not in this page")
        for place, missing in ((".around .gap code", "first"), ("#list .rest code", "word last")):
            assert main(shlex.split(page.locator(place).first.inner_text())[1:]) == 0
            assert missing in capsys.readouterr().out


def test_undo_takes_back_the_last_decisions_and_no_other(page):
    page.click("#list [data-line='3'] button[value=drop]")
    page.click("#list [data-line='1'] .source")
    press(page, "k", "d", "u")
    assert [pressed(page, line) for line in (1, 2, 3)] == [["Keep"], [], ["Drop"]]
    assert focused_line(page) == 2
    press(page, "k", "k", "u", "u", "u", "u")
    assert [pressed(page, line) for line in (1, 2, 3)] == [[], [], ["Drop"]]


def test_keeping_the_last_listed_pair_goes_on_to_the_next(page, run):
    page.select_option("#fate", "goes")
    worst = run.worst(51).line.tolist()
    page.click(f"#list [data-line='{worst[49]}'] .source")
    press(page, "k")
    assert focused_line(page) == worst[50]


def test_a_decision_on_a_copy_says_what_it_covers_and_is_counted(page, run, tmp_path, monkeypatch):
    table = run.table
    copy = table[table.reasons.map(lambda reasons: reasons == ["duplicate"])].line.iloc[0]
    page.fill("#search", f"{copy}-{copy}")
    assert f"at line {copy - 1}, and a decision covers both" in page.inner_text("#list .copies")
    page.click("#list button[value=drop]")
    dropped = table.flagged.sum() + 2
    assert f"drops {dropped} pairs" in page.inner_text("#outcome")
    save(page, tmp_path)
    assert len(run_the_command(page, tmp_path, monkeypatch)) == len(PAIRS) - dropped


def test_a_whole_review_in_two_tabs_loses_no_decision(browser, tmp_path, monkeypatch):
    pairs = learnable_pairs(400)
    path, given = report_of(tmp_path, pairs), {}

    def judge(tab, lines):
        tab.select_option("#fate", "review")
        tab.click(f"#list [data-line='{lines[0]}'] .source")
        for line in lines:
            assert focused_line(tab) == line
            given[line] = "drop" if pairs[line - 1].meta["bad"] == "1" else "keep"
            press(tab, given[line][0])

    with opened(browser, path) as first:
        second = first.context.new_page()
        second.goto(path.as_uri())
        first.click("nav [data-fate=review]")
        offered = lines_in(first)
        judge(first, offered[:15])
        stale = save(first, tmp_path)
        judge(second, offered[15:30])
        first.fill("#slider", "0.3")
        first.reload()
        judge(first, offered[30:40])
        second.wait_for_selector("#decided:text('40 decisions, not saved yet')")
        assert save(first, tmp_path) != stale

        assert first.input_value("#slider") == "0.3"
        kept = run_the_command(first, tmp_path, monkeypatch)
        assert f"keeps {len(kept)}." in first.inner_text("#outcome")
        assert {line: "keep" if f"source {line}" in kept else "drop" for line in given} == given

        assert main(shlex.split(first.inner_text("#learn"))[1:]) == 0
        assert corpusscore.load(path.parent).estimate().marks["corpus"] >= 20
        first.reload()
        assert "learnt from 40 marks" in first.inner_text("header")
        assert first.is_hidden("#decisions")
        assert "--max-score" not in first.inner_text("#command")
        assert f"keeps {len(run_the_command(first, tmp_path, monkeypatch))}." in first.inner_text("#outcome")


def test_the_save_bar_covers_no_button_of_the_last_row(page):
    page.fill("#search", "1-20")
    page.click("#list [data-line='1'] .source")
    press(page, *"k" * 19)
    is_on_top = """button => {
        const { x, y, height } = button.getBoundingClientRect();
        return document.elementFromPoint(x + 5, y + height - 2) === button;
    }"""
    assert page.locator("#list button[value=drop]").last.evaluate(is_on_top)


def test_stacked_marks_stay_in_their_row(browser, tmp_path):
    def row_above(text):
        pairs = [Pair("above", "oben", 0.9, ("length",)), Pair(text, "b", 0.8, ("length",))]
        with opened(browser, report_of(tmp_path / str(len(text)), pairs)) as page:
            return page.locator("#list .pair").first.screenshot()

    assert row_above("a" + "\u0302" * 60) == row_above("a")


def test_markup_is_inert_and_right_to_left_text_runs_right_to_left(page):
    assert page.locator("#list .source").all_text_contents()[: len(HOSTILE)] == list(map(printable, HOSTILE))
    assert page.inner_text("h1") == HOSTILE[1]
    assert page.evaluate("window.pwned") is None
    assert page.locator("img").count() == 0
    page.select_option("#shading", "loss")
    first, second = (page.locator("#list .target span").nth(token).bounding_box() for token in (0, 1))
    assert first["x"] > second["x"]


def test_the_shading_is_by_unmatched_words_or_by_loss(page):
    shaded = page.locator("#list .target").first.locator("span")
    assert shaded.all_text_contents() == PASHTO.split()[-1:]
    page.select_option("#shading", "loss")
    assert shaded.all_text_contents() == [*PASHTO.split(), ""]
    assert "nats" in page.locator(".legend:visible").inner_text()


def test_decisions_by_key_and_button_are_remembered_saved_and_exported(page, run, tmp_path, monkeypatch):
    good = run.kept().iloc[0]
    page.click("#list [data-line='1'] .source")
    for key in ("k", "ArrowDown", "k", "k", "ArrowUp", "u"):
        page.keyboard.press(key)
    page.fill("#search", f"{good.line}-{good.line}")
    page.click("#list button[value=drop]")
    page.reload()
    page.select_option("#fate", "decided")
    assert lines_in(page) == [1, 3, good.line]

    saved = save(page, tmp_path)
    assert "\t'=1+1\t" in saved.read_text()
    expected = [HOSTILE[0], HOSTILE[2], *run.kept().source[1:]]
    assert run_the_command(page, tmp_path, monkeypatch) == expected


def test_nothing_overflows_a_phone(browser, report):
    with opened(browser, report, width=360) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_corpus_of_one_empty_pair_has_a_report(browser, tmp_path):
    path = report_of(tmp_path, [Pair("", "", 1.0, ("empty",), None)], threshold=None)
    with opened(browser, path) as page:
        page.fill("#slider", "0.3")
        assert "drops 1 pair " in page.inner_text("#outcome")


def test_a_real_run_has_a_report_that_says_why(browser, sample_run):
    with opened(browser, sample_run / "report.html") as page:
        page.select_option("#reason", "misaligned")
        page.click("#list .why")
        assert re.search("nothing for.*“", page.inner_text("#list .notes ul:visible"))
        assert page.locator("#list .side span").count()


def held_lines(path):
    pairs = lxml.html.parse(path).getroot().get_element_by_id("pair-data").text
    return {pair["line"] for pair in json.loads(pairs)}


def test_a_large_corpus_keeps_the_pairs_at_every_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(report_module, "MAX_PAIRS", 1100)
    path = report_of(tmp_path, varied_pairs(3000))
    held, run = held_lines(path), corpusscore.load(path.parent)
    assert len(held) == 1100
    assert all(set(run.near(cut, 3).line) <= held for cut in (None, 0.01, 0.37, 0.99))


def test_the_flagged_pairs_have_their_neighbours_before_any_other_pair_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(report_module, "MAX_PAIRS", 1500)
    pairs = [
        Pair(f"a {line}", "b", *((0.9, ("length",)) if line % 20 == 9 else (0.1,))) for line in range(4000)
    ]
    held = held_lines(report_of(tmp_path, pairs))
    assert {line + offset for line in range(10, 4000, 20) for offset in range(-2, 3)} <= held


def test_the_file_stays_under_five_megabytes(tmp_path):
    # Each of these characters takes six bytes in the page.
    wide = "<" * 1000
    pairs = [Pair(wide, wide, line / 700, ("length",), meta={"a": wide}) for line in range(700)]
    shifts = tuple(
        Finding("shift", f"{line} {wide}", {"first_line": line, "last_line": line, "offset": 1})
        for line in range(1, 700)
    )
    path = report_of(tmp_path, pairs, findings=shifts)
    assert 4_000_000 < path.stat().st_size < 5_000_000
    assert 700 in held_lines(path)


def test_empty_lines_do_not_crowd_out_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(report_module, "MAX_PAIRS", 400)
    empty, bad = Pair("", "", 1.0, ("empty",), None), Pair("a", "b", 0.9, ("length",))
    assert set(range(1001, 1201)) <= held_lines(report_of(tmp_path, [empty] * 1000 + [bad] * 200))
