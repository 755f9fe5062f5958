"""Learn the reference model's vocabulary: case-folded BPE, shared by both languages, with byte fallback."""

import io
from collections import Counter
from collections.abc import Sequence

import sentencepiece

# The ids before the 256 bytes. No text encodes to any of them.
UNKNOWN, END, FORWARD, BACKWARD, BLANK = range(5)
RESERVED_PIECES = 5 + 256

NORMALISATION = "nmt_nfkc_cf"
# Text for each piece to be learnt. More takes longer, and hardly changes the pieces.
CHARACTERS_PER_PIECE = 300
# The trainer skips lines over 4,192 bytes, and a character takes up to four.
LONGEST_LINE = 1000
# Chinese alone has more characters than a small vocabulary has room for. The rest goes to longer pieces.
ALPHABET_SHARE = 0.7
# A character rarer than this is spelt in bytes: a piece of its own would be seen too seldom to be learnt.
RAREST_CHARACTER = 2e-5
# The trainer drops these, or the whole line that holds one.
_REFUSED = "\x00▁▅"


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


def encodable(text: str) -> str:
    """The text with a question mark for each lone surrogate, on which SentencePiece fails."""
    return text.encode("utf-8", "replace").decode("utf-8")


def _first_lines(texts: Sequence[str], characters: int) -> list[str]:
    lines = []
    for text in texts:
        lines.append(encodable(text[:LONGEST_LINE]))
        characters -= len(lines[-1])
        if characters <= 0:
            break
    return lines


def _in_alphabet(lines: list[str], size: int) -> list[str]:
    """The lines with a space in place of all but the `size` commonest characters."""
    counts = Counter("".join(lines))
    least = RAREST_CHARACTER * counts.total()
    alphabet = {character for character, count in counts.most_common(size) if count >= least}
    blanks = dict.fromkeys(map(ord, (counts.keys() - alphabet) | set(_REFUSED)), " ")
    return [line.translate(blanks) for line in lines]
