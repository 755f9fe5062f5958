import codecs

import pytest

from corpusscore.errors import InputError, UsageError
from tests.support.reading import PAIRS, tmx_of

UNITS = [{"en": source, "de": target} for source, target in PAIRS]
TAGGED = "Press <bpt i=\"1\">&lt;b&gt;</bpt>OK<ept i='1'>&lt;/b&gt;</ept> now"


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        (TAGGED, "Press <b>OK</b> now"),
        ("a<it pos='begin'>&lt;img alt='<sub>no</sub>'&gt;</it><it pos='end'>}</it>b", "a<img alt='no'>}b"),
        ("a <hi>b <hi>c</hi></hi> d", "a b c d"),
        ("<![CDATA[a </tu> <tu> & b]]>", "a </tu> <tu> & b"),
        ("a<!-- <tu><tuv xml:lang='fr'> -->b<?pi x?>", "ab"),
        ("&lt;b&gt; &amp;amp; &#233;&#x1F600;", "<b> &amp; é😀"),
        (" two\r\nlines\t", " two\nlines\t"),
    ],
)
def test_the_text_of_a_segment(desk, any_block_size, segment, text):
    content = tmx_of(UNITS[0], "<!-- <tu>old</tu> -->", {"en": segment, "de": "x"}, UNITS[1])
    found = desk.read("a.xml", content)
    assert found.pairs == [PAIRS[0], (text, "x"), PAIRS[1]] and not found.faults
    found.export(desk / "out.tmx")
    assert (desk / "out.tmx").read_bytes().decode() == content


def test_a_newline_in_a_segment_leaves_lines_aligned(desk):
    found = desk.read("a.tmx", tmx_of({"en": "a\nb&#13;c", "de": "A"}, UNITS[0]))
    written = found.export(desk / "out.en", desk / "out.de")
    assert (desk / "out.en").read_bytes().decode() == f"a b c\n{PAIRS[0][0]}\n"
    assert "2 line breaks" in written.notes[0]


@pytest.mark.parametrize("options", [{}, {"source_lang": "en", "target_lang": "de"}])
def test_tags_match_by_prefix_and_a_unit_borrows_nothing(desk, options):
    content = tmx_of({"EN-gb": "a", "de-DE": "A"}, {"en-GB": "b"}, {"de_at": "C", "en": "c"}, "<tu/>")
    assert desk.read("a.tmx", content, **options).pairs == [("a", "A"), ("b", ""), ("c", "C"), ("", "")]


def test_an_exact_tag_beats_a_prefix(desk):
    content = tmx_of({"en": "a", "fr-CA": "ca", "fr-FR": "fr", "fr": "any"}, {"en": "b", "fr-FR": "fr"})
    assert desk.read("a.tmx", content, target_lang="fr").pairs == [("a", "any"), ("b", "fr")]
    found = desk.read("a.tmx", content, target_lang="fr-CA")
    assert found.pairs == [("a", "ca"), ("b", "")] and "fr-FR" in found.findings["alternatives"]
    found.export(desk / "out.tmx")
    assert (desk / "out.tmx").read_text() == content


def test_alternatives_are_reported(desk):
    found = desk.read("a.tmx", tmx_of(UNITS[0], [("en", "a"), ("de", "A"), ("de", "B")]))
    assert found.pairs[1] == ("a", "A") and found.meta["alternatives"] == [None, "de: B"]
    assert "1 unit, the first at line 4" in found.findings["alternatives"]


@pytest.mark.parametrize("extra", [{"fr": "x", "de": "y"}, {"fr-CA": "x", "fr-FR": "y"}])
def test_several_targets_need_an_option(desk, extra):
    with pytest.raises(InputError, match=rf"--target-lang.*{next(iter(extra))} \(1 unit\)"):
        desk.read("a.tmx", tmx_of({"en": "a", **extra}))


def test_a_language_that_is_not_there_is_refused(desk):
    with pytest.raises(InputError, match=r"no text in fr.*en \(6 units\), de"):
        desk.read("a.tmx", tmx_of(*UNITS), target_lang="fr")
    with pytest.raises(UsageError, match="no columns"):
        desk.read("a.tmx", tmx_of(*UNITS), source_column=1)


@pytest.mark.parametrize(
    ("header", "options", "languages"),
    [
        ('srclang="DE-de"', {}, ("de", "en")),
        ('srclang="*all*"', {}, ("en", "de")),
        ("", {}, ("en", "de")),
        ('srclang="en"', {"source_lang": "de"}, ("de", "en")),
        ('srclang="en"', {"target_lang": "en"}, ("de", "en")),
    ],
)
def test_the_direction(desk, header, options, languages):
    found = desk.read("a.tmx", tmx_of(UNITS[0], header=header), **options)
    assert found.languages == languages and found.pairs == [tuple(UNITS[0][tag] for tag in languages)]


def test_two_regions_of_one_language(desk):
    content = tmx_of({"en-US": "color", "en-GB": "colour"}, header='srclang="en-GB"')
    assert desk.read("a.tmx", content).pairs == [("colour", "color")]
    assert desk.read("a.tmx", content, source_lang="en", target_lang="en-US").pairs == [("colour", "color")]


@pytest.mark.parametrize(
    ("mark", "encoding", "declared"),
    [
        (b"", "utf-8", "UTF-16"),
        (codecs.BOM_UTF8, "utf-8", "UTF-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "UTF-16"),
        (b"", "utf-16-be", "UTF-16"),
        (b"", "cp1252", "windows-1252"),
        (b"", "gb18030", "GB18030"),
    ],
)
def test_an_export_keeps_every_byte_of_the_kept_units(desk, any_block_size, mark, encoding, declared):
    variant = f'<tuv lang="en"><seg>{TAGGED}</seg></tuv>'
    unit = f'<tu tuid=\'7\' x="a>b"><prop type="x-client">Ours</prop>{variant}</tu >'
    prolog = f'<?xml version="1.0" encoding="{declared}"?>\r\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\r\n'
    found = desk.read("a.tmx", mark + tmx_of(*UNITS, unit, prolog=prolog).encode(encoding))
    assert found.pairs[:6] == PAIRS
    assert {name: values[6] for name, values in found.meta.items()} == {
        "id": "7",
        "x": "a>b",
        "x-client": "Ours",
    }
    found.export(desk / "out.tmx", drop=[1, 4, 5, 6])
    assert (desk / "out.tmx").read_bytes() == mark + tmx_of(*UNITS[1:3], unit, prolog=prolog).encode(encoding)


@pytest.mark.parametrize(
    "bad", ["a & b", "a &#x1F; b", "a \x01 b", "a <b> b", "a &nbsp; b", "a </seg></tuv><tu x"]
)
def test_a_broken_unit_costs_only_itself(desk, bad):
    found = desk.read("a.tmx", tmx_of(UNITS[0], {"en": bad, "de": "x"}, {"en": "R&amp;D", "de": "F&amp;E"}))
    assert found.faults == {2: "malformed"} and found.pairs[::2] == [PAIRS[0], ("R&D", "F&E")]
    assert found.corpus.locate(2).endswith("a.tmx:4")


def test_a_unit_without_its_end_tag_borrows_nothing(desk):
    found = desk.read("a.tmx", tmx_of('<tu><tuv xml:lang="en"><seg>a</seg></tuv>', UNITS[0]))
    assert found.faults == {1: "malformed"} and found.pairs[1] == PAIRS[0]


def test_bad_bytes_in_a_unit(desk):
    content = tmx_of({"en": "a", "de": "caf?"}, UNITS[2]).encode().replace(b"caf?", b"caf\xe9")
    found = desk.read("a.tmx", content)
    assert found.pairs == [("a", "caf\ufffd"), PAIRS[2]] and found.faults == {1: "undecodable"}
    found.export(desk / "out.tmx")
    assert (desk / "out.tmx").read_bytes() == content


@pytest.mark.parametrize("lost", [3, 14, 30, 200])
def test_a_cut_file_is_refused(desk, lost):
    with pytest.raises(InputError, match=r"a\.tmx is cut short"):
        desk.read("a.tmx", tmx_of(*UNITS)[:-lost])


def test_a_comment_that_never_ends_is_refused_with_its_line(desk):
    with pytest.raises(InputError, match="comment at line 4 is never closed"):
        desk.read("a.tmx", tmx_of(UNITS[0], "<!-- old", *UNITS))


def test_an_embedded_original_may_be_larger_than_a_unit(desk, monkeypatch):
    monkeypatch.setattr("corpusscore.io.formats.xml_units.MAX_RECORD_BYTES", 1 << 20)
    original = "<internal-file>" + "QUJD" * (1 << 20) + "</internal-file>"
    assert desk.read("a.tmx", tmx_of(original, *UNITS)).pairs == PAIRS


def test_no_entity_is_fetched_or_expanded(desk):
    secret, dtd = desk.save("secret.txt", "SECRET"), desk.save("a.dtd", '<!ENTITY far "SECRET">')
    declarations = (
        f'<!ENTITY file SYSTEM "{secret.as_uri()}"><!ENTITY near "SECRET"><!ENTITY % p SYSTEM "a.dtd">%p;'
    )
    units = [{"en": f"&{name};", "de": "x"} for name in ("file", "near", "far")]
    prolog = f'<!DOCTYPE tmx SYSTEM "{dtd.as_uri()}" [{declarations}]>'
    found = desk.read("a.tmx", tmx_of(*units, UNITS[0], prolog=prolog, header='srclang="en" note="&near;"'))
    assert (
        "SECRET" not in repr(found.pairs) and list(found.faults) == [1, 2, 3] and found.pairs[3] == PAIRS[0]
    )


@pytest.mark.parametrize("inside_unit", [True, False])
def test_deep_nesting_is_refused(desk, inside_unit):
    deep = "<hi>" * 20_000 + "</hi>" * 20_000
    with pytest.raises(InputError, match=r"a\.tmx:3: .*depth limit"):
        desk.read("a.tmx", tmx_of({"en": deep, "de": "x"} if inside_unit else deep))


def test_a_unit_past_the_size_limit_is_refused(desk, monkeypatch):
    monkeypatch.setattr("corpusscore.io.formats.xml_units.MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(InputError, match="over the limit of 1 MiB"):
        desk.read("a.tmx", tmx_of({"en": "x" * (3 << 20), "de": "x"}))


def test_other_xml_is_named(desk):
    with pytest.raises(InputError, match="neither TMX nor XLIFF"):
        desk.read("a.tmx", '<?xml version="1.0"?>\n<martif>\n\t<text>a</text>\n</martif>\n')


def xliff_1(*files):
    body = "".join(
        f'<file original="f" source-language="en" target-language="{tag}"><body>{units}</body></file>'
        for tag, units in files
    )
    return f'<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:s="s">{body}</xliff>'


def test_xliff_1(desk, any_block_size):
    def marks(*texts):
        return " ".join(f'<mrk mtype="seg" mid="{text[0].lower()}">{text}</mrk>' for text in texts)

    units = f"""
        <group><trans-unit id="1"><source>{TAGGED}<x id="2"/></source>
          <target state="final"><g id="1">OK</g></target>
          <alt-trans><target>other</target></alt-trans><s:extra/></trans-unit></group>
        <trans-unit id="2"><source>alone</source><alt-trans><target>other</target></alt-trans></trans-unit>
        <trans-unit id="3"><source>a b</source><seg-source>{marks("a", "b")}</seg-source>
          <target>{marks("B", "A")}</target></trans-unit>
        <trans-unit id="4"><source>a b</source><seg-source>{marks("a", "b")}</seg-source>
          <target>A B</target></trans-unit>"""
    found = desk.read("a.sdlxliff", xliff_1(("de", units)), inline_codes="drop")
    assert found.pairs == [("Press OK now", "OK"), ("alone", ""), ("a", "A"), ("b", "B"), ("a b", "A B")]
    assert found.languages == ("en", "de") and found.meta["id"] == list("12334")
    assert found.meta["state"][0] == "final" and found.corpus.locate(4).endswith(":6")


def test_xliff_2(desk):
    content = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" xmlns:m="m"
        srcLang="en" trgLang="de">
        <x:file id="f"><x:unit id="u">
          <m:matches><m:match><x:source>no</x:source><x:target>nein</x:target></m:match></m:matches>
          <x:segment id="s"><x:source><x:pc id="1">a</x:pc><x:ph id="2"/><x:cp hex="0001"/></x:source>
            <x:target>A</x:target></x:segment>
          <x:ignorable><x:source> </x:source></x:ignorable>
          <x:segment><x:source>b</x:source></x:segment>
        </x:unit></x:file></x:xliff>"""
    assert desk.read("a.xlf", content, inline_codes="drop").pairs == [("a\x01", "A"), ("b", "")]
    assert desk.read("a.xlf", content, source_lang="de").pairs == [("A", "<g1>a</g1>{2}\x01"), ("", "b")]


def test_xliff_files_in_several_languages_are_not_mixed(desk):
    content = xliff_1(
        *[(tag, f"<trans-unit><source>a</source><target>{tag}</target></trans-unit>") for tag in ("de", "fr")]
    )
    with pytest.raises(InputError, match="--target-lang"):
        desk.read("a.xlf", content)
    assert desk.read("a.xlf", content, target_lang="fr").pairs == [("a", ""), ("a", "fr")]


def test_variants_without_languages_are_refused(desk):
    with pytest.raises(InputError, match="xml:lang"):
        desk.read("a.tmx", tmx_of("<tu><tuv><seg>a</seg></tuv><tuv><seg>b</seg></tuv></tu>"))
