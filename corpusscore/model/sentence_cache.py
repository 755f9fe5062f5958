"""What an encoder made of the sentences that a run will meet again, kept in its unfinished work. No torch."""

import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cached_property
from operator import methodcaller
from pathlib import Path
from tempfile import gettempdir
from threading import Lock

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from corpusscore.text.hashing import Keys, is_among

# About 45,000 of LaBSE's sentences of 30 tokens. Those that find no room are encoded when they come again.
MAX_BYTES = 4 * 2**30
PAGE_BYTES = 2**14

_current: ContextVar["SentenceCache | None"] = ContextVar("sentence_cache", default=None)


def sentence_keys(texts: Sequence[str]) -> Keys:
    encoded = map(methodcaller("encode", "utf-8", "surrogatepass"), texts)
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(texts))


class SentenceCache:
    """A record for each sentence, in SQLite. Threads can share it. If the file fails, only time is lost."""

    def __init__(self, path: Path | None, corpus: Iterable[Sequence[str]], keeps_all: bool) -> None:
        self._path, self._corpus, self._keeps_all = path, corpus, keeps_all
        self._lock = Lock()
        self._database: sqlite3.Connection | None = None
        self._under_way: dict[tuple[str, int], Future[dict[int, bytes]]] = {}

    def records(self, encoder: str, keys: Keys, make: Callable[[list[int]], list[bytes]]) -> list[bytes]:
        """The record of each of these distinct keys. `make` is given the places of those that nobody has."""
        numbers, made = keys.view(np.int64).tolist(), Future[dict[int, bytes]]()
        with self._lock:
            found = {key: record for key in numbers if (record := self._read(encoder, key))}
            missing = [at for at, key in enumerate(numbers) if key not in found]
            makers = [self._under_way.setdefault((encoder, numbers[at]), made) for at in missing]
        own = [at for at, maker in zip(missing, makers, strict=True) if maker is made]
        try:
            made.set_result(dict(zip((numbers[at] for at in own), make(own) if own else [], strict=True)))
            with self._lock:
                self._write(
                    encoder, made.result(), *(is_among(keys[own], each).tolist() for each in self._census)
                )
        except BaseException as error:
            if not made.done():
                made.set_exception(error)
            raise
        finally:
            with self._lock:
                for at in own:
                    del self._under_way[encoder, numbers[at]]
        # Each thread waits only once its own are made, so no two wait for each other.
        for maker in set(makers):
            found |= maker.result()
        return [found[key] for key in numbers]

    @contextmanager
    def last_pass(self) -> Iterator[None]:
        """A block after which only the sentences that the corpus repeats are needed again."""
        self._keeps_all = False
        yield
        self._keeps_all = True
        if self._database:
            with self._lock, suppress(sqlite3.Error):
                self._database.execute("DELETE FROM sentences WHERE NOT repeated")

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()

    @cached_property
    def _census(self) -> tuple[Keys, Keys]:
        """The sorted keys of the sentences that the corpus has once, and of those that it repeats."""
        keys = np.concatenate([np.zeros(0, np.uint64), *map(sentence_keys, self._corpus)])
        keys, counts = np.unique(keys, return_counts=True)
        return keys[counts == 1], keys[counts > 1]

    def _read(self, encoder: str, key: int) -> bytes | None:
        with suppress(sqlite3.Error):
            query = "SELECT checksum, record FROM sentences WHERE encoder = ? AND key = ?"
            for checksum, record in self._opened().execute(query, (encoder, key)).fetchall():
                if isinstance(record, bytes) and checksum == xxh3_64_digest(record):
                    return record
        return None

    def _write(
        self, encoder: str, records: dict[int, bytes], single: list[bool], repeated: list[bool]
    ) -> None:
        rows = [
            (encoder, key, again, xxh3_64_digest(record), record)
            for (key, record), once, again in zip(records.items(), single, repeated, strict=True)
            # One that is neither is a piece of a record, which nobody has counted.
            if self._keeps_all or not once
        ]
        with suppress(sqlite3.Error), self._opened() as database:
            database.executemany("REPLACE INTO sentences VALUES (?, ?, ?, ?, ?)", rows)

    def _opened(self) -> sqlite3.Connection:
        if self._database is None:
            # The run folder has a lock of its own, and SQLite's fails on some shared file systems.
            address = f"{self._path.resolve().as_uri()}?nolock=1" if self._path else ""
            self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
            room = min(
                MAX_BYTES, shutil.disk_usage(self._path.parent if self._path else gettempdir()).free // 4
            )
            self._database.executescript(
                f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA max_page_count = {max(room // PAGE_BYTES, 1)};"
                "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS sentences"
                "(encoder, key, repeated, checksum, record, UNIQUE (encoder, key))"
            )
        return self._database


@contextmanager
def caching_sentences(
    path: Path | None = None, corpus: Iterable[Sequence[str]] = (), keeps_all: bool = True
) -> Iterator[SentenceCache]:
    """A block in which encoders share a cache: an outer block's, or one in this file, or a temporary one.

    `corpus` gives every sentence of the run, some at a time. It is read only if an encoder needs it.
    Unless it `keeps_all`, a new cache keeps no sentence that `corpus` has once.
    """
    outer = None if path else _current.get()
    with nullcontext(outer) if outer else closing(SentenceCache(path, corpus, keeps_all)) as cache:
        token = _current.set(cache)
        try:
            yield cache
        finally:
            _current.reset(token)


def current_cache() -> SentenceCache | None:
    return _current.get()
