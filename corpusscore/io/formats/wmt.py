"""WMT's test sets as a corpus, in one file or two: a pair for each translation of each segment."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.io.chunk import TEXT_SEPARATOR, Chunk
from corpusscore.io.files import InputFile, format_suffix
from corpusscore.io.formats.tmx import choose_languages
from corpusscore.io.formats.wmt_segments import HYPOTHESIS, REFERENCE, SOURCE, Key, Segment, WmtFile
from corpusscore.io.formats.xml_units import root_of
from corpusscore.io.languages import LanguagePair, best_matches, languages_of_sides, pair_in_name, settle
from corpusscore.io.lines import TextFile, changed_while_read, open_text, start_of
from corpusscore.io.options import InputOptions, Resolved
from corpusscore.io.reader import Keep, Layout, Reader, Row, batched, with_rest
from corpusscore.text.display import counted

SUFFIXES = (".sgm", ".sgml", ".xml")

_OF_THE_DOCUMENT = ("origlang", "genre", "domain", "testsuite")

_Pair = tuple[Segment | None, Segment | None]
_Side = WmtFile | TextFile


class WmtReader(Reader):
    """Segments, paired by their document and id. `files` has one that holds both sides, or one for each."""

    def __init__(self, files: Sequence[_Side], pairs: list[_Pair], languages: LanguagePair) -> None:
        self.files, self.pairs = files, pairs
        stated = {name for pair in pairs for segment in pair if segment for name in segment.document}
        self._stated = [name for name in _OF_THE_DOCUMENT if name in stated]
        findings = [finding for each in files for finding in _text_of(each).findings]
        names = ("document", "segment", "translator", *self._stated)
        self.layout = Layout("wmt", "WMT's segments", languages, (), names, (*findings, *self._review()))

    @classmethod
    def of_one(cls, file: InputFile, options: InputOptions, resolved: Resolved | None = None) -> "WmtReader":
        """The reader of a file that holds sources and their translations."""
        wmt = WmtFile(file, options.encoding, resolved and resolved["files"][0])
        if SOURCE not in wmt.roles or len(wmt.roles) == 1:
            raise InputError(f"{file.name} holds one side of a corpus. Give the other as a second file.")
        role = REFERENCE if REFERENCE in wmt.roles else HYPOTHESIS
        sources, targets = ([each for each in wmt.segments if each.role == side] for side in (SOURCE, role))
        tags = Counter(tuple(_languages(pair)) for pair in _paired(sources, targets) if all(pair))
        if not tags or not all(len(set(pair) - {""}) == 2 for pair in tags):  # only the roles tell the sides
            named = pair_in_name(file.first_name)
            found = sources[0].language or named[0], targets[0].language or named[1]
            languages = tuple(resolved["languages"]) if resolved else settle(found, options)
            return cls([wmt], _paired(sources, targets), languages)
        languages = (
            tuple(resolved["languages"])
            if resolved
            else choose_languages(tags, sources[0].language, options, file.name)
        )
        sources, targets = (_in_language(tag or "", sources + targets) for tag in languages)
        return cls([wmt], _paired(sources, targets), languages)

    @classmethod
    def of_two(
        cls, source: InputFile, target: InputFile, options: InputOptions, resolved: Resolved | None = None
    ) -> "WmtReader":
        """The reader of a file for each side. One of them may be plain text, with a segment on each line."""
        forms = resolved["files"] if resolved else (None, None)
        files = [_open_side(file, options, form) for file, form in zip((source, target), forms, strict=True)]
        sources, targets = map(_segments_of, files)
        if {each.key for each in sources}.isdisjoint(each.key for each in targets):
            if len(sources) != len(targets):
                raise InputError(
                    f"{source.name} has {counted(len(sources), 'segment')} and {target.name} has "
                    f"{len(targets):,}, and no ids tell which belong together."
                )
            pairs: list[_Pair] = list(zip(sources, targets, strict=True))
        else:
            pairs = _paired(sources, targets)
        named = languages_of_sides(source.first_name, target.first_name)
        found = sources[0].language or named[0], targets[0].language or named[1]
        return cls(files, pairs, tuple(resolved["languages"]) if resolved else settle(found, options))

    def describe(self) -> Resolved:
        files = [
            {"segmented": isinstance(side, WmtFile), "member": text.file.member, **text.form.describe()}
            for side, text in zip(self.files, map(_text_of, self.files), strict=True)
        ]
        return {"reader": "wmt", "files": files, "languages": list(self.layout.languages)}

    def rows(self) -> Iterator[Chunk]:
        texts: defaultdict[Key, list[str]] = defaultdict(list)
        for segment in (each for file in self.files if isinstance(file, WmtFile) for each in file.segments):
            texts[segment.key].append(segment.text)
        rests = (TEXT_SEPARATOR.join(texts.get(next(filter(None, pair)).key, ())) for pair in self.pairs)
        return with_rest(batched(map(self._row, self.pairs), self.layout.meta_names), rests)

    def locate(self, index: int) -> str:
        source, target = self.pairs[index]
        segment, file = (source, self.files[0]) if source else (target, self.files[-1])
        assert segment
        return f"{_text_of(file).file.name}:{segment.line}"

    def count(self) -> int:
        return len(self.pairs)

    def can_copy(self) -> bool:
        return len(self.files) == 1

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        self.copy_files(keep, [sink])

    def fits(self, outputs: Sequence[Path]) -> bool:
        """Whether two paths ask for the two files' own formats, as clean.en.sgm and clean.de.sgm do."""
        asked = [format_suffix(path.name) in SUFFIXES for path in outputs]
        return asked == [isinstance(file, WmtFile) for file in self.files]

    def copy_files(self, keep: Keep, sinks: Sequence[IO[bytes]]) -> None:
        """Write each file without the segments that no kept pair has."""
        if len(keep) != len(self.pairs):
            raise changed_while_read(_text_of(self.files[0]).file.name)
        sides = [(0, 1)] if len(self.files) == 1 else [(0,), (1,)]
        for file, side, sink in zip(self.files, sides, sinks, strict=True):
            if isinstance(file, TextFile):
                file.copy(keep, sink)
                continue
            pairs = [[each for at in side if (each := pair[at])] for pair in self.pairs]
            kept = [each for pair, is_kept in zip(pairs, keep, strict=True) if is_kept for each in pair]
            dropped = {each.span for pair in pairs for each in pair} - {each.span for each in kept}
            # The translations that were not read go with their source.
            gone = {each.key for each in file.segments if each.span in dropped} - {each.key for each in kept}
            file.copy(dropped | {each.span for each in file.segments if each.key in gone}, sink)

    def _row(self, pair: _Pair) -> Row:
        present = [segment for segment in pair if segment]
        source, target = (segment.text if segment else "" for segment in pair)
        placed = next((each for each in present if each.key[1]), present[0])
        author = next((each.author for each in present if each.role != SOURCE), None)
        meta = [placed.key[1] or None, placed.key[2], author, *map(placed.document.get, self._stated)]
        return source, target, present[0].fault or present[-1].fault, meta

    def _review(self) -> Iterator[Finding]:
        name = _text_of(self.files[-1]).file.name
        if further := len(self.pairs) - len({id(source or target) for source, target in self.pairs}):
            yield Finding(
                "alternatives",
                f"{name} has several translations of a segment. Each makes a pair, and the further ones are "
                f"the last {counted(further, 'pair')}; meta_translator tells them apart.",
            )
        if isinstance(file := self.files[0], WmtFile) and len(self.files) == 1:
            read = {segment.span for pair in self.pairs for segment in pair if segment}
            if unread := len(file.segments) - len(read):
                what = "of systems' output or in other languages"
                yield Finding("skipped", f"Not read in {name}: {counted(unread, 'segment')} {what}.")


def _open_side(file: InputFile, options: InputOptions, resolved: Resolved | None) -> _Side:
    if not (resolved["segmented"] if resolved else root_of(start_of(file, options.encoding)) == "wmt"):
        return TextFile.restore(file, resolved) if resolved else open_text(file, options.encoding)
    wmt = WmtFile(file, options.encoding, resolved)
    if SOURCE in wmt.roles and len(wmt.roles) > 1:
        raise UsageError(f"{file.name} holds both sides. Give one such file, or a folder of them.")
    return wmt


def _text_of(side: _Side) -> TextFile:
    return side if isinstance(side, TextFile) else TextFile(side.xml.file, side.xml.form, side.xml.findings)


def _segments_of(side: _Side) -> list[Segment]:
    if isinstance(side, WmtFile):
        return side.segments
    blank = Segment("", ("", "", "", -1), SOURCE, "", None, {}, 0, (0, 0), None)
    lines = [(text, block.faults.get(at)) for block in side.blocks() for at, text in enumerate(block.texts)]
    return [replace(blank, text=text, line=line, fault=fault) for line, (text, fault) in enumerate(lines, 1)]


def _languages(pair: _Pair) -> list[str]:
    return [segment.language for segment in pair if segment]


def _in_language(wanted: str, segments: Sequence[Segment]) -> list[Segment]:
    tags = list({segment.language for segment in segments})
    chosen = {tags[at] for at in best_matches(wanted, enumerate(tags))}
    return [segment for segment in segments if segment.language in chosen]


def _paired(sources: Sequence[Segment], targets: Sequence[Segment]) -> list[_Pair]:
    """Each source with its first translation, then any target without a source, then further translations.

    So the first pairs are numbered as the test set's segments are.
    """
    translations: defaultdict[Key, list[Segment]] = defaultdict(list)
    for target in targets:
        translations[target.key].append(target)
    keys = {source.key for source in sources}
    ranked: list[tuple[int, _Pair]] = [
        (rank, (source, target))
        for source in sources
        for rank, target in enumerate(translations.get(source.key) or (None,))
    ]
    ranked += [(0, (None, target)) for target in targets if target.key not in keys]
    return [pair for _, pair in sorted(ranked, key=lambda entry: entry[0])]
