from pathlib import Path

import pytest

from corpusscore.guards.letters import SideLetters
from corpusscore.guards.side_findings import side_findings

SAMPLES = Path(__file__).parents[2] / "data_samples"
ENGLISH, GERMAN = (
    (SAMPLES / f"sample.{side}").read_text("utf-8", "replace").split("\n")[:50] for side in ("en", "de")
)


def preprocessing_findings(sources, targets):
    return side_findings(sources, targets, (None, None), [SideLetters()] * 2)


def tokenised(text):
    return text.replace(",", " ,").replace(".", " .")


@pytest.mark.parametrize(
    ("treat", "expected"),
    [
        (str, []),
        (lambda text: text.replace("?", " ?").replace("!", " !"), []),
        (tokenised, ["tokenised"]),
        (lambda text: tokenised(text).replace("er ", "@@ er "), ["bpe", "tokenised"]),
        (lambda text: "▁" + text.replace(" ", " ▁"), ["sentencepiece"]),
        (lambda text: text.replace('"', "&quot;"), ["moses_escaped"]),
    ],
)
def test_text_that_is_already_processed(treat, expected):
    findings = preprocessing_findings([treat(text) for text in ENGLISH], GERMAN)
    assert [finding.kind for finding in findings] == expected
    assert all(finding.sides == ["source"] for finding in findings)


def test_a_stray_line_is_not_taken_for_preprocessing():
    assert preprocessing_findings([*ENGLISH, "a stra@@ y ▁line &amp; more ."], [*GERMAN, "Zeile"]) == []
