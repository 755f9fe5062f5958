"""`filter`: score pairs as they stream past, each regardless of what came with it."""

import sys
from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from corpusscore.commands.options import FilterOptions
from corpusscore.errors import UsageError
from corpusscore.export.criteria import Criteria
from corpusscore.export.selection import choose, is_kept
from corpusscore.guards.profile import Profile
from corpusscore.guards.survey import Guards
from corpusscore.guards.unscorable import MAX_WORDS
from corpusscore.hardware import Hardware
from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import stream_pairs
from corpusscore.io.language_pairs import group_directions
from corpusscore.io.languages import LanguagePair
from corpusscore.io.options import InputOptions
from corpusscore.progress import progress, say
from corpusscore.rank.scorer import is_trained_model, load_scorer
from corpusscore.rank.stored import models_within
from corpusscore.run_files import SOURCE_LANG, TARGET_LANG
from corpusscore.settings import Settings


def run(options: FilterOptions) -> int:
    scorer = PairScorer(options.model, options.hardware.resolve(), options.settings.max_length)
    filter_stream(scorer, sys.stdin.buffer, sys.stdout.buffer, options.reading, options.max_score)
    return 0


class PairScorer:
    """A trained model that scores chunks of pairs outside any run."""

    def __init__(self, model: Path, hardware: Hardware, max_length: int | None = None) -> None:
        if models := models_within(model):
            raise UsageError(
                f"{model} holds a model for each of many language pairs. Name one, such as {models[0]}."
            )
        if not is_trained_model(model):
            raise UsageError(
                f"{model} is not a folder from `corpusscore train`. Filtering needs one, for the norms "
                "that each pair is compared with. To make it: corpusscore train CORPUS -o MODEL"
            )
        self._scorer = load_scorer(model, Settings(model=str(model)), hardware)
        self._guards = Guards(profile=Profile.load(model), max_words=max_length or MAX_WORDS)
        if self._scorer.fitted.is_too_small:
            say(f"{model} was trained on too few pairs to judge by, so only the guards flag a pair.")

    def facing(self, chunk: Chunk) -> Chunk:
        """The chunk, with source and target swapped in each pair labelled as the reverse direction."""
        fitted = self._scorer.fitted.metadata
        if SOURCE_LANG not in chunk.labels or not (fitted.source_lang and fitted.target_lang):
            return chunk
        own = group_directions([(fitted.source_lang, fitted.target_lang)])[0]
        sources, targets = list(chunk.sources), list(chunk.targets)
        for row, tags in enumerate(zip(chunk.labels[SOURCE_LANG], chunk.labels[TARGET_LANG], strict=True)):
            if own.facing(*tags) is not own:
                sources[row], targets[row] = targets[row], sources[row]
        return replace(chunk, sources=sources, targets=targets)

    def score(self, chunk: Chunk, languages: LanguagePair = (None, None)) -> pa.Table:
        """The chunk's scores, flags and reasons, as in a run's table. A missing language is the model's."""
        fitted = self._scorer.fitted.metadata
        declared = languages[0] or fitted.source_lang, languages[1] or fitted.target_lang
        guards = replace(self._guards, languages=declared)
        return self._scorer.score_records(chunk, guards.on_pairs(chunk).faults, guards)


def filter_stream(
    scorer: PairScorer,
    lines_in: IO[bytes],
    lines_out: IO[bytes],
    options: InputOptions,
    max_score: float | None,
) -> None:
    """Pass on, byte for byte, the lines that `export` would keep by default or with this `--max-score`."""
    criteria = Criteria(max_score=max_score)
    pairs = 0
    dropped: Counter[str] = Counter()
    with progress("Filtering") as advance:
        for chunk, lines in stream_pairs(lines_in, options, preamble=lines_out):
            rows = scorer.score(scorer.facing(chunk), (options.source_lang, options.target_lang))
            chosen = is_kept(choose(rows, criteria, len(rows)))
            kept = chosen & np.array(list(map(bool, lines)), bool)
            lines_out.writelines(compress(lines, kept))
            lines_out.flush()
            for row in rows.filter(~chosen).to_pylist():
                dropped[row["reasons"][0] if row["flagged"] else "over --max-score"] += 1
            dropped += Counter(line_separators=int((chosen & ~kept).sum()))
            pairs += len(chunk)
            advance(len(chunk))
    passed = f"Passed {pairs - dropped.total():,} of {pairs:,} pairs."
    causes = ", ".join(f"{count:,} {cause}" for cause, count in dropped.most_common())
    say(f"{passed} Dropped {causes}." if causes else passed)
