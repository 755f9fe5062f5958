"""The families that our Transformer runs: how each one's config.json and tensors map to it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from corpusscore.model.transformer import Activation, StackConfig, Transformer, TransformerConfig
from corpusscore.model.weights import require_unquantised, stored_name

# Left on tensor names by the head class, by DistributedDataParallel and by torch.compile.
WRAPPERS = re.compile(r"^((model|module|_orig_mod)\.)+")
SOURCE_TABLE, TARGET_TABLE = "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
SHARED_TABLE, HEAD = "shared.weight", "lm_head.weight"
LOGIT_BIAS = "final_logits_bias"

ConfigJson = Mapping[str, Any]

_ACTIVATION_NAMES: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}

# What transformers assumes for a key that config.json leaves out.
_FAIRSEQ_DEFAULTS = {
    "d_model": 1024,
    "max_position_embeddings": 1024,
    **{f"{stack}_layers": 12 for stack in ("encoder", "decoder")},
    **{f"{stack}_ffn_dim": 4096 for stack in ("encoder", "decoder")},
    **{f"{stack}_attention_heads": 16 for stack in ("encoder", "decoder")},
}
_MARIAN_DEFAULTS = {
    **_FAIRSEQ_DEFAULTS,
    "vocab_size": 58101,
    "activation_function": "gelu",
    "scale_embedding": False,
    "decoder_start_token_id": 58100,
}
_M2M100_DEFAULTS = {
    **_FAIRSEQ_DEFAULTS,
    "vocab_size": 128112,
    "activation_function": "relu",
    "scale_embedding": True,
    "decoder_start_token_id": 2,
}
_T5_DEFAULTS = {
    "vocab_size": 32128,
    "d_model": 512,
    "d_kv": 64,
    "d_ff": 2048,
    "num_layers": 6,
    "num_heads": 8,
    "relative_attention_num_buckets": 32,
    "relative_attention_max_distance": 128,
    "layer_norm_epsilon": 1e-6,
    "feed_forward_proj": "relu",
    "decoder_start_token_id": 0,
}
_MT5_DEFAULTS = {
    **_T5_DEFAULTS,
    "vocab_size": 250112,
    "d_ff": 1024,
    "num_layers": 8,
    "num_heads": 6,
    "feed_forward_proj": "gated-gelu",
}
FAMILIES: dict[str, ConfigJson] = {
    "marian": _MARIAN_DEFAULTS,
    "m2m_100": _M2M100_DEFAULTS,
    "t5": _T5_DEFAULTS,
    "mt5": _MT5_DEFAULTS,
}

_FAIRSEQ_NAMES = (
    (r"self_attention_norm", "self_attn_layer_norm"),
    (r"cross_attention_norm", "encoder_attn_layer_norm"),
    (r"feed_forward_norm", "final_layer_norm"),
    (r"final_norm", "layer_norm"),
    (r"self_attention", "self_attn"),
    (r"cross_attention", "encoder_attn"),
    (r"\.(q|k|v)(uery|ey|alue)\.", r".\1_proj."),
    (r"\.output\.", ".out_proj."),
    (r"feed_forward\.up", "fc1"),
    (r"feed_forward\.down", "fc2"),
)
_T5_NAMES = (
    (r"relative_bias", "block.0.layer.0.SelfAttention.relative_attention_bias"),
    (r"final_norm", "final_layer_norm"),
    (r"layers\.", "block."),
    (r"self_attention_norm", "layer.0.layer_norm"),
    (r"self_attention", "layer.0.SelfAttention"),
    (r"cross_attention_norm", "layer.1.layer_norm"),
    (r"cross_attention", "layer.1.EncDecAttention"),
    (r"^(encoder.*)feed_forward", r"\1layer.1.feed_forward"),
    (r"^(decoder.*)feed_forward", r"\1layer.2.feed_forward"),
    (r"feed_forward_norm", "layer_norm"),
    (r"feed_forward", "DenseReluDense"),
    (r"\.(q|k|v|o)(uery|ey|alue|utput)\.", r".\1."),
    (r"\.gate\.", ".wi_0."),
    (r"\.down\.", ".wo."),
)


def with_defaults(stored: ConfigJson) -> ConfigJson:
    """The config.json of one of the `FAMILIES`, with every key."""
    return {
        **FAMILIES[stored["model_type"]],
        **{key: each for key, each in stored.items() if each is not None},
    }


def read_config(stored: ConfigJson) -> TransformerConfig:
    """The architecture in a config.json that has every key."""
    return _t5_config(stored) if stored["model_type"] in ("t5", "mt5") else _fairseq_config(stored)


def build_transformer(config: TransformerConfig, stored: Mapping[str, Tensor]) -> Transformer:
    """Our Transformer with the checkpoint's tensors. Raises ValueError if they do not fit.

    What is tied follows the tensors: a stored one wins, unless `tied_output`.
    """
    tensors = {WRAPPERS.sub("", name): tensor for name, tensor in stored.items()}
    # A table that has several names may be stored under any one of them.
    shared = (SOURCE_TABLE, TARGET_TABLE, HEAD) if config.shared_embeddings else ()
    source = _first(tensors, SOURCE_TABLE, SHARED_TABLE, *shared)
    target = _first(tensors, TARGET_TABLE, SHARED_TABLE, *shared, HEAD)
    output = target if config.tied_output else tensors.get(HEAD, target)
    weights = {
        "encoder.embedding.weight": source,
        "decoder.embedding.weight": target,
        "output.weight": output,
    }
    if LOGIT_BIAS in tensors:
        weights["output.bias"] = tensors[LOGIT_BIAS].flatten()
    config = replace(
        config,
        shared_embeddings=_same(source, target),
        tied_output=_same(target, output),
        logit_bias=LOGIT_BIAS in tensors,
    )
    t5_names = (*_T5_NAMES, (r"\.up\.", ".wi_1." if config.gated else ".wi."))
    renaming = t5_names if config.positions == "relative" else _FAIRSEQ_NAMES
    for name in Transformer(config).weights():
        tensor = weights[name] if name in weights else _first(tensors, stored_name(name, renaming))
        require_unquantised(name, tensor)
        weights[name] = tensor.detach().float()
    return Transformer.from_weights(config, weights)


def _first(tensors: Mapping[str, Tensor], *names: str) -> Tensor:
    for name in names:
        if name in tensors:
            return tensors[name]
    raise ValueError(f"the tensor {names[0]} is missing")


def _same(one: Tensor, other: Tensor) -> bool:
    return one is other or torch.equal(one, other)


def _fairseq_config(stored: ConfigJson) -> TransformerConfig:
    marian, width = stored["model_type"] == "marian", stored["d_model"]

    def stack(name: str) -> StackConfig:
        heads = stored[f"{name}_attention_heads"]
        return StackConfig(stored[f"{name}_layers"], heads, width // heads, stored[f"{name}_ffn_dim"])

    separate = marian and not stored.get("share_encoder_decoder_embeddings", True)
    return TransformerConfig(
        source_vocabulary=stored["vocab_size"],
        target_vocabulary=(separate and stored.get("decoder_vocab_size")) or stored["vocab_size"],
        width=width,
        encoder=stack("encoder"),
        decoder=stack("decoder"),
        norm_first=not marian,
        activation=_activation(stored["activation_function"]),
        positions="sinusoid" if marian else "fairseq",
        embedding_scale=width**0.5 if stored["scale_embedding"] else 1.0,
        shared_embeddings=not separate,
        tied_output=marian and _has_idle_head(stored),
    )


def _has_idle_head(stored: ConfigJson) -> bool:
    """Whether any stored lm_head is an untrained one, which Marian's converter saved.

    Before version 5, transformers never used it.
    """
    major = str(stored.get("transformers_version", "0")).partition(".")[0]
    return bool(stored.get("tie_word_embeddings", True)) and major.isdigit() and int(major) < 5


def _t5_config(stored: ConfigJson) -> TransformerConfig:
    def stack(layers: int) -> StackConfig:
        return StackConfig(layers, stored["num_heads"], stored["d_kv"], stored["d_ff"])

    projection = stored["feed_forward_proj"]
    activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
    scaled = stored.get("scale_decoder_outputs", stored.get("tie_word_embeddings", True))
    return TransformerConfig(
        source_vocabulary=stored["vocab_size"],
        target_vocabulary=stored["vocab_size"],
        width=stored["d_model"],
        encoder=stack(stored["num_layers"]),
        decoder=stack(stored.get("num_decoder_layers", stored["num_layers"])),
        norm="rms",
        norm_epsilon=stored["layer_norm_epsilon"],
        linear_bias=False,
        activation=_activation(stored.get("dense_act_fn", activation)),
        gated=stored.get("is_gated_act", projection.startswith("gated-")),
        positions="relative",
        relative_buckets=stored["relative_attention_num_buckets"],
        relative_max_distance=stored["relative_attention_max_distance"],
        scaled_attention=False,
        output_scale=stored["d_model"] ** -0.5 if scaled and stored["model_type"] == "t5" else 1.0,
        tied_output=False,
    )


def _activation(name: str) -> Activation:
    if name not in _ACTIVATION_NAMES:
        raise ValueError(f"the activation {name!r} is not one of {', '.join(_ACTIVATION_NAMES)}")
    return _ACTIVATION_NAMES[name]
