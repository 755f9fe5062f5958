"""`report.html`: one file that needs no network."""

import json
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusscore.atomic import write_text
from corpusscore.review.review import Review
from corpusscore.store.decisions import COLUMNS, EXCERPT_CHARACTERS, decisions_to_show
from corpusscore.store.folder import RunFolder
from corpusscore.text.display import printable
from corpusscore.version import __version__
from corpusscore.views.explanation import NEIGHBOURS
from corpusscore.views.overview import Overview, overview_of
from corpusscore.views.page import SCRIPTS, Fates, PairRecords, Record, run_record
from corpusscore.views.pairs import lines_around, lines_of_ranks
from corpusscore.views.rendering import render, source_of
from corpusscore.views.summary import export_command, learn_command, summarise, training_command

# The rest of the page takes under 0.5 MB, and the whole must stay under 5 MB to go by mail.
PAIR_BYTES = 4_450_000
MAX_PAIRS = 6000
# Pairs that are there for no reason of their own only fill the page up to this many, since each takes time.
FILLED_TO = 4000

TO_REVIEW = 100
AT_EACH_CUT = 3  # on each side, at every position of the slider
FIRST_WORST = 300
UNSCORED = 30
WORST_OF_A_REASON = 60
AT_THE_DEFAULT_CUT = 50
LATEST_DECIDED = 500
SPREAD = 800

# Bounds memory when every line is huge.
ROWS_AT_ONCE = 2000


def write_report(folder: RunFolder, path: Path, review: Review | None = None) -> None:
    """`review` is that of this run, if the caller has one."""
    review, overview, manifest = review or Review(folder), overview_of(folder), folder.manifest
    marks = review.marks(decisions_to_show(folder))
    to_review = review.to_judge(marks, review.lesson(marks), TO_REVIEW)
    records = PairRecords(folder, review)
    fates = Fates.of(folder.column("score"), folder.column("flagged"), review.unfit)
    lines = _lines_by_importance(folder, overview, to_review, marks.lines[-LATEST_DECIDED:])
    pairs = list(_within_size(_records(folder, records, lines, fates)))
    run = {
        **run_record(folder, overview),
        **fates.counts(marks.verdicts),
        "ranking": manifest.learnt and manifest.learnt.lesson,
        "command": export_command(folder),
        "learnCommand": learn_command(folder, manifest.learnt.use if manifest.learnt else ()),
        "decisionColumns": COLUMNS,
        "excerpt": EXCERPT_CHARACTERS,
        "toReview": to_review.tolist(),
        "points": _points(overview),
    }
    script = source_of(*SCRIPTS, "decisions.js", "report.js")
    page = render(
        "report.html",
        manifest=manifest,
        summary=summarise(manifest),
        facts=_facts(folder),
        training=training_command(folder),
        scales=records.scales,
        overview=overview,
        held=len(pairs),
        run_json=_script_json(run),
        pairs_json=f"[{','.join(pairs)}]",
        style=source_of("page.css", "report.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)


def _lines_by_importance(
    folder: RunFolder, overview: Overview, to_review: NDArray[np.int64], decided: NDArray[np.int64]
) -> NDArray[np.int64]:
    manifest = folder.manifest
    # Pairs without a loss rank first, and ten thousand empty lines must not crowd out all the others.
    unscored = int(overview.dropped[-1])
    worst = lines_of_ranks(folder, np.r_[: min(unscored, UNSCORED), unscored : unscored + MAX_PAIRS] + 1)
    flagged = worst[: min(unscored, UNSCORED) + manifest.flagged - unscored]
    shaded, cuts = folder.token_lines, [manifest.flagged, *overview.dropped]
    spread = shaded[:: max(1, len(shaded) // SPREAD)]

    def with_neighbours(lines: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.add.outer(lines, np.arange(-NEIGHBOURS, NEIGHBOURS + 1)).ravel().clip(1, manifest.pairs)

    lines = np.concatenate(
        [
            lines_around(folder, cuts, 1),
            worst[:FIRST_WORST],
            to_review,
            lines_around(folder, cuts, AT_EACH_CUT),
            *(folder.worst_lines(WORST_OF_A_REASON, reason) for reason in manifest.counts),
            lines_around(folder, [manifest.flagged], AT_THE_DEFAULT_CUT),
            decided,
            with_neighbours(flagged),
            with_neighbours(to_review),
        ]
    )
    wanted = dict.fromkeys(lines.tolist())
    filling = dict.fromkeys(
        np.concatenate([spread, worst, folder.worst_lines(min(unscored, FILLED_TO))]).tolist()
    )
    return np.array(list(wanted | filling)[: min(max(len(wanted), FILLED_TO), MAX_PAIRS)])


def _records(
    folder: RunFolder, records: PairRecords, lines: NDArray[np.int64], fates: Fates
) -> Iterator[Record]:
    for start in range(0, len(lines), ROWS_AT_ONCE):
        yield from records.of(folder.rows(lines[start : start + ROWS_AT_ONCE]), fates)


def _within_size(records: Iterator[Record]) -> Iterator[str]:
    """The first records as JSON, as many as fit."""
    size = 0
    for record in map(_script_json, records):
        if (size := size + len(record.encode()) + 1) > PAIR_BYTES:
            return
        yield record


def _script_json(value: Any) -> str:
    """JSON that cannot end the script element that it stands in."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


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
