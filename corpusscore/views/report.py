"""`report.html`: one file that needs no network."""

import json
import zlib
from base64 import b64encode
from collections.abc import Callable, Iterator
from hashlib import sha256
from heapq import nlargest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from corpusscore.atomic import write_text
from corpusscore.review.review import Marks, Review
from corpusscore.store.decisions import COLUMNS, decisions_to_show
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import printable
from corpusscore.version import __version__
from corpusscore.views.explanation import NEIGHBOURS
from corpusscore.views.outliers import writing_outliers
from corpusscore.views.overview import overview_of
from corpusscore.views.page import (
    PAGE_CHARACTERS,
    SCRIPTS,
    Detail,
    Fates,
    PairColumns,
    Record,
    decided_record,
    run_record,
)
from corpusscore.views.pairs import read_columns, shortened_column, worst_first, worst_of_each_reason
from corpusscore.views.rendering import render, source_of
from corpusscore.views.summary import (
    export_command,
    learn_command,
    summary_sections,
    training_command,
    verdict,
)

# The rest of the page takes under 0.3 MB, and the whole must stay under 5 MB to go by mail.
PAIR_BYTES = 4_700_000
# Very short or very repetitive pairs would fit in their millions, and take long to write and to open.
MAX_PAIRS, TEXT_BYTES = 50_000, 20_000_000
# Bounds memory where another column of the input holds long texts. The page shows less.
OTHER_CHARACTERS = 500
# The pairs are packed in blocks, the most important first. A block that does not fit is halved.
BLOCK_PAIRS, BLOCK_BYTES, LEAST_ROOM = 3000, 1_500_000, 20_000
# Higher levels take half as long again or more, and save a twentieth.
COMPRESSION = 2

TO_REVIEW = 100
AT_EACH_CUT = 3  # on each side, at every position of the slider
WORST_OF_A_REASON = 50
LATEST_DECIDED = 2000
# To say why a pair is flagged is work for each pair, which only the blocks that begin before this get.
EXPLAINED = 5000


def write_views(folder: RunFolder, outliers: Path, report: Path, review: Review | None = None) -> None:
    """Write both files from one pass over the table. `review` is that of this run, if the caller has one."""
    review, overview, manifest = review or Review(folder), overview_of(folder), folder.manifest
    marks, scores = review.marks(decisions_to_show(folder)), folder.column("score")
    fates, columns = Fates.of(scores, folder.column("flagged"), review), PairColumns(folder, review)
    to_review = review.to_judge(marks, TO_REVIEW)
    held = _by_importance(folder, review, fates, to_review, marks)
    ends = review.sizes[held].clip(max=8 * PAGE_CHARACTERS).cumsum()
    with writing_outliers(folder, outliers) as add:
        rows = _read(folder, held[ends <= TEXT_BYTES], add)
    latest = nlargest(LATEST_DECIDED, marks.decisions, lambda pair: marks.decisions[pair].time)
    run = {
        **run_record(folder, overview, scores),
        **fates.counts(marks.verdicts),
        "counts": manifest.counts,
        "firstReasons": manifest.first_reasons,
        "decided": decided_record(marks, latest),
        "marks": len(marks),
        "command": export_command(folder),
        "training": training_command(folder),
        "learnCommand": learn_command(folder, manifest.learnt.use if manifest.learnt else ()),
        "decisionColumns": COLUMNS,
        "toReview": to_review.tolist(),
        "points": _points(
            overview.points, fates.kept_from[folder.numbering.indices(overview.points["line"])]
        ),
    }
    script = source_of(*SCRIPTS, "report.js")
    page = render(
        "report.html",
        manifest=manifest,
        name=printable(manifest.name),
        verdict=verdict(manifest),
        sections=list(filter(None, summary_sections(manifest))),
        facts=_facts(folder),
        training=run["training"],
        scales=columns.scales,
        overview=overview,
        data=" ".join([_packed(run), *_blocks(rows, ends[: len(rows)], columns, fates, marks)]),
        style=source_of("page.css", "report.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    write_text(report, page)


def _by_importance(
    folder: RunFolder, review: Review, fates: Fates, to_review: np.ndarray, marks: Marks
) -> NDArray[np.int64]:
    """The indices of the pairs that the page may hold."""
    manifest, ranked, offered = folder.manifest, worst_first(folder), folder.numbering.indices(to_review)
    # Pairs without a loss rank first, and ten thousand empty lines must not crowd out all the others.
    flagged = ranked[: manifest.flagged]
    scored, unscored = (flagged[review.unfit[flagged] == is_unfit][:MAX_PAIRS] for is_unfit in (False, True))
    last_to_go = np.append(manifest.flagged, fates.counts(np.zeros_like(marks.verdicts))["dropped"])

    def around(numbers: np.ndarray, first: int, last: int) -> NDArray[np.int64]:
        return np.add.outer(numbers, np.arange(first, last + 1)).ravel().clip(0, manifest.pairs - 1)

    parts = [
        offered,
        around(offered, -NEIGHBOURS, NEIGHBOURS),
        ranked[around(last_to_go, -AT_EACH_CUT, AT_EACH_CUT - 1)],
        *(ranked[places] for places in worst_of_each_reason(folder, WORST_OF_A_REASON).values()),
        marks.indices[-LATEST_DECIDED:],
        scored,
        unscored,
        around(scored[: MAX_PAIRS // 2], -NEIGHBOURS, NEIGHBOURS),
        ranked[manifest.flagged :][:MAX_PAIRS],
    ]
    return pd.unique(np.concatenate(parts, dtype=np.int64))[:MAX_PAIRS]


def _read(folder: RunFolder, indices: NDArray[np.int64], also: Callable[[pa.RecordBatch], None]) -> pa.Table:
    """The rows of these pairs in this order, with their tokens. `also` is given every batch."""
    wanted, held = np.zeros(folder.manifest.pairs, bool), []
    wanted[indices] = True
    for batch in folder.batches(read_columns(folder)):
        also(batch)
        rows = batch.filter(wanted[folder.numbering.indices(batch["line"])])
        others = {name: shortened_column(rows[name], OTHER_CHARACTERS) for name in folder.other_columns}
        held.append(pa.table({name: others.get(name, rows[name]) for name in rows.column_names}))
    return folder.with_tokens(pa.concat_tables(held)).take(np.sort(indices).searchsorted(indices))


def _blocks(
    rows: pa.Table, ends: np.ndarray, columns: PairColumns, fates: Fates, marks: Marks
) -> Iterator[str]:
    """As many of the first rows as fit, packed. `ends` has the bytes of text up to each."""
    # The pairs to review, with their neighbours, come first and in full.
    start, count, room = 0, TO_REVIEW * (2 * NEIGHBOURS + 1), PAIR_BYTES
    while start < len(ends) and count and room > LEAST_ROOM:
        end = min(start + count, int(ends.searchsorted(ends[start] + BLOCK_BYTES, "right")))
        detail = Detail.ALL if not start else Detail.FLAGGED if start < EXPLAINED else Detail.TEXT
        block = _packed(columns.of(rows[start:end], fates, marks, detail))
        if len(block) <= room:
            yield block
            room -= len(block) + 1
            count, start = min(BLOCK_PAIRS, (end - start) * room * 9 // (10 * len(block))), end
        else:
            count = (end - start) // 2


def _packed(record: Record) -> str:
    text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    return b64encode(zlib.compress(text.encode(errors="backslashreplace"), COMPRESSION)).decode()


def _facts(folder: RunFolder) -> list[str]:
    manifest = folder.manifest
    settings = manifest.signature["settings"]
    facts = [
        manifest.source_lang and manifest.target_lang and f"{manifest.source_lang} → {manifest.target_lang}",
        f"model {settings['model']}" if settings["model"] else f"preset {settings['preset']}",
        manifest.signature["precision"],
        f"corpusscore {__version__}",
    ]
    return [printable(fact) for fact in facts if fact]


def _points(points: pa.Table, kept_from: np.ndarray) -> list[tuple[float, ...]]:
    tokens, loss, flagged = (points[name].to_numpy() for name in ("target_tokens", "loss", "flagged"))
    columns = tokens, loss.astype(float).round(2), kept_from, flagged.astype(int)
    return list(zip(*(column.tolist() for column in columns), strict=True))
