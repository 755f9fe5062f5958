"""Turn an outline into exact links, with the help of words."""

from collections.abc import Iterable, Iterator, Sequence

from corpusscore.alignment.evidence import fit_scales
from corpusscore.alignment.matching import match_window
from corpusscore.alignment.outline import Outline
from corpusscore.alignment.sides import Block, Span
from corpusscore.alignment.stretches import Stretch, settle
from corpusscore.alignment.windows import Window, plan_windows
from corpusscore.parallel import ordered_map
from corpusscore.progress import progress

# Windows of this many lines in all are read along with the sample, which saves a pass over the corpus.
MOST_LINES_HELD = 100_000


def align(rough: Outline, wanted: Iterable[Span], certainty: float, workers: int) -> list[Stretch]:
    """The settled stretches among the `wanted` source lines, of links more probable than `certainty`."""
    sides, windows = rough.sides, plan_windows(rough.sides, rough.guide, wanted)
    found: list[Stretch] = []
    if windows:
        sample_texts, texts = _read(rough, windows)
        scales = fit_scales(sides, rough.surface, rough.sample.distinct(sample_texts))

        def match(job: tuple[Window, Block]) -> list[Stretch]:
            return match_window(sides, scales, *job, certainty)

        with progress("Aligning", sum(w.core[1] - w.core[0] for w in windows), "lines") as advance:
            jobs = zip(windows, texts, strict=True)
            for window, stretches in zip(windows, ordered_map(match, jobs, workers), strict=True):
                found += stretches
                advance(window.core[1] - window.core[0])
    return settle(found, len(sides.sources), len(sides.targets))


def _read(rough: Outline, windows: Sequence[Window]) -> tuple[Iterator[Block], Iterator[Block]]:
    """The text of the sample's blocks, and that of the windows."""
    sample_spans, window_spans = rough.sample.spans, [window.spans for window in windows]
    if sum(stop - start for (start, stop), _ in window_spans) > MOST_LINES_HELD:
        return rough.sides.excerpts(sample_spans), rough.sides.excerpts(window_spans)
    spans = sorted({*sample_spans, *window_spans})
    texts = dict(zip(spans, rough.sides.excerpts(spans), strict=True))
    return (texts[span] for span in sample_spans), (texts[span] for span in window_spans)
