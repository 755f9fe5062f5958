"""The three plots, for matplotlib."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, ScalarFormatter

from corpusscore.store.folder import RunFolder
from corpusscore.store.numbering import Numbering
from corpusscore.views.overview import Overview, Points, overview_of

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
    _distribution(figure.add_subplot(grid[0, 0]), overview, folder.manifest.threshold)
    _loss_by_length(figure.add_subplot(grid[0, 1]), overview.points)
    _along_the_file(figure.add_subplot(grid[1, :]), overview, folder.numbering)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#aaaaaa")
        axes.tick_params(which="both", color="#aaaaaa", labelsize=9)
    return figure


def _distribution(axes: Axes, overview: Overview, threshold: float | None) -> None:
    kept, flagged = overview.histogram
    axes.stairs(kept + flagged, overview.cuts, fill=True, color=FLAGGED, label="flagged")
    axes.stairs(kept, overview.cuts, fill=True, color=KEPT, label="kept")
    if threshold is not None:
        axes.axvline(threshold, color=INK, linestyle="--", linewidth=1, label=f"cut at {threshold:.2f}")
    # The pairs near the cut are few beside the clean ones, and they are the ones to see.
    axes.set_yscale("log")
    axes.set(xlim=(0, 1), ylim=(0.6, max(20, 4 * (kept + flagged).max())), xlabel="score", ylabel="pairs")
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.minorticks_off()
    _title(axes, "Scores")


def _loss_by_length(axes: Axes, points: Points) -> None:
    for chosen, colour, marker, label in (
        (~points.flagged, KEPT, "o", "kept"),
        (points.flagged, FLAGGED, "^", "flagged"),
    ):
        tokens, loss = points.tokens[chosen], points.loss[chosen]
        axes.scatter(tokens, loss, s=12, color=colour, marker=marker, alpha=0.5, linewidths=0, label=label)
    longest = int(points.tokens.max(initial=8))
    axes.set_xscale("log", base=2)
    axes.set(xlim=(0.85 * points.tokens.min(initial=longest // 4), 1.15 * longest))
    axes.set(ylim=(0, 1.05 * points.loss.max(initial=1)), xlabel="target tokens", ylabel="nats per token")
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
