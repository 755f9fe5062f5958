"""A CTranslate2 model's vocabularies, and its `Tokenizer`, which checks how the text is split. No torch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corpusscore.errors import UsageError
from corpusscore.model.encoded import Encoded
from corpusscore.model.pieces import looked_up
from corpusscore.model.pretrained.segmenters import Segmenter
from corpusscore.model.pretrained.tokenizer import CheckpointTokenizer
from corpusscore.text.ragged import Ragged

# What the commonest ways of splitting words put on a token: SentencePiece, subword-nmt, OpenNMT's tokenizer
# and byte-level BPE.
MARKERS = ("▁", "@@", "￭", "Ġ")
# A vocabulary uses a marker if this share of its tokens has it.
MARKED_SHARE = 0.05
# The first text of at least so many lines shows whether a corpus is split. Later text may be any noise.
TELLING_LINES = 5
# Text is plain, and not split, if few of its lines have the vocabulary's marker and many words are unknown.
PLAIN_MARKED_SHARE = 0.1
PLAIN_UNKNOWN_SHARE = 0.05


class Vocabulary(Segmenter):
    """One side's tokens. As a `Segmenter`, it looks up those of text that is already split, as they stand.

    Such a line may begin with `first` and end with `last`. They are left out, since every line is given them.
    """

    first: str | None = None
    last: str | None = None

    def __init__(self, side: str, tokens: list[str], unknown_token: str) -> None:
        self.side, self.tokens = side, tokens
        # A token that is listed twice has its first id.
        self.ids = {token: id_ for id_, token in reversed(list(enumerate(tokens)))}
        (self.unknown,) = self.controls([unknown_token])
        # fairseq splits at any white space. OpenNMT and Marian keep a no-break space within its token.
        self._token = re.compile(r"[^ ]+" if re.search(r"[^\S \r\n]", "".join(tokens)) else r"\S+")

    def controls(self, tokens: Sequence[str]) -> list[int]:
        """The ids of tokens that the model cannot do without. Raises ValueError."""
        for token in set(tokens) - self.ids.keys():
            raise ValueError(f"its {self.side} vocabulary lacks the token {token}")
        return [self.ids[token] for token in tokens]

    @cached_property
    def marker(self) -> str | None:
        """What shows in text that is split into these tokens, unless they are whole words."""
        counts = {marker: sum(marker in token for token in self.tokens) for marker in MARKERS}
        commonest = max(counts, key=counts.__getitem__)
        return commonest if counts[commonest] >= MARKED_SHARE * len(self.tokens) else None

    def encode(self, texts: Sequence[str]) -> Ragged:
        rows = map(self._token.findall, texts)
        return looked_up([tokens[self._own(tokens)] for tokens in rows], self.ids, self.unknown)

    def ends(self, text: str) -> list[int]:
        return [match.end() for match in self._token.finditer(text)][self._own(self._token.findall(text))]

    def _own(self, tokens: list[str]) -> slice:
        return slice(tokens[:1] == [self.first], -1 if tokens[-1:] == [self.last] else None)


@dataclass(kw_only=True)
class ConvertedTokenizer(CheckpointTokenizer):
    """A tokenizer that refuses text that would be split twice or not at all, which spoils every loss."""

    vocabularies: Sequence[Vocabulary]
    split_is_assumed: bool  # the folder has no tokenizer, and the user has not said that the text is split
    _checked: bool = False

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        if not self._checked and len(sources) >= TELLING_LINES:
            self._check(self.source.segmenter, self.vocabularies[0], sources)
            self._check(self.target.segmenter, self.vocabularies[1], targets)
            self._checked = True
        return super().encode(sources, targets)

    def _check(self, segmenter: Segmenter, vocabulary: Vocabulary, texts: Sequence[str]) -> None:
        name, marker = vocabulary.side, vocabulary.marker
        if marker is None:
            return
        marked = np.mean([marker in text for text in texts])
        if segmenter is not vocabulary and marked > 0.5:
            raise UsageError(
                f"The {name} lines are already split into tokens, with {marker}, and the model's "
                "tokenizer would split them again. Give --tokenizer none, or the plain text."
            )
        if self.split_is_assumed and marked < PLAIN_MARKED_SHARE:
            unknown = vocabulary.encode(texts).values == vocabulary.unknown
            if unknown.sum() > PLAIN_UNKNOWN_SHARE * len(unknown):
                raise UsageError(
                    f"The model's folder has no tokenizer, and the {name} lines are not split into its "
                    f"tokens, which are marked with {marker}: {unknown.mean():.0%} of their words are "
                    "unknown to it. Give --tokenizer, or the corpus as it was split for training."
                )
