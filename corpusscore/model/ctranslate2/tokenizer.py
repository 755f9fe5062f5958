"""The `Tokenizer` of a CTranslate2 model, which makes sure that the text is split as it expects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from corpusscore.errors import UsageError
from corpusscore.model.ctranslate2.vocabulary import Vocabulary
from corpusscore.model.encoded import Encoded
from corpusscore.model.pieces import looked_up
from corpusscore.model.pretrained.tokenizer import CheckpointTokenizer, Segmenter
from corpusscore.text.ragged import Ragged

# The first text of at least so many lines shows whether a corpus is split. Later text may be any noise.
TELLING_LINES = 5
# Text is plain, and not split, if few of its lines have the vocabulary's marker and many words are unknown.
PLAIN_MARKED_SHARE = 0.1
PLAIN_UNKNOWN_SHARE = 0.05


@dataclass(kw_only=True)
class ConvertedTokenizer(CheckpointTokenizer):
    """A tokenizer that refuses text that would be split twice or not at all, which spoils every loss."""

    vocabularies: tuple[Vocabulary, Vocabulary]
    split_is_assumed: bool  # the folder has no tokenizer, and the user has not said that the text is split
    _checked: bool = False

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        if not self._checked and len(sources) >= TELLING_LINES:
            self._check(self.source.segmenter, self.vocabularies[0], sources)
            self._check(self.target.segmenter, self.vocabularies[1], targets)
            self._checked = True
        return super().encode(sources, targets)

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.vocabularies[1].tokens[id_] for id_ in ids]

    def _check(self, segmenter: Segmenter, vocabulary: Vocabulary, texts: Sequence[str]) -> None:
        name, marker = vocabulary.side, vocabulary.marker
        if marker is None:
            return
        marked = np.mean([marker in text for text in texts])
        if not isinstance(segmenter, SplitSegmenter):
            if marked > 0.5:
                raise UsageError(
                    f"The {name} lines are already split into tokens, with {marker}, and the model's "
                    "tokenizer would split them again. Give --tokenizer none, or the plain text."
                )
        elif self.split_is_assumed and marked < PLAIN_MARKED_SHARE:
            unknown = segmenter.encode(texts).values == vocabulary.unknown
            if unknown.sum() > PLAIN_UNKNOWN_SHARE * len(unknown):
                raise UsageError(
                    f"The model's folder has no tokenizer, and the {name} lines are not split into its "
                    f"tokens, which are marked with {marker}: {unknown.mean():.0%} of their words are "
                    "unknown to it. Give --tokenizer, or the corpus as it was split for training."
                )


class SplitSegmenter:
    """A `Segmenter` for text that is already split into tokens, which are looked up as they stand.

    A line may begin with `first` and end with `last`. They are left out, since every line is given them.
    """

    def __init__(self, vocabulary: Vocabulary, first: str | None = None, last: str | None = None) -> None:
        self.ids: Mapping[str, int] = vocabulary.ids
        self._unknown, self._first, self._last = vocabulary.unknown, first, last
        # fairseq splits at any white space. OpenNMT and Marian keep a no-break space within its token.
        keeps_spaces = re.search(r"[^\S \r\n]", "".join(vocabulary.tokens))
        self._token = re.compile(r"[^ ]+" if keeps_spaces else r"\S+")

    def encode(self, texts: Sequence[str]) -> Ragged:
        ids = looked_up(list(map(self._token.findall, texts)), self.ids, self._unknown)
        padded, filled = np.append(ids.values, 0), ids.lengths > 0
        head = filled & (padded[ids.starts[:-1]] == self.ids.get(self._first or "", -1))
        tail = (ids.lengths > head) & (padded[ids.starts[1:] - 1] == self.ids.get(self._last or "", -1))
        return ids.trimmed(head.astype(np.int64), tail.astype(np.int64))

    def ends(self, text: str) -> list[int]:
        ends, tokens = [match.end() for match in self._token.finditer(text)], self._token.findall(text)
        return ends[tokens[:1] == [self._first] : -1 if tokens[-1:] == [self._last] else None]
