"""The corpus behind a training: the text of its lines, and the lines that hold a sample's text.

A sample reaches the model inside a prompt, perhaps cut short, and without what its tokenizer cannot spell.
So the start of each side finds candidates, and a candidate stands only if it explains the whole sample: what
is left around its sides must be wording that other samples have too.
"""

import os
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusscore import run_files
from corpusscore.arguments import as_path
from corpusscore.io.corpus import open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.store.folder import RunFolder

# A side is known by its start, which is as long as the first of these that it has characters for.
START_LENGTHS = (32, 12, 5, 1)
# A shorter side is inside too many samples, and is used only if the other is no longer.
TELLING_LENGTH = 12
# A start that more lines share is boilerplate, and they are found by their other side.
MAX_LINES_OF_A_START = 1000
# What surrounds the sides of this many different pairs is a template.
MIN_PAIRS_OF_A_TEMPLATE = 2
CHUNK_PAIRS = 10_000

Pair = tuple[str, str]
# A sample's texts, each under the name of its column.
Fields = Mapping[str, str]
# The fields into which a pair is written. In each, the SLOTS stand for its sides: no squeezed text has them.
Template = tuple[tuple[str, str], ...]
SLOTS = " \t"


class CorpusText:
    """A corpus or a run, which is read again whenever text is needed."""

    def __init__(self, given: Any) -> None:
        """`given` is a run, its folder, or what `score` takes, with two sides as a tuple."""
        if hasattr(type(given), "worst"):  # a Run, whose class lies above this package
            given = given.path
        is_path = isinstance(given, str | os.PathLike)
        self._run = self._corpus = None
        if is_path and (as_path(given) / run_files.TABLE).is_file():
            self._run = RunFolder(as_path(given))
        else:
            self._spool = tempfile.TemporaryDirectory(prefix="corpusscore-")
            inputs = given if isinstance(given, tuple | list) else [given]
            self._corpus = open_corpus(inputs, InputOptions(), Path(self._spool.name))

    def pairs(self, lines: Collection[int]) -> dict[int, Pair]:
        """The text of those of these lines that the corpus has."""
        wanted = np.array(sorted(lines), np.int64)
        found: dict[int, Pair] = {}
        for own, sources, targets in self._chunks() if len(wanted) else ():
            found |= {
                own[at]: (sources[at], targets[at]) for at in np.flatnonzero(np.isin(own, wanted)).tolist()
            }
            if own[-1] >= wanted[-1]:
                break
        return found

    def lines_beginning_in(self, text: str) -> list[int]:
        """The lines with a side whose start is somewhere in a squeezed text."""
        hashes, lines = self._starts
        pieces = {text[at : at + length] for length in START_LENGTHS for at in range(len(text) - length + 1)}
        sought = np.sort(np.fromiter(map(hash, pieces), np.int64, len(pieces)))
        firsts, stops = hashes.searchsorted(sought), hashes.searchsorted(sought, "right")
        useful = (firsts < stops) & (stops - firsts <= MAX_LINES_OF_A_START)
        spans = zip(firsts[useful], stops[useful], strict=True)
        return sorted({line for first, stop in spans for line in lines[first:stop].tolist()})

    @cached_property
    def _starts(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The hashes of the sides' starts, in order, and the line of each."""
        parts = [np.empty((0, 2), np.int64)]
        for own, sources, targets in self._chunks():
            pairs = zip(own, zip(sources, targets, strict=True), strict=True)
            entries = [(hash(start), line) for line, pair in pairs for start in _starts_of(pair)]
            parts.append(np.array(entries, np.int64).reshape(-1, 2))
        hashes, lines = np.concatenate(parts).T
        order = hashes.argsort()
        return hashes[order], lines[order]

    def _chunks(self) -> Iterator[tuple[Sequence[int], Sequence[str], Sequence[str]]]:
        """Consecutive pairs, as their lines, their sources and their targets."""
        if self._corpus is not None:
            for chunk in self._corpus.chunks(CHUNK_PAIRS):
                yield range(chunk.first_line, chunk.first_line + len(chunk)), chunk.sources, chunk.targets
        elif self._run is not None:
            for batch in self._run.batches(["line", "source", "target"]):
                yield batch["line"].to_pylist(), batch["source"].to_pylist(), batch["target"].to_pylist()


def _squeezed(text: str) -> str:
    """A text without what tokenizers change: spaces, compatibility forms, and a character that was cut."""
    return "".join(unicodedata.normalize("NFKC", text).split()).replace("\ufffd", "")


def _starts_of(pair: Pair) -> list[str]:
    """The starts of a pair's sides. One that a tokenizer may fail to spell is joined by the side's end."""
    sides = [_squeezed(side) for side in pair]
    telling = [side for side in sides if len(side) >= TELLING_LENGTH] or [max(sides, key=len)]
    marks: list[str] = []
    for side in filter(None, telling):
        length = next(each for each in START_LENGTHS if each <= len(side))
        marks += {side[:length], side[:length] if side[:length].isascii() else side[-length:]}
    return marks


def _template_of(sample: Fields, pair: Pair) -> Template | None:
    """What a sample has around the sides of a pair, if it holds both."""
    text = "\n".join(sample.values())
    # The longer side goes first, since it may hold the other.
    for side, slot in sorted(zip(pair, SLOTS, strict=True), key=lambda each: -len(each[0])):
        if not side or side not in text:
            return None
        text = text.replace(side, slot, 1)
    fields = zip(sample, text.split("\n"), strict=True)
    return tuple((name, form) for name, form in fields if form != sample[name])


def _gives(template: Template, pair: Pair, sample: Fields, fits: Callable[[str, str], bool]) -> bool:
    sides = str.maketrans(dict(zip(SLOTS, pair, strict=True)))
    return all(name in sample and fits(form.translate(sides), sample[name]) for name, form in template)


class LineFinder:
    """Finds samples in a corpus, and learns their templates as it goes."""

    def __init__(self, corpus: CorpusText, as_tokenised: Callable[[str], str]) -> None:
        """`as_tokenised` gives what is left of a text that has been encoded and decoded."""
        self._corpus, self._as_tokenised = corpus, as_tokenised
        self._templates: Counter[Template] = Counter()

    def find(self, samples: Sequence[Fields]) -> list[list[int]]:
        """For each sample, the lines that have its pair: none, one, or several copies."""
        samples = [{name: _squeezed(text) for name, text in sample.items()} for sample in samples]
        candidates = [self._corpus.lines_beginning_in("\n".join(each.values())) for each in samples]
        texts = self._corpus.pairs({line for lines in candidates for line in lines})
        pairs = {line: (_squeezed(source), _squeezed(target)) for line, (source, target) in texts.items()}
        options = [{line: pairs[line] for line in lines} for lines in candidates]
        self._learn_templates(samples, options)

        @cache
        def tokenised(line: int) -> Pair:
            source, target = (_squeezed(self._as_tokenised(side)) for side in texts[line])
            return source, target

        found = []
        for sample, own in zip(samples, options, strict=True):
            lines = self._fitting(sample, own, str.__eq__)
            if not lines and self._templates:
                altered = {line: tokenised(line) for line in own}
                for fits in (str.__eq__, str.startswith):
                    lines = lines or self._fitting(sample, altered, fits)
            # Pairs that differ only in what the model never saw cannot be told apart.
            found.append(lines if len({pairs[line] for line in lines}) == 1 else [])
        return found

    def _learn_templates(self, samples: Sequence[Fields], options: Sequence[Mapping[int, Pair]]) -> None:
        seen: dict[Pair, Template] = {}
        for sample, own in zip(samples, options, strict=True):
            inside = {pair: template for pair in own.values() if (template := _template_of(sample, pair))}
            if longest := max(inside, key=lambda pair: len(pair[0]) + len(pair[1]), default=None):
                seen[longest] = inside[longest]
        counts = Counter(seen.values())
        self._templates.update({each: n for each, n in counts.items() if n >= MIN_PAIRS_OF_A_TEMPLATE})

    def _fitting(
        self, sample: Fields, options: Mapping[int, Pair], fits: Callable[[str, str], bool]
    ) -> list[int]:
        """The lines that give the sample, under the commonest template with which any does."""
        for template, _ in self._templates.most_common():
            if lines := [line for line, pair in options.items() if _gives(template, pair, sample, fits)]:
                return lines
        return []
