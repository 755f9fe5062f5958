"""The corpus as the user's own trainer will see it: through its tokenizer, against its limits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from corpusscore.errors import ModelError, UsageError
from corpusscore.executors.executor import Executor
from corpusscore.findings import Finding
from corpusscore.io.shards import Partition, Rows, Shard
from corpusscore.progress import progress
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.run_files import SIDES
from corpusscore.text.display import share

# Counted in characters, since a whole sentence in an unseen script is a single unknown token.
MOSTLY_UNKNOWN = 0.5
# With unknown characters in this share of its lines, a side lacks letters or marks that it needs.
MANY_WITH_UNKNOWN = 0.02
MAX_CHARACTERS_NAMED = 8
# Trainers append it, and it takes a position.
END_TOKENS = 1

_WORD_START = "▁"

# By side and character, the lines that have it in an unknown token. With no character, those that have any.
Unknown = Counter[tuple[str, str]]


class TrainingSetup:
    """The user's SentencePiece models, with the positions and the embedding rows of their model."""

    def __init__(self, tokenizers: Sequence[Path], max_length: int, vocab_size: int | None) -> None:
        if len(tokenizers) > 2:
            raise UsageError("--tokenizer takes one SentencePiece model for both sides, or one for each.")
        self._processors = {path: _load(path) for path in tokenizers}
        self._paths = dict(zip(SIDES, (tokenizers[0], tokenizers[-1]), strict=True))
        self.max_length, self.vocab_size = max_length, vocab_size

    def findings(self, unknown: Unknown, pairs: int) -> Iterator[Finding]:
        """A finding for a tokenizer with more pieces than the embedding has rows, or too few characters."""
        for path, processor in self._processors.items():
            if self.vocab_size and (pieces := processor.get_piece_size()) > self.vocab_size:
                message = (
                    f"{path} has {pieces:,} pieces, but the embedding has {self.vocab_size:,} rows. "
                    "Check that the tokenizer belongs to the model."
                )
                yield Finding("vocabulary_size", message, {"pieces": pieces, "vocab_size": self.vocab_size})
        for side in SIDES:
            if unknown[side, ""] >= MANY_WITH_UNKNOWN * pairs:
                yield _unknown_finding(side, unknown, pairs)

    def add_faults(self, partition: Partition, faults: NDArray[np.uint32], executor: Executor) -> Unknown:
        """Add to a partition's `faults` what the trainer could not take, and count the unknown characters."""
        unknown = Unknown()
        with executor.sharing(self) as call, progress("Tokenising", len(faults)) as advance:

            def work(shard: Shard) -> tuple[Shard, tuple[NDArray[np.uint32], Unknown]]:
                return shard, call(TrainingSetup._on_shard, shard.read(), shard.part_of(faults).copy())

            for shard, (found, seen) in executor.map(work, partition.shards):
                shard.part_of(faults)[:] = found
                unknown += seen
                advance(len(found))
        return unknown

    def _on_shard(self, content: bytes, faults: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], Unknown]:
        usable, seen = np.flatnonzero(faults & UNSCORABLE.value == 0).tolist(), Unknown()
        for side, texts in zip(SIDES, Rows.of(content).as_given(), strict=True):
            faults[usable] |= self._faults(side, [texts[index] for index in usable], seen)
        return faults, seen

    def _faults(self, side: str, texts: list[str], seen: Unknown) -> NDArray[np.uint32]:
        """The faults of these texts. What they have of unknown characters is added to `seen`."""
        processor = self._processors[self._paths[side]]
        encoded = processor.encode(texts, num_threads=1) if texts else []
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        ids = np.fromiter(chain.from_iterable(encoded), np.int64, int(lengths.sum()))
        owners = np.repeat(np.arange(len(texts)), lengths)
        unknown = ids == processor.unk_id()

        faults = np.full(len(texts), Fault.NO_TOKENS.value, np.uint32)
        faults[owners[unknown | (ids != processor.piece_to_id(_WORD_START))]] = 0
        faults[lengths + END_TOKENS > self.max_length] |= Fault.TOO_MANY_TOKENS.value
        if self.vocab_size:
            faults[owners[ids >= self.vocab_size]] |= Fault.BEYOND_VOCABULARY.value
        for index in np.unique(owners[unknown]).tolist():
            lost, characters = _unknown_characters(processor, texts[index], encoded[index])
            seen.update((side, character) for character in {"", *lost})
            if len(lost) > MOSTLY_UNKNOWN * characters:
                faults[index] |= Fault.UNKNOWN_TOKENS.value
        return faults


def _unknown_finding(side: str, unknown: Unknown, pairs: int) -> Finding:
    lines = {character: count for (own, character), count in unknown.items() if own == side and character}
    commonest = sorted(lines, key=lambda each: (-lines[each], each))[:MAX_CHARACTERS_NAMED]
    named = ", ".join(f"{each} (U+{ord(each):04X}) in {lines[each]:,}" for each in commonest)
    message = (
        f"{share(unknown[side, ''], pairs)} of the {side} lines have characters that the tokenizer lacks, "
        f"and that a model can neither read nor write. The commonest: {named}."
    )
    details = {"side": side, "share": round(unknown[side, ""] / pairs, 3), "characters": commonest}
    return Finding("unknown_characters", message, details)


def _load(path: Path) -> SentencePieceProcessor:
    if not path.is_file():
        raise ModelError(f"--tokenizer {path} is not a file. Give a SentencePiece model, such as spm.model.")
    processor = SentencePieceProcessor()
    try:
        processor.load_from_serialized_proto(path.read_bytes())
    except (RuntimeError, ValueError):
        raise ModelError(
            f"--tokenizer {path} is not a SentencePiece model. Give the .model or .spm file."
        ) from None
    return processor


def _unknown_characters(processor: SentencePieceProcessor, text: str, ids: list[int]) -> tuple[str, int]:
    """The text's characters that lie in unknown tokens, and the number of all its characters."""
    pieces = [piece.replace(_WORD_START, "") for piece in processor.encode(text, out_type=str)]
    unknown = (piece for piece, id_ in zip(pieces, ids, strict=True) if id_ == processor.unk_id())
    return "".join(unknown), sum(map(len, pieces))
