"""`corpusscore.Scorer`: the losses of pairs in memory, under one model."""

import os
import tempfile
from collections.abc import Iterable, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corpusscore.arguments import PathLike, checking_keywords
from corpusscore.commands.loss import load_stream
from corpusscore.commands.options import ScorerOptions
from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.model.inference.pairs import PairScores
from corpusscore.options import taking
from corpusscore.progress import progress as progress_bar
from corpusscore.progress import showing_progress
from corpusscore.stopping import tidying_before_stop

_COLUMNS = {
    "status": str,
    "loss": "float64",
    "loss_sum": "float64",
    "source_tokens": "int32",
    "target_tokens": "int32",
    "nonfinite": "bool",
}


class Scorer:
    """One model, loaded once, that gives the loss of any pairs. It fits nothing and ranks nothing.

    Loss alone is a weak test of a pair: a copied source often has a lower loss than a good translation.
    To find bad pairs, use `corpusscore.score`.
    """

    @taking(ScorerOptions)
    def __init__(self, model: PathLike, **keywords: Any) -> None:
        """Load the model. A multilingual one needs `source_lang` and `target_lang`."""
        options = ScorerOptions.from_keywords({"model": model, **keywords})
        languages = options.reading.source_lang, options.reading.target_lang
        self._progress = options.progress
        with showing_progress(options.progress):
            self._stream = load_stream(options.settings, languages, options.hardware)

    @property
    def precision(self) -> str:
        """The precision in use: "fp32", "bf16" or "fp16". A model that overflows fp16 moves to another."""
        return self._stream.engine.hardware.precision

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the model, by its weights and by the pairs scored so far."""
        stream = self._stream
        return [*stream.translator.findings, *([stream.moved] if stream.moved else []), *stream.findings()]

    @checking_keywords
    @tidying_before_stop()
    def score(
        self, sources: Iterable[Any], targets: Iterable[Any], *, per_token: bool = False
    ) -> pd.DataFrame:
        """One row for each pair, in order. Large calls are faster, since batches are sorted by length.

        Args:
            sources, targets: Sentences, as many of one as of the other. None and NaN are `empty`.
            per_token: Add `token_losses`: an array for each scored pair, the end token's loss last.

        Returns:
            The columns `status`, `loss`, `loss_sum`, `source_tokens`, `target_tokens` and `nonfinite`, as in
            a run's table. Losses are in nats, and NaN unless the status is `scored`. If `sources` is a
            Series, the rows have its index.
        """
        if any(isinstance(side, str | os.PathLike) for side in (sources, targets)):
            raise UsageError("Scorer.score takes two lists of sentences. Put a single sentence in a list.")
        with tempfile.TemporaryDirectory(prefix="corpusscore-") as spool:
            with showing_progress(False):
                corpus = open_corpus([sources, targets], InputOptions(as_written=True), Path(spool))
            pairs = len(sources) if isinstance(sources, Sized) else None
            with showing_progress(self._progress), progress_bar("Scoring", pairs) as advance:
                scores = self._stream.scores(corpus.chunks(self._stream.chunk_pairs), advance)
                parts = [_frame(part, per_token) for part in scores]
        columns = _COLUMNS | ({"token_losses": object} if per_token else {})
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=list(columns))
        table = table.astype(columns)
        return table.set_axis(sources.index) if isinstance(sources, pd.Series) else table

    def __repr__(self) -> str:
        devices = ",".join(self._stream.engine.hardware.devices)
        return f"Scorer({self._stream.translator.name!r}, device={devices!r}, precision={self.precision!r})"


def _frame(scores: PairScores, per_token: bool) -> pd.DataFrame:
    columns = {name: getattr(scores, name) for name in _COLUMNS}
    if per_token:
        columns["token_losses"] = np.full(len(scores.status), None)
        for row, place in scores.scored_places():
            columns["token_losses"][row] = scores.losses[place]
    return pd.DataFrame(columns)
