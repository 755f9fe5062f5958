"""Find and read the tokenizer of a CTranslate2 model: in its folder, or where --tokenizer says."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from corpusscore.errors import ModelError, UsageError
from corpusscore.findings import Finding
from corpusscore.model.ctranslate2.framing import Controls, leading_tags, split_sides
from corpusscore.model.ctranslate2.tokenizer import ConvertedTokenizer, Vocabulary
from corpusscore.model.pretrained.files import HUB_NAME, Checkpoint, open_checkpoint
from corpusscore.model.pretrained.request import ModelRequest
from corpusscore.model.pretrained.segmenters import JsonSegmenter, SentencePieceSegmenter
from corpusscore.model.transformer import TransformerConfig
from corpusscore.settings import NO_TOKENIZER

# Tried in this order, after the side's own .spm file. On the Hub nothing else is looked for.
TOKENIZER_FILES = ("tokenizer.json", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model")
SIDE_NAMES = {"source": re.compile(r"source|src"), "target": re.compile(r"target|tgt|trg")}

# A tokenizer and a vocabulary agree by the share of the smaller that is in the other. A trainer keeps only
# the pieces that it saw, and one vocabulary may serve two tokenizers. Single characters tell nothing.
FOREIGN_BELOW = 0.5
DOUBTFUL_BELOW = 0.9


def load_tokenizer(
    files: Checkpoint,
    request: ModelRequest,
    controls: Controls,
    config: TransformerConfig,
    *vocabularies: Vocabulary,
) -> tuple[ConvertedTokenizer, list[Finding]]:
    """The tokenizer of --tokenizer or else of the folder, and what to say of it. Adds to `files.found`."""
    source, target = vocabularies
    if names := request.tokenizer:
        paths = [_named(names[0], "source"), _named(names[-1], "target")]
        files.found += filter(None, paths)
    else:
        paths = [_find(files, "source"), _find(files, "target")]
    source_side, target_side, findings = split_sides(
        request, controls, config, source, target, not any(paths)
    )
    sides = [source_side, target_side]
    for at, (path, vocabulary) in enumerate(zip(paths, vocabularies, strict=True)):
        if path:
            segmenter = _read(path, vocabulary, config.positions == "relative" and vocabulary.marker == "▁")
            findings += _fit_findings(path, segmenter.pieces, vocabulary)
            sides[at] = replace(sides[at], segmenter=segmenter)
    tags, prefix = leading_tags(request, source)
    whole = " ".join([*tags, prefix])
    if not paths[0]:
        prefix = prefix and f"{prefix} "
    elif tags and set(source.controls(tags)) <= set(sides[0].segmenter.encode([whole]).values.tolist()):
        # A tag that is one of the tokenizer's pieces, as MADLAD's <2de> is, went through it in training too.
        sides[0], prefix = replace(sides[0], head=sides[0].head[: -len(tags)]), whole
    if assumed := not names and not any(paths):
        message = (
            f"{files.name} has no tokenizer, so the text is read as already split into the model's tokens. "
            "Confirm that with --tokenizer none, or name the tokenizer."
        )
        findings.append(Finding("no_tokenizer", message))
    limit, blank = config.position_rows or None, source.ids.get(controls.eos_token, source.unknown)
    own = ConvertedTokenizer(
        sides[0], sides[1], prefix, limit, blank, vocabularies=vocabularies, split_is_assumed=assumed
    )
    return own, findings


def _named(name: str, side: str) -> Path | None:
    """The file that a value of --tokenizer stands for. None for text that is already split."""
    if name == NO_TOKENIZER:
        return None
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if not path.is_dir() and (path.suffix in (".model", ".spm", ".json") or not HUB_NAME.fullmatch(name)):
        raise UsageError(f"There is no tokenizer file or folder {name}.")
    files = Checkpoint(name, path) if path.is_dir() else open_checkpoint(name)
    found = _find(files, side)
    if found is None:
        raise files.lacking("SentencePiece model or tokenizer.json", "Give --tokenizer the file itself.")
    return found


def _find(files: Checkpoint, side: str) -> Path | None:
    """The folder's tokenizer for a side, if it has any. Raises UsageError if it is unclear which that is."""
    if usual := next(filter(None, map(files.find, (f"{side}.spm", *TOKENIZER_FILES))), None):
        return usual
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
    return files.need(own[0])


def _read(path: Path, vocabulary: Vocabulary, is_t5: bool) -> JsonSegmenter | SentencePieceSegmenter:
    files, ids = Checkpoint(str(path), path.parent), {**vocabulary.ids, "<unk>": vocabulary.unknown}
    if path.suffix == ".json":
        with files.reading(path, "it is not a tokenizer.json of Hugging Face"):
            return JsonSegmenter(files.read_json(path.name), ids, is_t5)
    try:
        processor = SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError, ValueError):
        raise ModelError(
            f"{path} is neither a SentencePiece model nor a tokenizer.json. For BPE codes or any other "
            "tokenizer, split the corpus as you did for training, and give --tokenizer none."
        ) from None
    return SentencePieceSegmenter(processor, ids, is_source=vocabulary.side == "source")


def _fit_findings(path: Path, pieces: Iterable[str], vocabulary: Vocabulary) -> tuple[Finding, ...]:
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
