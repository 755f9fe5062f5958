"""corpusscore as a filter of OpusFilter."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from opusfilter import CLEAN_LOW, ConfigurationError, FilterABC

from corpusscore.commands.filter import PairScorer
from corpusscore.commands.options import HardwareRequest
from corpusscore.errors import CorpusScoreError
from corpusscore.io.chunk import Chunk
from corpusscore.rank.verdicts import THRESHOLD

__all__ = ["CorpusScoreFilter"]

_BATCH_PAIRS = 4096

Pair = Sequence[str]


class CorpusScoreFilter(FilterABC):
    """Accept the pairs whose noise score, from 0 to 1, is below `threshold`.

    Args:
        model: A folder from `corpusscore train`, absolute or relative to OpusFilter's output directory.
        threshold: By default the score from which the model flags a pair.
        device, precision, workers: As the options of `corpusscore score`.
    """

    score_direction = CLEAN_LOW
    accept_threshold = 1 + 1e-6
    reject_threshold = 0.0

    def __init__(
        self,
        model: str,
        threshold: float | None = None,
        device: str = "auto",
        precision: str = "auto",
        workers: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        try:
            hardware = HardwareRequest.from_keywords(
                {"device": device, "precision": precision, "workers": workers}
            )
            self._scorer = PairScorer(Path(self.workdir, model), hardware.resolve())
        except CorpusScoreError as error:
            raise ConfigurationError(str(error)) from error
        self.threshold = THRESHOLD if threshold is None else threshold

    def score(self, pairs: Iterable[Pair]) -> Iterator[float]:
        return (score for _, score in self._scored(pairs))

    def accept(self, score: float) -> bool:
        return score < self.threshold

    # The inherited pair of methods would run the model on one pair at a time.
    def filter(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        return (pair for pair, score in self._scored(pairs) if self.accept(score))

    def filterfalse(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        return (pair for pair, score in self._scored(pairs) if not self.accept(score))

    def _scored(self, pairs: Iterable[Pair]) -> Iterator[tuple[Pair, float]]:
        remaining = iter(pairs)
        while batch := list(islice(remaining, _BATCH_PAIRS)):
            if any(len(pair) != 2 for pair in batch):
                raise ConfigurationError("CorpusScoreFilter takes two inputs: the source, then the target.")
            chunk = Chunk(1, [pair[0] for pair in batch], [pair[1] for pair in batch])
            for pair, score in zip(batch, self._scorer.score(chunk)["score"].to_pylist(), strict=True):
                # A line separator would put the output's two files out of step for some readers.
                yield pair, 1.0 if any(side != "".join(side.splitlines()) for side in pair) else score
