import pickle

import numpy as np
import pytest

from corpusscore.errors import UsageError
from corpusscore.model.inference.findings import count_unreadable
from corpusscore.model.loading import load_translator
from corpusscore.model.pretrained.request import choose_tag
from tests.support.checkpoints import FAMILIES, OPTIONS, SOURCES, TARGETS, shared_checkpoint

CODES = {code: f"<{code}>" for code in ("pt", "deu_Latn", "zho_Hans", "zho_Hant")}


@pytest.fixture
def tokenizer_of(tmp_path_factory):
    def load(family, **options):
        return load_translator(
            shared_checkpoint(tmp_path_factory, family), **OPTIONS[family] | options
        ).tokenizer

    return load


@pytest.mark.parametrize("family", FAMILIES)
def test_control_tokens_and_tags_in_a_sentence_are_text(tokenizer_of, family):
    tokenizer, text = tokenizer_of(family), "a </s> b<pad> eng_Latn __de__ <extra_id_0> >>nl<<"
    plain, encoded = tokenizer.encode(["a"], ["a"]), tokenizer.encode([text], [text])
    controls = {*plain.target.row(0)[: plain.target_prefix], plain.target.row(0)[-1]}
    assert not controls & {
        *encoded.source.row(0)[encoded.source_prefix : -1],
        *encoded.target.row(0)[encoded.target_prefix : -1],
    }
    assert encoded.target_tokens[0] > 20
    on_a_worker = pickle.loads(pickle.dumps(tokenizer)).encode([text], [text])
    np.testing.assert_array_equal(on_a_worker.target.values, encoded.target.values)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_scored_token_has_its_end_in_the_text(tokenizer_of, family):
    tokenizer = tokenizer_of(family)
    ends = tokenizer.token_ends(TARGETS)
    np.testing.assert_array_equal(ends.lengths, tokenizer.encode(SOURCES, TARGETS).target_tokens)
    for row, text in enumerate(TARGETS):
        assert (np.diff(ends.row(row)) >= 0).all() and ends.row(row)[-2:].tolist() == [len(text)] * 2


@pytest.mark.parametrize("family", FAMILIES)
def test_a_blank_source_keeps_the_tag_and_the_prefix(tokenizer_of, family):
    tokenizer = tokenizer_of(family)
    encoded = tokenizer.encode(SOURCES[:2], TARGETS[:2])
    blank = tokenizer.without_source(encoded)
    assert blank.source.row(1).tolist() == [
        *encoded.source.row(1)[: encoded.source_prefix],
        encoded.source.row(1)[-1],
    ]
    assert blank.source_tokens.tolist() == [1, 1]
    assert len(tokenizer.encode([], [])) == 0


def test_three_ways_to_give_marian_its_tag(tokenizer_of):
    def source(text, **options):
        return tokenizer_of("marian_tagged", **options).encode([text], ["a"]).source.values.tolist()

    wanted = source("Hi", target_lang="nl")
    assert (
        wanted
        == source("Hi", source_prefix=">>nl<< ")
        == source(">>nl<< Hi", source_prefix="")
        != source("Hi")
    )


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("marian_tagged", {"target_lang": None}, "needs --target-lang.*de, nl"),
        ("marian_tagged", {"source_prefix": ">>fr<< "}, "no language tag 'fr'"),
        ("m2m100", {"source_lang": None}, "needs --source-lang"),
        ("m2m100", {"target_lang": "dea"}, "no language tag 'dea'.*--target-lang.* de,"),
        ("nllb", {"source_lang": "en-Cyrl"}, "no language tag 'en-Cyrl'.*--source-lang.*eng_Latn"),
        ("nllb", {"source_lang": "fr", "is_reverse": True}, "no language tag 'fr'.*--target-lang"),
        ("marian_tagged", {"target_lang": None, "is_reverse": True}, "needs --source-lang"),
    ],
)
def test_a_missing_or_unknown_tag_is_refused(tokenizer_of, family, options, message):
    with pytest.raises(UsageError, match=message):
        tokenizer_of(family, **options)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("pt-BR", "pt"),
        ("DEU-latn", "deu_Latn"),
        ("deu", "deu_Latn"),
        ("de", "deu_Latn"),
        ("por", "pt"),
        ("zh-Hant", "zho_Hant"),
    ],
)
def test_a_tag_may_be_spelt_loosely(language, code):
    assert choose_tag(language, CODES, "--target-lang", "model") == CODES[code]


@pytest.mark.parametrize("language", ["zho", "zh"])
def test_a_script_is_never_guessed(language):
    with pytest.raises(UsageError, match="zho_Hans, zho_Hant"):
        choose_tag(language, CODES, "--target-lang", "model")


def test_tags_that_differ_in_case_only_stay_apart():
    codes = {code: f">>{code}<<" for code in ("pt_br", "pt_BR", "pt")}
    for language, code in [("pt_br", "pt_br"), ("pt_BR", "pt_BR"), ("pt-BR", "pt_BR"), ("pt-br", "pt_br")]:
        assert choose_tag(language, codes, "--target-lang", "model") == codes[code]


@pytest.mark.parametrize(
    ("language", "codes", "code"),
    [
        ("pt-BR", "por pob spa", "pob"),
        ("pt_br", "pt pob", "pob"),
        ("pt", "por pob", "por"),
        ("pt-PT", "por pob", "por"),
        ("pob", "pt pt_BR", "pt_BR"),
        ("pt-BR", "por_Latn spa_Latn", "por_Latn"),
        ("de-AT", "deu_Latn spa_Latn", "deu_Latn"),
        ("zh-TW", "zho_Hans zho_Hant", "zho_Hant"),
        ("zh-CN", "zh cmn_Hans cmn_Hant", "cmn_Hans"),
        ("sr-Latn-RS", "srp_Cyrl srp_Latn", "srp_Latn"),
    ],
)
def test_a_regional_tag_finds_the_models_own(language, codes, code):
    tags = {each: f">>{each}<<" for each in codes.split()}
    assert choose_tag(language, tags, "--target-lang", "model") == f">>{code}<<"


@pytest.mark.parametrize("family", FAMILIES)
def test_the_end_token_does_not_make_a_short_target_unreadable(tokenizer_of, family):
    tokenizer = tokenizer_of(family)
    assert count_unreadable(tokenizer, tokenizer.encode(["a", "a"], ["a", "กข"])) == 1
