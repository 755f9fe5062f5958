"""The `Tokenizer` of a CTranslate2 model, which makes sure that the text is split as it expects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from corpusscore.errors import UsageError
from corpusscore.io.prompt import SOURCE
from corpusscore.model.ctranslate2.vocabulary import Vocabulary
from corpusscore.model.encoded import Encoded
from corpusscore.model.pieces import looked_up
from corpusscore.model.pretrained.tokenizer import Segmenter
from corpusscore.text.ragged import Ragged

# The first text of at least so many lines shows whether a corpus is split. Later text may be any noise.
TELLING_LINES = 5
# Text is plain, and not split, if few of its lines have the vocabulary's marker and many words are unknown.
PLAIN_MARKED_SHARE = 0.1
PLAIN_UNKNOWN_SHARE = 0.05


@dataclass(frozen=True)
class Side:
    """How one side becomes ids: `head`, then the pieces of `prefix` and the text, then `tail`."""

    segmenter: Segmenter
    vocabulary: Vocabulary
    head: tuple[int, ...]
    tail: tuple[int, ...]
    prefix: str = ""

    def encode(self, texts: Sequence[str]) -> Ragged:
        before, _, after = self.prefix.partition(SOURCE)
        return self.segmenter.encode([before + text + after for text in texts]).framed(self.head, self.tail)


class ConvertedTokenizer:
    """The two sides. If the target has no `head`, the decoder starts on the first token of its text.

    `blank` is the token that stands for no source, if nothing is put around one. `positions` is the model's
    limit. With `split_is_assumed` the user has not said that the text is split, so plain text is refused.
    """

    def __init__(
        self, source: Side, target: Side, blank: int, positions: int | None, *, split_is_assumed: bool
    ) -> None:
        self.source, self.target = source, target
        self._positions, self._split_is_assumed = positions, split_is_assumed
        frame = replace(source, prefix=source.prefix.rstrip()).encode([""]).values.tolist()
        # Every length counts an end token, also for OpenNMT, whose sources have none.
        self._source_prefix, self._target_prefix = len(frame) - 1, max(len(target.head), 1)
        self._no_source = frame or [blank]
        self._checked = False

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Encoded:
        if not self._checked and len(sources) >= TELLING_LINES:
            self._check_splitting(self.source, sources)
            self._check_splitting(self.target, targets)
            self._checked = True
        source, target = self.source.encode(sources), self.target.encode(targets)
        return Encoded(source, target, self._target_prefix, self._source_prefix, self._positions)

    def without_source(self, encoded: Encoded) -> Encoded:
        return replace(encoded, source=Ragged.repeated(self._no_source, len(encoded)))

    def token_ends(self, targets: Sequence[str]) -> Ragged:
        unscored = 0 if self.target.head else 1
        return Ragged.of([[*self.target.segmenter.ends(text), len(text)][unscored:] for text in targets])

    def target_pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.target.vocabulary.tokens[id_] for id_ in ids]

    def _check_splitting(self, side: Side, texts: Sequence[str]) -> None:
        """Refuse text that would be split twice, or not at all. Its losses would mean nothing."""
        name, marker = side.vocabulary.side, side.vocabulary.marker
        if marker is None:
            return
        marked = np.mean([marker in text for text in texts])
        if not isinstance(side.segmenter, SplitSegmenter):
            if marked > 0.5:
                raise UsageError(
                    f"The {name} lines are already split into tokens, with {marker}, and the model's "
                    "tokenizer would split them again. Give --tokenizer none, or the plain text."
                )
        elif self._split_is_assumed and marked < PLAIN_MARKED_SHARE:
            unknown = side.segmenter.encode(texts).values == side.vocabulary.unknown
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
        self._vocabulary, self._unknown, self._first, self._last = vocabulary, vocabulary.unknown, first, last
        # fairseq splits at any white space. OpenNMT and Marian keep a no-break space within its token.
        keeps_spaces = re.search(r"[^\S \r\n]", "".join(vocabulary.tokens))
        self._token = re.compile(r"[^ ]+" if keeps_spaces else r"\S+")

    def encode(self, texts: Sequence[str]) -> Ragged:
        known = self._vocabulary.ids
        ids = looked_up(list(map(self._token.findall, texts)), known, self._unknown)
        padded, filled = np.append(ids.values, 0), ids.lengths > 0
        head = filled & (padded[ids.starts[:-1]] == known.get(self._first or "", -1))
        tail = (ids.lengths > head) & (padded[ids.starts[1:] - 1] == known.get(self._last or "", -1))
        return ids.trimmed(head.astype(np.int64), tail.astype(np.int64))

    def ends(self, text: str) -> list[int]:
        return [match.end() for match in self._token.finditer(text)][self._kept(self._token.findall(text))]

    def spell(self, id_: int) -> str:
        return self._vocabulary.tokens[id_]

    def _kept(self, tokens: list[str]) -> slice:
        return slice(tokens[:1] == [self._first], -1 if tokens[-1:] == [self._last] else None)


class RenumberedSegmenter:
    """A `Segmenter` whose pieces get the ids that a vocabulary has for them."""

    def __init__(self, inner: Segmenter, pieces: list[str], vocabulary: Vocabulary) -> None:
        self._inner, self._vocabulary, self.ends = inner, vocabulary, inner.ends
        unknown = vocabulary.unknown
        self._table = np.array([vocabulary.ids.get(piece, unknown) for piece in pieces], np.int32)

    def encode(self, texts: Sequence[str]) -> Ragged:
        own = self._inner.encode(texts)
        return Ragged(self._table[own.values], own.starts)

    def spell(self, id_: int) -> str:
        return self._vocabulary.tokens[id_]
