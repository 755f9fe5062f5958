"""The inline codes of TMX and XLIFF, and units that are not for translation."""

import pytest

import corpusscore
from corpusscore.errors import UsageError
from corpusscore.guards.pairs import guard_chunk
from corpusscore.io.corpus import reopen_corpus
from corpusscore.reasons import Fault
from tests.support.reading import PAIRS, read_all, tmx_of, xliff_of

FORMATS = {"a.tmx": lambda *pairs: tmx_of(*({"en": a, "de": b} for a, b in pairs)), "a.xlf": xliff_of}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("segment", "kept", "dropped"),
    [
        ("Sent <ph>{0}</ph> files", "Sent {0} files", "Sent  files"),
        ('已发送<ph x="7"/>个文件', "已发送{1}个文件", "已发送 个文件"),
        ('{1} of <x id="a"/>', "{1} of {2}", "{1} of "),
        ('Hi <x id="1" equiv-text="{{name}}"/>!', "Hi {{name}}!", "Hi !"),
        ("one<ph>&lt;br/&gt;</ph>two", "one <br/> two", "one two"),
        ("один.<lb/>два", "один. два", "один. два"),
        ('one<x id="1" ctype="lb"/> two', "one two", "one two"),
        ('one<x id="1" equiv-text=" "/>two', "one two", "one two"),
        ('<bpt i="1">&lt;b&gt;</bpt>B<ept i="1">&lt;/b&gt;</ept>old', "<b>B</b>old", "Bold"),
        ('<bpt i="5" x="9"/>B<ept i="5"/>old <g id="3">a</g>', "<g1>B</g1>old <g2>a</g2>", "Bold a"),
    ],
)
def test_codes_stay_through_a_conversion_and_words_stay_apart(desk, name, segment, kept, dropped):
    found = desk.read(name, FORMATS[name]((segment, segment)))
    assert found.pairs == [(kept, kept)] and not found.faults
    found.export(desk / "out.tsv")
    assert (desk / "out.tsv").read_text() == f"{kept}\t{kept}\n"
    assert desk.open(desk / name, inline_codes="drop").pairs == [(dropped, dropped)]


def test_codes_keep_their_numbers_where_they_change_places(desk):
    found = desk.read("a.xlf", xliff_of(('<x id="a"/> by <x id="b"/>', '<x id="b"/>s <x id="a"/>')))
    assert found.pairs == [("{1} by {2}", "{2}s {1}")]


def test_xliff_2_has_its_codes_beside_the_segment(desk):
    data = '<data id="n">%d</data><data id="o">[b]</data><data id="c">[/b]</data>'
    text = '<pc id="1" dataRefStart="o" dataRefEnd="c"><ph id="2" dataRef="n"/></pc> <ph id="3" equiv="$X"/>'
    unit = f"<unit><originalData>{data}</originalData><segment><source>{text}</source></segment></unit>"
    found = desk.read("a.xlf", f'<xliff srcLang="en" trgLang="fr"><file>{unit}</file></xliff>')
    assert found.pairs == [("[b]%d[/b] $X", "")] and not found.faults


@pytest.mark.parametrize("name", FORMATS)
def test_a_lost_code_of_any_kind_is_found(desk, name):
    codes = ["<ph>{0}</ph>", '<ph x="1"/>', "<ph>[[product]]</ph>", "<ph>&lt;img/&gt;</ph>"]
    pairs = [(f"We sent {code} to you.", "Wir haben es dir geschickt.") for code in codes]
    pairs += [("Come in<ph>&lt;br/&gt;</ph>and sit.", "Komm und setz dich."), *PAIRS]
    path = desk.save(name, FORMATS[name](*pairs))
    assert desk.open(path).faults == dict.fromkeys([1, 2, 3, 4], "placeholders")
    guarded = guard_chunk(next(desk.open(path).corpus.chunks(100))) & Fault.PLACEHOLDERS.value
    assert guarded.nonzero()[0].tolist() == [0, 1, 2, 3]
    corpusscore.repair(path, to=[desk / "out.en", desk / "out.de"], progress=False)
    assert (desk / "out.en").read_text().startswith("We sent {0} to you.\n")


def unit(text, attributes=""):
    return f"<trans-unit {attributes}><source>{text}</source><target>{text.upper()}</target></trans-unit>"


UNTRANSLATABLE = xliff_of(
    unit("a", 'id="x>y" translate="no"'),
    "<group translate='no'>" + unit("b") + unit("c", 'translate="yes"') + "</group>",
    unit("d<ph>%s</ph>e", "resname=\"not translate='no'\"").replace("<PH>%S</PH>", "<ph>%s</ph>"),
)


def test_units_that_are_not_for_translation_are_no_pairs(desk):
    found = desk.read("a.xlf", UNTRANSLATABLE)
    assert found.pairs == [("c", "C"), ("d%se", "D%sE")] and "2 units" in found.findings["skipped"]
    assert read_all(reopen_corpus(found.corpus.describe(), desk.spool)).pairs == found.pairs
    segment = "<segment><source>a</source></segment>"
    files = f'<file translate="no"><unit>{segment}</unit></file><file><unit>{segment}</unit></file>'
    assert desk.read("b.xlf", f'<xliff srcLang="en" trgLang="fr">{files}</xliff>').pairs == [("a", "")]


def test_an_older_run_keeps_its_numbers_and_older_decisions_their_text(desk):
    corpus = desk.read("a.xlf", UNTRANSLATABLE).corpus
    assert read_all(corpus.as_first_read()).pairs == [("c", "C"), ("de", "DE")]
    older = corpus.describe()
    del older["resolved"]["untranslatable_units"]
    assert [source for source, _ in read_all(reopen_corpus(older, desk.spool)).pairs] == [
        "a",
        "b",
        "c",
        "d%se",
    ]


def test_an_unknown_choice_is_refused(desk):
    with pytest.raises(UsageError, match="inline_codes must be keep or drop"):
        desk.read("a.xlf", UNTRANSLATABLE, inline_codes="strip")
