"""The stage that scores a shard, and where its models run. Workers import this, so torch is imported late."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.commands.options import HardwareRequest
from corpusscore.errors import ModelError
from corpusscore.executors.cluster import Cluster
from corpusscore.executors.executor import Executor
from corpusscore.executors.pool import Pool
from corpusscore.guards.survey import Guards, Survey
from corpusscore.hardware import Hardware
from corpusscore.io.sharding import SHARD_PAIRS
from corpusscore.io.shards import (
    Partition,
    Rows,
    Shard,
    bytes_table,
    run_stage,
    shards_to_do,
    table_bytes,
)
from corpusscore.model.inference.losses import Losses
from corpusscore.parallel import worker_threads
from corpusscore.progress import say
from corpusscore.rank.judge import Judge, ScoredChunk
from corpusscore.rank.records import Divider, Division
from corpusscore.rank.signals.catalogue import SIGNALS
from corpusscore.rank.signals.losses import Passes, Tokenizers
from corpusscore.rank.signals.matches import Matches
from corpusscore.run_files import LABELS, LOCATION, META_PREFIX
from corpusscore.settings import Settings
from corpusscore.store.table import NOTABLE_COLUMNS, TOKEN_COLUMNS, TopPairs, in_spread

if TYPE_CHECKING:
    from corpusscore.rank.scorer import NoiseScorer

# A GPU needs many full batches from each shard.
CUDA_SHARD_PAIRS = 16_384
# A pretrained model on a CPU is a hundred times slower. This is a few batches, and some ten seconds, a core.
PRETRAINED_PAIRS_A_CORE = 192

_OF_SOURCE = [name for name in ("source", "source_tokens", *TOKEN_COLUMNS) if name.startswith("source")]
_MIRRORS = {
    **{name: name.replace("source", "target") for name in _OF_SOURCE},
    **{name.replace("source", "target"): name for name in _OF_SOURCE},
    **{name: signal.mirror for name, signal in SIGNALS.items() if signal.mirror},
}
_loading = Lock()


@dataclass(frozen=True)
class ModelSource:
    """What a worker needs to load a scorer's models."""

    folder: Path  # of what was fitted
    settings: Settings
    hardware: HardwareRequest  # each machine finds its own devices; the precision is resolved already


@dataclass(frozen=True)
class _Request:
    """One shard to score, with all that another machine needs to know of the rest."""

    content: bytes
    faults: NDArray[np.uint32]
    pairs_in_input: int
    top_pairs: TopPairs


def choose_shard_pairs(hardware: Hardware, pretrained: bool) -> int:
    """The most pairs in a shard."""
    if hardware.device_type == "cuda":
        return CUDA_SHARD_PAIRS
    return min(PRETRAINED_PAIRS_A_CORE * hardware.workers, SHARD_PAIRS) if pretrained else SHARD_PAIRS


def score_shards(
    partition: Partition,
    surveyed: Survey,
    scorer: "NoiseScorer",
    source: ModelSource,
    folder: Path,
    executor: Executor,
) -> None:
    """Score the shards that have no result in `folder` yet. A result is a shard's part of the table."""
    shards, top_pairs = shards_to_do(partition, folder), TopPairs()
    if done := partition.pairs - sum(len(shard.rows) for shard in shards):
        say(f"{done:,} of {partition.pairs:,} pairs are already scored.")
    if not shards:
        return
    with _placed(scorer, Guards(partition.tags, surveyed.profile), source, executor) as (score, executor):

        def work(shard: Shard) -> bytes:
            nonlocal top_pairs
            faults = shard.part_of(surveyed.faults)
            part = score(_Request(shard.read(), faults, partition.pairs_in_input, top_pairs))
            # Where threads race, the top pairs lack some, and so later shards drop fewer token losses.
            top_pairs = top_pairs.joined(bytes_table(part, NOTABLE_COLUMNS))
            return part

        run_stage("Scoring", work, shards, folder, executor)


@contextmanager
def _placed(
    scorer: "NoiseScorer", guards: Guards, source: ModelSource, executor: Executor
) -> Iterator[tuple[Callable[[_Request], bytes], Executor]]:
    """How a shard is scored, and by which executor."""
    judge, on_cpu = Judge(scorer.fitted, scorer.statistics, scorer.lessons), not _is_on_a_card(scorer)
    if isinstance(executor, Cluster) or (isinstance(executor, Pool) and on_cpu and not scorer.is_costly):
        # So small a model spends much of its time in Python, which the parent's threads could not share out.
        with executor.sharing(_WorkerScorer(judge, guards, source, scorer.hashes())) as call:
            yield (lambda request: call(_WorkerScorer.score, request)), executor
        return
    if on_cpu or scorer.models.runs_in_transformers:
        # Such a model is nearly all of the work.
        judge, executor = scorer, Executor(executor.workers)
    with executor.sharing(_AroundModels(scorer.divider, guards, scorer.models.tokenizers, judge)) as call:

        def score(request: _Request) -> bytes:
            division, passes = call(_AroundModels.tokenise, request)
            losses, matches = scorer.models.losses(passes), None
            if scorer.encoder:
                pairs = division.pairs(Rows.of(request.content).chunk)
                matches = scorer.encoder.match((pairs.sources, pairs.targets), passes.pairs.rows)
            return call(_AroundModels.score, request, division, passes, losses, matches)

        yield score, executor


def _is_on_a_card(scorer: "NoiseScorer") -> bool:
    return scorer.models.engine.hardware.device_type != "cpu"


@dataclass(frozen=True)
class _AroundModels:
    """The work before and after the models and the encoder, which stay in the parent."""

    divider: Divider
    guards: Guards
    tokenizers: Tokenizers
    judge: Judge

    def tokenise(self, request: _Request) -> tuple[Division, Passes]:
        chunk = Rows.of(request.content).chunk
        division = self.divider.divide(chunk, request.faults, self.guards)
        pairs = division.pairs(chunk)
        return division, self.tokenizers.passes(pairs.sources, pairs.targets, division.faults)

    def score(
        self,
        request: _Request,
        division: Division,
        passes: Passes,
        losses: list[Losses],
        matches: Matches | None,
    ) -> bytes:
        rows = Rows.of(request.content)
        scored = self.judge.judge(
            division.pairs(rows.chunk), division.faults, self.tokenizers.measured(passes, losses), matches
        )
        return _part(request, rows, division, scored)


class _WorkerScorer:
    """A scorer that loads its own models in each worker. A reference model's files travel with it."""

    def __init__(self, judge: Judge, guards: Guards, source: ModelSource, hashes: Mapping[str, Any]) -> None:
        self._judge, self._guards, self._source, self._hashes = judge, guards, source, hashes
        self._files = {path.name: path.read_bytes() for path in source.folder.glob("reference.*")}
        self._scorer: NoiseScorer | None = None

    def score(self, request: _Request) -> bytes:
        with _loading:
            scorer = self._scorer = self._scorer or self._load()
        rows = Rows.of(request.content)
        division = scorer.divider.divide(rows.chunk, request.faults, self._guards)
        return _part(request, rows, division, scorer.score_chunk(division.pairs(rows.chunk), division.faults))

    def _load(self) -> "NoiseScorer":
        from corpusscore.rank.scorer import with_models

        hardware = replace(self._source.hardware, workers=worker_threads.get()).resolve()
        with TemporaryDirectory(prefix="corpusscore-") as folder:
            for name, content in self._files.items():
                Path(folder, name).write_bytes(content)
            scorer = with_models(self._judge, Path(folder), self._source.settings, hardware)
        if scorer.hashes() != self._hashes:
            raise ModelError("a worker has other files for the model than this machine.")
        return scorer


def _part(request: _Request, rows: Rows, division: Division, scored: ScoredChunk) -> bytes:
    """A shard's rows of the table, without `rank`, and with the token losses that are worth keeping."""
    turned = rows.numbers("turned") != 0
    given, found = rows.table, division.table(scored, turned)
    others = [
        name for name in given.column_names if name in (*LABELS, LOCATION) or name.startswith(META_PREFIX)
    ]
    columns = {name: given[name] for name in ("line", "source", "target")}
    columns |= {name: found[name] for name in found.column_names} | {name: given[name] for name in others}
    wanted = in_spread(rows.numbers("line"), request.pairs_in_input) | request.top_pairs.admits(
        pa.table(columns)
    )
    tokens = division.token_table(rows.chunk, scored, wanted)
    part = pa.table(columns | {name: tokens[name] for name in TOKEN_COLUMNS})
    if turned.any():
        part = pa.concat_tables([part.filter(~turned), _mirrored(part.filter(turned))]).sort_by("line")
    return table_bytes(part)


def _mirrored(rows: pa.Table) -> pa.Table:
    """Scored rows with their sides exchanged, as a model of both directions would have scored them so."""
    columns = {name: rows[_MIRRORS.get(name, name)] for name in rows.column_names}
    for name in columns.keys() & {name for name, signal in SIGNALS.items() if signal.signed}:
        columns[name] = pc.negate(columns[name])
    columns["loss_sum"] = pc.multiply(columns["loss"].cast(pa.float64()), columns["target_tokens"])
    return pa.table(columns).cast(rows.schema)
