"""One file's lines, raw and decoded."""

import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TextFile:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def raw_lines(self) -> Iterator[bytes]:
        with (gzip.open if self.path.suffix == ".gz" else open)(self.path, "rb") as stream:
            yield from stream

    def texts(self) -> Iterator[str]:
        for raw in self.raw_lines():
            yield raw.decode("utf-8", "replace").removesuffix("\n").removesuffix("\r")
