"""The encoder's vectors are those of `encode()`, and its tokens are the sentence's own."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from corpusscore.hardware import Hardware
from corpusscore.rank.signals.encoder import Encoder
from tests.support.auto_checkpoints import DECODERS, byte_tokenizer, save_auto

TEXTS = ["The cat sleeps.", "Wir fahren mit dem letzten Zug heim, sagt er. ", "Yes", "word " * 700]
TEMPLATE = "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<over>\n{% endfor %}"


def assert_as_encode(name, prompt):
    sentences = Encoder(str(name), Hardware())._encode(TEXTS)
    wanted = SentenceTransformer(str(name)).encode(TEXTS, prompt=prompt, normalize_embeddings=True)
    np.testing.assert_allclose([sentence.vector for sentence in sentences], wanted, atol=1e-5)
    for text, sentence in zip(TEXTS, sentences, strict=True):
        assert sum(sentence.sizes) == len("".join(text.split()))
        assert len(sentence.sizes) == sentence.states.shape[1] + (text == TEXTS[-1])


@pytest.mark.parametrize("saved", [False, True])
def test_e5_gets_the_prefix_of_its_card(tmp_path, saved):
    name = "intfloat/e5-small-v2"
    if saved:
        SentenceTransformer(name).save(str(tmp_path))
    assert_as_encode(tmp_path if saved else name, "query: ")


@pytest.mark.parametrize(
    ("template", "include_prompt", "options", "prompt"),
    [
        (None, False, {"prompts": {"own": "Compare: "}, "default_prompt_name": "own"}, "Compare: "),
        (None, True, {"prompts": {"query": "Find: ", "STS": "Alike: "}}, "Alike: "),
        (None, True, {"prompts": {"query": "Find: "}}, None),
        (TEMPLATE, True, {}, None),
        (TEMPLATE, True, {"prompts": {"own": "Compare: "}, "default_prompt_name": "own"}, "Compare: "),
    ],
)
def test_prompts_and_chat_templates(tmp_path, template, include_prompt, options, prompt):
    base = save_auto(tmp_path / "base", *DECODERS["chat"], byte_tokenizer(chat_template=template))
    model = SentenceTransformer(str(base), **options)
    model.set_pooling_include_prompt(include_prompt)
    model[1].pooling_mode = "mean"
    assert ("message" in model[0].modality_config) == bool(template)
    model.save(str(tmp_path / "encoder"), create_model_card=False)
    assert_as_encode(tmp_path / "encoder", prompt)
