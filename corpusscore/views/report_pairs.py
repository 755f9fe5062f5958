"""Which pairs the report holds, within its size, and the form in which its script reads them."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusscore.run.decisions import hash_text
from corpusscore.run.folder import RunFolder
from corpusscore.views.cut import lines_around, lines_of_ranks
from corpusscore.views.explanation import NEIGHBOURS, evidence
from corpusscore.views.overview import Overview
from corpusscore.views.pairs import PairViewer, ShownPair
from corpusscore.views.shading import ShadedText

# The rest of the page takes under 0.5 MB, and the whole must stay under 5 MB to go by mail.
PAIR_BYTES = 4_200_000
MOST_PAIRS = 8000

AT_EACH_CUT = 4  # on each side, at every position of the slider
FIRST_WORST = 300
UNSCORED = 30
WORST_OF_A_REASON = 60
AT_THE_DEFAULT_CUT = 100
SPREAD = 800
WORST_WITH_NEIGHBOURS = 100

META_COLUMNS = 6
# Bounds memory when every line is huge.
ROWS_AT_ONCE = 2000


def held_pairs(viewer: PairViewer, overview: Overview) -> list[str]:
    """Each as JSON. Where they cannot all fit, the ones that matter least are left out."""
    held, size = [], 0
    for pair in _encoded(viewer, _lines_by_importance(viewer.folder, overview), overview):
        size += len(pair.encode()) + 1
        if size > PAIR_BYTES:
            break
        held.append(pair)
    return held


def script_json(value: Any) -> str:
    """JSON that cannot end the script element that it stands in."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _lines_by_importance(folder: RunFolder, overview: Overview) -> NDArray[np.int64]:
    manifest = folder.manifest
    # Pairs without a loss rank first, and ten thousand empty lines must not crowd out all the others.
    unscored = int(overview.dropped[-1])
    worst = lines_of_ranks(folder, np.r_[: min(unscored, UNSCORED), unscored : unscored + MOST_PAIRS] + 1)
    shaded = folder.token_lines()
    around_worst = np.add.outer(worst[:WORST_WITH_NEIGHBOURS], np.arange(-NEIGHBOURS, NEIGHBOURS + 1))
    cuts = [manifest.flagged, *overview.dropped]
    lines = np.concatenate(
        [
            lines_around(folder, cuts, 1),
            worst[:FIRST_WORST],
            lines_around(folder, cuts, AT_EACH_CUT),
            *(folder.worst_lines(WORST_OF_A_REASON, reason) for reason in manifest.counts),
            lines_around(folder, [manifest.flagged], AT_THE_DEFAULT_CUT),
            around_worst.ravel().clip(1, manifest.pairs),
            shaded[:: max(1, len(shaded) // SPREAD)],
            worst,
            folder.worst_lines(min(unscored, MOST_PAIRS)),
        ]
    )
    return np.array(list(dict.fromkeys(lines.tolist()))[:MOST_PAIRS])


def _encoded(viewer: PairViewer, lines: NDArray[np.int64], overview: Overview) -> Iterator[str]:
    for start in range(0, len(lines), ROWS_AT_ONCE):
        rows = viewer.folder.rows(lines[start : start + ROWS_AT_ONCE])
        why = evidence(viewer.folder, rows.filter(rows["flagged"]))
        for pair in viewer.of(rows):
            yield script_json(_record(pair, why.get(pair.line, []), overview))


def _record(pair: ShownPair, why: list[str], overview: Overview) -> dict[str, Any]:
    """Keys with nothing to say are left out."""
    rare = {
        "flagged": pair.flagged,
        "reasons": pair.reasons,
        "meta": list(pair.meta.items())[:META_COLUMNS],
        "why": why,
        "decision": None if pair.decision is None else "keep" if pair.decision else "drop",
    }
    return {
        "line": pair.line,
        "rank": pair.rank,
        "score": round(pair.score, 3),
        "loss": None if pair.loss is None else round(pair.loss, 2),
        # The first position of the slider that keeps the pair.
        "from": int(np.searchsorted(overview.cuts, pair.score)) if pair.scored else len(overview.cuts),
        "hash": hash_text(pair.content_hash),
        "sides": [_side(pair.source), _side(pair.target)],
        **{key: value for key, value in rare.items() if value},
    }


def _side(side: ShadedText) -> list[Any]:
    """The direction, then each piece: plain text, or [text, shade, loss]. The end token has no text."""
    pieces = [*side.pieces, *([side.end._replace(text="")] if side.end else [])]
    return [
        side.direction,
        *([text, shade, _loss(loss)] if shade else text for text, shade, loss in pieces),
    ]


def _loss(loss: float | None) -> float | None:
    return round(loss, 1) if loss is not None and np.isfinite(loss) else None
