"""How the variables of a CTranslate2 TransformerSpec map to our Transformer.

Every variable is either used or known to leave the loss alone. Any other is refused by name, so that a layout
that is new to us cannot give a wrong loss.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from corpusscore.model.ctranslate2.model_file import Unsupported
from corpusscore.model.transformer import Activation, Positions, StackConfig, Transformer, TransformerConfig
from corpusscore.model.weights import stored_name

STACKS = ("encoder", "decoder")
# By their numbers in the file.
ACTIVATIONS: dict[int, Activation] = {0: "relu", 1: "gelu_tanh", 2: "silu", 3: "gelu", 4: "gelu_sigmoid"}
# What CTranslate2 takes where the config gives none.
EPSILONS = {"layer": 1e-5, "rms": 1e-6}

# Each is refused if a variable's name has the pattern, unless that variable is a flag that is off.
_FEATURES = {
    r"/embeddings_[1-9]": "source features, with an embedding table for each",
    r"/(multi_query_attention|multi_query|num_heads_kv)$": "multi-query or grouped-query attention",
    r"/rotary_": "rotary positions",
    r"/alibi$": "ALiBi positions",
    r"/sliding_window$": "sliding-window attention",
    r"/[qkv]_norm/": "norms on queries, keys or values",
    r"softcapping$": "soft caps on logits",
    r"/project_(in|out)/": "projections between the embeddings and the decoder",
    r"/(input|post_attention|shared)_layer_norm/": "norms on both sides of each sublayer, as in T5Gemma",
    r"/layer_norm_use_residual$": "norms whose weight is stored less one, as in Gemma",
}
_IDLE = (
    # They choose the attention that CTranslate2 returns.
    *("alignment_layer", "alignment_heads"),
    # They repeat what the tensors show.
    *("with_relative_position", "layernorm_embedding", "head_dim"),
    # They belong to features that are refused.
    *("embeddings_merge", "alibi_use_positive_positions", "scale_alibi"),
)

# A linear layer of theirs may be several of ours, joined. "#0/3" stands for the first third of it.
_NAMES = (
    (r"layers\.", "layer_"),
    (r"\.", "/"),
    (r"(self_attention)/query/(.*)", r"\1/linear_0/\2#0/3"),
    (r"(self_attention)/key/(.*)", r"\1/linear_0/\2#1/3"),
    (r"(self_attention)/value/(.*)", r"\1/linear_0/\2#2/3"),
    (r"self_attention/output", "self_attention/linear_1"),
    (r"cross_attention", "attention"),
    (r"/query/", "/linear_0/"),
    (r"/key/(.*)", r"/linear_1/\1#0/2"),
    (r"/value/(.*)", r"/linear_1/\1#1/2"),
    (r"/output/", "/linear_2/"),
    (r"/relative/", "/relative_position_"),
    (r"feed_forward", "ffn"),
    (r"/down/", "/linear_1/"),
    (r"/gate/", "/linear_0/"),
    (r"embedding_norm", "layernorm_embedding"),
    (r"[_/](final_)?norm/", "/layer_norm/"),
    (r"(norm|norm_embedding)/weight", r"\1/gamma"),
    (r"(norm|norm_embedding)/bias", r"\1/beta"),
)

_Value = TypeVar("_Value")


def build_transformer(stored: Mapping[str, Tensor], norm_epsilon: float | None) -> Transformer:
    """Our Transformer with these variables. Raises `Unsupported`, or ValueError if they do not fit."""
    variables = _Variables(stored)
    for pattern, feature in _FEATURES.items():
        if any(_is_set(stored[name]) or "rotary" in name for name in variables.named(pattern)):
            raise Unsupported(feature)
    weights = _embeddings(variables)
    config = _with_positions(variables, _config(variables, weights, norm_epsilon), weights)
    renaming = (*_NAMES, (r"/up/", "/linear_0_noact/" if config.gated else "/linear_0/"))
    for ours, unset in Transformer(config).weights().items():
        if ours not in weights:
            name, _, part = stored_name(ours, renaming).partition("#")
            number, parts = map(int, (part or "0/1").split("/"))
            # Some linear layers may have a bias, and others none.
            is_zero = name.endswith("/bias") and name not in variables
            weights[ours] = (
                torch.zeros_like(unset) if is_zero else variables[name].tensor_split(parts)[number]
            )
    for name in variables.unused:
        if _is_set(stored[name]) and name.rpartition("/")[2] not in _IDLE:
            raise Unsupported(f"the variable {name}")
    return Transformer.from_weights(config, weights)


class _Variables:
    """The variables, and which of them nothing has asked for yet."""

    def __init__(self, stored: Mapping[str, Tensor]) -> None:
        self._stored, self.unused = stored, dict.fromkeys(stored)

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._stored:
            raise ValueError(f"the variable {name} is missing")
        self.unused.pop(name, None)
        return self._stored[name]

    def named(self, pattern: str) -> list[str]:
        return list(filter(re.compile(pattern).search, self._stored))

    def setting(self, *names: str, default: Any) -> Any:
        """The first of these scalars that there is."""
        return next((self[name].item() for name in names if name in self), default)

    def of_stack(self, stack: str, name: str, default: Any) -> Any:
        """A stack's setting. Before revision 5 of the spec, both had the same one."""
        return self.setting(f"{stack}/{name}", name, default=default)


def _embeddings(variables: _Variables) -> dict[str, Tensor]:
    numbered = "encoder/embeddings_0/weight"
    weights = {
        "encoder.embedding.weight": variables[
            numbered if numbered in variables else "encoder/embeddings/weight"
        ],
        "decoder.embedding.weight": variables["decoder/embeddings/weight"],
        "output.weight": variables["decoder/projection/weight"],
    }
    if "decoder/projection/bias" in variables:
        weights["output.bias"] = variables["decoder/projection/bias"]
    return weights


def _config(variables: _Variables, tables: Mapping[str, Tensor], epsilon: float | None) -> TransformerConfig:
    """The architecture, but for its positions."""
    source, target = (tables[f"{stack}.embedding.weight"] for stack in STACKS)
    width = _common("widths", [source.shape[1], target.shape[1]])
    encoder, decoder = (_stack_config(variables, stack) for stack in STACKS)
    norm_first = _common("places for its norms", (variables.of_stack(each, "pre_norm", 1) for each in STACKS))
    if any((f"{stack}/layer_norm/gamma" in variables) != bool(norm_first) for stack in STACKS):
        raise Unsupported(
            "pre-norm layers without a final norm" if norm_first else "a norm after post-norm layers"
        )
    activation = _common("activations", (variables.of_stack(stack, "activation", 0) for stack in STACKS))
    if activation not in ACTIVATIONS:
        raise Unsupported(f"the activation {({5: 'tanh', 6: 'sigmoid'}).get(activation, activation)}")
    centred = bool(variables.named("/beta$"))
    return TransformerConfig(
        source_vocabulary=len(source),
        target_vocabulary=len(target),
        width=width,
        encoder=encoder,
        decoder=decoder,
        norm="layer" if centred else "rms",
        norm_first=bool(norm_first),
        norm_epsilon=EPSILONS["layer" if centred else "rms"] if epsilon is None else float(epsilon),
        linear_bias=bool(variables.named(r"/linear_\w+/bias$")),
        activation=ACTIVATIONS[activation],
        gated=bool(variables.named("/linear_0_noact/")),
        scaled_attention=_scales_attention(variables, encoder, decoder),
        embedding_scale=_common(
            "embedding scales", (_embedding_scale(variables, each, width) for each in STACKS)
        ),
        embedding_norm=bool(variables.named("/layernorm_embedding/")),
        zero_start=bool(variables.setting("decoder/start_from_zero_embedding", default=0)),
        output_scale=variables.setting("decoder/scale_outputs", default=1.0),
        logit_bias="output.bias" in tables,
        shared_embeddings=_are_tied(source, target),
        tied_output=_are_tied(target, tables["output.weight"]),
    )


def _stack_config(variables: _Variables, stack: str) -> StackConfig:
    heads = variables.of_stack(stack, "num_heads", 8)
    inner = variables[f"{stack}/layer_0/self_attention/linear_1/weight"].shape[1]
    layers = variables.named(rf"^{stack}/layer_\d+/ffn/linear_0/weight$")
    if heads < 1 or inner % heads:
        raise ValueError(f"the {stack}'s {heads} heads do not divide its width of {inner}")
    sizes = [len(variables[name]) for name in layers]
    return StackConfig(len(layers), heads, inner // heads, _common("feed-forward sizes in one stack", sizes))


def _embedding_scale(variables: _Variables, stack: str, width: int) -> float:
    """It is stored as the factor itself, or as a flag for the square root of the width."""
    older = (f"{stack}/{table}/multiply_by_sqrt_depth" for table in ("embeddings", "embeddings_0"))
    scale = variables.setting(f"{stack}/scale_embeddings", *older, default=1)
    if isinstance(scale, float):
        return width**0.5 if math.isclose(scale, width**0.5, rel_tol=1e-6) else scale
    return width**0.5 if scale else 1.0


def _scales_attention(variables: _Variables, encoder: StackConfig, decoder: StackConfig) -> bool:
    usual, ones = [], []
    for name in variables.named("attention/linear_0/weight$"):
        root = (encoder if name.startswith("encoder") else decoder).head_width ** -0.5
        scale = variables.setting(name.replace("linear_0/weight", "queries_scale"), default=root)
        usual.append(math.isclose(scale, root, rel_tol=1e-6))
        ones.append(scale == 1)
    if not (all(usual) or all(ones)):
        raise Unsupported("attention scores with a scale of their own")
    return all(usual)


def _with_positions(
    variables: _Variables, config: TransformerConfig, weights: dict[str, Tensor]
) -> TransformerConfig:
    """The config with its kind of positions. A stack's table of them is added to `weights`."""
    kind = _common("kinds of positions", (_kind_of_positions(variables, stack) for stack in STACKS))
    config = replace(config, positions=kind)
    if kind == "shaw":
        rows = [len(variables[name]) for name in variables.named("/relative_position_keys$")]
        return replace(config, relative_max_distance=_common("ranges of relative positions", rows) // 2)
    if kind == "relative":
        for stack in STACKS:
            first, *others = (
                variables[name] for name in variables.named(f"^{stack}/.*/relative_attention_bias$")
            )
            if len(others) + 1 != getattr(config, stack).layers or not all(
                _same(first, each) for each in others
            ):
                raise Unsupported("a relative attention bias for each layer, as in UMT5")
            weights[f"{stack}.relative_bias.weight"] = first
        distances = (int(variables[name]) for name in variables.named("/relative_attention_max_distance$"))
        distance = _common("ranges of relative positions", distances)
        return replace(config, relative_buckets=len(first), relative_max_distance=distance)
    if kind == "opennmt":
        return config
    tables = [variables[f"{stack}/position_encodings/encodings"] for stack in STACKS]
    rows_of_both = min(map(len, tables))
    for stack, table in zip(STACKS, tables, strict=True):
        weights[f"{stack}.position_table.weight"] = table[:rows_of_both]
    fixed = all(map(_is_sinusoid, tables))
    return replace(config, positions="fixed" if fixed else "learnt", position_rows=rows_of_both)


def _kind_of_positions(variables: _Variables, stack: str) -> Positions:
    if f"{stack}/layer_0/self_attention/relative_position_keys" in variables:
        return "shaw"
    if f"{stack}/layer_0/self_attention/relative_attention_bias" in variables:
        return "relative"
    return "learnt" if f"{stack}/position_encodings/encodings" in variables else "opennmt"


def _is_sinusoid(table: Tensor) -> bool:
    """Whether each row is made of sines and their cosines, in any order, and so was never trained."""
    return bool(((table.square().sum(1) / (table.shape[1] // 2) - 1).abs() < 0.01).all())


def _common(what: str, values: Iterable[_Value]) -> _Value:
    """The one value that our Transformer has for all these parts."""
    distinct = list(dict.fromkeys(values))
    if len(distinct) > 1:
        raise Unsupported(f"several {what}")
    if not distinct:
        raise ValueError(f"it has no {what}")
    return distinct[0]


def _is_set(variable: Tensor) -> bool:
    """Anything but a flag that is off."""
    return variable.ndim > 0 or variable.is_floating_point() or bool(variable)


def _are_tied(one: Tensor, other: Tensor) -> bool:
    """A converter stores a tied table that holds NaN several times. Tables of NaN alone prove nothing."""
    return one is other or (_same(one, other) and not one.isnan().all())


def _same(one: Tensor, other: Tensor) -> bool:
    """To the bit, so that NaN equals itself."""
    return one is other or torch.equal(one.view(torch.int32), other.view(torch.int32))
