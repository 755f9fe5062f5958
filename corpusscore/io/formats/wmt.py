"""WMT's test sets as a corpus, in one file or two: a pair for each translation of each segment."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from corpusscore.errors import InputError, UsageError
from corpusscore.io.chunk import TEXT_SEPARATOR, Chunk
from corpusscore.io.files import NoCorpus, format_suffix
from corpusscore.io.formats.tmx import choose_languages
from corpusscore.io.formats.wmt_segments import HYPOTHESIS, REFERENCE, SOURCE, Key, Segment, WmtFile
from corpusscore.io.formats.xml_units import root_of
from corpusscore.io.languages import LanguagePair, best_matches, languages_of_sides, pair_in_name, settle
from corpusscore.io.lines import TextFile, changed_while_read
from corpusscore.io.reader import Keep, Layout, Reader, Row, batched
from corpusscore.io.reading import Reading
from corpusscore.text.display import counted

SUFFIXES = (".sgm", ".sgml", ".xml")

_OF_THE_DOCUMENT = ("origlang", "genre", "domain", "testsuite")

_Pair = tuple[Segment | None, Segment | None]
_Side = WmtFile | TextFile


class WmtReader(Reader):
    """Segments, paired by their document and id. `files` has one that holds both sides, or one for each."""

    def __init__(self, texts: Sequence[TextFile], reading: Reading) -> None:
        self.files = [WmtFile(text) if root_of(text.start()) == "wmt" else text for text in texts]
        self.names, self.reading = [text.name for text in texts], reading
        self.pairs, languages = self._of_one(texts[0]) if len(texts) == 1 else self._of_two(*texts)
        stated = {name for pair in self.pairs for segment in pair if segment for name in segment.document}
        self._stated = [name for name in _OF_THE_DOCUMENT if name in stated]
        names = ("document", "segment", "translator", *self._stated)
        self.layout = Layout("wmt", "WMT's segments", languages, (), names)
        self._review()

    def _of_one(self, text: TextFile) -> tuple[list[_Pair], LanguagePair]:
        """The pairs of a file that holds sources and their translations."""
        segments, reading = _segments_of(self.files[0]), self.reading
        if SOURCE not in (roles := {each.role for each in segments}) or len(roles) == 1:
            raise NoCorpus(f"{text.name} holds one side of a corpus. Give the other as a second file.")
        role = REFERENCE if REFERENCE in roles else HYPOTHESIS
        sources, targets = ([each for each in segments if each.role == side] for side in (SOURCE, role))
        tags = Counter(tuple(_languages(pair)) for pair in _paired(sources, targets) if all(pair))
        if not tags or not all(len(set(pair) - {""}) == 2 for pair in tags):  # only the roles tell the sides
            return _paired(sources, targets), self._settled(
                sources, targets, pair_in_name(text.file.first_name)
            )
        languages = reading.choose(
            "languages", lambda: choose_languages(tags, sources[0].language, reading.options, text.name)
        )
        return _paired(*(_in_language(tag or "", sources + targets) for tag in languages)), languages

    def _of_two(self, source: TextFile, target: TextFile) -> tuple[list[_Pair], LanguagePair]:
        """The pairs of a file for each side. One of them may be plain text, with a segment on each line."""
        sources, targets = sides = list(map(_segments_of, self.files))
        for name, segments in zip(self.names, sides, strict=True):
            if SOURCE in (roles := {each.role for each in segments}) and len(roles) > 1:
                raise UsageError(f"{name} holds both sides. Give one such file, or a folder of them.")
        has_ids = not {each.key for each in sources}.isdisjoint(each.key for each in targets)
        if not has_ids and len(sources) != len(targets):
            raise InputError(
                f"{source.name} has {counted(len(sources), 'segment')} and {target.name} has "
                f"{len(targets):,}, and no ids tell which belong together."
            )
        pairs: list[_Pair] = (
            _paired(sources, targets) if has_ids else list(zip(sources, targets, strict=True))
        )
        return pairs, self._settled(
            sources, targets, languages_of_sides(source.file.first_name, target.file.first_name)
        )

    def _settled(self, sources: list[Segment], targets: list[Segment], named: LanguagePair) -> LanguagePair:
        found = sources[0].language or named[0], targets[0].language or named[1]
        source, target = self.reading.choose("languages", lambda: settle(found, self.reading.options))
        return source, target

    def rows(self) -> Iterator[Chunk]:
        texts: defaultdict[Key, list[str]] = defaultdict(list)
        for segment in (each for file in self.files if isinstance(file, WmtFile) for each in file.segments):
            texts[segment.key].append(segment.text)
        return batched((self._row(pair, texts) for pair in self.pairs), self.layout.meta_names)

    def locate(self, index: int) -> str:
        source, target = self.pairs[index]
        return f"{self.names[0 if source else -1]}:{next(filter(None, (source, target))).line}"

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
            raise changed_while_read(self.names[0])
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

    def _row(self, pair: _Pair, texts: Mapping[Key, list[str]]) -> Row:
        present = [segment for segment in pair if segment]
        source, target = (segment.text if segment else "" for segment in pair)
        placed = next((each for each in present if each.key[1]), present[0])
        author = next((each.author for each in present if each.role != SOURCE), None)
        meta = [placed.key[1] or None, placed.key[2], author, *map(placed.document.get, self._stated)]
        rest = TEXT_SEPARATOR.join(texts.get(present[0].key, ()))
        return Row(source, target, present[0].fault or present[-1].fault, meta, rest)

    def _review(self) -> None:
        name = self.names[-1]
        if further := len(self.pairs) - len({id(source or target) for source, target in self.pairs}):
            self.reading.note(
                "alternatives",
                f"{name} has several translations of a segment. Each makes a pair, and the further ones are "
                f"the last {counted(further, 'pair')}; meta_translator tells them apart.",
            )
        if isinstance(file := self.files[0], WmtFile) and len(self.files) == 1:
            read = {segment.span for pair in self.pairs for segment in pair if segment}
            if unread := len(file.segments) - len(read):
                what = "of systems' output or in other languages"
                self.reading.note("skipped", f"Not read in {name}: {counted(unread, 'segment')} {what}.")


def _segments_of(side: _Side) -> list[Segment]:
    if isinstance(side, WmtFile):
        return side.segments
    blank = Segment("", ("", "", "", -1), SOURCE, "", None, {}, 0, (0, 0), None)
    return [
        replace(blank, text=text, line=at, fault=fault) for at, (text, fault) in enumerate(side.lines(), 1)
    ]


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
