import json
import shutil

import numpy as np
import pytest
from ctranslate2.converters import TransformersConverter
from transformers import AutoTokenizer

from corpusscore.errors import UsageError
from corpusscore.model.loading import load_translator
from tests.support import checkpoints
from tests.support.converted import (
    CONTROLS,
    SOURCES,
    TARGETS,
    WORDS,
    ctranslate2_losses,
    largest_difference,
    random_spec,
    save_spec,
    token_losses,
)

FAIRSEQ = {"decoder_start_token": "</s>", "add_source_eos": True}
T5_PREFIX = "translate English to German: "


def as_published(checkpoint, folder):
    """A Marian checkpoint with <pad> last, where the converter looks for it."""
    shutil.copytree(checkpoint, folder)
    vocabulary = json.loads((folder / "vocab.json").read_text())
    last = max(vocabulary, key=vocabulary.get)
    vocabulary["<pad>"], vocabulary[last] = vocabulary[last], vocabulary["<pad>"]
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings.pop("added_tokens_decoder", None)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


class FittingConverter(TransformersConverter):
    """Gives a tiny checkpoint as many embeddings as tokens, M2M100's tags among them."""

    def load_tokenizer(self, tokenizer_class, name, **options):
        tokenizer = super().load_tokenizer(tokenizer_class, name, **options)
        tokens = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
        tokenizer.get_vocab = lambda: tokens
        self.model.resize_token_embeddings(len(tokens) + getattr(tokenizer, "num_madeup_words", 0))
        return tokenizer

    def load_model(self, *arguments, **options):
        self.model = super().load_model(*arguments, **options)
        return self.model


def through_transformers(name, folder, source_lang=None, target_lang=None, source_prefix=""):
    """Both sides' tokens as CTranslate2's guide makes them, and their losses without the tag's."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    if source_lang:
        tokenizer.src_lang, tokenizer.tgt_lang = source_lang, target_lang
    elif target_lang:
        source_prefix = f">>{target_lang}<< "
    sources = tokenizer([source_prefix + text for text in checkpoints.SOURCES]).input_ids
    targets = [ids[:-1] for ids in tokenizer(text_target=checkpoints.TARGETS).input_ids]
    sides = [[tokenizer.convert_ids_to_tokens(ids) for ids in side] for side in (sources, targets)]
    return sides, ctranslate2_losses(folder, *sides, skipped=bool(source_lang))


@pytest.mark.parametrize("family", ["marian", "marian_tagged", "m2m100", "nllb", "t5", "mt5"])
def test_a_conversion_from_transformers_gets_its_end_token_and_tags(tmp_path, tmp_path_factory, family):
    checkpoint, options = checkpoints.shared_checkpoint(tmp_path_factory, family), checkpoints.OPTIONS[family]
    if family.startswith("marian"):
        checkpoint = as_published(checkpoint, tmp_path / "checkpoint")
    folder = FittingConverter(str(checkpoint)).convert(str(tmp_path / "model"))
    sides, wanted = through_transformers(checkpoint, folder, **options)
    found = token_losses(folder, checkpoints.SOURCES, checkpoints.TARGETS, tokenizer=checkpoint, **options)
    assert largest_difference(found, wanted) < 1e-4

    # Split text may have those tokens already, or lack them.
    options = {**options, "source_prefix": None, "tokenizer": "none"}
    added = {"</s>", ">>de<<", "__en__", "__de__", *checkpoints.NLLB_TAGS}
    for left_out in (set(), added):
        lines = [[" ".join(each for each in line if each not in left_out) for line in side] for side in sides]
        assert largest_difference(token_losses(folder, *lines, **options), wanted) < 1e-4


def test_a_converted_t5_small_matches_score_batch(tmp_path):
    name = "google-t5/t5-small"
    folder = TransformersConverter(name, copy_files=["spiece.model"]).convert(str(tmp_path / "model"))
    _, wanted = through_transformers(name, folder, source_prefix=T5_PREFIX)
    for tokenizer in (None, name):
        found = token_losses(
            folder, checkpoints.SOURCES, checkpoints.TARGETS, source_prefix=T5_PREFIX, tokenizer=tokenizer
        )
        assert largest_difference(found, wanted) < 0.001
    assert [finding.kind for finding in load_translator(folder).findings] == ["missing_prefix"]


def test_the_tags_of_a_fairseq_model_are_assumed_aloud_or_placed_by_the_user(tmp_path):
    tokens = [*CONTROLS, *WORDS, "__en__", "__de__"]
    folder = save_spec(random_spec(source=tokens, target=tokens, config=FAIRSEQ), tmp_path / "model")
    english, german = (
        [f"{tag} {line}" for line in side] for tag, side in (("__en__", SOURCES), ("__de__", TARGETS))
    )
    options = {"source_lang": "en", "target_lang": "de", "tokenizer": ("none",)}

    def difference(sources, targets, wanted, **prefix):
        return largest_difference(token_losses(folder, sources, targets, **options, **prefix), wanted)

    assert difference(SOURCES, TARGETS, ctranslate2_losses(folder, english, german, skipped=1)) < 1e-4
    assert [finding.kind for finding in load_translator(folder, **options).findings] == ["assumed_tags"]
    source_alone = ctranslate2_losses(folder, english, TARGETS)
    assert difference(SOURCES, TARGETS, source_alone, source_prefix="__en__") < 1e-4
    assert difference(english, TARGETS, source_alone, source_prefix="") < 1e-4
    with pytest.raises(UsageError, match="no tag __fr__"):
        load_translator(folder, source_prefix="__fr__ ")
    with pytest.raises(UsageError, match="needs --source-lang"):
        load_translator(folder)


@pytest.mark.parametrize("extra", [["__url__", "__num__"], ["__br__", "__email__", "__tag__", "num_Date"]])
@pytest.mark.parametrize("languages", [{}, {"source_lang": "en", "target_lang": "de"}])
def test_placeholders_are_no_language_tags(tmp_path, extra, languages):
    tokens = [*CONTROLS, *WORDS, *extra]
    folder = save_spec(random_spec(source=tokens, target=tokens, config=FAIRSEQ), tmp_path / "model")
    sources = [f"{extra[0]} {line}" for line in SOURCES]
    found = token_losses(folder, sources, TARGETS, tokenizer="none", **languages)
    assert largest_difference(found, ctranslate2_losses(folder, sources, TARGETS)) < 1e-4


def test_without_a_start_token_each_target_brings_its_own(tmp_path, tmp_path_factory):
    folder = save_spec(random_spec(config={"decoder_start_token": None}), tmp_path / "model")
    targets = [f"</s> {line}" for line in TARGETS]
    found = token_losses(folder, SOURCES, targets)
    assert largest_difference(found, ctranslate2_losses(folder, SOURCES, targets)) < 1e-4
    translator = load_translator(folder, tokenizer=("none",))
    assert [finding.kind for finding in translator.findings] == ["own_controls"]
    np.testing.assert_array_equal(translator.tokenizer.token_ends(targets).lengths, list(map(len, found)))
    with pytest.raises(UsageError, match="names no start token"):
        load_translator(folder, tokenizer=(str(checkpoints.shared_checkpoint(tmp_path_factory, "t5")),))


def test_an_mbart_is_refused_unless_the_text_has_its_tags(tmp_path, tmp_path_factory):
    spec = random_spec(
        source=["<pad>", *CONTROLS, *WORDS], layernorm_embedding=True, config={"decoder_start_token": "</s>"}
    )
    tokenizer = str(checkpoints.shared_checkpoint(tmp_path_factory, "t5"))
    with pytest.raises(UsageError, match="is a BART or an mBART"):
        load_translator(save_spec(spec, tmp_path / "model"), tokenizer=(tokenizer,))
