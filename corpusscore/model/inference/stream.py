"""Losses alone, for any number of pairs in bounded memory: what `corpusscore loss` and `Scorer` share."""

from collections import Counter
from collections.abc import Iterable, Iterator

from corpusscore.findings import Finding
from corpusscore.guards.unscorable import unscorable_faults
from corpusscore.hardware import Hardware
from corpusscore.io.chunk import Chunk
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.findings import (
    clamp_findings,
    count_unreadable,
    nonfinite_findings,
    unreadable_findings,
)
from corpusscore.model.inference.overflow import MIN_PAIRS, avoid_overflow, leave_fp16
from corpusscore.model.inference.pairs import PairScores, TokenisedPairs, prepare_pairs
from corpusscore.model.translator import Translator
from corpusscore.parallel import ordered_map
from corpusscore.progress import Advance, say
from corpusscore.reasons import SCORED

# A chunk has a pair for every few tokens of a batch, which makes enough batches to sort and share out.
MIN_CHUNK_PAIRS, BATCH_TOKENS_PER_CHUNK_PAIR = 4096, 8
# They guard and tokenise the next chunks. Each tokenizer has threads of its own besides.
PREPARING_THREADS = 3
# While one chunk is read back from a card, the next is queued there, and a third is made ready.
CHUNKS_ON_A_CARD = 3


class LossStream:
    """A model, and what the pairs that it has scored say of it."""

    def __init__(self, translator: Translator, hardware: Hardware, max_length: int | None) -> None:
        self.translator = translator
        self.engine = Engine(translator.transformer, hardware)
        self.max_length = max_length or translator.max_length
        self.chunk_pairs = max(hardware.batch_tokens // BATCH_TOKENS_PER_CHUNK_PAIR, MIN_CHUNK_PAIRS)
        self.counts: Counter[str] = Counter()  # of each status and of "overflow", so far
        self.moved: Finding | None = None  # why the engine has left fp16, if it has
        self._unreadable = 0

    def scores(self, chunks: Iterable[Chunk], advance: Advance) -> Iterator[PairScores]:
        """The outcome of each chunk, in order."""

        def score(pairs: TokenisedPairs) -> tuple[PairScores, int]:
            advance(len(pairs.status) - len(pairs.rows))
            unreadable = count_unreadable(self.translator.tokenizer, pairs.encoded)
            return pairs.scores(self.engine.losses(pairs.encoded, advance)), unreadable

        ready = map(self._checked, ordered_map(self._tokenise, chunks, PREPARING_THREADS))
        on_cpu = self.engine.hardware.devices == ("cpu",)
        for scores, unreadable in ordered_map(score, ready, 1 if on_cpu else CHUNKS_ON_A_CARD):
            self.counts.update(scores.status[~scores.scored].tolist())
            self.counts[SCORED] += int(scores.scored.sum())
            self.counts["overflow"] += int(scores.overflow.sum())
            self._unreadable += unreadable
            yield scores

    def findings(self) -> list[Finding]:
        """What the pairs so far say against the model, apart from `moved`, which was said at once."""
        failed, overflow = self.counts["nonfinite"], self.counts["overflow"]
        pairs = self.counts[SCORED] + failed
        blamed = 0 if self.moved else overflow
        findings = nonfinite_findings(pairs, failed + blamed, blamed, self.engine.hardware.precision)
        return findings + clamp_findings(self.engine.clamped) + unreadable_findings(pairs, self._unreadable)

    def _tokenise(self, chunk: Chunk) -> TokenisedPairs:
        tokenizer, faults = self.translator.tokenizer, unscorable_faults(chunk)
        return prepare_pairs(tokenizer, chunk.sources, chunk.targets, self.max_length, faults)

    def _checked(self, coming: TokenisedPairs) -> TokenisedPairs:
        """The same pairs, once the engine has passed the hardware check at a precision that holds the model.

        It leaves fp16 if most pairs overflow: of those scored so far or, at first, of a few of these.
        """
        pairs = self.counts[SCORED] + self.counts["nonfinite"]
        moved = leave_fp16(self.engine, pairs, self.counts["overflow"])
        if pairs < MIN_PAIRS:
            moved = avoid_overflow(self.engine, coming.encoded)
        if moved:
            say(moved.message)
            self.moved = moved
        self.engine.check_hardware(coming.encoded)
        return coming
