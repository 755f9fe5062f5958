"""Run folders with chosen scores, for tests that should not depend on what a model thinks."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusscore import run_files
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.settings import Settings
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import Manifest, write_manifest
from corpusscore.text.words import split_words

THRESHOLD = 0.5
# Small, so that every test crosses the edges of row groups.
GROUP_ROWS = 7
HOSTILE = [
    "<script>window.pwned = 1</script>",
    '</script><img src=x onerror="window.pwned = 1"><!--',
    "=1+1",
    "\x1b[31mred\x1b]0;title\x07",
    "[bold]loud[/bold] :smile:",
    '"an open quote',
    "{{ 7 * 7 }} $x$ \u202egnp.exe",
]


@dataclass(frozen=True)
class Pair:
    source: str
    target: str
    score: float = 0.01
    reasons: tuple = ()
    loss: float | None = 2.0
    meta: dict = field(default_factory=dict)
    signals: dict = field(default_factory=dict)

    @property
    def status(self):
        return "scored" if self.loss is not None else self.reasons[0]


def varied_pairs(count, seed=0):
    """Pairs with scores all over the range, some of them copies, and some without a loss."""
    random = np.random.default_rng(seed)
    pairs = []
    for line in range(1, count + 1):
        score = float(random.random() ** 3)
        source, target = (f"{word} {line}" + " x" * random.integers(12) for word in ("source", "Ziel"))
        reasons = (str(random.choice(["misaligned", "length", "numbers"])),) * (score >= THRESHOLD)
        if line % 23 == 0:
            pairs.append(Pair(source, "", 1.0, ("empty",), None))
        elif line % 17 == 0 and pairs[-1].loss is not None:
            first = pairs[-1]
            pairs.append(
                Pair(first.source, first.target, first.score, (*first.reasons, "duplicate"), first.loss)
            )
        else:
            pairs.append(Pair(source, target, score, reasons, float(1 + 5 * random.random())))
    return pairs


def learnable_pairs(count, seed=0):
    """Pairs whose scores are too lenient, and whose `overlap` and column `qe` know more than those.

    The column `bad` has the truth.
    """
    random, pairs = np.random.default_rng(seed), []
    for line in range(1, count + 1):
        bad = random.random() < 0.3
        score = 1 / (1 + np.exp(random.normal(1.0 if bad else 3.0, 1.2)))
        signals = {"overlap": random.normal(bad, 0.8), "length": random.normal()}
        meta = {"bad": str(int(bad)), "qe": f"{random.normal(0.4 if bad else 0.8, 0.1):.3f}"}
        reasons = ("misaligned",) * bool(score >= THRESHOLD)
        pairs.append(Pair(f"source {line}", f"Ziel {line}", score, reasons, meta=meta, signals=signals))
    return pairs


def review_by_truth(run, marks):
    """Judge so many of the offered pairs of `learnable_pairs`, ten at a time."""
    for _ in range(marks // 10):
        offered = run.to_review(10)
        for bad, rows in offered.groupby("meta_bad"):
            run.mark(rows, keep=bad == "0")


def make_run(base, pairs, group_rows=GROUP_ROWS, inputs=(), signature=(), **manifest):
    """Write `pairs` to base/train.en and base/train.de, unless `inputs` has them, and a run to base/run."""
    run = base / "run"
    run.mkdir(parents=True)
    paths = inputs or [base / "train.en", base / "train.de"]
    for path, side in () if inputs else zip(paths, ("source", "target"), strict=True):
        path.write_bytes("".join(getattr(pair, side) + "\n" for pair in pairs).encode())
    corpus = open_corpus(paths, InputOptions(), run / run_files.SPOOL)
    pq.write_table(_table(pairs), run / run_files.TABLE, row_group_size=group_rows)
    pq.write_table(_tokens(pairs), run / run_files.TOKENS, row_group_size=group_rows)
    flagged = [pair for pair in pairs if pair.score >= THRESHOLD]
    usual = {"input": corpus.describe(), "trusted": None, "against": [], "precision": "fp32"}
    signature = dict(signature)
    settings = Settings("fast").to_json() | signature.get("settings", {})
    values = {
        "name": corpus.name,
        "pairs": len(pairs),
        "flagged": len(flagged),
        "counts": Counter(reason for pair in pairs for reason in pair.reasons),
        "first_reasons": Counter(pair.reasons[0] for pair in flagged),
        "statuses": Counter(pair.status for pair in pairs),
        "threshold": THRESHOLD,
        "signature": {**usual, **signature, "settings": settings},
        "fitted": run_files.MODEL,
    }
    write_manifest(Manifest(**{**values, **manifest}), run / run_files.MANIFEST)
    return RunFolder(run)


def _table(pairs):
    scores = np.array([pair.score for pair in pairs])
    meta_names = dict.fromkeys(name for pair in pairs for name in pair.meta)
    return pa.table(
        {
            "line": np.arange(1, len(pairs) + 1),
            "source": [pair.source for pair in pairs],
            "target": [pair.target for pair in pairs],
            "status": [pair.status for pair in pairs],
            "loss": pa.array([pair.loss for pair in pairs], pa.float32()),
            "target_tokens": [len(pair.target.split()) + 1 for pair in pairs],
            "score": scores,
            "rank": np.argsort(np.argsort(-scores, kind="stable")) + 1,
            "flagged": scores >= THRESHOLD,
            "reasons": pa.array([pair.reasons for pair in pairs], pa.list_(pa.string())),
            **{
                name: pa.array([pair.signals[name] for pair in pairs], pa.float32())
                for name in pairs[0].signals
            },
            **{f"meta_{name}": [pair.meta.get(name) for pair in pairs] for name in meta_names},
        }
    )


def _tokens(pairs):
    """A token is a word. A flagged pair's tokens have a high loss, and its last word is unmatched."""
    columns = {"line": np.arange(1, len(pairs) + 1)}
    for side in ("source", "target"):
        texts = [None if pair.loss is None else getattr(pair, side) for pair in pairs]
        ends = [text and [*(word.end() for word in re.finditer(r"\S+", text)), len(text)] for text in texts]
        losses = [
            each and [9.0 if pair.score >= THRESHOLD else 0.5] * len(each)
            for each, pair in zip(ends, pairs, strict=True)
        ]
        columns[f"{side}_ends"] = pa.array(ends, pa.list_(pa.int32()))
        columns[f"{side}_losses"] = pa.array(losses, pa.list_(pa.float32()))
        words = np.diff(split_words([text or "" for text in texts]).starts).tolist()
        scores = [
            [0.0] * (count - 1) + [pair.score][:count] for count, pair in zip(words, pairs, strict=True)
        ]
        columns[f"{side}_words"] = pa.array(scores, pa.list_(pa.float32()))
    return pa.table(columns)
