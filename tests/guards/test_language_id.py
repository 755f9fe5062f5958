from pathlib import Path

import pytest

from corpusscore.guards.language_id import language_findings
from corpusscore.io.identifier import language_group

SAMPLES = Path(__file__).parents[2] / "data_samples"
ENGLISH, GERMAN = (
    (SAMPLES / f"sample.{side}").read_text("utf-8", "replace").split("\n")[:50] for side in ("en", "de")
)
SCRIPTS = {
    "zh": ["我们今天下午一起去市场买一些新鲜的蔬菜。", "他昨天晚上在图书馆里看了很长时间的书。"],
    "ja": [
        "今日の午後、一緒に市場へ野菜を買いに行きます。",
        "彼は昨日の夜、図書館で長い間本を読んでいました。",
    ],
    "th": ["บ่ายนี้เราจะไปตลาดด้วยกันเพื่อซื้อผัก", "เมื่อคืนเขาอ่านหนังสือที่ห้องสมุดเป็นเวลานาน"],
    "km": ["រសៀលនេះយើងទៅផ្សារជាមួយគ្នា", "យប់មិញគាត់បានអានសៀវភៅនៅបណ្ណាល័យ"],
}


def kinds(findings):
    return [finding.kind for finding in findings]


@pytest.mark.parametrize(
    ("source_lang", "target_lang"),
    [("en", "de"), ("EN-gb", "de_DE"), ("eng_Latn", "deu"), ("en", None), (None, None), ("en", "gsw")],
)
def test_sides_in_their_languages(source_lang, target_lang):
    assert language_findings(ENGLISH, GERMAN, source_lang, target_lang) == []


@pytest.mark.parametrize("pairs", [3, 50])
@pytest.mark.parametrize(
    ("source_lang", "target_lang"), [("en", "de"), ("eng", "deu"), ("en", None), ("en", "wo")]
)
def test_swapped_sides(source_lang, target_lang, pairs):
    (finding,) = language_findings(GERMAN[:pairs], ENGLISH[:pairs], source_lang, target_lang)
    assert (finding.kind, finding.detected) == ("swapped", ["de", "en"])


def test_a_side_in_another_language():
    (finding,) = language_findings(ENGLISH, GERMAN, "en", "fr")
    assert (finding.kind, finding.side, finding.declared, finding.detected) == (
        "wrong_language",
        "target",
        "fr",
        "de",
    )


def test_a_large_minority():
    (finding,) = language_findings(ENGLISH, GERMAN[:35] + ENGLISH[35:], "en", "de")
    assert (finding.kind, finding.detected) == ("mixed_languages", "en")
    assert finding.share == pytest.approx(0.3, abs=0.07)


def test_one_language_on_both_sides_is_remarked_unless_declared():
    assert kinds(language_findings(ENGLISH, ENGLISH[::-1], None, None)) == ["same_language"]
    assert language_findings(ENGLISH, ENGLISH[::-1], "en-GB", "en-US") == []


@pytest.mark.parametrize("language", SCRIPTS)
def test_scripts_without_spaces(language):
    assert language_findings(ENGLISH[:2], SCRIPTS[language], "en", language) == []
    assert kinds(language_findings(SCRIPTS[language], ENGLISH[:2], "en", language)) == ["swapped"]


def test_short_text_and_names_belong_to_no_language():
    words = ["Taxi", "OK", "Hotel Adler", "Guten Tag", "Corvo Studio Pro 4"] * 20
    assert language_findings(words, words, "fi", "ja") == []


@pytest.mark.parametrize(
    ("tag", "same"), [("pt-BR", "por"), ("nb", "no"), ("zh_Hant", "cmn"), ("bs", "hr"), ("iw", "he")]
)
def test_tags_for_one_language(tag, same):
    assert language_group(tag) == language_group(same) != language_group("en")
