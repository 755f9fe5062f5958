"""A decoder-only model reads a pair as its trainer gave it, whatever the tokenizer, template or folder."""

import base64
import io
import json

import numpy as np
import pytest
import sentencepiece
import torch
import transformers

import corpusscore
from corpusscore.errors import UsageError
from corpusscore.model.loading import load_translator
from corpusscore.model.pretrained.auto.prompting import prompt_tokenizer
from corpusscore.model.pretrained.request import ModelRequest
from tests.support import checkpoints
from tests.support.auto_checkpoints import (
    DECODERS,
    LANGUAGES,
    PROMPT,
    auto_checkpoint,
    byte_tokenizer,
    decoder_losses,
    save_auto,
    trainer_ids,
)

SOURCES = [*checkpoints.SOURCES, "Yes ", " Wait.", "the"]
TARGETS = [*checkpoints.TARGETS, " „Ja“ ", "\nПогоди.\n", "n"]
ASKING = "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
# Each with the token that ends a reply.
TEMPLATES = {
    "closed": (
        "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content | trim }}<over>\n{% endfor %}" + ASKING,
        "<over>",
    ),
    "open": ("{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}{% endfor %}" + ASKING, "<turn>"),
    "spaced": (
        "{% for m in messages %}{% if m.role == 'user' %}<s>[Q] {{ m.content }} [A]"
        "{% else %} {{ m.content.strip() }} </s>{% endif %}{% endfor %}",
        "</s>",
    ),
    "named": (
        "{% for m in messages %}{{ m.role }}: {{ m.content.lstrip('\\n') }}</s>{% endfor %}"
        "{% if add_generation_prompt %}assistant: {% endif %}",
        "</s>",
    ),
}


@pytest.fixture(params=["bytes", "sentencepiece"])
def own(request, tmp_path):
    """A tokenizer like GPT-2's, or like Llama's, which puts a space before a text."""
    if request.param == "bytes":
        return byte_tokenizer()
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SOURCES + TARGETS),
        model_writer=model,
        model_type="bpe",
        vocab_size=500,
        byte_fallback=True,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    (tmp_path / "tokenizer.model").write_bytes(model.getvalue())
    tokenizer = transformers.LlamaTokenizer.from_pretrained(tmp_path, add_bos_token=True)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<turn>", "<over>"]})
    return tokenizer


def assert_as_trained(own, prompt, end=None):
    request = ModelRequest("model", "en", "de", prompt=prompt)
    tokenizer = prompt_tokenizer(own, len(own), request, None)
    pairs = tokenizer.encode(SOURCES, TARGETS)
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        found = pairs.source.row(row).tolist(), pairs.target.row(row).tolist()
        assert found == trainer_ids(own, prompt.format(source=source), target, end)
    if prompt != "{source}":
        ends = tokenizer.token_ends(TARGETS)
        assert ends.lengths.tolist() == pairs.target_tokens.tolist()
        assert ends.values[ends.starts[1:] - 1].tolist() == list(map(len, TARGETS))
    return tokenizer, pairs


@pytest.mark.parametrize(
    "prompt",
    ["User: {source}\nAssistant: ", "{source}\n", "{source}\n\n", "{source}</s>German: ", "{source}"],
)
def test_prompt_and_target_are_one_text(own, prompt):
    assert_as_trained(own, prompt)


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_reply_is_as_the_chat_template_writes_it(own, template):
    own.chat_template, end = TEMPLATES[template]
    assert_as_trained(own, "In German: {source}", end)


def test_without_its_source_a_target_follows_the_same_words(own):
    tokenizer, pairs = assert_as_trained(own, "User: {source}\nAssistant: ")
    assert pairs.merged.any()
    rows = [2, 0, 1]
    blank = tokenizer.without_source(pairs.select(rows)).joined()
    for place, row in enumerate(rows):
        assert blank.row(place).tolist() == own(f"User: \nAssistant: {TARGETS[row]}</s>").input_ids


_TEXT = {**DECODERS["llama"][1], "head_dim": 8, "vocab_size": 460, "tie_word_embeddings": False}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WITH_IMAGES = {
    "qwen3_5": (
        {**_TEXT, "layer_types": ["linear_attention", "full_attention"]},
        {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2, "out_hidden_size": 32},
    ),
    "llama4": (
        {**_TEXT, "num_local_experts": 2, "intermediate_size_mlp": 48},
        {**_VISION, "vision_output_dim": 16, "projector_input_dim": 16, "projector_output_dim": 16},
    ),
    "mistral3": ({**_TEXT, "model_type": "mistral"}, {**_VISION, "model_type": "pixtral", "head_dim": 8}),
}


@pytest.mark.parametrize("family", WITH_IMAGES)
def test_a_model_that_also_reads_images(tmp_path, family):
    text, vision = WITH_IMAGES[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, text_config=text, vision_config=vision)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    pairs = SOURCES[:3], TARGETS[:3]
    scorer = corpusscore.Scorer(tmp_path, **LANGUAGES, prompt=PROMPT, device="cpu", workers=1)
    wanted = decoder_losses(tmp_path, *pairs, model_class="AutoModelForImageTextToText")
    found = scorer.score(*pairs, per_token=True).token_losses
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(wanted), atol=1e-4)


@pytest.mark.parametrize("family", ["mistral", "mixtral"])
def test_a_folder_whose_tokenizer_is_tekken_json(tmp_path, family):
    save_auto(tmp_path, family, DECODERS["llama"][1], byte_tokenizer())
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    controls = ["<unk>", "<s>", "</s>", "<pad>", "<turn>", "<over>"]
    pieces = [*(bytes([byte]) for byte in range(256)), b"Ja"]
    tekken = {
        "config": {"pattern": r"\w+|\W", "default_vocab_size": 263, "default_num_special_tokens": 6},
        "special_tokens": [{"rank": at, "token_str": text} for at, text in enumerate(controls)],
        "vocab": [{"rank": at, "token_bytes": base64.b64encode(x).decode()} for at, x in enumerate(pieces)],
    }
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    (tmp_path / "chat_template.jinja").write_text(TEMPLATES["closed"][0])
    pair = load_translator(tmp_path).tokenizer.encode(["Yes."], ["Ja."])
    assert pair.target.values.tolist() == [6 + 256, 6 + ord("."), controls.index("<over>")]


@pytest.mark.parametrize(
    ("name", "options"),
    [("gpt2", {"prompt": "~" * 1200 + "{source}"}), ("bart", {"source_prefix": "~" * 1200})],
)
def test_a_prompt_that_fills_the_models_positions(tmp_path_factory, name, options):
    with pytest.raises(UsageError, match=r"reads (600|1,024) tokens at most, and its prompt .* takes 1,20\d"):
        load_translator(auto_checkpoint(tmp_path_factory, name), **options)
