"""The reference model's tokenizer: case-folded BPE, shared by both languages, with byte fallback."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import sentencepiece

from corpusscore.model.encoded import Encoded
from corpusscore.model.pieces import WordEncoder, encodable
from corpusscore.text.ragged import Ragged, lengths_of, starts_of

# The ids before the 256 bytes. No text encodes to any of them.
UNKNOWN, END, FORWARD, BACKWARD, BLANK = range(5)
FIRST_BYTE = 5
RESERVED_PIECES = FIRST_BYTE + 256
CONTINUATION_BYTES = FIRST_BYTE + np.arange(0x80, 0xC0)

NORMALISATION = "nmt_nfkc_cf"
# Text for each piece to be learnt. More takes longer, and hardly changes the pieces.
CHARACTERS_PER_PIECE = 300
# The trainer skips lines over 4,192 bytes, and a character takes up to four.
MAX_LINE_CHARACTERS = 1000
# Chinese alone has more characters than a small vocabulary has room for. The rest goes to longer pieces.
ALPHABET_SHARE = 0.7
# A character rarer than this is spelt in bytes: a piece of its own would be seen too seldom to be learnt.
MIN_CHARACTER_SHARE = 2e-5
# The trainer drops these, or the whole line that holds one.
_REFUSED = "\x00▁▅"


@dataclass(frozen=True)
class ReferenceTokenizer:
    """A `Tokenizer` whose targets start with `tag`, which tells the model the direction."""

    processor: sentencepiece.SentencePieceProcessor
    _ids: WordEncoder = field(compare=False)  # both directions share what it remembers
    tag: int = FORWARD

    @classmethod
    def from_bytes(cls, model: bytes) -> Self:
        processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        return cls(processor, WordEncoder(processor))

    def __len__(self) -> int:
        return self.processor.get_piece_size()

    @property
    def reverse(self) -> Self:
        return replace(self, tag=BACKWARD if self.tag == FORWARD else FORWARD)

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        return Encoded(self._ids(sources).framed((), [END]), self._ids(targets).framed([self.tag], [END]), 1)

    def swap_sides(self, encoded: Encoded) -> Encoded:
        """What `reverse.encode(targets, sources)` gives, without encoding the text again."""
        return Encoded(encoded.target.trimmed(head=1), encoded.source.framed([self.reverse.tag]), 1)

    def without_source(self, encoded: Encoded) -> Encoded:
        return replace(encoded, source=Ragged.repeated([BLANK], len(encoded)))

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        """Where normalising moves no character, the pieces' own lengths give their ends, which is quicker."""
        texts = list(map(encodable, targets))
        lengths = lengths_of(texts)
        may_grow = self._may_grow(texts, lengths)
        ends = self._spelt_ends(["" if skip else text for text, skip in zip(texts, may_grow, strict=True)])
        moved = np.flatnonzero(ends.values[ends.starts[1:] - 1] != lengths)
        traced = Ragged.of([self._traced_ends(texts[row]) for row in moved.tolist()])
        rows = np.arange(len(texts))
        rows[moved] = len(texts) + np.arange(len(moved))
        return Ragged.concatenate([ends, traced]).select(rows)

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._pieces[piece] for piece in ids]

    @cached_property
    def _pieces(self) -> list[str]:
        return list(self.processor.id_to_piece(list(range(len(self)))))

    def _traced_ends(self, text: str) -> list[int]:
        spans = self.processor.encode(text, return_type="offset_mapping")["offsets"]
        return [*(end for _, end in spans), len(text)]

    def _spelt_ends(self, texts: list[str]) -> Ragged:
        """Where each token ends in the normalised text. A character in bytes ends with its last one."""
        ids = self._ids(texts).framed((), [END])
        lengths = self._piece_lengths[ids.values]
        lengths[:-1][np.isin(ids.values[1:], CONTINUATION_BYTES)] = 0
        spelt = starts_of(lengths)
        # The first piece also spells a space that the text lacks.
        ends = spelt[1:] - np.repeat(spelt[ids.starts[:-1]] + 1, ids.lengths)
        return Ragged(ends.astype(np.int32), ids.starts)

    @cached_property
    def _piece_lengths(self) -> np.ndarray:
        lengths = lengths_of(self._pieces)
        lengths[:FIRST_BYTE], lengths[FIRST_BYTE:RESERVED_PIECES] = 0, 1
        return lengths

    def _may_grow(self, texts: list[str], lengths: np.ndarray) -> np.ndarray:
        """bool [texts]: whether normalising may lengthen or reorder a part, which its length can hide."""
        codes = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        growing = np.bincount(codes) > 0
        for code in np.flatnonzero(growing).tolist():
            in_word = f"a{chr(code)}a"
            normalised = self.processor.normalize(in_word).removeprefix("▁")
            growing[code] = len(normalised) > len(in_word) or unicodedata.combining(chr(code))
        return np.diff(np.searchsorted(np.flatnonzero(growing[codes]), starts_of(lengths))) > 0


def learn_vocabulary(texts: Sequence[str], size: int) -> bytes:
    """A SentencePiece model of at most `size` pieces, from the first texts, which should be a random draw."""
    normaliser = sentencepiece.SentencePieceNormalizer(rule_name=NORMALISATION)
    lines = [normaliser.normalize(line) for line in _first_lines(texts, size * CHARACTERS_PER_PIECE)]
    lines = _in_alphabet(lines, int((size - RESERVED_PIECES) * ALPHABET_SHARE))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        # The trainer raises when it is left with no text.
        sentence_iterator=iter([*lines, "a"]),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name=NORMALISATION,
        unk_id=UNKNOWN,
        eos_id=END,
        bos_id=-1,
        control_symbols=["<forward>", "<backward>", "<blank>"],
        # The count is written into the file, whose hash must not depend on the machine.
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _first_lines(texts: Sequence[str], characters: int) -> list[str]:
    lines = []
    for text in texts:
        lines.append(encodable(text[:MAX_LINE_CHARACTERS]))
        characters -= len(lines[-1])
        if characters <= 0:
            break
    return lines


def _in_alphabet(lines: list[str], size: int) -> list[str]:
    """The lines with a space in place of all but the `size` commonest characters."""
    counts = Counter("".join(lines))
    least = MIN_CHARACTER_SHARE * counts.total()
    alphabet = {character for character, count in counts.most_common(size) if count >= least}
    others = re.compile(f"[{re.escape(''.join((counts.keys() - alphabet) | set(_REFUSED)))}]")
    return [others.sub(" ", line) for line in lines]
