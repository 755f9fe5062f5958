"""The three plots, for matplotlib."""

from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, ScalarFormatter

from corpusscore.store.folder import RunFolder
from corpusscore.store.numbering import Numbering
from corpusscore.views.overview import CUTS, SCORE_STEPS, Overview, overview_of

# Blue and orange, which every common kind of colour blindness tells apart.
KEPT = "#3d7fb8"
FLAGGED = "#dd6f00"
SHIFT = "#5b3f9e"
INK = "#444444"


class RunFigure(Figure):
    """Shows itself in a notebook even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def plot_run(folder: RunFolder) -> Figure:
    overview = overview_of(folder)
    figure = RunFigure(figsize=(10, 6), dpi=110, layout="constrained")
    grid = figure.add_gridspec(2, 2, height_ratios=(3, 2))
    _distribution(figure.add_subplot(grid[0, 0]), folder)
    _loss_by_length(figure.add_subplot(grid[0, 1]), overview.points)
    _along_the_file(figure.add_subplot(grid[1, :]), overview, folder.numbering)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#aaaaaa")
        axes.tick_params(which="both", color="#aaaaaa", labelsize=9)
    return figure


def _distribution(axes: Axes, folder: RunFolder) -> None:
    # A score on an edge counts with those under it, as for an export.
    bars, is_flagged = CUTS[1:].searchsorted(folder.column("score")), folder.column("flagged")
    kept, flagged = (np.bincount(bars[chosen], minlength=SCORE_STEPS) for chosen in (~is_flagged, is_flagged))
    axes.stairs(kept + flagged, CUTS, fill=True, color=FLAGGED, label="flagged")
    axes.stairs(kept, CUTS, fill=True, color=KEPT, label="kept")
    if (threshold := folder.manifest.threshold) is not None:
        axes.axvline(threshold, color=INK, linestyle="--", linewidth=1, label=f"cut at {threshold:.2f}")
    # The pairs near the cut are few beside the clean ones, and they are the ones to see.
    axes.set_yscale("log")
    axes.set(xlim=(0, 1), ylim=(0.6, max(20, 4 * (kept + flagged).max())), xlabel="score", ylabel="pairs")
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.minorticks_off()
    _title(axes, "Scores")


def _loss_by_length(axes: Axes, points: pa.Table) -> None:
    tokens, loss, flagged = (points[name].to_numpy() for name in ("target_tokens", "loss", "flagged"))
    for own, colour, marker, label in ((~flagged, KEPT, "o", "kept"), (flagged, FLAGGED, "^", "flagged")):
        axes.scatter(tokens[own], loss[own], 12, colour, marker=marker, alpha=0.5, linewidths=0, label=label)
    longest = int(tokens.max(initial=8))
    axes.set_xscale("log", base=2)
    axes.set(xlim=(0.85 * tokens.min(initial=longest // 4), 1.15 * longest))
    axes.set(ylim=(0, 1.05 * loss.max(initial=1)), xlabel="target tokens", ylabel="nats per token")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    _title(axes, "Loss against length")


def _along_the_file(axes: Axes, overview: Overview, numbering: Numbering) -> None:
    pairs = numbering.pairs
    edges = np.minimum(np.arange(len(overview.mean_scores) + 1) * overview.stretch, pairs) + 0.5
    label = f"mean of {overview.stretch:,} lines"
    axes.stairs(overview.mean_scores, edges, fill=True, color=FLAGGED, label=label)
    if overview.shifts:
        spans = [(first - 0.5, max(last - first + 1, pairs / 500)) for first, last in overview.shifts]
        axes.broken_barh(spans, (1.02, 0.06), color=SHIFT, linewidth=0, label="shift")
    axes.set(xlim=(0.5, pairs + 0.5), ylim=(0, 1.08), yticks=(0, 0.5, 1), xlabel="line", ylabel="score")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter(lambda row, _: f"{numbering.lines(round(row) - 1):,}")
    _title(axes, "Score along the file")


def _title(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    axes.legend(ncols=3, frameon=False, fontsize=9, handlelength=1.2, columnspacing=1, **place)
