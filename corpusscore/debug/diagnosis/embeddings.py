"""Broken and untrained rows of an embedding table, traced to the pairs that read them.

No loss tells those pairs. A broken row that the output layer shares spoils a logit of every pair, and an
untrained one shows only in the gradient.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from corpusscore.debug.diagnosis.candidates import Candidates
from corpusscore.debug.diagnosis.tracing import look_untrained
from corpusscore.debug.diagnosis.wording import listed, listed_lines, token_name, untrained_sentence
from corpusscore.findings import Finding
from corpusscore.model.inference.pairs import prepare_pairs
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Translator
from corpusscore.progress import progress


@dataclass(frozen=True)
class Rows:
    """Some ids of the source's table, and of the target's."""

    source: np.ndarray
    target: np.ndarray

    def __bool__(self) -> bool:
        return bool(len(self.source) or len(self.target))


@dataclass(frozen=True)
class Embeddings:
    """What is wrong with a model's embedding tables."""

    broken: Rows  # no norm can take them at the precision examined
    untrained: Rows
    broken_in_fp32: bool
    shared: bool  # whether the two sides have one table
    tied: bool  # whether the output layer has the target's
    vocabulary: int  # of the target


def scan_embeddings(translator: Translator, dtype: torch.dtype) -> Embeddings:
    """A row is broken if it holds NaN or infinity in `dtype`, or if its squares overflow fp32."""
    network = translator.transformer
    tables: tuple[Tensor, Tensor, Tensor | None]
    if isinstance(network, Transformer):
        tables = network.encoder.embedding.weight, network.decoder.embedding.weight, network.output.weight
    else:
        tables = network.tables()
    source, target, output = tables
    of_target = _scan(target, dtype)
    of_source = of_target if source is target else _scan(source, dtype)
    hopeless, broken, untrained = map(Rows, of_source, of_target)
    # A decoder that starts on the padding's row of zeros was trained so.
    start = translator.tokenizer.encode(["a"], ["a"])
    given = start.target.values[: start.target_prefix]
    untrained = Rows(*(np.setdiff1d(ids, given) for ids in (untrained.source, untrained.target)))
    return Embeddings(broken, untrained, bool(hopeless), source is target, output is target, len(target))


def _scan(table: Tensor, dtype: torch.dtype) -> list[np.ndarray]:
    """The rows that are broken in fp32, those that are in `dtype`, and those that look untrained."""
    norms = torch.linalg.vector_norm(table.detach(), dim=1)
    hopeless = ~norms.square().isfinite()
    large = norms > torch.finfo(dtype).max
    broken = hopeless.clone()
    broken[large] |= ~table.detach()[large].to(dtype).isfinite().all(1)
    return [np.flatnonzero(rows.numpy()) for rows in (hopeless, broken, look_untrained(norms) & ~broken)]


def trace_rows(
    rows: Rows, candidates: Candidates, only: list[int] | None, translator: Translator, max_length: int
) -> tuple[list[int], Rows]:
    """The lines, of all or of `only` these, whose pairs read one of the rows, and the rows that are read."""
    lines: list[int] = []
    read = [rows.source[:0], rows.target[:0]]
    with progress("Tracing tokens", candidates.count if only is None else len(only)) as advance:
        for pairs in candidates.read(only):
            ready = prepare_pairs(
                translator.tokenizer, pairs.sources, pairs.targets, max_length, pairs.faults
            )
            # The end token is predicted, and never read.
            sides = ready.encoded.source, ready.encoded.target.trimmed(tail=1)
            reads = np.zeros(len(ready.rows), bool)
            for at, (side, ids) in enumerate(zip(sides, (rows.source, rows.target), strict=True)):
                places = np.flatnonzero(np.isin(side.values, ids))
                reads |= np.diff(np.searchsorted(places, side.starts)) > 0
                read[at] = np.union1d(read[at], side.values[places])
            lines += pairs.lines[ready.rows[reads]].tolist()
            advance(len(pairs.lines))
    return lines, Rows(*read)


def broken_finding(tables: Embeddings, lines: list[int], translator: Translator, precision: str) -> Finding:
    """The finding that names the broken tokens, and the `lines` that read them."""
    rows, tied = tables.broken, tables.tied and bool(len(tables.broken.target))
    readers = f"It is read by {listed_lines(lines)}." if lines else "No pair here reads it."
    message = (
        f"The embedding of {listed(_names(rows, tables, translator))} is broken in {precision}. {readers}"
    )
    if tied:
        message += (
            " The output layer shares that table, so it spoils a logit of every other pair too, and dropping "
            "lines would not help."
        )
    return Finding("broken_embedding", message, {**_details(rows, lines), "tied": tied})


def untrained_finding(tables: Embeddings, read: Rows, lines: list[int], translator: Translator) -> Finding:
    """The finding that names the untrained tokens that are `read`, and the `lines` that read them."""
    message = f"{untrained_sentence(_names(read, tables, translator))} It is read by {listed_lines(lines)}."
    return Finding("untrained_embedding", message, _details(read, lines))


def _names(rows: Rows, tables: Embeddings, translator: Translator) -> list[str]:
    ids = (np.union1d(rows.source, rows.target) if tables.shared else rows.target).tolist()
    names = list(map(token_name, ids, translator.tokenizer.target_pieces(ids)))
    return names if tables.shared else [*names, *(f"the source's id {id_}" for id_ in rows.source)]


def _details(rows: Rows, lines: list[int]) -> dict[str, list[int]]:
    return {"source_ids": rows.source.tolist(), "target_ids": rows.target.tolist(), "lines": lines}
