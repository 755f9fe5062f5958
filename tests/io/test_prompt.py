import pytest

from corpusscore.errors import UsageError
from corpusscore.io.prompt import Prompt


def test_only_the_three_fields_are_filled():
    prompt = Prompt('{"from": "{source_lang}", "text": "{source}"} {0} {name} into {target_lang}')
    filled = "a {target_lang} \\1 {source}".join(prompt.around("en-GB", "deu_Latn"))
    assert filled == '{"from": "English", "text": "a {target_lang} \\1 {source}"} {0} {name} into German'


@pytest.mark.parametrize(
    ("tag", "name"),
    [
        ("ps", "Pashto"),
        ("lo", "Lao"),
        ("pt_BR", "Brazilian Portuguese"),
        ("pt-PT", "Portuguese"),
        ("zh-TW", "Traditional Chinese"),
        ("ckb", "Sorani"),
        ("acm", "acm"),
        ("Klingon", "Klingon"),
    ],
)
def test_a_language_is_named_in_english_or_as_it_was_given(tag, name):
    assert Prompt("{target_lang}: {source}").around(None, tag) == (f"{name}: ", "")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("Translate:", "has it 0 times"),
        ("{source} {source}", "has it 2 times"),
        ("{source} = {target}", "always follows"),
        ("{src_lang}: {source}", "has {src_lang}"),
        ("\udcff {source}", "not UTF-8"),
        (3, "must be text"),
    ],
)
def test_a_template_that_cannot_be_meant_is_refused(template, message):
    with pytest.raises(UsageError, match=message):
        Prompt(template)


def test_an_unknown_language_names_its_option():
    with pytest.raises(UsageError, match="Add --target-lang"):
        Prompt("{target_lang}: {source}").around("en", None)
