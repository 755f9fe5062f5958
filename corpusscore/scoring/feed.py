"""The pairs that `corpusscore loss` reads: from files, or from standard input as they come. No torch."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.corpus import Corpus, UnequalLines
from corpusscore.corpus.opening import open_corpus
from corpusscore.corpus.options import InputOptions
from corpusscore.corpus.streaming import stream_pairs
from corpusscore.errors import InputError
from corpusscore.progress import progress

COUNTING_CHUNK_PAIRS = 20_000


@dataclass(frozen=True)
class Feed:
    chunks: Callable[[int], Iterable[Chunk]]  # given the pairs wanted in each
    pairs: int | None
    source_lang: str | None
    target_lang: str | None


@contextmanager
def open_feed(inputs: Sequence[str], options: InputOptions) -> Iterator[Feed]:
    if list(inputs) == ["-"]:
        chunks = (chunk for chunk, _ in stream_pairs(sys.stdin.buffer, options))
        yield Feed(lambda size: chunks, None, options.source_lang, options.target_lang)
        return
    with tempfile.TemporaryDirectory(prefix="corpusscore-") as spool:
        corpus = open_corpus(inputs, options, Path(spool))
        yield Feed(corpus.chunks, _count(corpus), corpus.source_lang, corpus.target_lang)


def _count(corpus: Corpus) -> int:
    """Far quicker than scoring, and it finds unequal or damaged files before a line is printed."""
    pairs = 0
    try:
        with progress("Counting") as advance:
            for chunk in corpus.chunks(COUNTING_CHUNK_PAIRS):
                pairs += len(chunk)
                advance(len(chunk))
    except UnequalLines as error:
        from corpusscore.alignment.unequal import explain_unequal

        raise InputError(explain_unequal(corpus, error)) from None
    return pairs
