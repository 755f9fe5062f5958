import csv
from pathlib import Path

import numpy as np
import pytest

from corpusscore.guards import duplicates
from corpusscore.guards.survey import survey
from corpusscore.io import sharding
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.reasons import FLAGGING, Fault, reasons_of

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "data_samples"
FOR_THE_RANKING = {"misaligned", "truncated", "overlong", "shuffled", "swapped"}


def surveyed(inputs, spool, **options):
    return survey(open_corpus(inputs, InputOptions(), spool), **{"workers": 1, **options})


def test_the_sample_has_exactly_the_faults_on_its_list(tmp_path):
    found = surveyed([SAMPLES / "sample.en", SAMPLES / "sample.de"], tmp_path, max_words=512)
    with (SAMPLES / "faults.tsv").open() as listed:
        rows = [row for row in csv.DictReader(listed, delimiter="\t") if row["kind"] not in FOR_THE_RANKING]
    reasons = {line: reasons_of(faults) for line, faults in enumerate(found.faults.tolist(), 1) if faults}
    assert reasons.keys() == {int(row["line"]) for row in rows}
    for row in rows:
        assert reasons[int(row["line"])][0] == row["reason"]
    assert [finding.kind for finding in found.findings] == ["shift", "too_long", "control_characters"]


def test_shards_and_threads_change_nothing(tmp_path, monkeypatch):
    inputs = [SAMPLES / "sample.en", SAMPLES / "sample.de"]
    whole = surveyed(inputs, tmp_path)
    monkeypatch.setattr(sharding, "SHARD_PAIRS", 97)
    parts = surveyed(inputs, tmp_path, workers=3)
    assert np.array_equal(whole.faults, parts.faults)
    assert whole.findings == parts.findings


def test_duplicates_spare_the_first_copy(tmp_path):
    rows = [
        ("Good night.", "Gute Nacht.", 0),
        ("Good night.", "Schlaf gut.", 0),
        ("Good night.", "Gute Nacht.", Fault.DUPLICATE),
        ("good  night", "GUTE NACHT!", Fault.NEAR_DUPLICATE),
        ("good  night", "GUTE NACHT!", Fault.DUPLICATE),
        ("Page 1", "Seite 1", 0),
        ("Page 2", "Seite 2", 0),
        ("?", "?", Fault.NON_LINGUISTIC),
        ("!", "!", Fault.NON_LINGUISTIC),
        ("Coffee", "Café", 0),
        ("Coffee", "Cafe\u0301", Fault.DUPLICATE),
        ("Co@@ ffee", "Caf&eacute;", Fault.MARKUP),
        ("Korea &apos;s", "한국", 0),
        ("▁Kor ea ' s", "\u1112\u1161\u11ab\u1100\u116e\u11a8", Fault.NEAR_DUPLICATE),
        ("", "Leer", Fault.EMPTY),
        ("", "Leer", Fault.EMPTY),
    ]
    sources, targets, expected = map(list, zip(*rows, strict=True))
    assert surveyed([sources, targets], tmp_path).faults.tolist() == expected


def test_duplicates_sorted_in_parts_match_a_set(monkeypatch):
    monkeypatch.setattr(duplicates, "KEYS_PER_PART", 500)
    random = np.random.default_rng(0)
    keys = random.choice(random.integers(0, 2**64, 3000, np.uint64), 5000)
    faults = np.zeros(len(keys), np.uint32)
    duplicates.add_duplicate_faults(faults, keys, keys)
    seen = set()
    assert faults.tolist() == [
        Fault.DUPLICATE if key in seen else seen.add(key) or 0 for key in keys.tolist()
    ]


@pytest.mark.parametrize(
    ("source", "target", "most"),
    [("captions-val.en", "captions-val.de", 0.0)]
    + [("ntrex.en", f"ntrex.{language}", 0.006) for language in ("ar", "de", "ps", "ru", "th")],
)
def test_clean_corpora_are_left_alone(shared_data, tmp_path, source, target, most):
    found = surveyed([shared_data / "clean" / source, shared_data / "clean" / target], tmp_path)
    assert np.mean(found.faults & FLAGGING.value != 0) <= most
    assert not {finding.kind for finding in found.findings} - {"control_characters", "line_separators"}
