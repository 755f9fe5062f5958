"""What differs between two exports: of two runs, or of one run under two sets of options.

Pairs are matched by their text, so lines may have moved. Only a few numbers a pair are held.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from corpusscore.export.counts import KEPT, verdicts_of
from corpusscore.export.criteria import Criteria
from corpusscore.export.selection import batches_beside, select
from corpusscore.progress import progress
from corpusscore.run_files import CORPUS, SIDES
from corpusscore.store.decisions import content_hashes
from corpusscore.store.folder import RunFolder


@dataclass(frozen=True)
class Export:
    """A run, and the options that choose among its pairs."""

    folder: RunFolder
    criteria: Criteria

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """A row for each pair, in input order: the hash of its text, its corpus, verdict and score."""
        folder, choices = self.folder, select(self.folder, self.criteria)
        texts, corpora, verdicts = [], [], []
        columns = [*SIDES, "reasons", "flagged", *folder.label_columns]
        with progress(f"Reading {folder.path}", len(choices)) as advance:
            for batch, own in batches_beside(folder, columns, choices):
                texts.append(content_hashes(batch))
                corpora.append(pd.Categorical(folder.group_names(batch, CORPUS)))
                verdicts.append(pd.Categorical(verdicts_of(batch, own, self.criteria)))
                advance(len(batch))
        labels = {CORPUS: union_categoricals(corpora), "verdict": union_categoricals(verdicts)}
        if not folder.label_columns:
            labels[CORPUS] = labels[CORPUS].rename_categories([folder.corpus_name])
        return pd.DataFrame({"text": np.concatenate(texts), **labels, "score": folder.column("score")})

    @cached_property
    def kept(self) -> np.ndarray:
        return (self.verdicts["verdict"] == KEPT).to_numpy()


class Changes:
    """Two exports, and the pairs that both have: row `old[i]` of `before` is row `new[i]` of `after`."""

    def __init__(self, before: Export, after: Export) -> None:
        self.before, self.after = before, after
        self.old, self.new = _matched(before.verdicts, after.verdicts)
        self.crosses = before.kept[self.old] != after.kept[self.new]

    def count_moved(self) -> int:
        """The pairs in both whose `line` differs."""
        before, after = self.before.folder.numbering, self.after.folder.numbering
        return int((before.lines(self.old) != after.lines(self.new)).sum())

    def by_corpus(self) -> pd.DataFrame:
        """For each corpus: its pairs that are added, removed or cross the cut, and those kept in all."""
        before, after, now_kept = self.before, self.after, self.after.kept[self.new]
        old, new = before.verdicts[CORPUS], after.verdicts[CORPUS]
        if not (before.folder.label_columns or after.folder.label_columns):
            old = old.cat.rename_categories(new.cat.categories)  # one corpus, whatever its files are called
        return _counted(
            kept_before=old[before.kept],
            kept_after=new[after.kept],
            added=new.drop(self.new),
            removed=old.drop(self.old),
            now_kept=new.iloc[self.new[self.crosses & now_kept]],
            now_dropped=new.iloc[self.new[self.crosses & ~now_kept]],
        )

    def by_reason(self) -> pd.DataFrame:
        """For each reason: the pairs dropped for it in all, and those that cross the cut by it."""
        old, new = self.before.verdicts["verdict"], self.after.verdicts["verdict"]
        counts = _counted(
            dropped_before=old,
            dropped_after=new,
            now_kept=old.iloc[self.old[self.crosses]],
            now_dropped=new.iloc[self.new[self.crosses]],
        )
        return counts.drop(KEPT, errors="ignore")

    def crossed(self) -> pd.DataFrame:
        """The pairs that only one export keeps, without their text. `line` is of `after`."""
        old, new = self.old[self.crosses], self.new[self.crosses]
        before, after = self.before.verdicts.iloc[old], self.after.verdicts.iloc[new]
        return pd.DataFrame(
            {
                "line": self.after.folder.numbering.lines(new),
                "line_before": self.before.folder.numbering.lines(old),
                "before": before["verdict"].array,
                "after": after["verdict"].array,
                "score_before": before["score"].array,
                "score": after["score"].array,
            }
        )

    def with_text(self, crossed: pd.DataFrame) -> pd.DataFrame:
        """Some rows of `crossed`, with their text and their input's columns."""
        folder = self.after.folder
        rows = folder.rows(crossed["line"].to_numpy(), [*SIDES, *folder.shown_columns])
        return crossed.reset_index(drop=True).join(rows.to_pandas())


def _matched(before: pd.DataFrame, after: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each that hold the same pair, in the order of `after`.

    The nth copy of a text goes with its nth copy: first within a corpus, and what is left across corpora.
    """
    names = before[CORPUS].cat.categories.union(after[CORPUS].cat.categories)
    left = [
        pd.DataFrame({"text": rows["text"], CORPUS: rows[CORPUS].cat.set_categories(names).cat.codes})
        for rows in (before, after)
    ]
    found = []
    for keys in (["text", CORPUS], ["text"]):
        old, new = (rows[keys].assign(copy=rows.groupby(keys).cumcount(), row=rows.index) for rows in left)
        found.append(old.merge(new, on=[*keys, "copy"])[["row_x", "row_y"]].to_numpy().T)
        left = [rows.drop(matched) for rows, matched in zip(left, found[-1], strict=True)]
    rows = np.concatenate(found, axis=1)
    return tuple(rows[:, np.argsort(rows[1])])


def _counted(**columns: pd.Series) -> pd.DataFrame:
    """How often each name occurs in each column, the commonest names first."""
    counts = pd.DataFrame({name: values.value_counts().to_dict() for name, values in columns.items()})
    counts = counts.fillna(0).astype(int)
    return counts.loc[counts.sum(axis=1).sort_values(ascending=False, kind="stable").index]
