"""Find and read the tokenizer of a CTranslate2 model: in its folder, or where --tokenizer says."""

import re
from pathlib import Path

import sentencepiece

from corpusscore.errors import ModelError, UsageError
from corpusscore.findings import Finding
from corpusscore.model.ctranslate2.framing import Frame, choose_frames
from corpusscore.model.ctranslate2.tokenizer import ConvertedTokenizer, SplitSegmenter
from corpusscore.model.ctranslate2.vocabulary import Controls, Vocabulary
from corpusscore.model.pretrained.files import HUB_NAME, Checkpoint, open_checkpoint
from corpusscore.model.pretrained.request import MARIAN_TAG, ModelRequest, tags_among
from corpusscore.model.pretrained.tokenizer import (
    JsonSegmenter,
    Segmenter,
    SentencePieceSegmenter,
    Side,
    pieces_of,
)
from corpusscore.model.transformer import TransformerConfig
from corpusscore.settings import NO_TOKENIZER

# Tried in this order, after the side's own .spm file. On the Hub nothing else is looked for.
TOKENIZER_FILES = ("tokenizer.json", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model")
SIDE_NAMES = {"source": re.compile(r"source|src"), "target": re.compile(r"target|tgt|trg")}

# A tokenizer and a vocabulary agree by the share of the smaller that is in the other. A trainer keeps only
# the pieces that it saw, and one vocabulary may serve two tokenizers. Single characters tell nothing.
FOREIGN_BELOW = 0.5
DOUBTFUL_BELOW = 0.9

# A tokenizer's file, and the folder that it is in.
Place = tuple[Checkpoint, Path]


def load_tokenizer(
    files: Checkpoint,
    request: ModelRequest,
    vocabularies: tuple[Vocabulary, Vocabulary],
    controls: Controls,
    config: TransformerConfig,
) -> tuple[ConvertedTokenizer, list[Finding]]:
    """The tokenizer of --tokenizer or else of the folder, and what to say of it. Adds to `files.found`."""
    source, target = vocabularies
    if names := request.tokenizer:
        places = [_named(names[0], "source"), _named(names[-1], "target")]
        files.found += [place[1] for place in places if place]
    else:
        places = [_find(files, "source"), _find(files, "target")]
    source_frame, target_frame, findings = choose_frames(request, controls, config, source, not any(places))
    sides = (
        _side(places[0], source, source_frame, config, findings),
        _side(places[1], target, target_frame, config, findings),
    )
    if assumed := not names and not any(places):
        message = (
            f"{files.name} has no tokenizer, so the text is read as already split into the model's tokens. "
            "Confirm that with --tokenizer none, or name the tokenizer."
        )
        findings.append(Finding("no_tokenizer", message))
    limit, blank = config.position_rows or None, source.ids.get(controls.eos_token, source.unknown)
    own = ConvertedTokenizer(*sides, limit, blank, vocabularies=vocabularies, split_is_assumed=assumed)
    return own, findings


def _side(
    place: Place | None,
    vocabulary: Vocabulary,
    frame: Frame,
    config: TransformerConfig,
    findings: list[Finding],
) -> Side:
    """One side's tokenizer. A poor fit to the vocabulary is added to `findings`."""
    head, tags, tail = (
        tuple(map(vocabulary.control, each)) for each in (frame.head, frame.prefix_tags, frame.tail)
    )
    if place is None:
        split = SplitSegmenter(vocabulary, frame.own_first, frame.own_last)
        return Side(split, len(vocabulary.tokens), head + tags, tail, frame.prefix and f"{frame.prefix} ")
    is_t5 = config.positions == "relative" and vocabulary.marker == "▁"
    segmenter, pieces = _read(*place, vocabulary, is_t5=is_t5)
    findings += _fit_findings(place[1], pieces, vocabulary)
    # A tag that is one of the tokenizer's pieces, as MADLAD's <2de> is, went through it in training too.
    prefix = " ".join([*frame.prefix_tags, frame.prefix])
    if not set(tags) <= set(segmenter.encode([prefix]).values.tolist()):
        head, prefix = head + tags, frame.prefix
    return Side(segmenter, len(vocabulary.tokens), head, tail, prefix)


def _named(name: str, side: str) -> Place | None:
    """The file that a value of --tokenizer stands for. None for text that is already split."""
    if name == NO_TOKENIZER:
        return None
    path = Path(name).expanduser()
    if path.is_file():
        files = Checkpoint(name, path.parent)
        return files, files.need(path.name)
    if not path.is_dir() and (path.suffix in (".model", ".spm", ".json") or not HUB_NAME.fullmatch(name)):
        raise UsageError(f"There is no tokenizer file or folder {name}.")
    files = Checkpoint(name, path) if path.is_dir() else open_checkpoint(name)
    found = _find(files, side)
    if found is None:
        raise files.lacking("SentencePiece model or tokenizer.json", "Give --tokenizer the file itself.")
    return found


def _find(files: Checkpoint, side: str) -> Place | None:
    """The folder's tokenizer for a side, if it has any. Raises UsageError if it is unclear which that is."""
    if usual := next(filter(None, map(files.find, (f"{side}.spm", *TOKENIZER_FILES))), None):
        return files, usual
    names = sorted(path.name for path in files.folder.iterdir() if path.suffix in (".model", ".spm"))
    if not names:
        return None
    sided = [name for name in names if any(pattern.search(name) for pattern in SIDE_NAMES.values())]
    own = [name for name in names if SIDE_NAMES[side].search(name)] if sided else names
    if len(own) != 1:
        raise UsageError(
            f"{files.name} holds {' and '.join(names)}, and it is unclear what splits the {side}. "
            "Give --tokenizer twice: the source's file, and then the target's."
        )
    return files, files.need(own[0])


def _read(
    files: Checkpoint, path: Path, vocabulary: Vocabulary, *, is_t5: bool
) -> tuple[Segmenter, set[str]]:
    """The segmenter in a tokenizer's file, and its pieces."""
    ids = {**vocabulary.ids, "<unk>": vocabulary.unknown}
    if path.suffix == ".json":
        try:
            segmenter = JsonSegmenter(files.read_json(path.name), split_at_whitespace=is_t5)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise files.damaged(path, "it is not a tokenizer.json of Hugging Face") from None
        pieces = set(segmenter.ids)
        segmenter.renumber(ids)
        return segmenter, pieces
    try:
        processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError, ValueError):
        raise ModelError(
            f"{path} is neither a SentencePiece model nor a tokenizer.json. For BPE codes or any other "
            "tokenizer, split the corpus as you did for training, and give --tokenizer none."
        ) from None
    whole = [f"^{tag}" for tag in tags_among(ids, MARIAN_TAG).values() if vocabulary.side == "source"]
    return SentencePieceSegmenter(processor, ids, whole), set(pieces_of(processor))


def _fit_findings(path: Path, pieces: set[str], vocabulary: Vocabulary) -> tuple[Finding, ...]:
    """Raises ModelError if the tokenizer is plainly not the model's."""
    own, known = ({token for token in tokens if len(token) > 1} for tokens in (pieces, vocabulary.ids))
    agreement = len(own & known) / max(min(len(own), len(known)), 1)
    if agreement >= DOUBTFUL_BELOW:
        return ()
    seen = (
        f"The tokenizer {path} and the model's {vocabulary.side} vocabulary "
        f"share only {agreement:.0%} of their tokens"
    )
    if agreement < FOREIGN_BELOW:
        raise ModelError(
            f"{seen}. Give --tokenizer the one that it was trained with: twice if each side has its own, the "
            "source's first. Or split the corpus as you did for training, and give --tokenizer none."
        )
    message = f"{seen}. If the model was trained with another, the losses are wrong."
    return (Finding("tokenizer_mismatch", message, {"side": vocabulary.side, "share": round(agreement, 3)}),)
