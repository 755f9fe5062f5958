"""What goes around a sentence: the control tokens of the config, and what the converter left to the user.

CTranslate2 adds only what config.json says. Language tags are the caller's job, and so is the source's end
token for a model from transformers, whose tokenizer adds it.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.io.languages import english_name
from corpusscore.model.ctranslate2.tokenizer import Vocabulary
from corpusscore.model.pretrained.request import M2M100_TAG, MARIAN_TAG, NLLB_TAG, ModelRequest, tags_among
from corpusscore.model.pretrained.tokenizer import Side
from corpusscore.model.transformer import TransformerConfig

# A word of the prefix that is one token if the vocabulary has it: <2de>, >>de<<, __de__, [de_DE] or ｟de｠.
_LEADING_TAG = re.compile(r"\s*([<>\[｟]\S+|\S*_\S+)\s*")


class Controls(NamedTuple):
    """The control tokens, under their names in config.json."""

    unk_token: str
    bos_token: str
    eos_token: str
    decoder_start_token: str | None  # None if the user must put it before each target
    add_source_bos: bool
    add_source_eos: bool


def stated_controls(stored: Mapping[str, Any]) -> Controls:
    """Those of a config.json. Raises ValueError if one is missing, since no default suits every toolkit."""
    if "model_type" in stored and "add_source_eos" not in stored:
        raise ValueError("its config.json is that of transformers, copied over its own. Convert it again")
    for name, kind in Controls.__annotations__.items():
        if not isinstance(stored.get(name, ()), kind):
            raise ValueError(f"its config.json has no valid {name}")
    return Controls._make(map(stored.get, Controls._fields))


def taken_controls(variables: dict[str, Tensor]) -> Controls:
    """Those among the variables of an older model.bin, from which they are removed."""
    unknown, begin, end = (
        variables.pop(name).numpy().tobytes().decode() if name in variables else default
        for name, default in (("unk_token", "<unk>"), ("bos_token", "<s>"), ("eos_token", "</s>"))
    )
    start = begin if variables.pop("with_target_bos", True) else end
    is_users = variables.pop("user_decoder_start_tokens", False)
    added = (bool(variables.pop(name, False)) for name in ("with_source_bos", "with_source_eos"))
    return Controls(unknown, begin, end, None if is_users else start, *added)


def split_sides(
    request: ModelRequest,
    controls: Controls,
    config: TransformerConfig,
    source: Vocabulary,
    target: Vocabulary,
    is_split: bool,
) -> tuple[Side, Side, list[Finding]]:
    """Both sides as they read text that is already split, and what the user should know."""
    start, end = controls.decoder_start_token, controls.eos_token
    if start and config.zero_start:
        start = end  # any would do, and Marian's vocabularies lack the <s> that its converter names
    # Only the latest releases record their converter. Those of fairseq and Marian set add_source_eos, and
    # OpenNMT starts on <s> and pads with <blank>.
    is_toolkits = controls.add_source_eos or controls.decoder_start_token == "<s>"
    from_transformers = not is_toolkits and (config.zero_start or "<pad>" in source.ids)
    tags, target_tags, findings = leading_tags(request, source)[0], list[str](), []
    if start is None or (from_transformers and config.embedding_norm):
        kind = "names no start token" if start is None else "is a BART or an mBART"
        needs = f"{request.name} {kind}, so each line must hold its own start, end and language tokens"
        if not is_split:
            raise UsageError(f"{needs}. Give text that is split and has them, with --tokenizer none.")
        message = f"{needs}, as for CTranslate2's score_batch. Only the target's end token is always added."
        findings.append(Finding("own_controls", message))
    else:
        source.last = end if from_transformers else None
        if not tags and request.source_prefix != "":
            tags, target_tags = _language_tags(request, source)
            if target_tags and not from_transformers:
                findings.append(_assumed_tags(*tags, *target_tags))
            elif from_transformers and config.positions == "relative" and not tags:
                findings += request.missing_prefix("translate English to German: ")

    def side(vocabulary: Vocabulary, begin: list[str], tags: list[str], has_end: bool) -> Side:
        vocabulary.first = tags[-1] if tags else None
        head, tail = vocabulary.controls(begin + tags), vocabulary.controls([end] * has_end)
        return Side(vocabulary, len(vocabulary.tokens), head, tail)

    begin, has_end = (
        [controls.bos_token] * controls.add_source_bos,
        controls.add_source_eos or bool(source.last),
    )
    return (
        side(source, begin, tags, has_end),
        side(target, [start] if start else [], target_tags, True),
        findings,
    )


def leading_tags(request: ModelRequest, source: Vocabulary) -> tuple[list[str], str]:
    """The tags with which the prefix begins, and the text after them."""
    tags, prefix = [], request.source_prefix or ""
    while (match := _LEADING_TAG.match(prefix)) and match[1] in source.ids:
        tags.append(match[1])
        prefix = prefix[match.end() :]
    if unknown := MARIAN_TAG.match(prefix) or M2M100_TAG.match(prefix):
        raise UsageError(f"The model has no tag {unknown[0]}. Correct --source-prefix.")
    return tags, prefix


def _language_tags(request: ModelRequest, source: Vocabulary) -> tuple[list[str], list[str]]:
    """The tags before each side: as for OPUS-MT or for M2M100, if the vocabulary has such tags."""
    if len(codes := tags_among(source.ids, MARIAN_TAG)) > 1:
        return [request.target_tag(codes)], []
    codes, asked = tags_among(source.ids, NLLB_TAG, M2M100_TAG), (request.source_lang, request.target_lang)
    # Placeholders such as __url__ and __num__ are spelt like tags.
    if sum(code in asked or bool(english_name(code)) for code in codes) > 1:
        return [request.source_tag(codes)], [request.target_tag(codes)]
    return [], []


def _assumed_tags(source: str, target: str) -> Finding:
    message = (
        f"Each source is given the tag {source} and each target {target}, as for M2M-100. The folder does "
        "not say how the model was trained. For a tag on the source alone, give --source-prefix "
        f'"{target} ". If the lines have their tags, give --source-prefix "".'
    )
    return Finding("assumed_tags", message, {"source_tag": source, "target_tag": target})
