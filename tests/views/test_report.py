"""The report, driven in Chromium and in Firefox."""

import json
import random
import re
import shlex
import zlib
from base64 import b64decode

import lxml.html
import pytest

import corpusscore
from corpusscore.cli.main import main
from corpusscore.findings import Finding
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import printable
from corpusscore.views import report as report_module
from corpusscore.views.report import write_views
from tests.support.browser import HEIGHT, WIDTH, chromium_tabs, firefox_tabs, until
from tests.support.made_documents import DOCUMENT, with_pieces
from tests.support.made_runs import HOSTILE, Pair, learnable_pairs, make_run, varied_pairs

PASHTO = "BBC وايي چې دا كار سمه ده"
PAIRS = [
    *(Pair(text, PASHTO, 1.0, ("misaligned",), meta={text: text}) for text in HOSTILE),
    Pair("Gru\u0308ße, grüße", "ＧRÜßE", 0.99, ("length", "numbers")),
    Pair("in the test set", "x", 0.98, ("test_overlap",)),
    Pair("word " * 300 + "needle", "b", 0.97, ("length",)),
    *varied_pairs(1424),
]
MESSAGES = "From source line 1,401 to the end (1,424) it is 3 lines late.", "Odd, such as lines 12, 873."


def write_report(folder, path):
    write_views(folder, path.with_name("outliers.tsv"), path)


def report_of(base, pairs, **manifest):
    folder = make_run(base, pairs, group_rows=500, **manifest)
    write_report(folder, folder.path / "report.html")
    return folder.path / "report.html"


@pytest.fixture(scope="module", params=[chromium_tabs, firefox_tabs])
def tabs(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("browser")) as new_tab:
        both = new_tab(), new_tab()
        for each in both:
            each.resize(WIDTH)
        yield both


@pytest.fixture
def tab(tabs, tmp_path, monkeypatch):
    """A tab that may report no error. Commands run in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    yield tabs[0]
    tabs[0].js("() => localStorage.clear()")
    troubles = [each.troubles.pop() for each in tabs for _ in list(each.troubles)]
    assert troubles == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    shift = Finding("shift", HOSTILE[1], {"first_line": 30, "last_line": 40, "offset": 1})
    findings = (shift, *(Finding("odd", message) for message in MESSAGES))
    return report_of(tmp_path_factory.mktemp("report"), PAIRS, name=HOSTILE[1], findings=findings)


@pytest.fixture
def page(tab, report):
    tab.goto("about:blank")
    tab.open(report)
    return tab


@pytest.fixture(scope="module")
def run(report):
    return corpusscore.load(report.parent)


def row(line, part=".source"):
    return f"#list > [data-line='{line}'] {part}"


def lines_in(page, place="#list"):
    return page.each(f"{place} .pair", "Number(it.dataset.line)")


def current(page):
    return page.each(".current", "Number(it.dataset.line) || it.id")[0]


def pressed(page, *lines):
    return ["".join(page.each(row(line, "[aria-pressed=true]"), "it.value")) for line in lines]


def is_in_sight(page, selector):
    place = "...['x', 'y'].map(axis => it.getBoundingClientRect()[axis] + 9)"
    return page.each(selector, f"it.contains(document.elementFromPoint({place}))")[0]


def obey(page, selector, *more):
    """Run a command of the page, and give its words."""
    words = shlex.split(page.each(selector, "it.textContent")[0])[1:]
    assert main([*words, *more]) == 0
    return words


def exported(page, folder, selector="#command"):
    return (folder / obey(page, selector, "--overwrite")[2]).read_text().splitlines()


def test_the_counts_follow_the_cut_and_the_decisions_as_the_commands_do(page, run, tmp_path):
    page.fill("#fate", "goes")
    for cut in (0.2, 0.93, 0):
        page.fill("#slider", cut)
        dropped = len(run.dropped(max_score=cut))
        assert f"drops {dropped:,} pairs" in page.text("#outcome")
        assert page.text("#found") == f"{dropped:,} pairs"
    page.fill("#slider", 0.3)
    assert lines_in(page, "#cut") == run.near(0.3, 3).line.tolist()
    copy = next(
        line for line, pair in enumerate(PAIRS, 1) if "duplicate" in pair.reasons and pair.score < 0.3
    )
    page.fill("#fate", "")
    for line, word in ((3, "keep"), (9, "keep"), (copy, "drop")):
        page.fill("#search", f"{line}-{line}")
        page.click(row(line, f"[value={word}]"))
    assert f"at line {copy - 1}, and a decision covers both" in page.text("#list .copies")
    assert "\t'=1+1\t" in page.download("#save", tmp_path).read_text()
    kept = exported(page, tmp_path)
    assert len(kept) == len(run.kept(max_score=0.3)) + 1 - 2
    assert f"keeps {len(kept):,}." in page.text("#outcome")
    assert set(exported(page, tmp_path, "#training")) <= set(kept)
    assert HOSTILE[2] in exported(page, tmp_path, "#training")
    page.click("#reset")
    assert "--max-score" not in page.text("#command")


def test_filter_search_and_paging(page, run):
    assert lines_in(page) == run.worst(100).line.tolist()
    page.click("#more")
    assert lines_in(page) == run.worst(200).line.tolist()
    page.fill("#search", "ZIEL 25")
    assert set(lines_in(page)) == set(run.table.line[run.table.target.str.contains("Ziel 25")])
    for typed, lines in (("1,401", [1401]), ("lines 1401–1402", [1401, 1402]), ("(no", []), ("9" * 23, [])):
        page.fill("#search", typed)
        assert lines_in(page) == lines
    page.fill("#search", "کار")
    assert page.each("#list mark", "it.textContent") == ["كار"] * len(HOSTILE)
    page.fill("#search", "grü")
    assert page.each("#list mark", "it.textContent") == ["Gru\u0308", "grü", "ＧRÜ"]
    page.fill("#search", "needle")
    assert page.text("#list mark") == "needle"


def test_links_lead_to_their_lists_and_back_returns(page, run):
    assert page.each("[data-lines]", "it.textContent") == ["1,401 to the end (1,424)", "12", "873"]
    page.click("[data-lines]")
    assert lines_in(page) == list(range(1401, 1425))
    page.click("[data-reason=numbers]")
    numbers = sum("numbers" in pair.reasons for pair in PAIRS)
    assert lines_in(page) == run.worst(100, reason="numbers").line.tolist()
    assert page.text("#found") == f"{numbers} pairs"
    assert f"counts the {numbers - 1} that have it as their first" in page.text("#remark")
    page.js("() => history.back()")
    until(lambda: lines_in(page) == list(range(1401, 1425)))
    page.click("#along svg")
    assert lines_in(page) == list(range(1, 9))


def test_neighbours_open_in_place_and_a_decision_passes_over_them(page):
    page.fill("#fate", "goes")
    listed = lines_in(page)
    page.click(row(line := listed[20]))
    page.press("n")
    assert (lines_in(page, ".around"), current(page)) == (list(range(line - 2, line + 3)), line)
    page.press("d")
    assert current(page) == listed[21]
    page.click(row(line, ".line"))
    assert lines_in(page) == listed
    page.click(row(listed[99]))
    page.press("k")
    assert until(lambda: current(page) == lines_in(page)[100])


def test_undo_takes_back_only_what_is_in_sight(page):
    page.click(row(3, "[value=drop]"))
    page.click(row(1))
    page.press(*"kdu")
    assert (pressed(page, 1, 2, 3), current(page)) == (["keep", "", "drop"], 2)
    page.press(*"kkuuu")
    assert pressed(page, 1, 2, 3) == ["", "", "drop"]
    page.press("k")
    page.fill("#search", "20-25")
    page.click(row(20))
    page.press("u")
    page.fill("#search", "")
    assert pressed(page, 1, 3) == ["keep", "drop"]
    page.click(row(3))
    page.press("u")
    assert pressed(page, 1, 3) == ["keep", ""]


def test_no_stray_key_or_double_click_overwrites_a_decision(page):
    page.fill("#search", "1-5")
    page.click(row(1))
    top = page.each(row(1), "it.getBoundingClientRect().y")
    page.click(row(1, "[value=drop]"), count=2)
    assert page.each(row(1), "it.getBoundingClientRect().y") == top
    page.click(row(1, ".why"))
    page.press("k")
    assert pressed(page, 1, 2, 3) == ["drop", "keep", ""]
    page.js("() => scrollTo(0, 0)")
    page.press("d")
    assert pressed(page, 3) == [""] and is_in_sight(page, row(3))
    for key in ({"key": "л", "code": "KeyK"}, {"key": "ی", "code": "KeyD"}):
        page.js(
            "key => document.body.dispatchEvent(new KeyboardEvent('keydown', key))", key | {"bubbles": True}
        )
    page.press(*"kdd")
    assert pressed(page, 3, 4, 5) == ["keep", "drop", "keep"]
    page.press("ArrowUp", "d")
    assert pressed(page, 5) == ["drop"]


def test_a_review_keeps_its_place_and_ends_at_the_next_step(tab, tabs, tmp_path):
    pairs = learnable_pairs(30)
    path, other = report_of(tmp_path, pairs), tabs[1]
    tab.open(path)
    assert is_in_sight(tab, "#command") and is_in_sight(tab, "#outcome")
    tab.click("nav [data-fate=review]")
    offered = lines_in(tab)
    keys = ["kd"[int(pairs[line - 1].meta["bad"])] for line in offered]
    tab.press(*keys[:12])
    tab.open()
    assert current(tab) == offered[12] and is_in_sight(tab, ".current")
    tab.press("s", *keys[13:])
    assert all(is_in_sight(tab, each) for each in ("#reviewed", "#resume", "#save", "#learn"))
    assert tab.text("#left") == "1 of the 30"
    tab.click("#resume")
    tab.press(keys[12])

    other.open(path)
    tab.fill("#slider", 0.3)
    until(lambda: "--max-score 0.3" in other.text("#command"))
    assert "30 decisions, not saved" in other.text("#decided")
    other.download("#save", tmp_path)
    obey(other, "#learn")
    tab.open()
    assert "learnt from 30 marks" in tab.text("header") and not tab.text("#decisions")
    assert "--max-score" not in tab.text("#command")


def test_a_cut_belongs_to_its_own_run(tab, tmp_path):
    pairs = learnable_pairs(30)
    tab.open(report_of(tmp_path, pairs))
    tab.fill("#slider", 0.3)
    tab.open(report_of(tmp_path / "again", pairs, inputs=[tmp_path / "train.en", tmp_path / "train.de"]))
    assert "--max-score" not in tab.text("#command")


class Session:
    """Two tabs and a notebook on one run, and the last word that any of them said on each pair."""

    def __init__(self, tabs, folder, pairs):
        self.folder, self.pairs, self.path = folder, pairs, report_of(folder, pairs)
        self.run, self.words, self.undoable = corpusscore.load(self.path.parent), {}, {}
        for tab in tabs:
            self.open(tab)

    def open(self, tab):
        tab.open(self.path)
        self.undoable[tab] = []

    def in_step(self, tab):
        """Wait until every tab has heard of this one's decisions."""
        text = tab.js("() => Object.entries(localStorage).sort()")
        for other in self.undoable:
            until(lambda other=other: other.js("() => Object.entries(localStorage).sort()") == text)
            other.js("() => new Promise(setTimeout)")

    def decide(self, tab, line, word):
        (before,) = pressed(tab, line)
        tab.click(row(line))
        tab.press(word[0])
        self.words[line] = word
        self.undoable[tab].append((line, before, word))
        self.in_step(tab)

    def undo(self, tab):
        if self.undoable[tab]:
            line, before, after = self.undoable[tab].pop()
            if before != after and pressed(tab, line) == [after]:
                self.words[line] = before
            tab.each(row(line), "it.scrollIntoView({ block: 'center' })")
            tab.press("u")
            self.in_step(tab)

    def mark(self, line, word):
        self.run.mark(line, keep={"keep": True, "drop": False, "": None}[word])
        self.words[line] = word

    def save(self, tab):
        if tab.text("#save"):
            tab.download("#save", self.folder)

    def learn(self, tab):
        self.save(tab)
        if any(self.words.values()):
            obey(tab, "#learn")

    def check(self, tab):
        self.save(tab)
        kept, flagged = exported(tab, self.folder), self.run.table.flagged
        fates = [self.words.get(line) or ("drop" if flag else "keep") for line, flag in enumerate(flagged, 1)]
        assert kept == [pair.source for pair, fate in zip(self.pairs, fates, strict=True) if fate == "keep"]


def test_a_correction_or_a_withdrawal_after_learning_holds(tab, tmp_path):
    session = Session([tab], tmp_path, learnable_pairs(8))
    for line in (1, 2, 3):
        session.decide(tab, line, "drop")
    session.learn(tab)
    session.undo(tab)
    session.decide(tab, 1, "keep")
    session.mark(2, "")
    write_report(RunFolder(session.run.path), session.path)
    session.open(tab)
    assert pressed(tab, 1, 2, 3) == ["keep", "", ""]
    session.check(tab)


def test_the_export_follows_the_last_word_whatever_happens_in_two_tabs(tab, tabs, tmp_path):
    session = Session(tabs, tmp_path, learnable_pairs(6))
    dice = random.Random(type(tab).__name__)
    for _ in range(70):
        own, line, word = dice.choice(tabs), dice.randint(1, 6), dice.choice(["keep", "drop"])
        acts = {
            "decide": (own, line, word),
            "undo": (own,),
            "mark": (line, dice.choice([word, ""])),
            **dict.fromkeys(["save", "open", "learn", "check"], (own,)),
        }
        (act,) = dice.choices(list(acts), [6, 3, 3, 1, 2, 1, 3])
        getattr(session, act)(*acts[act])
    session.learn(tab)
    session.open(tab)
    assert pressed(tab, *range(1, 7)) == [session.words.get(line, "") for line in range(1, 7)]
    assert f"keeps {len(exported(tab, tmp_path))}." in tab.text("#outcome")


def test_what_the_page_lacks_is_counted_and_named_with_a_command(tab, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(report_module, "MAX_PAIRS", 2)
    tab.open(report_of(tmp_path, [Pair(f"it's {line}", "b", 0.9, ("length",)) for line in range(1, 10)]))
    tab.fill("#reason", "length")
    assert tab.text("#found") == "2 of 9 pairs"
    for search in ("", "it's", "1-9"):
        tab.fill("#search", search)
        obey(tab, "#remark code")
        assert capsys.readouterr().out.count("source  it's") == 9
    assert tab.text("#found") == "2 pairs on this page"
    tab.fill("#reason", "")
    first, *_ = obey(tab, ".gap code")[-1].split("-")
    assert f"it's {first}" in capsys.readouterr().out and int(first) not in lines_in(tab)


def test_markup_is_inert_and_right_to_left_text_runs_right_to_left(page):
    assert page.each("#list .source", "it.textContent")[: len(HOSTILE)] == list(map(printable, HOSTILE))
    assert page.text("h1") == HOSTILE[1]
    assert page.js("() => window.pwned") is None and page.each("img", "1") == []
    assert page.each(row(1, ".target span"), "it.textContent") == PASHTO.split()[-1:]
    assert page.each(row(1, ".shade4"), "getComputedStyle(it).boxShadow")[0] == "none"
    page.click(row(1, ".why"))
    assert page.each(row(1, "li bdi[dir=rtl]"), "it.textContent") == PASHTO.split()[-1:]
    page.fill("#shading", "loss")
    assert page.each(row(1, ".target span"), "it.textContent") == [*PASHTO.split(), ""]
    first, second, *_ = page.each(row(1, ".target span"), "it.getBoundingClientRect().x")
    assert first > second


def test_a_document_shows_its_pieces_at_fault_in_their_context(tab, tmp_path):
    folder = with_pieces(make_run(tmp_path, [Pair("a", "b"), DOCUMENT]))
    write_report(folder, path := tmp_path / "report.html")
    tab.open(path)
    assert tab.each(row(2), "it.textContent") == [f"Sentence {each}." for each in (19, 20, 21, 149, 150, 151)]
    assert tab.each(row(2, ".at-fault > p"), "it.textContent")[1] == "Piece 150 of 200: omission"
    tab.fill("#search", "satz 77")
    assert tab.text("#list mark") == "Satz 77"
    tab.click(row(2, ".whole"))
    assert len(tab.each(row(2), "1")) == 200


def test_a_phone_shows_the_meanings_and_nothing_overflows(page):
    page.resize(480)
    try:
        until(lambda: page.js("() => document.documentElement.scrollWidth") <= 480)
        assert page.text(".meaning") and page.each("#bar", "it.offsetHeight")[0] < HEIGHT / 4
    finally:
        page.resize(WIDTH)


def test_a_corpus_of_one_empty_pair_has_a_report(tab, tmp_path):
    tab.open(report_of(tmp_path, [Pair("", "", 1.0, ("empty",), None)], threshold=None))
    tab.fill("#slider", 0.3)
    assert "drops 1 pair " in tab.text("#outcome")


def test_a_real_run_is_all_there_and_says_why(tab, sample_run):
    tab.open(sample_run / "report.html")
    assert tab.text("#found") == f"{len(corpusscore.load(sample_run)):,} pairs"
    tab.fill("#reason", "misaligned")
    tab.click("#list .why")
    assert re.search("nothing for.*“", tab.text("#list .notes ul"))


def held_lines(path):
    data = lxml.html.parse(path).getroot().get_element_by_id("data").text
    run, *blocks = (json.loads(zlib.decompress(b64decode(each))) for each in data.split())
    return run["toReview"], {line for block in blocks for line in block["each"]["line"]}


def test_a_large_corpus_has_first_the_pairs_to_review_and_at_each_cut_and_then_the_flagged(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(report_module, "MAX_PAIRS", 2000)
    path = report_of(tmp_path, [Pair("", "", 1.0, ("empty",), None)] * 3000 + varied_pairs(3000))
    (to_review, held), run = held_lines(path), corpusscore.load(path.parent)
    assert len(held) == 2000 and len(to_review) == 100
    assert {min(line + offset, len(run)) for line in to_review for offset in range(-2, 3)} <= held
    assert all(set(run.near(cut, 3).line) <= held for cut in (None, 0.01, 0.37, 0.99))
    assert set(run.dropped().dropna(subset="loss").line) <= held


def test_the_file_stays_under_five_megabytes(tmp_path):
    noise = random.Random(0).randbytes
    pairs = [Pair(noise(4000).hex(), "b", line / 1200, ("length",), None) for line in range(1200)]
    shifts = tuple(
        Finding("shift", f"{line} {'<' * 1000}", {"first_line": line, "last_line": line, "offset": 1})
        for line in range(1, 700)
    )
    path = report_of(tmp_path, pairs, findings=shifts)
    assert 4_500_000 < path.stat().st_size < 5_000_000
    assert 1200 in held_lines(path)[1]
