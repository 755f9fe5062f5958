"""How each family stores its tokenizer, and what it puts around a sentence."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sentencepiece

from corpusscore.errors import ModelError
from corpusscore.model.config import TransformerConfig
from corpusscore.model.pretrained.files import Checkpoint
from corpusscore.model.pretrained.pieces import JsonPieces, Pieces, SentencePieces, pieces_of
from corpusscore.model.pretrained.tags import M2M100_LANGUAGES, choose_tag
from corpusscore.model.pretrained.tokenizer import CheckpointTokenizer, Frame

END = "</s>"
MARIAN_TAG = re.compile(r">>(\w+)<<")
M2M100_TAG = re.compile(r"__(\w+)__")
NLLB_TAG = re.compile(r"([a-z]{2,3}_[A-Z][a-z]{3}\w*)")
# fairseq's dictionary starts with these, which moves each SentencePiece id up by one.
FAIRSEQ_CONTROLS = {"<s>": 0, "<pad>": 1, END: 2, "<unk>": 3}


@dataclass(frozen=True)
class Direction:
    """What the user asked for. None is not given."""

    source_lang: str | None
    target_lang: str | None
    source_prefix: str | None


@dataclass(frozen=True)
class _Side:
    pieces: Pieces
    ids: Mapping[str, int]  # of the control tokens and tags at least


def load_tokenizer(
    files: Checkpoint, stored: Mapping[str, Any], config: TransformerConfig, direction: Direction
) -> CheckpointTokenizer:
    """`stored` is config.json, with its defaults."""
    prefix = direction.source_prefix or ""
    source_tag: tuple[int, ...] = ()
    target_tag: tuple[int, ...] = ()
    if stored["model_type"] == "marian":
        source, target = _marian(files)
        prefix = _marian_prefix(files, source, direction)
    elif stored["model_type"] == "m2m_100":
        source = target = _m2m100(files) if files.find("vocab.json") else _nllb(files)
        codes = _codes(source.ids, M2M100_TAG) or _codes(source.ids, NLLB_TAG)
        if not codes:
            raise files.lacking("language tags in its tokenizer files", _SAVE_THE_TOKENIZER)
        source_tag = (source.ids[choose_tag(direction.source_lang, codes, "--source-lang", files.name)],)
        target_tag = (source.ids[choose_tag(direction.target_lang, codes, "--target-lang", files.name)],)
    else:
        source = target = _t5(files)
    start = stored["decoder_start_token_id"]
    return CheckpointTokenizer(
        Frame(source.pieces, source_tag, source.ids[END], config.source_vocabulary),
        Frame(target.pieces, (start, *target_tag), target.ids[END], config.target_vocabulary),
        prefix,
    )


def _marian(files: Checkpoint) -> tuple[_Side, _Side]:
    processors = _processor(files, "source.spm"), _processor(files, "target.spm")
    separate = files.read_json("tokenizer_config.json", optional=True).get("separate_vocabs")
    vocabulary = files.read_json("vocab.json")
    return (
        _with_added(
            files, processors[0], vocabulary, [r"^>>\w+<<"] if _codes(vocabulary, MARIAN_TAG) else []
        ),
        _with_added(files, processors[1], files.read_json("target_vocab.json") if separate else vocabulary),
    )


def _marian_prefix(files: Checkpoint, source: _Side, direction: Direction) -> str:
    """A multilingual model reads a tag first. An empty prefix says that the lines have their own."""
    codes, prefix = _codes(source.ids, MARIAN_TAG), direction.source_prefix
    if given := MARIAN_TAG.match(prefix or ""):
        if not codes:
            raise ModelError(f"The model {files.name} has no language tags. Leave {given[0]} out.")
        return choose_tag(given[1], codes, "--source-prefix", files.name) + (prefix or "")[given.end() :]
    if len(codes) <= 1 or prefix == "":
        return prefix or ""
    return f"{choose_tag(direction.target_lang, codes, '--target-lang', files.name)} {prefix or ''}"


def _m2m100(files: Checkpoint) -> _Side:
    vocabulary = files.read_json("vocab.json")
    listed = files.read_json("tokenizer_config.json", optional=True).get("language_codes", "m2m100")
    tags = {f"__{code}__": id_ for id_, code in enumerate(M2M100_LANGUAGES[listed].split(), len(vocabulary))}
    return _with_added(files, _processor(files, "sentencepiece.bpe.model"), {**tags, **vocabulary})


def _nllb(files: Checkpoint) -> _Side:
    if files.read_json("tokenizer_config.json", optional=True).get("legacy_behaviour"):
        raise ModelError(
            f"The tokenizer of {files.name} has legacy_behaviour, which puts the language tag last. "
            "corpusscore puts it first, as NLLB was trained."
        )
    if side := _from_json(files, split_at_whitespace=False):
        return side
    processor = _processor(files, "sentencepiece.bpe.model")
    vocabulary = {piece: id_ + 1 for id_, piece in enumerate(pieces_of(processor))} | FAIRSEQ_CONTROLS
    tags = _listed_nllb_tags(files, first=processor.get_piece_size() + 1)
    return _with_added(files, processor, {**tags, **vocabulary})


def _t5(files: Checkpoint) -> _Side:
    if side := _from_json(files, split_at_whitespace=True):
        return side
    processor = _processor(files, "spiece.model")
    return _with_added(files, processor, {piece: id_ for id_, piece in enumerate(pieces_of(processor))})


_SAVE_THE_TOKENIZER = "Put the tokenizer's files beside the weights, with tokenizer.save_pretrained(folder)."


def _from_json(files: Checkpoint, *, split_at_whitespace: bool) -> _Side | None:
    stored = files.read_json("tokenizer.json", optional=True)
    if not stored:
        return None
    pieces = JsonPieces(stored, split_at_whitespace=split_at_whitespace)
    return _Side(pieces, pieces.controls)


def _processor(files: Checkpoint, file: str) -> sentencepiece.SentencePieceProcessor:
    path = files.find(file)
    if path is None:
        raise files.lacking(f"tokenizer file {file}", _SAVE_THE_TOKENIZER)
    try:
        return sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError, ValueError):
        raise files.damaged(path, "it is not a SentencePiece model") from None


def _with_added(
    files: Checkpoint,
    processor: sentencepiece.SentencePieceProcessor,
    vocabulary: Mapping[str, int],
    patterns: Sequence[str] = (),
) -> _Side:
    """With the tokens that were added in fine-tuning. Those that are not special are found in sentences."""
    described = files.read_json("tokenizer_config.json", optional=True).get("added_tokens_decoder", {})
    added = {token["content"]: int(id_) for id_, token in described.items()}
    added = added or files.read_json("added_tokens.json", optional=True)
    words = [token["content"] for token in described.values() if not token.get("special")]
    whole = [*patterns, *map(re.escape, sorted(words, key=len, reverse=True))]
    ids = {**vocabulary, **added}
    return _Side(SentencePieces(processor, ids, whole), ids)


def _listed_nllb_tags(files: Checkpoint, first: int) -> dict[str, int]:
    """Older checkpoints list their tags without ids. They follow the vocabulary, in the list's order."""
    for file in ("tokenizer_config.json", "special_tokens_map.json"):
        stored = files.read_json(file, optional=True)
        listed = stored.get("additional_special_tokens") or stored.get("extra_special_tokens") or ()
        tokens = [token if isinstance(token, str) else token["content"] for token in listed]
        if tags := list(dict.fromkeys(filter(NLLB_TAG.fullmatch, tokens))):
            return {tag: first + place for place, tag in enumerate(tags)}
    return {}


def _codes(ids: Mapping[str, int], pattern: re.Pattern[str]) -> dict[str, str]:
    return {match[1]: match[0] for match in map(pattern.fullmatch, ids) if match}
