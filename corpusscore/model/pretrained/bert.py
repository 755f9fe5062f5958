"""BERT and XLM-R sentence encoders: how the files of sentence-transformers map to our Transformer."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import Tokenizer, normalizers
from torch import nn

from corpusscore.errors import ModelError
from corpusscore.model.pretrained.files import (
    CONFIG,
    WEIGHT_FILES,
    Checkpoint,
    loading,
    open_checkpoint,
    read_weights,
)
from corpusscore.model.pretrained.segmenters import marked_tokenizer
from corpusscore.model.sentence_encoder import prompt_of
from corpusscore.model.transformer import Linear, StackConfig, Transformer, TransformerConfig
from corpusscore.model.weights import stored_name
from corpusscore.text.hashing import hash_files

CARD = "README.md"
# For each `model_type`, the first row of its table of positions that is used.
FIRST_POSITIONS = {"bert": 0, "xlm-roberta": 2}
# The values of other keys of a config that we follow, the default first.
_FOLLOWED = {
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute",),
    "is_decoder": (False,),
    "auto_map": (None,),
    "quantization_config": (None,),
    "transformer_task": ("feature-extraction",),
    "do_lower_case": (False,),
    "processing_kwargs": (None, {}),
    "truncate_dim": (None,),
    "include_prompt": (True,),
    "use_residual": (False,),
    "activation_function": ("torch.nn.modules.activation.Tanh", "torch.nn.modules.linear.Identity"),
}
_POOLINGS = {
    "cls": "cls",
    "pooling_mode_cls_token": "cls",
    "mean": "mean",
    "pooling_mode_mean_tokens": "mean",
}
_MODULES = re.compile(r"Transformer Pooling( Dense)*( Normalize)?")
_NAMES = (
    (r"^(encoder|decoder)\.embedding_norm", "embeddings.LayerNorm"),
    (r"^(encoder|decoder)\.position_table", "embeddings.position_embeddings"),
    (r"^encoder\.embedding", "embeddings.word_embeddings"),
    (r"layers", "layer"),
    (r"self_attention_norm", "attention.output.LayerNorm"),
    (r"self_attention\.output", "attention.output.dense"),
    (r"self_attention", "attention.self"),
    (r"feed_forward_norm", "output.LayerNorm"),
    (r"feed_forward\.up", "intermediate.dense"),
    (r"feed_forward\.down", "output.dense"),
)


@dataclass(frozen=True)
class Bert:
    """A sentence encoder that our engine can run."""

    transformer: Transformer  # whose decoder has no layers
    tokenizer: Tokenizer
    head: list[int]  # the ids before a sentence's own, the prompt's included
    tail: list[int]
    max_tokens: int  # of a sentence's own
    pooling: str  # "cls" or "mean"
    dense: nn.Sequential  # on the pooled vector
    width: int  # of a sentence's vector
    files_hash: str


class _Unfollowed(Exception):
    """The encoder does something that only sentence-transformers can."""


def load_bert(name: str) -> Bert | None:
    """The encoder of this name or folder, or None if it is of another kind. Raises ModelError."""
    is_bare = "/" not in name and not Path(name).exists()
    try:
        checkpoint = open_checkpoint(f"sentence-transformers/{name}" if is_bare else name)
    except ModelError:
        if find_spec("sentence_transformers"):  # which also knows models without a config.json
            return None
        raise
    with loading(f"the encoder {name}"), suppress(_Unfollowed):
        return _load(checkpoint)
    return None


def _load(checkpoint: Checkpoint) -> Bert:
    config = _settings(checkpoint, CONFIG)
    _require(config.get("model_type") in FIRST_POSITIONS)
    # Without this file, sentence-transformers takes the mean of the model's tokens.
    pooling, dense_folders = "mean", []
    if path := checkpoint.find("modules.json"):
        modules = json.loads(path.read_bytes())
        kinds = " ".join(re.sub(r"^sentence_transformers\..*\.", "", module["type"]) for module in modules)
        _require(_MODULES.fullmatch(kinds) and not modules[0]["path"])
        pooling = _pooling(_settings(checkpoint, f"{modules[1]['path']}/{CONFIG}"))
        dense_folders = [module["path"] for module in modules if module["type"].endswith("Dense")]
    of_tokens = checkpoint.read_json("tokenizer_config.json", optional=True)
    tokenizer = _tokenizer(checkpoint, of_tokens)
    head, tail = _frame(checkpoint, tokenizer)
    limit = _settings(checkpoint, "sentence_bert_config.json").get("max_seq_length")
    transformer = _transformer(checkpoint, config)
    rows = transformer.config.position_rows
    room = int(min(limit or of_tokens.get("model_max_length") or rows, rows)) - len(head) - len(tail)
    dense = nn.Sequential(*(_dense(checkpoint, folder) for folder in dense_folders))
    width = len(dense(torch.zeros(transformer.config.width, dtype=torch.float32)))
    # A model's card is often edited, and changes no vector.
    files_hash = hash_files(path for path in checkpoint.found if path.name != CARD)
    return Bert(transformer, tokenizer, head, tail, room, pooling, dense, width, files_hash)


def _require(condition: object) -> None:
    if not condition:
        raise _Unfollowed


def _settings(checkpoint: Checkpoint, file: str) -> dict[str, Any]:
    stored = checkpoint.read_json(file, optional=True)
    _require(all(stored.get(key, values[0]) in values for key, values in _FOLLOWED.items()))
    return stored


def _pooling(stored: Mapping[str, Any]) -> str:
    modes = [key for key, value in stored.items() if key.startswith("pooling_mode_") and value]
    mode = str(stored.get("pooling_mode") or " ".join(modes))
    _require(mode in _POOLINGS)
    return _POOLINGS[mode]


def _tokenizer(checkpoint: Checkpoint, settings: Mapping[str, Any]) -> Tokenizer:
    _require(checkpoint.find("tokenizer.json"))
    _require(not (checkpoint.find("chat_template.jinja") or settings.get("chat_template")))
    tokenizer = marked_tokenizer(checkpoint.read_json("tokenizer.json"))
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer) and "do_lower_case" in settings:
        tokenizer.normalizer.lowercase = settings["do_lower_case"]
    return tokenizer


def _frame(checkpoint: Checkpoint, tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """The ids before and after a sentence's own. The prompt must not change those."""
    stored, card = _settings(checkpoint, "config_sentence_transformers.json"), checkpoint.find(CARD)
    prompts, default = stored.get("prompts") or {}, stored.get("default_prompt_name")
    prompt = prompt_of(checkpoint.name, prompts, default, card.read_text("utf-8", "replace") if card else "")
    *head, tail = tokenizer.encode(prompt.rstrip()).ids
    own = tokenizer.encode("a", add_special_tokens=False).ids
    _require(head and tokenizer.encode(f"{prompt}a").ids == [*head, *own, tail])
    return head, [tail]


def _transformer(checkpoint: Checkpoint, stored: Mapping[str, Any]) -> Transformer:
    width, heads, first = (
        stored["hidden_size"],
        stored["num_attention_heads"],
        FIRST_POSITIONS[stored["model_type"]],
    )
    config = TransformerConfig(
        source_vocabulary=stored["vocab_size"],
        target_vocabulary=stored["vocab_size"],
        width=width,
        encoder=StackConfig(stored["num_hidden_layers"], heads, width // heads, stored["intermediate_size"]),
        decoder=StackConfig(0, heads, width // heads, 0),
        norm_first=False,
        norm_epsilon=stored.get("layer_norm_eps", 1e-12),
        activation="gelu",
        positions="learnt",
        position_rows=stored["max_position_embeddings"] - first,
        embedding_norm=True,
    )
    # Mapped, not copied: of LaBSE's 1.5 GB of embeddings a corpus reads few, and processes share those.
    path = checkpoint.find(WEIGHT_FILES[0])
    tensors = {
        re.sub(r"^(ro)?berta?\.", "", name)
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias"): tensor.float()
        for name, tensor in (safetensors.torch.load_file(path) if path else read_weights(checkpoint)).items()
    }
    positions, types = (f"embeddings.{kind}_embeddings.weight" for kind in ("position", "token_type"))
    tensors[positions] = tensors[positions][first:] + tensors[types][0]
    weights = {ours: tensors[stored_name(ours, _NAMES)] for ours in Transformer(config).weights()}
    return Transformer.from_weights(config, weights)


def _dense(checkpoint: Checkpoint, folder: str) -> nn.Sequential:
    activation = _settings(checkpoint, f"{folder}/{CONFIG}").get("activation_function", "Tanh")
    _require(any(checkpoint.find(f"{folder}/{file}") for file in WEIGHT_FILES))
    tensors = read_weights(Checkpoint(checkpoint.name, checkpoint.folder / folder))
    outputs, inputs = tensors["linear.weight"].shape
    linear = Linear(inputs, outputs, bias="linear.bias" in tensors)
    linear.load_state_dict({name.removeprefix("linear."): tensor for name, tensor in tensors.items()})
    return nn.Sequential(linear, nn.Tanh() if activation.endswith("Tanh") else nn.Identity())
