"""What the formats with a pair on each line share: their kept lines are copied byte for byte."""

from collections.abc import Hashable
from typing import IO

import numpy as np

from corpusscore.corpus.lines import TextFile
from corpusscore.corpus.reader import Keep, Reader


class LineReader(Reader):
    text: TextFile
    skipped_lines = 0  # of title and header

    @property
    def shape(self) -> Hashable:
        """Equal for files whose lines can stand in one file."""
        return self.layout.format, self.text.form, self.layout.sides

    def locate(self, index: int) -> str:
        return f"{self.text.name}:{self.skipped_lines + index + 1}"

    def can_copy(self) -> bool:
        return True

    def copy(self, keep: Keep, sink: IO[bytes], *, first: bool = True, last: bool = True) -> None:
        lines = np.concatenate([np.full(self.skipped_lines, first), self.kept_lines(keep)])
        self.text.copy(lines, sink, first=first, last=last)

    def kept_lines(self, keep: Keep) -> Keep:
        return keep
