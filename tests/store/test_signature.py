"""Whether two starts are of one run."""

import json

import pytest

from corpusscore.store.signature import RunChanged, require_same
from tests.support.reading import PAIRS, Desk, lines_of


@pytest.mark.parametrize("key", ["input", "trusted"])
def test_how_an_input_was_read_counts(tmp_path, key):
    described = Desk(tmp_path).read("a.tsv", lines_of(PAIRS)).corpus.describe()
    now = {"input": described, "trusted": described, "against": [], "settings": {}}
    now |= {"package_version": "1", "precision": "fp32"}
    stored = json.loads(json.dumps(now))
    stored[key]["resolved"]["header_row"] = 1
    with pytest.raises(RunChanged, match="read with other options"):
        require_same(tmp_path, stored, now)

    stored[key]["resolved"] = now[key]["resolved"]
    require_same(tmp_path, stored, now)

    stored[key]["files"][0]["hash"] = "0"
    with pytest.raises(RunChanged, match="has changed"):
        require_same(tmp_path, stored, now)


def test_a_setting_that_names_a_path_may_move(tmp_path):
    def signature(**settings):
        inputs = {"input": {"folder": None}, "trusted": None, "against": []}
        return {
            **inputs,
            "package_version": "1",
            "precision": "fp32",
            "settings": {"prompt": None, **settings},
        }

    require_same(tmp_path, signature(tokenizer=["/a/x.spm"]), signature(tokenizer=["/b/x.spm"]))
    with pytest.raises(RunChanged, match="--prompt was not set"):
        require_same(tmp_path, signature(), signature(prompt="{source}"))
    with pytest.raises(RunChanged, match="--tokenizer was"):
        require_same(tmp_path, signature(tokenizer=["/a/x.spm"]), signature(tokenizer=["none"]))
