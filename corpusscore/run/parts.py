"""Turn one chunk into its part of the table. This is the unit of resuming, and of work on a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from corpusscore.corpus.chunk import Chunk
from corpusscore.run.job import HardwareRequest
from corpusscore.run.layout import META_PREFIX
from corpusscore.run.tokens import TOKEN_COLUMNS, Leaders, in_spread
from corpusscore.settings import Settings

if TYPE_CHECKING:
    from corpusscore.ranking.judge import Judge, Measures


@dataclass(frozen=True)
class Task:
    chunk: Chunk
    faults: np.ndarray  # uint32, one for each pair of the chunk
    corpus_pairs: int
    leaders: Leaders


@dataclass(frozen=True)
class JudgeOrder:
    """What another process needs to load the run's judge."""

    folder: Path
    settings: Settings
    hardware: HardwareRequest  # each machine finds its own devices; the precision is resolved already
    hashes: Mapping[str, Any]


def make_part(judge: "Judge", task: Task, measures: "Measures") -> pa.Table:
    """Every column of the table but `rank`, with `evidence` and the token losses worth keeping."""
    chunk = task.chunk
    verdicts = judge.decide(chunk, measures.table, task.faults)
    lines = np.arange(chunk.first_line, chunk.first_line + len(chunk), dtype=np.int64)
    part = pa.table(
        {
            "line": lines,
            "source": pa.array(chunk.sources, pa.string()),
            "target": pa.array(chunk.targets, pa.string()),
            **dict(zip(measures.table.column_names, measures.table.columns, strict=True)),
            **dict(zip(verdicts.column_names, verdicts.columns, strict=True)),
            **{META_PREFIX + name: pa.array(values, pa.string()) for name, values in chunk.meta.items()},
        }
    )
    tokens = measures.tokens(in_spread(lines, task.corpus_pairs) | task.leaders.admits(part))
    for name in TOKEN_COLUMNS:
        part = part.append_column(name, tokens[name])
    return part
