"""`report.html`: one file that needs no network."""

import json
import zlib
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from heapq import nlargest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusscore.atomic import write_text
from corpusscore.review.review import Marks, Review
from corpusscore.run_files import SIDES
from corpusscore.store.decisions import COLUMNS, decisions_to_show
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import printable
from corpusscore.version import __version__
from corpusscore.views.explanation import NEIGHBOURS
from corpusscore.views.overview import Overview, overview_of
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
from corpusscore.views.pairs import shortened_column, worst_first
from corpusscore.views.rendering import render, source_of
from corpusscore.views.summary import export_command, learn_command, summarise, training_command

# The rest of the page takes under 0.3 MB, and the whole must stay under 5 MB to go by mail.
PAIR_BYTES = 4_700_000
# Very short or very repetitive pairs would fit in their millions, and take long to write and to open.
MAX_PAIRS, TEXT_BYTES = 50_000, 20_000_000
# Bounds memory where another column of the input holds long texts. The page shows less.
OTHER_CHARACTERS = 500
# The pairs are packed in blocks, the most important first. A block that does not fit is halved.
BLOCK_PAIRS, BLOCK_BYTES, LEAST_ROOM = 3000, 1_500_000, 20_000
# Higher levels take twice as long, and save a twentieth.
COMPRESSION = 3

TO_REVIEW = 100
AT_EACH_CUT = 3  # on each side, at every position of the slider
WORST_OF_A_REASON = 50
LATEST_DECIDED = 2000
# To say why a pair is flagged is work for each pair, which only the blocks that begin before this get.
EXPLAINED = 5000


def write_report(folder: RunFolder, path: Path, review: Review | None = None) -> None:
    """`review` is that of this run, if the caller has one."""
    review, overview, manifest = review or Review(folder), overview_of(folder), folder.manifest
    marks, scores = review.marks(decisions_to_show(folder)), folder.column("score")
    fates, columns = Fates.of(scores, folder.column("flagged"), review), PairColumns(folder, review)
    to_review = review.to_judge(marks, TO_REVIEW)
    rows = _first_rows(folder, _lines_by_importance(review, fates, to_review, marks))
    blocks = list(_blocks(folder.with_tokens(rows), columns, fates, marks))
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
        "points": _points(overview),
    }
    script = source_of(*SCRIPTS, "report.js")
    page = render(
        "report.html",
        manifest=manifest,
        summary=summarise(manifest),
        facts=_facts(folder),
        training=run["training"],
        scales=columns.scales,
        overview=overview,
        data=" ".join([_packed(run), *blocks]),
        style=source_of("page.css", "report.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)


def _lines_by_importance(review: Review, fates: Fates, to_review: np.ndarray, marks: Marks) -> np.ndarray:
    folder, unfit, numbering = review.folder, review.unfit, review.folder.numbering
    manifest, ranked = folder.manifest, worst_first(folder)
    # Pairs without a loss rank first, and ten thousand empty lines must not crowd out all the others.
    flagged = ranked[: manifest.flagged]
    scored, unscored = flagged[~unfit[flagged]][:MAX_PAIRS], flagged[unfit[flagged]][:MAX_PAIRS]
    last_to_go = np.append(manifest.flagged, fates.counts(np.zeros_like(marks.verdicts))["dropped"])

    def around(numbers: np.ndarray, first: int, last: int) -> NDArray[np.int64]:
        return np.add.outer(numbers, np.arange(first, last + 1)).ravel().clip(0, manifest.pairs - 1)

    indices = np.concatenate(
        [
            numbering.indices(to_review),
            around(numbering.indices(to_review), -NEIGHBOURS, NEIGHBOURS),
            ranked[around(last_to_go, -AT_EACH_CUT, AT_EACH_CUT - 1)],
            numbering.indices(_worst_of_each_reason(folder)),
            marks.indices[-LATEST_DECIDED:],
            scored,
            unscored,
            around(scored[: MAX_PAIRS // 2], -NEIGHBOURS, NEIGHBOURS),
            ranked[manifest.flagged :][:MAX_PAIRS],
        ],
        dtype=np.int64,
    )
    return numbering.lines(indices[np.sort(np.unique(indices, return_index=True)[1])[:MAX_PAIRS]])


def _worst_of_each_reason(folder: RunFolder) -> NDArray[np.int64]:
    worst: list[pa.Table] = []
    for batch in folder.batches(["line", "rank", "reasons"]):
        carriers = pa.table(batch.select(["line", "rank"]).take(pc.list_parent_indices(batch["reasons"])))
        both = pa.concat_tables([*worst, carriers.append_column("reason", pc.list_flatten(batch["reasons"]))])
        codes = both["reason"].combine_chunks().dictionary_encode().indices.to_numpy()
        order = np.lexsort((both["rank"].to_numpy(), codes))
        places = np.arange(len(order)) - codes[order].searchsorted(codes[order])
        worst = [both.take(order[places < WORST_OF_A_REASON])]
    return np.asarray(worst[0]["line"])


def _first_rows(folder: RunFolder, lines: NDArray[np.int64]) -> pa.Table:
    """The rows of the first of these lines as far as TEXT_BYTES go, ascending, with `place` and `bytes`."""
    places, others = np.argsort(lines), folder.other_columns
    ascending, held, size = folder.numbering.indices(lines[places]), list[pa.Table](), 0

    def first_of(tables: list[pa.Table]) -> pa.Table:
        rows = pa.concat_tables(tables)
        return rows.filter(_bytes_up_to(rows)[rows["place"].to_numpy()] <= TEXT_BYTES)

    for batch in folder.batches(["line", *SIDES, *others]):
        first = int(folder.numbering.indices(batch["line"][0].as_py()))
        own = slice(*ascending.searchsorted([first, first + len(batch)]))
        rows = pa.table(batch.take(ascending[own] - first)).append_column("place", pa.array(places[own]))
        for at, name in enumerate(others, 1 + len(SIDES)):
            rows = rows.set_column(at, name, shortened_column(rows[name], OTHER_CHARACTERS))
        sizes = np.sum([pc.binary_length(rows[side]).to_numpy() for side in SIDES], axis=0)
        held.append(rows.append_column("bytes", pa.array(sizes.clip(max=8 * PAGE_CHARACTERS))))
        if (size := size + int(sizes.sum())) > 4 * TEXT_BYTES:
            held, size = [first_of(held)], 0
    texts = first_of(held)
    unread = [name for name in folder.schema.names if name not in texts.column_names]
    return pa.table(
        texts.columns + folder.rows(texts["line"].to_numpy(), unread).columns, texts.column_names + unread
    )


def _bytes_up_to(rows: pa.Table) -> NDArray[np.float64]:
    """For each place, the bytes of the rows up to it."""
    return np.bincount(rows["place"].to_numpy(), rows["bytes"].to_numpy()).cumsum()


def _blocks(rows: pa.Table, columns: PairColumns, fates: Fates, marks: Marks) -> Iterator[str]:
    """As many of the first rows as fit, packed."""
    places, ends, start, room = rows["place"].to_numpy(), _bytes_up_to(rows), 0, PAIR_BYTES
    # The pairs to review, with their neighbours, come first and in full.
    count = TO_REVIEW * (2 * NEIGHBOURS + 1)
    while start < len(ends) and count and room > LEAST_ROOM:
        end = min(start + count, int(ends.searchsorted(ends[start] + BLOCK_BYTES, "right")))
        own = rows.filter((places >= start) & (places < end))
        detail = Detail.ALL if not start else Detail.FLAGGED if start < EXPLAINED else Detail.TEXT
        block = _packed(columns.of(own, fates, marks, detail))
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


def _points(overview: Overview) -> list[list[float]]:
    points = overview.points
    columns = points.tokens, points.loss, overview.cuts.searchsorted(points.score), points.flagged
    return [
        [tokens, round(loss, 2), kept_from, int(flagged)]
        for tokens, loss, kept_from, flagged in zip(*(column.tolist() for column in columns), strict=True)
    ]
