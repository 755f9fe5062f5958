"""Several inputs read as one: the files of a folder or a zip, or the sheets of a workbook."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import IO, Self

import numpy as np

from corpusscore.io.chunk import Chunk
from corpusscore.io.formats.downloads import Part
from corpusscore.io.language_pairs import group_directions
from corpusscore.io.languages import LanguagePair, primary, settle
from corpusscore.io.lines import changed_while_read
from corpusscore.io.options import InputOptions
from corpusscore.io.reader import Keep, Layout, LineReader, Reader
from corpusscore.io.reading import Reading
from corpusscore.io.records.prompts import Revision
from corpusscore.run_files import CORPUS, SOURCE_LANG, TARGET_LANG
from corpusscore.text.display import as_text, counted

_LISTED = 5


class PartsReader(Reader):
    """Readers one after another. `kind` says what a part is, and names the column of each pair's part.

    All parts of one language pair are read in one direction. `found` has the files of a folder's parts.
    """

    def __init__(
        self,
        parts: Mapping[str, Reader],
        kind: str,
        reading: Reading,
        found: Mapping[str, Part] | None = None,
    ) -> None:
        self.parts, self.found, self.reading, options = parts, found or {}, reading, reading.options
        reading.choose("parts", lambda: {name: part.reading.choices for name, part in parts.items()})
        reading.findings += (finding for part in parts.values() for finding in part.reading.findings)
        self._counts: dict[str, int] = {}
        if reading.directions:
            reading.choices["directions"] = reading.directions
        self._languages, self.turned = _arranged(
            {name: part.layout for name, part in parts.items()},
            options,
            reading.choices.get("directions", ()),
        )
        layouts = [part.layout for part in self.parts.values()]
        others = dict.fromkeys(name for layout in layouts for name in layout.meta_names)
        self._column = kind
        while self._column in others:
            self._column += "_"
        formats = {layout.format for layout in layouts}
        # What is true of two files, or of their zip, is not true of a folder that holds them.
        format = formats.pop() if len(formats) == 1 and not formats & {"lines", "zip"} else "mixed"
        summaries = list(dict.fromkeys(layout.summary for layout in layouts))
        each = (part.layout.directions or [self._languages[name]] for name, part in parts.items())
        directions = tuple(dict.fromkeys(tags for own in each for tags in own))
        self.layout = Layout(
            format,
            f"{counted(len(layouts), kind)}: {' / '.join(summaries[:_LISTED])}",
            settle(directions[0], options) if _suits(directions, options) else (None, None),
            meta_names=(self._column, *others),
            is_guess=any(layout.is_guess for layout in layouts),
            directions=() if _suits(directions, options) else directions,
            corpora=tuple(dict.fromkeys(as_text(part.corpus) for part in self.found.values())),
        )

    def revised(self, revise: Revision) -> Self:
        reader = super().revised(revise)
        reader.parts = {name: part.revised(revise) for name, part in self.parts.items()}
        return reader

    def rows(self) -> Iterator[Chunk]:
        for name, part in self.parts.items():
            count = 0
            for chunk in part.labelled_rows():
                meta = {key: chunk.meta.get(key) or [None] * len(chunk) for key in self.layout.meta_names}
                meta[self._column] = [as_text(name)] * len(chunk)
                count += len(chunk)
                if name in self.turned:
                    chunk = replace(chunk, sources=chunk.targets, targets=chunk.sources)
                yield replace(chunk, meta=meta, labels=self._labels(name, chunk))
            self._counts[name] = count

    def _labels(self, name: str, chunk: Chunk) -> dict[str, list[str | None]]:
        labels = dict(chunk.labels)
        if not self.parts[name].layout.directions:
            labels[SOURCE_LANG], labels[TARGET_LANG] = ([tag] * len(chunk) for tag in self._languages[name])
        if name in self.found:
            labels[CORPUS] = [as_text(self.found[name].corpus)] * len(chunk)
        return labels

    def locate(self, index: int) -> str:
        for name, part in self.parts.items():
            if index < self._count_of(name):
                return part.locate(index)
            index -= self._count_of(name)
        raise IndexError(index)

    def locations(self) -> Iterator[str]:
        for name, part in self.parts.items():
            yield from islice(part.locations(), self._count_of(name))

    def split(self, keep: Keep) -> list[Keep]:
        """Each part's share of `keep`."""
        ends = np.cumsum([self._count_of(name) for name in self.parts])
        if ends[-1] != len(keep):
            raise changed_while_read("The input")
        return np.split(keep, ends[:-1])

    def can_copy(self) -> bool:
        parts = list(self.parts.values())
        # One file could not tell which of its rows are in which languages, unless the rows themselves do.
        languages = group_directions(self._languages.values(), directed=True)
        if len(languages) > 1 or 0 < len(self.turned) < len(parts):
            return False
        if self.layout.format == "parquet":
            return all(part.schema.equals(parts[0].schema) for part in parts)  # type: ignore[attr-defined]
        shapes = {part.shape if isinstance(part, LineReader) else None for part in parts}
        return parts[0].can_copy() if len(self.parts) == 1 else len(shapes) == 1 and None not in shapes

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        parts, keeps = list(self.parts.values()), self.split(keep)
        if self.layout.format == "parquet":
            from corpusscore.io.formats.parquet import copy_parquet

            copy_parquet(parts, keeps, sink)  # type: ignore[arg-type]
        elif len(parts) == 1:
            parts[0].copy(keep, sink)
        else:
            for at, (part, kept) in enumerate(zip(parts, keeps, strict=True)):
                assert isinstance(part, LineReader)
                part.copy(kept, sink, first=at == 0, last=at == len(parts) - 1)

    def _count_of(self, name: str) -> int:
        if name not in self._counts:
            self._counts[name] = self.parts[name].count()
        return self._counts[name]


def _arranged(
    layouts: Mapping[str, Layout], options: InputOptions, directions: Sequence[LanguagePair]
) -> tuple[dict[str, LanguagePair], set[str]]:
    """Each part's languages as it is read, and the parts whose sides change places for that.

    A language pair runs as the `directions` or the options say, or else as in its first part. If there is
    only one, it is also that of the parts that state none.
    """
    stated = [tags for each in layouts.values() for tags in each.directions or [each.languages] if any(tags)]
    pairs = [
        pair.facing(*settle((pair.source, pair.target), options))
        for pair in group_directions([tags for tags in stated if all(tags)] or stated)
    ]
    for tags in directions[::-1]:
        pairs = [pair.facing(*tags) for pair in pairs]
    backward = {tags for pair in pairs for tags in pair.backward}
    languages, turned = {}, set()
    for name, layout in layouts.items():
        own = layout.languages
        if own in backward:
            own = own[1], own[0]
            turned.add(name)
        elif len(pairs) == 1 and not all(own) and not layout.directions:
            only = pairs[0].source, pairs[0].target
            own = only if all(_agree(*tags) for tags in zip(own, only, strict=True)) else own
        languages[name] = own
    return languages, turned


def _agree(tag: str | None, other: str | None) -> bool:
    return not (tag and other) or primary(tag) == primary(other)


def _suits(directions: Sequence[LanguagePair], options: InputOptions) -> bool:
    """Whether there is one direction, and the options do not deny it."""
    return len(directions) == 1 and all(
        map(_agree, directions[0], (options.source_lang, options.target_lang))
    )
