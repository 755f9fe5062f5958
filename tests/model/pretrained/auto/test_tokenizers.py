import numpy as np
import pytest
from transformers import AutoTokenizer

from corpusscore.errors import UsageError
from corpusscore.model.inference.pairs import prepare_pairs
from corpusscore.model.loading import load_translator
from tests.support.auto_checkpoints import LANGUAGES, auto_checkpoint, options_for
from tests.support.checkpoints import SOURCES, TARGETS

NAMES = ("llama", "chat", "mbart", "bart", "byt5")


@pytest.fixture
def tokenizer_of(tmp_path_factory):
    def load(name, **options):
        folder = auto_checkpoint(tmp_path_factory, name)
        tokenizer = load_translator(folder, **options or options_for(name)).tokenizer
        vars(tokenizer)["own"] = AutoTokenizer.from_pretrained(folder)
        return tokenizer

    return load


def prompt_of(tokenizer, source):
    return tokenizer.own.decode(tokenizer.encode([source], ["a"]).source.values)


@pytest.mark.parametrize("name", NAMES)
def test_control_tokens_in_a_sentence_are_text(tokenizer_of, name):
    tokenizer, text = tokenizer_of(name), "a </s> b <pad><over> de_DE"
    added = (id_ for id_, token in tokenizer.own.added_tokens_decoder.items() if token.special)
    controls = list({*added, *tokenizer.own.all_special_ids} - {tokenizer.own.unk_token_id})
    encoded = tokenizer.encode(["a", text], ["a", text])
    for side in (encoded.source, encoded.target):
        plain, odd = (side.row(row) for row in (0, 1))
        assert odd[np.isin(odd, controls)].tolist() == plain[np.isin(plain, controls)].tolist()
    assert tokenizer.token_ends([text]).lengths == encoded.target_tokens[1]
    if name == "chat":
        assert prompt_of(tokenizer, text) == prompt_of(tokenizer, "§").replace("§", text)


@pytest.mark.parametrize("name", NAMES)
def test_each_scored_token_has_its_place_in_the_text(tokenizer_of, name):
    tokenizer = tokenizer_of(name)
    encoded, ends = tokenizer.encode(SOURCES, TARGETS), tokenizer.token_ends(TARGETS)
    assert ends.lengths.tolist() == encoded.target_tokens.tolist()
    for row, text in enumerate(TARGETS):
        assert (np.diff(ends.row(row)) >= 0).all() and ends.row(row)[-2:].tolist() == [len(text)] * 2


@pytest.mark.parametrize("name", NAMES)
def test_no_pairs_and_empty_sides(tokenizer_of, name):
    tokenizer = tokenizer_of(name)
    assert len(tokenizer.without_source(tokenizer.encode([], []))) == 0
    assert prepare_pairs(tokenizer, ["", ".", "a"], ["a", ".", ""], 9).status.tolist() == [
        "empty",
        "scored",
        "empty",
    ]


@pytest.mark.parametrize(
    ("languages", "request_"),
    [(LANGUAGES, " from English to German"), ({"target_lang": "ps"}, " to Pashto"), ({"prompt": None}, "")],
)
def test_a_chat_model_has_a_default_prompt_and_a_fixed_date(tokenizer_of, languages, request_):
    assert prompt_of(tokenizer_of("chat", **languages), "Hi  ") == (
        f"<s>Today is 01 January.\n<turn>user\nTranslate this text{request_}.\nHi<over>\n<turn>assistant\n"
    )


def test_a_reverse_model_takes_only_a_prompt_that_turns_with_the_languages(tokenizer_of):
    turned = {"source_lang": "de", "target_lang": "en", "is_reverse": True}
    assert "to English" in prompt_of(tokenizer_of("chat", prompt="In German: {source}", **turned), "Hi")
    assert "In English:" in prompt_of(
        tokenizer_of("chat", prompt="In {target_lang}: {source}", **turned), "Hi"
    )
    with pytest.raises(UsageError, match=r"with \{target_lang\} in it"):
        tokenizer_of("llama", prompt="In German: {source}", **turned)


def test_the_first_token_comes_once(tokenizer_of):
    for prompt in ("<s>{source}=", "{source}="):
        assert prompt_of(tokenizer_of("llama", prompt=prompt), "Hi") == "<s>Hi="


def test_prompt_and_target_share_the_models_positions(tokenizer_of):
    tokenizer = tokenizer_of("gpt2")
    room = 600 - int(tokenizer.encode(["§" * 100], ["a"]).source.lengths[0])
    status = prepare_pairs(tokenizer, ["§" * 100] * 2, ["~" * room, "~" * (room + 1)], 10_000).status
    assert status.tolist() == ["scored", "too_long"]
