"""Broken and untrained rows of an embedding table, traced to the pairs that read them.

No loss tells those pairs. A broken row that the output layer shares spoils a logit of every pair, and an
untrained one shows only in the gradient.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corpusscore.debug.diagnosis.candidates import Candidates, Lines
from corpusscore.debug.tracing import look_untrained
from corpusscore.debug.wording import listed, listed_lines, token_name, untrained_sentence
from corpusscore.findings import Finding
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Translator


class Rows(NamedTuple):
    """Some ids of the source's table, and of the target's."""

    source: np.ndarray
    target: np.ndarray

    def __bool__(self) -> bool:
        return bool(len(self.source) or len(self.target))


class Embeddings:
    """What is wrong with a model's embedding tables.

    A row is `broken` if it holds NaN or infinity at the precision examined, or if its squares overflow fp32.
    """

    def __init__(self, translator: Translator, dtype: torch.dtype) -> None:
        network, self._tokenizer = translator.transformer, translator.tokenizer
        if isinstance(network, Transformer):
            source, target = network.encoder.embedding.weight, network.decoder.embedding.weight
        else:
            source, target = network.embedding_tables()
        self.vocabulary, self._shared = len(target), source is target
        of_target = _scan(target, dtype)
        of_source = of_target if self._shared else _scan(source, dtype)
        hopeless, self.broken, untrained = map(Rows, of_source, of_target)
        self.broken_in_fp32 = bool(hopeless)
        # Whether the output layer shares a broken row.
        self.tied = getattr(network.output, "weight", None) is target and bool(len(self.broken.target))
        # A decoder that starts on the padding's row of zeros was trained so.
        start = self._tokenizer.encode(["a"], ["a"])
        given = start.target.values[: start.target_prefix]
        self.untrained = Rows(*(np.setdiff1d(ids, given) for ids in untrained))

    def finding(self, candidates: Candidates, only: Lines, precision: str) -> Finding | None:
        """The broken tokens, or else the untrained ones that are read, with the `lines` that read them."""
        if not (rows := self.broken or self.untrained):
            return None
        lines, read = _trace(rows, candidates, only)
        readers = f"It is read by {listed_lines(lines)}." if lines else "No pair here reads it."
        rows = self.broken or read
        details = {"source_ids": rows.source.tolist(), "target_ids": rows.target.tolist(), "lines": lines}
        if not self.broken:
            message = f"{untrained_sentence(self._names(rows))} {readers}"
            return Finding("untrained_embedding", message, details) if lines else None
        message = f"The embedding of {listed(self._names(rows))} is broken in {precision}. {readers}"
        if self.tied:
            message += (
                " The output layer shares that table, so it spoils a logit of every other pair too, and "
                "dropping lines would not help."
            )
        return Finding("broken_embedding", message, {**details, "tied": self.tied})

    def _names(self, rows: Rows) -> list[str]:
        ids = (np.union1d(*rows) if self._shared else rows.target).tolist()
        names = list(map(token_name, ids, self._tokenizer.target_pieces(ids)))
        return names if self._shared else [*names, *(f"the source's id {id_}" for id_ in rows.source)]


def _scan(table: Tensor, dtype: torch.dtype) -> list[np.ndarray]:
    """The rows that are broken in fp32, those that are in `dtype`, and those that look untrained."""
    norms = torch.linalg.vector_norm(table.detach(), dim=1)
    hopeless = ~norms.square().isfinite()
    large = norms > torch.finfo(dtype).max
    broken = hopeless.clone()
    broken[large] |= ~table.detach()[large].to(dtype).isfinite().all(1)
    return [np.flatnonzero(rows.numpy()) for rows in (hopeless, broken, look_untrained(norms) & ~broken)]


def _trace(rows: Rows, candidates: Candidates, only: Lines) -> tuple[list[int], Rows]:
    """The lines, of all or of `only` these, whose pairs read one of the rows, and the rows that are read."""
    lines: list[int] = []
    read = [ids[:0] for ids in rows]
    for pairs, ready, advance in candidates.tokenised("Tracing tokens", only):
        # The end token is predicted, and never read.
        sides = ready.encoded.source, ready.encoded.target.trimmed(tail=1)
        reads = np.zeros(len(ready.rows), bool)
        for at, side in enumerate(sides):
            places = np.flatnonzero(np.isin(side.values, rows[at]))
            reads |= np.diff(np.searchsorted(places, side.starts)) > 0
            read[at] = np.union1d(read[at], side.values[places])
        lines += pairs.lines[ready.rows[reads]].tolist()
        advance(len(ready.rows))
    return lines, Rows(*read)
