"""Open the corpora of a folder, a zip or a list, each in its own languages. What is no corpus is skipped."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from posixpath import dirname
from typing import Any

from corpusscore.errors import InputError
from corpusscore.findings import Finding
from corpusscore.io.contents import Content, content_of
from corpusscore.io.files import InputFile, NoCorpus, opened_zip
from corpusscore.io.formats.aligned import AlignedReader
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.dialect import find_dialect
from corpusscore.io.formats.downloads import (
    Part,
    find_parts,
    held_out_among,
    is_paperwork,
    may_be_hidden_data,
    pair_in_path,
    sorted_out,
)
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.formats.recognition import container_of, format_of, open_file, open_sides
from corpusscore.io.languages import distance
from corpusscore.io.lines import TextFile, open_text
from corpusscore.io.options import InputOptions
from corpusscore.io.reader import Reader
from corpusscore.io.reading import Reading
from corpusscore.text.display import shortened

Files = Mapping[str, InputFile]  # by their names in the folder or the zip

_LISTED_CHARACTERS, _LISTED_CAUSES = 400, 3
# Fewer lines than this may all be numbers by chance.
_ENOUGH_LINES = 5


def open_files(files: Sequence[InputFile], reading: Reading, inherited: Sequence[str] = ()) -> Reader:
    """The reader of a file for each side, or of one file, which may be a zip."""
    if len(files) == 2:
        return open_sides(files[0], files[1], reading)
    if container_of(files[0]) == "zip":
        return _open_zip(files[0], reading)
    return open_file(files[0], reading, inherited)


def open_folder(
    files: Files, skipped: Sequence[str], where: str, reading: Reading, listed: Sequence[Part] = ()
) -> PartsReader:
    """Read the files in the order given, as the `listed` parts or else as found. `skipped` are not given."""
    if reading.is_stored:
        found = {name: Part(**each) for name, each in reading.choices["found"].items()}
        readers, refusals = _open_each(files, list(found.values()), reading.options, reading.choices["parts"])
        for refusal in refusals:
            raise refusal
        return PartsReader(readers, "file", reading, found)
    chosen = {name for part in listed for name in part.files}
    tests = {name: files[name] for name in held_out_among(files) if name not in chosen}
    files = {name: file for name, file in files.items() if name not in tests}
    parts = listed or parts_among(files, where, reading.options)
    known = {part.name: part for part in parts if part.name in reading.earlier}
    reading.earlier = {name: choices for name, choices in reading.earlier.items() if name in known}
    parts = [*map(known.__getitem__, reading.earlier), *(part for part in parts if part.name not in known)]
    readers, refusals = _open_each(files, parts, reading.options, reading.earlier)
    if refusals and (listed or not readers):
        raise refusals[0]
    if not readers:
        raise NoCorpus(f"{where} holds no pairs: it has no data files.")
    in_parts = {name for part in parts if part.name in readers for name in part.files}
    if unread := [*skipped, *(name for name in files if name not in in_parts)]:
        causes = "".join(
            f" {str(error).partition('. ')[0].rstrip('.')}." for error in refusals[:_LISTED_CAUSES]
        )
        message = f"Not read in {where}, being no corpus by name or by content: {_listed(unread)}.{causes}"
        reading.findings.append(Finding("skipped", message, {"files": unread}))
    readers = _in_the_languages(files, [part for part in parts if part.name in readers], readers, reading)
    if tests:
        reading.note(
            "held_out",
            f"Held out in {where}, as test sets by name: {_listed(list(tests))}. "
            "To train on one, rename it or list the corpora in a config file.",
        )
    found = {part.name: part for part in parts if part.name in readers}
    reading.choices["found"] = {name: asdict(part) for name, part in found.items()}
    reader = PartsReader(readers, "file", reading, found)
    inner = (file for each in readers.values() for file in each.layout.held_out)
    reader.layout = replace(reader.layout, held_out=(*filter(InputFile.head, tests.values()), *inner))
    return reader


def parts_among(files: Files, where: str, options: InputOptions) -> list[Part]:
    """The parts that the files of a folder or a zip make. An empty file is none, unless it has a partner."""

    def sides_among(names: list[str]) -> list[str]:
        sides = {name: text for name in names if (text := _one_side(files[name], options))}
        others = [text for name, text in sides.items() if not is_paperwork(name)]
        return [name for name, text in sides.items() if not is_paperwork(name) or _goes_with(text, others)]

    parts = find_parts(list(files), sides_among, where, options)
    return [part for part in parts if any(files[name].magic() or files[name].head() for name in part.files)]


def _one_side(file: InputFile, options: InputOptions) -> TextFile | None:
    """The text of a file that is named like one side, if it is no table, catalogue or list of ids."""
    try:
        text = None if container_of(file) else open_text(file, Reading(options))
        if not text or (format := format_of(text)) != "delimited":
            return text if text and format == "wmt" else None
    except NoCorpus:
        return None
    lines = [line.strip() for line in text.sample() if line.strip()]
    with suppress(NoCorpus):
        separator = find_dialect(text, lines, replace(options, quoting="none")).separator
        if 2 * sum(separator in line for line in lines) > len(lines):
            return None
    return text if len(lines) < _ENOUGH_LINES or content_of(lines) <= Content.LABELS else None


def _goes_with(text: TextFile, others: Sequence[TextFile]) -> bool:
    """Whether a file that may be a backup or a script has another's number of lines, and is no copy."""
    namesakes = [other for other in others if other.count() == text.count()]
    return bool(namesakes) and all(
        other.sample()[:_ENOUGH_LINES] != text.sample()[:_ENOUGH_LINES] for other in others
    )


def _open_each(
    files: Files, parts: Sequence[Part], options: InputOptions, earlier: Mapping[str, Any]
) -> tuple[dict[str, Reader], list[NoCorpus]]:
    """The readers by their parts' names, and what is wrong with each part that is no corpus."""
    may_differ = (options.source_lang or options.target_lang) and len({part.corpus for part in parts}) > 1
    readers, refusals = {}, []
    inherited: Sequence[str] = ()
    for part in parts:
        opened = partial(_open_part, files, part, earlier.get(part.name, {}), inherited)
        is_settled = part.name in earlier or part.options.keys() & {"source_lang", "target_lang"}
        own = replace(options, **part.options)
        try:
            readers[part.name] = reader = (
                _as_declared(opened, own) if may_differ and not is_settled else opened(own)
            )
        except NoCorpus as error:
            refusals.append(error)
            continue
        if isinstance(reader, DelimitedReader) and reader.table.header_row:
            inherited = reader.table.names
    return readers, refusals


def _open_part(
    files: Files, part: Part, choices: dict[str, Any], inherited: Sequence[str], options: InputOptions
) -> Reader:
    """The part's reader, with the languages of a folder such as en-de if it has found none."""
    if len(part.files) == 2:  # columns are meant for the tables
        options = replace(options, source_column=None, target_column=None)
    reader = open_files([files[name] for name in part.files], Reading(options, dict(choices)), inherited)
    if not (any(reader.layout.languages) or reader.layout.directions):
        reader.layout = replace(reader.layout, languages=pair_in_path(dirname(part.files[0])))
    return reader


def _as_declared(opened: Callable[[InputOptions], Reader], options: InputOptions) -> Reader:
    """A part in its own languages, unless it states none, or the options choose among its columns."""
    declared = None
    with suppress(InputError):
        declared = opened(replace(options, source_lang=None, target_lang=None))
    if not (declared and all(declared.layout.languages)):
        return opened(options)
    if not _has_languages(declared, options):
        with suppress(InputError):
            chosen = opened(options)
            return chosen if {*chosen.layout.sides} != {*declared.layout.sides} else declared
    return declared


def _in_the_languages(
    files: Files, parts: Sequence[Part], readers: dict[str, Reader], reading: Reading
) -> dict[str, Reader]:
    """Given both languages, the corpora that have them. If none has, the options name those of all."""
    options = reading.options
    if not (options.source_lang and options.target_lang):
        return readers
    if chosen := {name: reader for name, reader in readers.items() if _has_languages(reader, options)}:
        if others := list(dict.fromkeys(part.corpus for part in parts if part.name not in chosen)):
            wanted = f"{options.source_lang} and {options.target_lang}"
            reading.note("skipped", f"Not read, being in other languages than {wanted}: {_listed(others)}.")
        return chosen
    named = {"source_lang": options.source_lang, "target_lang": options.target_lang}
    renamed = [replace(part, options={**part.options, **named}) for part in parts]
    return _open_each(files, renamed, options, reading.earlier)[0]


def _has_languages(reader: Reader, options: InputOptions) -> bool:
    """Whether the part has each language that the options name, on either side."""
    own = [tag for tags in (reader.layout.languages, *reader.layout.directions) for tag in tags if tag]
    wanted = filter(None, (options.source_lang, options.target_lang))
    return all(any(distance(tag, other) is not None for other in own) for tag in wanted)


def _open_zip(file: InputFile, reading: Reading) -> Reader:
    """A zip as a folder. One that holds a single corpus is that corpus, and can be written again."""
    with opened_zip(file) as archive:
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise NoCorpus(
            f"{file.name} is an office document, but not an xlsx workbook. Save it as xlsx or CSV."
        )
    if len(set(names)) < len(names):
        raise InputError(f"{file.name} holds two files of the same name. Unpack it first.")
    data, skipped = sorted_out(names)
    if reading.is_stored and "found" not in reading.choices:
        members = reading.choices.get("members") or data[:1]
        reader = open_files([file.inside(name) for name in members], reading)
    else:
        # Nobody misses the README and the ids that OPUS puts in each zip.
        missed = [name for name in skipped if may_be_hidden_data(name)]
        inside = {name: file.inside(name) for name in (names if reading.is_stored else data)}
        folder = open_folder(inside, missed, file.name, reading)
        if len(folder.parts) > 1 or folder.layout.held_out or reading.is_stored:
            return folder
        (reader,), (part,) = folder.parts.values(), folder.found.values()
        if len(members := part.files) == 2 and not _has_languages(reader, reading.options):
            raise InputError(
                f"{file.name} holds {_listed(members)}. Choose two with --source-lang and --target-lang."
            )
        reader.reading.choices["members"], reader.reading.findings = members, reading.findings
    if len(members) == 2:
        summary = f"{reader.layout.summary}; source in {members[0]}, target in {members[1]}"
        format = "zip" if isinstance(reader, AlignedReader) else reader.layout.format
        reader.layout = replace(reader.layout, format=format, summary=summary, sides=tuple(members))
    return reader


def _listed(names: Sequence[str]) -> str:
    return shortened(", ".join(names), _LISTED_CHARACTERS)
