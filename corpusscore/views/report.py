"""`report.html`: one file that needs no network."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

from corpusscore.atomic import write_text
from corpusscore.reasons import REASONS
from corpusscore.run.decisions import COLUMNS, EXCERPT_CHARACTERS
from corpusscore.run.folder import RunFolder
from corpusscore.text import printable
from corpusscore.version import __version__
from corpusscore.views.overview import Overview, overview_of
from corpusscore.views.pairs import PairViewer
from corpusscore.views.rendering import render, source_of
from corpusscore.views.report_pairs import held_pairs, script_json
from corpusscore.views.summary import export_command, summarise

SCRIPTS = ("elements.js", "charts.js", "decisions.js", "pairs.js", "report.js")


def write_report(folder: RunFolder, path: Path) -> None:
    viewer, overview = PairViewer(folder), overview_of(folder)
    pairs = held_pairs(viewer, overview)
    script = "\n".join(map(source_of, SCRIPTS))
    page = render(
        "report.html",
        manifest=folder.manifest,
        summary=summarise(folder.manifest),
        facts=_facts(folder),
        scale=viewer.scale,
        overview=overview,
        held=len(pairs),
        run_json=script_json(_run_record(folder, overview)),
        pairs_json=f"[{','.join(pairs)}]",
        style=source_of("report.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)


def _facts(folder: RunFolder) -> list[str]:
    manifest = folder.manifest
    settings = manifest.signature.get("settings", {})
    facts = [
        manifest.source_lang and manifest.target_lang and f"{manifest.source_lang} → {manifest.target_lang}",
        f"model {settings['model']}" if settings.get("model") else f"preset {settings.get('preset')}",
        manifest.signature.get("precision"),
        f"corpusscore {__version__}",
    ]
    return [printable(fact) for fact in facts if fact]


def _run_record(folder: RunFolder, overview: Overview) -> dict[str, Any]:
    manifest, points = folder.manifest, overview.points
    return {
        # Under this key the browser remembers decisions, so a new run of the same input finds them again.
        "key": sha256(ascii(manifest.signature.get("input")).encode()).hexdigest()[:16],
        "pairs": manifest.pairs,
        "flagged": manifest.flagged,
        "threshold": manifest.threshold,
        "counts": dict(manifest.counts),
        "meanings": REASONS,
        "command": export_command(folder),
        "decisionColumns": COLUMNS,
        "excerpt": EXCERPT_CHARACTERS,
        "dropped": overview.dropped.tolist(),
        "histogram": overview.histogram.tolist(),
        "stretch": overview.stretch,
        "meanScores": overview.mean_scores.round(3).tolist(),
        "shifts": overview.shifts,
        "points": [
            [tokens, round(loss, 2), kept_from, int(flagged)]
            for tokens, loss, kept_from, flagged in zip(
                points.tokens.tolist(),
                points.loss.tolist(),
                overview.cuts.searchsorted(points.score).tolist(),
                points.flagged.tolist(),
                strict=True,
            )
        ],
    }
