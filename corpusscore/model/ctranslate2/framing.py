"""What goes around a sentence: the control tokens of the config, and what the converter left to the user.

CTranslate2 adds only what config.json says. Language tags are the caller's job, and so is the source's end
token for a model from transformers, whose tokenizer adds it.
"""

import re
from dataclasses import dataclass, replace

from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.io.languages import english_name
from corpusscore.model.ctranslate2.vocabulary import Controls, Vocabulary
from corpusscore.model.pretrained.request import M2M100_TAG, MARIAN_TAG, NLLB_TAG, ModelRequest, tags_among
from corpusscore.model.transformer import TransformerConfig

# A word of the prefix that is one token if the vocabulary has it: <2de>, >>de<<, __de__, [de_DE] or ｟de｠.
_LEADING_TAG = re.compile(r"\s*([<>\[｟]\S+|\S*_\S+)\s*")


@dataclass(frozen=True)
class Frame:
    """The tokens around one side's text."""

    head: tuple[str, ...]
    tail: tuple[str, ...]
    prefix_tags: tuple[str, ...] = ()  # those with which --source-prefix begins. They follow the head.
    prefix: str = ""  # the rest of it, which is split as text
    # Tokens of the head and the tail that a line may have already, if it was split for CTranslate2.
    own_first: str | None = None
    own_last: str | None = None

    def tagged(self, tag: str) -> "Frame":
        return replace(self, head=(*self.head, tag), own_first=tag)


def choose_frames(
    request: ModelRequest,
    controls: Controls,
    config: TransformerConfig,
    vocabulary: Vocabulary,
    is_split: bool,
) -> tuple[Frame, Frame, list[Finding]]:
    """The frames of the source and the target, by the source's vocabulary, and what the user should know."""
    start, end = controls.decoder_start_token, controls.eos_token
    if start and config.zero_start:
        start = end  # any would do, and Marian's vocabularies lack the <s> that its converter names
    tags, prefix = _leading_tags(request.source_prefix or "", vocabulary)
    head, tail = (controls.bos_token,) * controls.add_source_bos, (end,) * controls.add_source_eos
    source = Frame(head, tail, tuple(tags), prefix, own_first=tags[-1] if tags else None)
    target = Frame(() if start is None else (start,), (end,))
    from_transformers = _is_from_transformers(controls, config, vocabulary)
    if start is None or (from_transformers and config.embedding_norm):
        kind = "names no start token" if start is None else "is a BART or an mBART"
        needs = f"{request.name} {kind}, so each line must hold its own start, end and language tokens"
        if not is_split:
            raise UsageError(f"{needs}. Give text that is split and has them, with --tokenizer none.")
        message = f"{needs}, as for CTranslate2's score_batch. Only the target's end token is always added."
        return source, target, [Finding("own_controls", message)]
    if from_transformers:
        source = replace(source, tail=(end,), own_last=end)
    if tags or request.source_prefix == "":
        return source, target, []
    if len(codes := tags_among(vocabulary.ids, MARIAN_TAG)) > 1:
        return source.tagged(request.target_tag(codes)), target, []
    codes = tags_among(vocabulary.ids, NLLB_TAG, M2M100_TAG)
    # Placeholders such as __url__ and __num__ are spelt like tags.
    asked = request.source_lang, request.target_lang
    if sum(code in asked or bool(english_name(code)) for code in codes) > 1:
        own, other = request.source_tag(codes), request.target_tag(codes)
        findings = [] if from_transformers else [_assumed_tags(own, other)]
        return source.tagged(own), target.tagged(other), findings
    is_t5 = from_transformers and config.positions == "relative"
    return source, target, request.missing_prefix("translate English to German: " if is_t5 else None)


def _is_from_transformers(controls: Controls, config: TransformerConfig, source: Vocabulary) -> bool:
    """Whether ct2-transformers-converter wrote the folder, which only its latest releases record.

    The converters of fairseq and Marian set add_source_eos. OpenNMT starts on <s>, and pads with <blank>.
    """
    if controls.add_source_eos or controls.decoder_start_token == "<s>":
        return False
    return config.zero_start or "<pad>" in source.ids


def _leading_tags(prefix: str, source: Vocabulary) -> tuple[list[str], str]:
    """The tags with which the prefix begins, and the text after them."""
    tags = []
    while (match := _LEADING_TAG.match(prefix)) and match[1] in source.ids:
        tags.append(match[1])
        prefix = prefix[match.end() :]
    if unknown := MARIAN_TAG.match(prefix) or M2M100_TAG.match(prefix):
        raise UsageError(f"The model has no tag {unknown[0]}. Correct --source-prefix.")
    return tags, prefix


def _assumed_tags(source: str, target: str) -> Finding:
    message = (
        f"Each source is given the tag {source} and each target {target}, as for M2M-100. The folder does "
        "not say how the model was trained. For a tag on the source alone, give --source-prefix "
        f'"{target} ". If the lines have their tags, give --source-prefix "".'
    )
    return Finding("assumed_tags", message, {"source_tag": source, "target_tag": target})
