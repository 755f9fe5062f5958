"""Files as real tools wrote them, each against a reader that shares no code with ours."""

import csv
import gzip
import json
import zipfile
from xml.etree import ElementTree

import pytest

from corpusscore.errors import InputError
from tests.support.reading import read_all

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
COLUMNS = {
    "tmop-sample.en-it.csv": (1, 2),
    "bicleaner-test.en-de": (2, 3),
    "paracrawl-v7-urls.en-de": (2, 3),
}
# These hold more than two languages.
TARGETS = {
    "compliance-ImportTest1C.tmx": "fr-CA",
    "omegat-missing-source.tmx": "be",
    "omegat-multilingual.tmx": "sr",
    "omegat-multiple-tuv.tmx": "de",
}


def content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def lines(data):
    return data.decode().removesuffix("\n").split("\n")


def words(element):
    if element is None:
        return ""
    for code in list(element.iter()):
        if code.tag.rpartition("}")[2] in ("bpt", "ept", "ph", "it", "ut"):
            code.text, code[:] = "", []
    return "".join(element.itertext())


def table_pairs(path):
    if path.name.startswith("tico19"):
        with path.open(newline="") as file:
            return [(row["sourceString"], row["targetString"]) for row in csv.DictReader(file)]
    rows = [line.split(" ||| " if path.suffix == ".src-tgt" else "\t") for line in lines(content(path))]
    source, target = COLUMNS.get(path.name, (0, 1))
    return [(row[source], row[target]) for row in rows[path.name.startswith("mafand") :]]


def json_pairs(path):
    return [tuple(json.loads(line)["translation"].values()) for line in lines(content(path))]


def tmx_pairs(path):
    pairs = []
    for unit in ElementTree.fromstring(content(path)).iter("tu"):
        texts = {}
        for variant in unit.iter("tuv"):
            texts.setdefault(
                (variant.get(XML_LANG) or variant.get("lang"))[:2].lower(), words(variant.find("seg"))
            )
        source = texts.pop("en", "")
        pairs.append(
            (
                source,
                texts.get(TARGETS[path.name][:2], "") if path.name in TARGETS else "".join(texts.values()),
            )
        )
    return pairs


def xliff_pairs(path):
    pairs, root = [], ElementTree.fromstring(content(path))
    for untranslatable in root.findall(".//*[@translate='no']"):
        if not untranslatable.tag.endswith("mrk"):
            untranslatable.clear()
            untranslatable.tag = "gone"
    for unit in root.findall(".//{*}segment") + root.findall(".//{*}trans-unit"):
        if marks := unit.findall("{*}seg-source//{*}mrk[@mtype='seg']"):
            targets = [unit.find(f"{{*}}target//{{*}}mrk[@mid='{mark.get('mid')}']") for mark in marks]
            if any(target is not None for target in targets):
                pairs += zip(map(words, marks), map(words, targets), strict=True)
                continue
        pairs.append((words(unit.find("{*}source")), words(unit.find("{*}target"))))
    return pairs


READERS = {
    "csv": table_pairs,
    "tsv": table_pairs,
    "fastalign": table_pairs,
    "jsonl": json_pairs,
    "tmx": tmx_pairs,
    "xliff": xliff_pairs,
}


@pytest.mark.parametrize("folder", READERS)
def test_single_files(desk, shared_data, folder):
    paths = sorted((shared_data / "formats" / folder).iterdir())
    assert paths
    for path in paths:
        if path.name in TARGETS:
            with pytest.raises(InputError, match="--target-lang"):
                desk.open(path)
        found = desk.open(path, target_lang=TARGETS.get(path.name))
        bare = read_all(found.corpus.as_first_read())
        assert (bare.pairs, bare.faults) == (READERS[folder](path), {}), path.name
        found.export(desk / "out.jsonl")
        assert desk.open(desk / "out.jsonl").pairs == found.pairs, path.name
        if folder != "xliff":
            found.export(own := desk / f"out{path.suffixes[-1 - (path.suffix == '.gz')]}")
            assert own.read_bytes() == content(path), path.name


@pytest.mark.parametrize(
    ("stem", "languages"),
    [("bpe/europarl.bpe", ("de", "en")), ("moses/multi30k-val.lc.norm.tok", ("en", "fr"))],
)
def test_two_files(desk, shared_data, stem, languages):
    paths = [shared_data / "formats" / f"{stem}.{language}" for language in languages]
    found = desk.open(*paths)
    assert found.pairs == list(zip(*(lines(content(path)) for path in paths), strict=True))
    assert found.languages == languages
    found.export(desk / "a", desk / "b")
    assert [content(desk / "a"), content(desk / "b")] == list(map(content, paths))


def test_the_opus_zip(desk, shared_data):
    path = shared_data / "formats/moses/opus-moses.en-ru.txt.zip"
    with zipfile.ZipFile(path) as archive:
        sides = [archive.read(f"ELRC-3075-wikipedia_health.en-ru.{language}") for language in ("en", "ru")]
    found = desk.open(path)
    assert found.pairs == list(zip(*map(lines, sides), strict=True)) and found.languages == ("en", "ru")
    found.export(desk / "a", desk / "b")
    assert [content(desk / "a"), content(desk / "b")] == sides
