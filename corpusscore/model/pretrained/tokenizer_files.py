"""How each family stores its tokenizer, and what it puts around a sentence."""

from collections.abc import Mapping
from typing import Any

from sentencepiece import SentencePieceProcessor

from corpusscore.errors import ModelError
from corpusscore.model.pretrained.files import Checkpoint
from corpusscore.model.pretrained.request import (
    M2M100_TAG,
    MARIAN_TAG,
    NLLB_TAG,
    ModelRequest,
    choose_tag,
    tags_among,
)
from corpusscore.model.pretrained.segmenters import (
    CONTROL_TOKENS,
    JsonSegmenter,
    Segmenter,
    SentencePieceSegmenter,
    pieces_of,
)
from corpusscore.model.pretrained.tokenizer import CheckpointTokenizer, Side
from corpusscore.model.transformer import TransformerConfig

END_TOKEN = "</s>"
TOKENIZER_CONFIG = "tokenizer_config.json"
# By their names in transformers, less "Fast". The generic ones do just what their tokenizer.json says.
GENERIC_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")
FAMILY_CLASSES = ("MarianTokenizer", "M2M100Tokenizer", "NllbTokenizer", "T5Tokenizer", "MT5Tokenizer")
# Any other may put other tokens around a sentence, and is left to transformers.
FOLLOWED_CLASSES = (None, *GENERIC_CLASSES, *FAMILY_CLASSES)
# M2M100's tags follow its vocabulary in these orders. Its tokenizer files may name the list and nothing more.
M2M100_LANGUAGES = {
    "m2m100": (
        "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha "
        "he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne "
        "nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo "
        "xh yi yo zh zu"
    ),
    "wmt21": "en ha is ja cs ru zh de",
}
# fairseq's dictionary starts with these, which moves each SentencePiece id up by one.
FAIRSEQ_CONTROLS = {"<s>": 0, "<pad>": 1, END_TOKEN: 2, "<unk>": 3}

SAVE_THE_TOKENIZER = "Put the tokenizer's files beside the weights, with tokenizer.save_pretrained(folder)."


def load_tokenizer(
    files: Checkpoint, stored: Mapping[str, Any], config: TransformerConfig, request: ModelRequest
) -> CheckpointTokenizer:
    """The checkpoint's tokenizer, set to the languages. `stored` is config.json, with its defaults."""
    prefix, source_head, target_head = request.source_prefix or "", [], [stored["decoder_start_token_id"]]
    if stored["model_type"] == "marian":
        source, target = _marian(files)
        prefix = _marian_prefix(tags_among(source.ids, MARIAN_TAG), request)
    elif stored["model_type"] == "m2m_100":
        source = target = _m2m100(files) if files.find("vocab.json") else _nllb(files)
        if not (codes := tags_among(source.ids, NLLB_TAG, M2M100_TAG)):
            raise files.lacking("language tags in its tokenizer files", SAVE_THE_TOKENIZER)
        source_head.append(source.ids[request.source_tag(codes)])
        target_head.append(source.ids[request.target_tag(codes)])
    else:
        source = target = _t5(files, generic=tokenizer_class(files, stored) in GENERIC_CLASSES)
    return CheckpointTokenizer(
        Side(source, config.source_vocabulary, source_head, [source.ids[END_TOKEN]]),
        Side(target, config.target_vocabulary, target_head, [target.ids[END_TOKEN]]),
        prefix,
    )


def tokenizer_class(files: Checkpoint, stored: Mapping[str, Any]) -> str | None:
    """The tokenizer's class in transformers, less "Fast", if the files name one."""
    settings = files.read_json(TOKENIZER_CONFIG, optional=True)
    name = settings.get("tokenizer_class") or stored.get("tokenizer_class")
    # SMaLL-100 brings a class of its own, whichever its settings name.
    if stored["model_type"] == "m2m_100" and files.find("tokenization_small100.py"):
        name = "SMALL100Tokenizer"
    return str(name).removesuffix("Fast") if name else None


def _marian(files: Checkpoint) -> tuple[Segmenter, Segmenter]:
    source, target = _processor(files, "source.spm"), _processor(files, "target.spm")
    source_ids = target_ids = files.read_json("vocab.json")
    if files.read_json(TOKENIZER_CONFIG, optional=True).get("separate_vocabs"):
        target_ids = files.read_json("target_vocab.json")
    elif _is_one_sided(source_ids, own=target, other=source):
        source_ids = _own_ids(source)
    elif _is_one_sided(source_ids, own=source, other=target):
        target_ids = _own_ids(target)
    return _with_added(files, source, source_ids, is_source=True), _with_added(files, target, target_ids)


def _is_one_sided(
    vocabulary: Mapping[str, int], own: SentencePieceProcessor, other: SentencePieceProcessor
) -> bool:
    """Whether vocab.json is one SentencePiece model's own numbering, and no use to the other.

    Some OPUS-MT models were trained on each side's own numbering, and published with only one of the two.
    """
    numbered = sum(vocabulary.get(piece) == id_ for piece, id_ in _own_ids(own).items())
    covered = sum(piece in vocabulary for piece in pieces_of(other))
    return numbered >= 0.99 * max(len(own), len(vocabulary) - 1) and covered < 0.75 * len(other)


def _own_ids(processor: SentencePieceProcessor) -> dict[str, int]:
    return {piece: id_ for id_, piece in enumerate(pieces_of(processor))}


def _marian_prefix(codes: Mapping[str, str], request: ModelRequest) -> str:
    """The source prefix, after the tag that a multilingual model reads first.

    An empty prefix says that the lines have their own tags.
    """
    prefix = request.source_prefix or ""
    if given := MARIAN_TAG.match(prefix):
        if not codes:
            raise ModelError(f"The model {request.name} has no language tags. Leave {given[0]} out.")
        return choose_tag(given[1], codes, "--source-prefix", request.name) + prefix[given.end() :]
    return (
        prefix if len(codes) <= 1 or request.source_prefix == "" else f"{request.target_tag(codes)} {prefix}"
    )


def _m2m100(files: Checkpoint) -> Segmenter:
    vocabulary = files.read_json("vocab.json")
    listed = files.read_json(TOKENIZER_CONFIG, optional=True).get("language_codes", "m2m100")
    tags = {f"__{code}__": id_ for id_, code in enumerate(M2M100_LANGUAGES[listed].split(), len(vocabulary))}
    return _with_added(files, _processor(files, "sentencepiece.bpe.model"), {**tags, **vocabulary})


def _nllb(files: Checkpoint) -> Segmenter:
    if files.read_json(TOKENIZER_CONFIG, optional=True).get("legacy_behaviour"):
        raise ModelError(
            f"The tokenizer of {files.name} has legacy_behaviour, which puts the language tag last. "
            "corpusscore puts it first, as NLLB was trained."
        )
    if stored := files.read_json("tokenizer.json", optional=True):
        return JsonSegmenter(stored)
    processor = _processor(files, "sentencepiece.bpe.model")
    vocabulary = {piece: id_ + 1 for id_, piece in enumerate(pieces_of(processor))} | FAIRSEQ_CONTROLS
    # Tags without ids follow the vocabulary, in the list's order.
    listed = filter(NLLB_TAG.fullmatch, _listed_special(files))
    tags = {tag: id_ for id_, tag in enumerate(listed, len(processor) + 1)}
    return _with_added(files, processor, {**tags, **vocabulary})


def _t5(files: Checkpoint, *, generic: bool) -> Segmenter:
    if stored := files.read_json("tokenizer.json", optional=True):
        return JsonSegmenter(stored, is_t5=not generic)
    processor = _processor(files, "spiece.model")
    return _with_added(files, processor, _own_ids(processor))


def _processor(files: Checkpoint, file: str) -> SentencePieceProcessor:
    with files.reading(files.need(file, SAVE_THE_TOKENIZER), "it is not a SentencePiece model") as path:
        return SentencePieceProcessor(model_file=str(path))


def _with_added(
    files: Checkpoint, processor: SentencePieceProcessor, ids: Mapping[str, int], is_source: bool = False
) -> Segmenter:
    """A segmenter with the tokens added in fine-tuning. Any that is not special is found in sentences."""
    added, special = _added_tokens(files)
    return SentencePieceSegmenter(
        processor, {**ids, **added}, added.keys() - special, added.keys() & special, is_source
    )


def _added_tokens(files: Checkpoint) -> tuple[dict[str, int], set[str]]:
    """The ids of the added tokens, and which tokens are special."""
    if described := files.read_json(TOKENIZER_CONFIG, optional=True).get("added_tokens_decoder"):
        added = {token["content"]: int(id_) for id_, token in described.items()}
        special = {token["content"] for token in described.values() if token.get("special")}
    else:
        added = files.read_json("added_tokens.json", optional=True)
        tags = [token for token in added if NLLB_TAG.fullmatch(token) or M2M100_TAG.fullmatch(token)]
        special = {*CONTROL_TOKENS, "<mask>", *tags, *(_listed_special(files) if added else ())}
    return added, special


def _listed_special(files: Checkpoint) -> list[str]:
    """The further special tokens that older checkpoints list without ids."""
    tokens: list[str] = []
    for file in (TOKENIZER_CONFIG, "special_tokens_map.json"):
        stored = files.read_json(file, optional=True)
        listed = stored.get("additional_special_tokens") or stored.get("extra_special_tokens") or ()
        tokens += [token if isinstance(token, str) else token["content"] for token in listed]
    return list(dict.fromkeys(tokens))
