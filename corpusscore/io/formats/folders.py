"""Open the parts of a folder, a zip or a list, each by its own languages."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from corpusscore.errors import InputError
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.downloads import Part, pair_in_path
from corpusscore.io.languages import distance
from corpusscore.io.options import InputOptions
from corpusscore.io.reader import Reader

# Opens a part with these options. The names are those of an earlier part's columns.
Opener = Callable[[Part, InputOptions, Sequence[str]], Reader]


def open_each(parts: Sequence[Part], opener: Opener, options: InputOptions) -> dict[str, Reader]:
    """The readers by their parts' names. Given both languages, a corpus in other ones is left out.

    The options name the languages only of those corpora that do not say, or of all if none has them.
    """
    asks = options.source_lang or options.target_lang
    several = len({part.corpus for part in parts}) > 1
    readers: dict[str, Reader] = {}
    inherited: Sequence[str] = ()
    for part in parts:
        own = replace(options, **part.options)
        if asks and several and not part.options.keys() & {"source_lang", "target_lang"}:
            reader = _open_as_declared(part, opener, own, inherited)
        else:
            reader = with_folder_languages(opener(part, own, inherited), part)
        readers[part.name] = reader
        if isinstance(reader, DelimitedReader) and reader.table.headed:
            inherited = reader.table.names
    if not (options.source_lang and options.target_lang):
        return readers
    chosen = {name: reader for name, reader in readers.items() if _has_languages(reader, options)}
    named = {"source_lang": options.source_lang, "target_lang": options.target_lang}
    return chosen or {
        part.name: opener(part, replace(options, **{**part.options, **named}), inherited) for part in parts
    }


def with_folder_languages(reader: Reader, part: Part) -> Reader:
    """The reader, with the languages of a folder such as en-de if it has found none."""
    if not (any(reader.layout.languages) or reader.layout.directions):
        languages = pair_in_path(str(PurePosixPath(part.files[0]).parent))
        reader.layout = replace(reader.layout, languages=languages)
    return reader


def _open_as_declared(part: Part, opener: Opener, options: InputOptions, inherited: Sequence[str]) -> Reader:
    """The part in its own languages, unless it states none, or the options choose among its columns."""
    try:
        declared = opener(part, replace(options, source_lang=None, target_lang=None), inherited)
    except InputError:
        return opener(part, options, inherited)
    if not all(with_folder_languages(declared, part).layout.languages):
        return opener(part, options, inherited)
    if not _has_languages(declared, options):
        with suppress(InputError):
            if {*(chosen := opener(part, options, inherited)).layout.sides} != {*declared.layout.sides}:
                return chosen
    return declared


def _has_languages(reader: Reader, options: InputOptions) -> bool:
    """Whether the part has each language that the options name, on either side."""
    own = [tag for tags in (reader.layout.languages, *reader.layout.directions) for tag in tags if tag]
    wanted = filter(None, (options.source_lang, options.target_lang))
    return all(any(distance(tag, other) is not None for other in own) for tag in wanted)
