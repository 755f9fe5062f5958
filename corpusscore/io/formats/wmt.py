"""WMT's test sets as a corpus, in one file or two: a pair for each translation of each segment."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import IO

from corpusscore.errors import InputError, UsageError
from corpusscore.io.chunk import TEXT_SEPARATOR, Chunk
from corpusscore.io.files import NoCorpus, format_suffix
from corpusscore.io.formats.tmx import choose_languages
from corpusscore.io.formats.wmt_segments import HYPOTHESIS, REFERENCE, SOURCE, Key, Segment, segments_in
from corpusscore.io.formats.xml_units import root_of
from corpusscore.io.languages import LanguagePair, best_matches, languages_of_sides, pair_in_name, settle
from corpusscore.io.lines import TextFile, changed_while_read
from corpusscore.io.reader import Keep, Layout, Reader, Row, batched
from corpusscore.io.reading import Reading
from corpusscore.text.display import counted

SUFFIXES = (".sgm", ".sgml", ".xml")

_OF_THE_DOCUMENT = ("origlang", "genre", "domain", "testsuite")

_Pair = tuple[Segment | None, Segment | None]


class WmtReader(Reader):
    """Segments, held in memory and paired by their document and id. One of two `texts` may be plain lines."""

    def __init__(self, texts: Sequence[TextFile], reading: Reading) -> None:
        self.texts, self.reading = texts, reading
        # Each file that is plain text, and None for one of segments.
        self.files = [None if root_of(text.start()) == "wmt" else text for text in texts]
        self.segments = [
            [Segment(*line, at) for at, line in enumerate(text.lines(), 1)] if plain else [*segments_in(text)]
            for text, plain in zip(texts, self.files, strict=True)
        ]
        self.pairs, languages = self._of_one(texts[0]) if len(texts) == 1 else self._of_two(*texts)
        stated = {name for pair in self.pairs for segment in pair if segment for name in segment.document}
        self._stated = [name for name in _OF_THE_DOCUMENT if name in stated]
        names = ("document", "segment", "translator", *self._stated)
        self.layout = Layout("wmt", "WMT's segments", languages, (), names)
        if further := len(self.pairs) - len({id(source or target) for source, target in self.pairs}):
            reading.note(
                "alternatives",
                f"{texts[-1].name} has several translations of a segment. Each makes a pair, and the further "
                f"ones are the last {counted(further, 'pair')}; meta_translator tells them apart.",
            )
        read = {id(segment) for pair in self.pairs for segment in pair if segment}
        if unread := sum(map(len, self.segments)) - len(read):
            what = "of systems' output or in other languages"
            reading.note("skipped", f"Not read in {texts[0].name}: {counted(unread, 'segment')} {what}.")

    def _of_one(self, text: TextFile) -> tuple[list[_Pair], LanguagePair]:
        """The pairs of a file that holds sources and their translations."""
        (segments,), reading = self.segments, self.reading
        if not _has_both_sides(segments):
            raise NoCorpus(f"{text.name} holds one side of a corpus. Give the other as a second file.")
        role = REFERENCE if any(each.role == REFERENCE for each in segments) else HYPOTHESIS
        sources, targets = ([each for each in segments if each.role == side] for side in (SOURCE, role))
        pairs = _paired(sources, targets)
        tags = Counter[tuple[str, ...]](
            (one.language, other.language) for one, other in pairs if one and other
        )
        if not tags or not all(len(set(pair) - {""}) == 2 for pair in tags):  # only the roles tell the sides
            return pairs, self._settled(sources, targets, pair_in_name(text.file.first_name))
        languages = reading.choose(
            "languages", lambda: choose_languages(tags, sources[0].language, reading.options, text.name)
        )
        return _paired(*(_in_language(tag or "", sources + targets) for tag in languages)), languages

    def _of_two(self, source: TextFile, target: TextFile) -> tuple[list[_Pair], LanguagePair]:
        """The pairs of a file for each side. They go by their order if they share no id."""
        sources, targets = self.segments
        for text in compress(self.texts, map(_has_both_sides, self.segments)):
            raise UsageError(f"{text.name} holds both sides. Give one such file, or a folder of them.")
        has_ids = not {each.key for each in sources}.isdisjoint(each.key for each in targets)
        if not has_ids and len(sources) != len(targets):
            raise InputError(
                f"{source.name} has {counted(len(sources), 'segment')} and {target.name} has "
                f"{len(targets):,}, and no ids tell which belong together."
            )
        named = languages_of_sides(source.file.first_name, target.file.first_name)
        pairs = _paired(sources, targets) if has_ids else zip(sources, targets, strict=True)
        return list(pairs), self._settled(sources, targets, named)

    def _settled(self, sources: list[Segment], targets: list[Segment], named: LanguagePair) -> LanguagePair:
        found = sources[0].language or named[0], targets[0].language or named[1]
        source, target = self.reading.choose("languages", lambda: settle(found, self.reading.options))
        return source, target

    def rows(self) -> Iterator[Chunk]:
        texts: defaultdict[Key, list[str]] = defaultdict(list)
        for segment in (each for own in self.segments for each in own if any(each.span)):
            texts[segment.key].append(segment.text)

        def row(pair: _Pair) -> Row:
            present = [segment for segment in pair if segment]
            source, target = (segment.text if segment else "" for segment in pair)
            placed = next((each for each in present if each.key[1]), present[0])
            author = next((each.author for each in present if each.role != SOURCE), None)
            meta = [placed.key[1] or None, placed.key[2], author, *map(placed.document.get, self._stated)]
            rest = TEXT_SEPARATOR.join(texts[present[0].key])
            return Row(source, target, present[0].fault or present[-1].fault, meta, rest)

        return batched(map(row, self.pairs), self.layout.meta_names)

    def locate(self, index: int) -> str:
        source, target = self.pairs[index]
        return f"{self.texts[0 if source else -1].name}:{next(filter(None, (source, target))).line}"

    def count(self) -> int:
        return len(self.pairs)

    def can_copy(self) -> bool:
        return len(self.texts) == 1

    def copy(self, keep: Keep, sink: IO[bytes]) -> None:
        self.copy_files(keep, [sink])

    def fits(self, outputs: Sequence[Path]) -> bool:
        """Whether two paths ask for the two files' own formats, as clean.en.sgm and clean.de.sgm do."""
        return [format_suffix(path.name) in SUFFIXES for path in outputs] == [not each for each in self.files]

    def copy_files(self, keep: Keep, sinks: Sequence[IO[bytes]]) -> None:
        """Write each file without the segments that no kept pair has, and the white space before each."""
        if len(keep) != len(self.pairs):
            raise changed_while_read(self.texts[0].name)
        read, kept = (
            {id(each): each.key for pair in pairs for each in pair if each}
            for pairs in (self.pairs, compress(self.pairs, keep))
        )
        gone = {*read.values()} - {*kept.values()}  # the translations that were not read go with their source
        for file, plain, segments, sink in zip(self.texts, self.files, self.segments, sinks, strict=True):
            if plain:
                plain.copy(keep, sink)
                continue
            text, pieces, done = file.whole(), [], 0
            for each in segments:
                if id(each) not in kept and (id(each) in read or each.key in gone):
                    pieces.append(text[done : each.span[0]].rstrip(" \t\r\n"))
                    done = each.span[1]
            sink.write(file.form.bom + file.encoded("".join([*pieces, text[done:]])))


def _has_both_sides(segments: Sequence[Segment]) -> bool:
    return {each.role == SOURCE for each in segments} == {True, False}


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
