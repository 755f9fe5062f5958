"""`corpusscore.load`, and the run that it and `corpusscore.score` return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from corpusscore.arguments import (
    PathLike,
    as_path,
    check_between,
    check_keywords,
    checking_keywords,
    several,
    whole_number,
)
from corpusscore.commands.compare import compare
from corpusscore.commands.export import export
from corpusscore.commands.learn import learn
from corpusscore.commands.options import CompareOptions, ExportOptions, LearnOptions
from corpusscore.errors import UsageError
from corpusscore.export.criteria import Criteria
from corpusscore.export.selection import batches_beside, is_kept, select
from corpusscore.findings import Finding
from corpusscore.io.records.findings import has_plain_wording
from corpusscore.io.writing import kept_chunks
from corpusscore.options import taking
from corpusscore.progress import say
from corpusscore.review.review import Review
from corpusscore.stopping import tidying_before_stop
from corpusscore.store import decisions
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import Tally
from corpusscore.views.changes import ChangesSummary
from corpusscore.views.document import Section
from corpusscore.views.explanation import explain_pair
from corpusscore.views.export import ExportSummary
from corpusscore.views.learning import LearnSummary
from corpusscore.views.live import LiveReview
from corpusscore.views.notebook import as_frame, pair_frame
from corpusscore.views.pairs import PairViewer, worst_first
from corpusscore.views.printer import Document
from corpusscore.views.summary import FEWEST_SAMPLED, estimate_sentences, summarise
from corpusscore.views.words import scored_words, words_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from corpusscore.views.widget import ReviewWidget


@checking_keywords
def load(path: PathLike) -> "Run":
    """Open a folder that `score` wrote. The table stays on disk until it is asked for.

    Raises:
        CorpusScoreError: If the folder holds no finished run.
    """
    return Run(RunFolder(as_path(path)))


class Run:
    """A scored corpus. Printed, or as a notebook cell's result, it shows its summary."""

    def __init__(self, folder: RunFolder, original: Sequence[Any] | None = None) -> None:
        self._opened = folder
        self._table: pd.DataFrame | None = None
        self._reviews: dict[tuple[str, ...], Review] = {}
        self._widgets: dict[tuple[str, ...], ReviewWidget] = {}
        self._viewers: dict[str, PairViewer] = {}
        self._original: Any = original[0] if original is not None and len(original) == 1 else None
        if isinstance(self._original, pd.DataFrame):
            # Sorting the caller's frame in place must not part its rows from their scores.
            self._original = self._original.copy(deep=False)

    @property
    def path(self) -> Path:
        """The run folder."""
        return self._folder.path

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Statements about the corpus, a stretch of it, or the model, each with `kind` and `message`."""
        return self._folder.manifest.findings

    @property
    def corpora(self) -> pd.DataFrame:
        """A row for each corpus of an input that has several, as `run.json` lists them.

        `shared` counts its pairs that another corpus has too. `shared_with` names the corpora with most.
        """
        rows = map(asdict, self._folder.manifest.corpora)
        return pd.DataFrame(rows, columns=[each.name for each in fields(Tally)]).set_index("name")

    @property
    def table(self) -> pd.DataFrame:
        """One row for each pair, in input order. This reads the whole table into memory."""
        folder = self._folder
        if self._table is None:
            folder.verify_table()
            self._table = as_frame(pa.Table.from_batches(folder.batches(), folder.schema))
        return self._table

    @checking_keywords
    def worst(self, n: int = 20, *, reason: str | None = None, shade: str = "words") -> pd.DataFrame:
        """The `n` worst pairs, or the worst that carry `reason`, worst first.

        In a notebook the words that the other side has nothing for are shaded. With `shade="loss"` each token
        is shaded by its loss, which is high for rare words in good pairs too.
        """
        return pair_frame(
            self._viewer(shade), self._folder.worst_lines(whole_number("n", n, minimum=0), reason).tolist()
        )

    @checking_keywords
    def near(self, threshold: float | None = None, n: int = 10, *, shade: str = "words") -> pd.DataFrame:
        """The `n` pairs just over a cut on the score and the `n` just under it, worst first.

        Without `threshold` the cut is the default one. To export at another, pass it as `max_score`.
        """
        check_between("threshold", threshold, 0, 1)
        folder, n = self._folder, whole_number("n", n, minimum=0)
        # Rank follows score, so the count is also the rank of the last pair that the cut drops.
        last = (
            folder.manifest.flagged if threshold is None else int((folder.column("score") > threshold).sum())
        )
        lines = folder.numbering.lines(worst_first(folder)[max(last - n, 0) : last + n]).tolist()
        cut = "the default cut" if threshold is None else f"a score of {threshold:g}"
        return pair_frame(self._viewer(shade), lines, cut, over=lines[: min(n, last)])

    @checking_keywords
    def explain(self, line: int, *, shade: str = "words") -> Document:
        """Why pair number `line` scored as it did, with its neighbours and any diagnosis."""
        return explain_pair(self._viewer(shade), whole_number("line", line, minimum=0))

    @checking_keywords
    def words(self, lines: int | Iterable[int] | pd.DataFrame) -> pd.DataFrame:
        """A row for each word of both sides of these pairs: one pair number, several, or rows of the table.

        The columns are `line`, `side`, `start`, `end`, `text` and `unmatched`, which is from 0 to 1 how
        likely it is that the other side has nothing for the word. `start` and `end` are character offsets
        into the table's text. A punctuation mark counts as a word. A pair without a loss has no rows.
        """
        rows = self._folder.with_tokens(self._folder.rows(_line_numbers(lines)))
        words = scored_words(rows, self._viewer("words").explainer)
        if (
            words[0].known.sum() < len(rows) - rows["loss"].null_count
            and not self._folder.fitted_folder.is_dir()
        ):
            raise UsageError(f"these words need the run's model, and {self._folder.fitted_folder} is gone.")
        return words_table(rows, words).to_pandas()

    def plot(self) -> "Figure":
        """A matplotlib figure of the scores with the cut, loss against length, and score along the file."""
        from corpusscore.views.plots import plot_run

        return plot_run(self._folder)

    @checking_keywords
    def mark(self, lines: int | Iterable[int] | pd.DataFrame, *, keep: bool | None) -> None:
        """Decide for yourself: every export keeps these pairs, or drops them. `keep=None` undoes that.

        `lines` is one pair number, several, or rows of the table. A decision follows the pair's text, so it
        covers every copy of the pair, and holds after the corpus is reordered and scored again. It is saved
        at once, in the run's `decisions.tsv`.
        """
        if keep is not None and not isinstance(keep, bool | np.bool_):
            raise UsageError(f"keep must be True, False or None, not {keep!r}.")
        decisions.mark(self._folder, _line_numbers(lines), keep)

    @checking_keywords
    def to_review(self, n: int = 10, *, shade: str = "words") -> pd.DataFrame:
        """The `n` undecided pairs that are most worth your verdict, in the order in which to judge them.

        Every second pair lies at the cut that your marks suggest. The others are random, for `estimate`.
        `mark` each of them, whether you agree with its flag or not.
        """
        n, review = whole_number("n", n, minimum=0), self._review()
        return pair_frame(self._viewer(shade), review.to_judge(review.marks(), n).tolist())

    @checking_keywords
    def review(self, *, use: str | Sequence[str] | None = None) -> "ReviewWidget":
        """A live view of the whole run, for a notebook: judge pairs by keyboard, and see the cut follow.

        Each decision is saved at once. The table changes only when you apply what was learnt, as `learn`
        does.

        Args:
            use: Columns of the input to weigh too, as for `learn`. By default those of the last `learn`.

        Raises:
            CorpusScoreError: If anywidget, of the extra `review`, is not installed.
        """
        try:
            from corpusscore.views.widget import ReviewWidget
        except ModuleNotFoundError as error:
            raise UsageError(
                f"the live view needs {error.name}. Install corpusscore with its extra `review`, or run "
                "`pip install anywidget`, and then reload the notebook's page."
            ) from None
        review = self._review(None if use is None else several(use))
        folder, columns = review.folder, review.inputs.use
        # A widget lives as long as the kernel, so a cell that is run again must not make another.
        if columns not in self._widgets:
            requests = {False: LearnOptions(use=columns), True: LearnOptions(undo=True)}
            self._widgets[columns] = ReviewWidget(
                LiveReview(review, lambda undo: learn(folder, requests[undo]))
            )
        return self._widgets[columns]

    @taking(LearnOptions)
    @tidying_before_stop()
    def learn(self, **keywords: Any) -> LearnSummary:
        """Fit the ranking to your marks. The table, the views and the exports follow it from then on.

        No model runs. Each call starts from the first ranking, and takes all the marks.

        Raises:
            CorpusScoreError: If no pair is marked, or a column is missing or holds text.
        """
        try:
            return learn(self._folder, LearnOptions.from_keywords(keywords))
        finally:
            self._table = None

    def estimate(self, **selection: Any) -> pd.DataFrame:
        """The share of bad pairs in the `corpus`, in the `export` and among the `dropped`, by your marks.

        It takes those of `export`'s options that choose pairs. The columns are `pairs`, `share`, the 90%
        interval from `low` to `high`, and `marks`: how many of the marks it rests on. It extrapolates only
        from the pairs that `to_review` or `review` drew at random. A part without pairs has NaN.
        """
        folder, review, criteria = self._folder, self._review(), _criteria(selection)
        marks = review.marks(decisions.read_decisions(folder, criteria.decisions))
        learnt, kept = folder.manifest.learnt, is_kept(select(folder, criteria))
        taught = (learnt.marks, learnt.lean) if learnt else (0, 0.0)
        found = review.estimate(marks, folder.column("flagged"), kept, *taught)
        if found.corpus.marks < FEWEST_SAMPLED:
            say(f"Warning: {estimate_sentences(found)[0]} This is a guess from the scores.")
        shares = dict.fromkeys(["share", "low", "high"], float)
        return pd.DataFrame.from_dict(asdict(found), orient="index").astype(shares)

    def kept(self, **selection: Any) -> Any:
        """The pairs that `export` keeps. It takes those of `export`'s options that choose pairs.

        If a DataFrame or a Dataset was scored, these are its own rows, with their index and dtypes.
        Otherwise they are rows of the table.
        """
        return self._rows(is_kept(select(self._folder, _criteria(selection))))

    def dropped(self, **selection: Any) -> Any:
        """The pairs that `kept` leaves out, in the same form."""
        return self._rows(~is_kept(select(self._folder, _criteria(selection))))

    @taking(ExportOptions)
    @tidying_before_stop()
    def export(self, *outputs: PathLike | Sequence[PathLike], **keywords: Any) -> ExportSummary:
        """Write the pairs that stay, in input order. By default the flagged pairs go.

        Your own lines and decisions come first, then `keep`, then `drop`, then the cut. A pair without a
        loss goes unless you keep it. Given several cuts, a pair must pass them all. `keep_lines` and
        `drop_lines` also take the numbers themselves.

        Raises:
            CorpusScoreError: If the input has changed since the run, or an option makes no sense.
        """
        files = [path for each in outputs for path in several(each)]
        return ExportSummary(
            export(self._folder, ExportOptions.from_keywords({"outputs": files, **keywords}))
        )

    @taking(CompareOptions)
    def compare(self, other: "Run | PathLike | None" = None, **keywords: Any) -> ChangesSummary:
        """What changes from this run's export to that of `other`, or of this run under other options.

        As in `run.compare(after={"max_score": 0.3})`. Pairs are matched by their text.
        """
        second = self if other is None else other if isinstance(other, Run) else load(other)
        return compare(self._folder, second._folder, CompareOptions.from_keywords(keywords))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reviews": {}, "_widgets": {}}

    def __len__(self) -> int:
        return self._folder.manifest.pairs

    def __repr__(self) -> str:
        return repr(summarise(self._folder.manifest))

    def _repr_html_(self) -> str:
        hint = Section(footnote="Next: .worst(20), .near(), .explain(line), .plot(), .review(), .export(...)")
        return summarise(self._folder.manifest, hint)._repr_html_()

    @property
    def _folder(self) -> RunFolder:
        """The run as it is now. Another process may have learnt since the last call."""
        manifest = self._opened.manifest
        self._opened.follow_learning()
        if self._opened.manifest is not manifest:
            self._table = None
        return self._opened

    def _review(self, use: tuple[str, ...] | None = None) -> Review:
        learnt = self._folder.manifest.learnt
        use = tuple(learnt.use if learnt else ()) if use is None else use
        if use not in self._reviews:
            self._reviews = {use: Review(self._opened, use)}
        return self._reviews[use]

    def _viewer(self, shade: str) -> PairViewer:
        folder = self._folder
        if shade not in self._viewers:
            self._viewers[shade] = PairViewer(folder, shade)
        return self._viewers[shade]

    def _rows(self, chosen: np.ndarray) -> Any:
        if isinstance(self._original, pd.DataFrame):
            return self._original.take(np.flatnonzero(chosen))
        if type(self._original).__module__.startswith("datasets.") and hasattr(self._original, "select"):
            return self._original.select(np.flatnonzero(chosen))
        schema = self._folder.schema
        batches = [batch.filter(own) for batch, own in batches_beside(self._folder, schema.names, chosen)]
        rows = as_frame(pa.Table.from_batches(batches, schema)).set_axis(np.flatnonzero(chosen))
        if has_plain_wording(self.findings):  # the table has the sentences without it
            chunks = list(kept_chunks(self._folder.corpus().as_written(), chosen))
            rows["source"] = [text for chunk in chunks for text in chunk.sources]
            rows["target"] = [text for chunk in chunks for text in chunk.targets]
        return rows


def _criteria(selection: Mapping[str, Any]) -> Criteria:
    check_keywords(selection, Criteria.names())
    return Criteria.from_keywords(selection)


def _line_numbers(lines: int | Iterable[int] | pd.DataFrame) -> list[int]:
    """The pair numbers in one number, several, or rows of the table."""
    if isinstance(lines, pd.DataFrame):
        if "line" not in lines:
            raise UsageError("the frame has no `line` column. Pass rows of `run.table`, or pair numbers.")
        lines = lines["line"]
    return [
        whole_number("a line", line, minimum=0)
        for line in (lines if isinstance(lines, Iterable) else [lines])
    ]
