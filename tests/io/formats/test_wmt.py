"""WMT's SGML and XML as corpora."""

import zipfile

import pytest

from corpusscore.errors import InputError, UsageError
from corpusscore.io.corpus import reopen_corpus
from tests.support.reading import PAIRS, read_all, segments_of, sgml_of, wmt_xml_of

SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
SECOND = [f"Also: {text}" for text in TARGETS]


def sgml_sides(desk, references=None):
    source = desk.save("test-src.en.sgm", sgml_of("srcset", {"ref": SOURCES}))
    return source, desk.save("test-ref.sgm", sgml_of("refset", references or {"ref": TARGETS}, "de"))


def test_two_sgml_files_are_read_as_segments_and_written_back(desk):
    found = desk.open(*sgml_sides(desk))
    assert (found.pairs, found.languages, found.faults) == (PAIRS, ("en", "de"), {})
    assert found.meta["document"] == ["d1"] * 6 and found.meta["segment"] == list("123456")
    assert found.corpus.locate(2).endswith("test-src.en.sgm:5")
    assert read_all(reopen_corpus(found.corpus.describe(), desk.spool)).pairs == PAIRS
    found.export(desk / "all.en.sgm", desk / "all.de.sgm")
    assert (desk / "all.de.sgm").read_bytes() == (desk / "test-ref.sgm").read_bytes()
    found.export(desk / "out.en.sgm", desk / "out.de.sgm", drop=[1, 4])
    assert desk.open(desk / "out.en.sgm", desk / "out.de.sgm").pairs == PAIRS[1:3] + PAIRS[4:]
    found.export(desk / "out.en", desk / "out.de")
    assert (desk / "out.de").read_text().splitlines() == TARGETS


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("R&D costs < 5 &copy=1", "R&D costs < 5 &copy=1"),
        ("&quot;Ja&quot; &amp;amp; &#233;", '"Ja" &amp; é'),
        ("  晚上好\u3000 ", "晚上好\u3000"),
        ("\n  wrapped\n  line\n", "wrapped line"),
        ("<![CDATA[a &amp; <b>]]>", "a &amp; <b>"),
        ("the <doc> tag", "the <doc> tag"),
    ],
)
def test_the_text_of_a_segment(desk, written, text):
    assert desk.read("a.xml", wmt_xml_of([written, "b"], A=["c", "d"])).pairs == [(text, "c"), ("b", "d")]


@pytest.mark.parametrize("form", ["sgml", "xml"])
def test_each_reference_makes_a_pair_after_the_first_ones(desk, form):
    if form == "xml":
        found, outputs = desk.read("a.xml", wmt_xml_of(SOURCES, A=TARGETS, B=SECOND[:2])), ["out.xml"]
    else:
        found, outputs = desk.open(*sgml_sides(desk, {"A": TARGETS, "B": SECOND[:2]})), ["1.sgm", "2.sgm"]
    pairs = PAIRS + list(zip(SOURCES, SECOND[:2], strict=False))
    assert found.pairs == pairs and found.meta["translator"] == list("AAAAAABB")
    assert "last 2 pairs" in found.findings["alternatives"]
    found.export(*(desk / name for name in outputs), drop=[1, 2, 8])
    assert sorted(desk.open(*(desk / name for name in outputs)).pairs) == sorted(pairs[2:7])


def test_segments_are_paired_by_id_and_none_is_lost(desk):
    source, target = sgml_sides(desk)
    desk.save(target.name, target.read_text().replace('<seg id="2">', '<seg id="9">'))
    assert desk.open(source, target).pairs == [PAIRS[0], (SOURCES[1], ""), *PAIRS[2:], ("", TARGETS[1])]


def test_one_side_may_be_plain_lines(desk):
    source = sgml_sides(desk)[0]
    found = desk.open(source, desk.save("system.de", "\n".join(TARGETS)))
    assert found.pairs == PAIRS
    found.export(desk / "out.sgm", desk / "out.de", drop=[1])
    assert desk.open(desk / "out.sgm", desk / "out.de").pairs == PAIRS[1:]
    with pytest.raises(InputError, match=r"has 6 segments and .* has 5"):
        desk.open(source, desk.save("short.de", "\n".join(TARGETS[1:])))


def test_iwslt_files_in_a_zip(desk):
    with zipfile.ZipFile(desk / "dev.zip", "w") as archive:
        for root, tag, texts in (("srcset", "en", SOURCES), ("refset", "de", TARGETS)):
            body = sgml_of(root, {"ref": texts}).replace("<p>", "<title>A talk</title><p>")
            archive.writestr(f"dev.en-de.{tag}.xml", f'<?xml version="1.0"?>\n<mteval>\n{body}</mteval>')
    found = desk.open(desk / "dev.zip")
    assert (found.pairs, found.languages) == (PAIRS, ("en", "de"))
    assert read_all(reopen_corpus(found.corpus.describe(), desk.spool)).pairs == PAIRS


def test_languages_are_chosen_and_systems_are_passed_over(desk):
    others = (
        f'<ref lang="cs">{segments_of(SECOND)}</ref><hyp lang="de" system="x">{segments_of(SECOND)}</hyp>'
    )
    content = wmt_xml_of(SOURCES, A=TARGETS).replace("</doc>", f"{others}</doc>")
    with pytest.raises(InputError, match="--target-lang"):
        desk.read("a.xml", content)
    found = desk.read("a.xml", content, target_lang="de")
    assert found.pairs == PAIRS and "12 segments" in found.findings["skipped"]
    assert desk.read("a.xml", content, source_lang="de", target_lang="en").pairs == [p[::-1] for p in PAIRS]


def test_faults_stay_in_their_segment(desk):
    content = wmt_xml_of(["a", "b", "c"], A=["A", "B", "C"]).replace("a</seg>", "a").encode()
    found = desk.read("a.xml", content.replace(b">B<", b">\xff<"))
    assert found.pairs == [("a", "A"), ("b", "\ufffd"), ("c", "C")]
    assert found.faults == {1: "malformed", 2: "undecodable"}


def test_what_is_no_whole_corpus_is_refused_by_name(desk):
    source, both = sgml_sides(desk)[0], desk.save("a.xml", wmt_xml_of(SOURCES, A=TARGETS))
    with pytest.raises(InputError, match=r"src\.en\.sgm holds one side"):
        desk.open(source)
    with pytest.raises(UsageError, match=r"a\.xml holds both sides"):
        desk.open(source, both)
    with pytest.raises(InputError, match=r"cut\.xml is cut short"):
        desk.read("cut.xml", both.read_text()[:-40])
