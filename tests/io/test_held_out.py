"""The sentences of test sets."""

import gzip
import json
import zipfile

import pandas as pd
import pytest

from corpusscore.io.held_out import files_at, records_of
from tests.support.reading import lines_of, sgml_of, tmx_of, wmt_xml_of, xliff_of

A, B, C = (
    ["The mill is closed.", "Rain, they said."],
    ["Die Mühle ist zu.", "Regen, hieß es."],
    ["Geschlossen ist die Mühle.", "Es hieß, es regne."],
)
ROWS = [{"src": a, "ref1": b, "ref2": c} for a, b, c in zip(A, B, C, strict=True)]
FILES = {
    "one.sgm": (sgml_of("srcset", {"ref": A}), A),
    "references.txt": (sgml_of("refset", {"A": B, "B": C}), B + C),
    "source.xml": (wmt_xml_of(A), A),
    "all.xml.gz": (gzip.compress(wmt_xml_of(A, A=B, B=C).encode()), A + B + C),
    "plain.en": ("\n".join(A), A),
    "references.tsv": (lines_of(zip(A, B, C, strict=True)), A + B + C),
    "references.csv": (pd.DataFrame(ROWS).to_csv(), A + B + C),
    "csv.txt": (pd.DataFrame(ROWS).to_csv(index=False, sep=";"), A + B + C),
    "other.xml": (f'<?xml version="1.0"?>\n<d><s id="1">{A[0]}</s>\n<s>{A[1]}</s></d>', A),
    "indented.json": (json.dumps({"data": ROWS}, indent=1), A + B + C),
    "lists.jsonl": (json.dumps({"src": A[0], "references": [B[0], C[0]]}), [A[0], B[0], C[0]]),
    "lists.parquet": (pd.DataFrame({"src": A, "references": [B, C]}).to_parquet(), A + B + C),
    "one.csv": (pd.Series(A).to_csv(index=False, header=False), A),
    "references.json": (json.dumps(ROWS), A + B + C),
    "strings.json": (json.dumps(A, indent=1), A),
    "strings-on-a-line.json": (json.dumps(A + B), A + B),
    "one.jsonl": ("".join(json.dumps({"text": text}) + "\n" for text in A), A),
    "one.parquet": (pd.DataFrame({"text": B}).to_parquet(), B),
    "three.tmx": (tmx_of({"en": A[0], "de": B[0], "gsw": C[0]}), [A[0], B[0], C[0]]),
    "codes.xlf": (xliff_of(('The <g id="1">mill</g>', B[0])), ["The mill", "The <g1>mill</g1>", B[0]]),
    "de.po": (f'msgid "{A[0]}"\nmsgstr "{B[0]}"\n', [A[0], B[0]]),
}


def sentences(desk, path):
    files = files_at(path, desk / "spool")
    return {text for file in files for record in records_of(file, None) for text in record}


@pytest.mark.parametrize("name", FILES)
def test_every_sentence_of_any_file(desk, name):
    content, expected = FILES[name]
    found = sentences(desk, desk.save(name, content))
    assert found >= set(expected) and not any("<seg" in text for text in found)


def test_a_folder_or_a_zip_of_one_sided_files(desk):
    with zipfile.ZipFile(desk / "test.zip", "w") as archive:
        for name in ("one.sgm", "references.txt"):
            archive.writestr(name, FILES[name][0])
            desk.save(f"test/{name}", FILES[name][0])
    assert sentences(desk, desk / "test") == sentences(desk, desk / "test.zip") == {*A, *B, *C}
