"""gettext catalogues."""

import polib
import pytest

from corpusscore.errors import InputError, UsageError
from corpusscore.io.corpus import reopen_corpus
from tests.support.reading import read_all

RUSSIAN = "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2;"
ENTRIES = r"""
#. On a button
#: ui/door.c:12
msgctxt "verb"
msgid "Open"
msgstr "Открыть"

#, fuzzy, c-format
#| msgid "Shut %s"
msgid "Lock \"%s\"\n"
msgstr ""
"Закрыть "
"«%s»\n"

msgid "%d door"
msgid_plural "%d doors"
msgstr[0] "%d дверь"
msgstr[1] ""
"%d двери"
msgstr[2] "%d дверей"
#no space, and no blank line
msgid "Knock"
msgstr ""

#~ msgid "Old"
#~ msgstr ""
#~ "Старое"
# the end
"""
PAIRS = [
    ("Open", "Открыть"),
    ('Lock "%s"\n', "Закрыть «%s»\n"),
    ("%d door", "%d дверь"),
    ("%d doors", "%d двери"),
    ("%d doors", "%d дверей"),
    ("Knock", ""),
]


def catalogue(entries=ENTRIES, language="ru", charset="UTF-8", plural=RUSSIAN):
    fields = [
        f"Language: {language}",
        f"Content-Type: text/plain; charset={charset}",
        f"Plural-Forms: {plural}",
    ]
    return (
        '# A title\n#, fuzzy\nmsgid ""\nmsgstr ""\n' + "".join(f'"{each}\\n"\n' for each in fields) + entries
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("charset", ["UTF-8", "windows-1251", "UTF-16"])
def test_plurals_contexts_and_fuzzy_entries_in_the_declared_charset(desk, charset, end):
    content = catalogue(charset=charset).replace("\n", end).encode(charset)
    found = desk.read("a.po", content)
    assert (found.pairs, found.faults, found.languages) == (PAIRS, {}, (None, "ru"))
    assert [values[0] for values in found.meta.values()] == [
        "verb",
        None,
        "translated",
        "On a button",
        "ui/door.c:12",
    ]
    assert found.meta["plural_form"] == [None, None, "0", "1", "2", None]
    assert found.meta["state"][1] == "fuzzy" and "1 fuzzy" in found.findings["fuzzy"]
    assert found.corpus.locate(1).endswith("a.po:12")
    found.export(desk / "out.po")
    assert (desk / "out.po").read_bytes() == content
    assert read_all(reopen_corpus(found.corpus.describe(), desk.spool)).pairs == PAIRS


def test_an_entry_goes_with_any_of_its_forms(desk):
    found = desk.read("a.po", catalogue())
    found.export(desk / "out.po", drop=[2, 4, 6])
    written = polib.pofile(str(desk / "out.po"))
    assert [entry.msgid for entry in written if not entry.obsolete] == ["Open"]
    assert written.metadata["Language"] == "ru"
    found.export(desk / "out.po", drop=[3, 4, 5])
    assert desk.open(desk / "out.po").pairs == [*PAIRS[:2], PAIRS[5]]
    found.export(desk / "out.jsonl")
    assert desk.open(desk / "out.jsonl").pairs == PAIRS


@pytest.mark.parametrize(
    ("plural", "sources"),
    [
        ("nplurals=1; plural=0;", ["many"]),
        ("nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;", ["many", "one", "many"]),
        ("nplurals=INTEGER; plural=EXPRESSION;", ["one", "many"]),
    ],
)
def test_the_singular_goes_with_the_form_for_one(desk, plural, sources):
    forms = "".join(f'msgstr[{at}] "x"\n' for at in range(len(sources)))
    found = desk.read("a.po", catalogue(f'\nmsgid "one"\nmsgid_plural "many"\n{forms}', plural=plural))
    assert [source for source, _ in found.pairs] == sources


@pytest.mark.parametrize(
    "broken",
    ['msgid "a"\nmsgstr "cut', 'msgid "a "b""\nmsgstr "c"', 'msgid "a"', 'msgid "a"\nmsgstr "b"\n<<<<'],
)
def test_a_broken_entry_costs_only_itself(desk, broken):
    found = desk.read("a.po", catalogue(f'\n{broken}\n\nmsgid "b\u2028c"\nmsgstr "d"\n{ENTRIES}'))
    assert found.pairs[1:] == [("b\u2028c", "d"), *PAIRS] and found.faults == {1: "malformed"}


@pytest.mark.parametrize(
    ("name", "stated", "language"),
    [
        ("a.po", "sr@latin", "sr-Latn"),
        ("a.po", "uz_UZ.UTF-8@cyrillic", "uz-Cyrl-UZ"),
        ("a.po", "ca@valencia", "ca"),
        ("sr@ijekavianlatin/LC_MESSAGES/app.po", "", "sr-Latn"),
        ("pt_BR.po", "", "pt_BR"),
        ("files.af.po", "", "af"),
        ("fi/LC_MESSAGES/app.po", "", "fi"),
        ("messages.po", "", None),
    ],
)
def test_the_target_language(desk, name, stated, language):
    assert desk.read(name, catalogue(language=stated)).languages == (None, language)


def test_the_sides_can_be_turned(desk):
    found = desk.read("a.po", catalogue(), source_lang="ru", target_lang="en")
    assert found.pairs == [pair[::-1] for pair in PAIRS]


def test_refusals_name_the_cause(desk):
    with pytest.raises(InputError, match="declares the unknown encoding runes"):
        desk.read("a.po", catalogue(charset="runes"))
    with pytest.raises(UsageError, match="is PO, which holds both sides"):
        desk.read_sides(catalogue(), catalogue())


@pytest.mark.parametrize("name", ["drupal.ru.po", "nautilus.af.po"])
def test_real_catalogues(desk, shared_data, name):
    path = shared_data / "formats" / "po" / name
    found = desk.open(path)
    text = path.read_text("cp1251" if ".ru." in name else "utf-8")
    entries = [entry for entry in polib.pofile(text.replace("\n#A", "\n# A")) if not entry.obsolete]
    targets = [text for entry in entries for text in entry.msgstr_plural.values() or [entry.msgstr]]
    assert [target for _, target in found.pairs] == targets and not found.faults
    found.export(desk / "out.po")
    assert (desk / "out.po").read_bytes() == path.read_bytes()
