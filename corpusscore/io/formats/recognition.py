"""Tell a file's format from its content, and open the reader for it."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from corpusscore.errors import InputError, UsageError
from corpusscore.findings import Finding
from corpusscore.io.files import InputFile, opened_zip, unreadable, without_compression_suffix
from corpusscore.io.formats import po
from corpusscore.io.formats.aligned import AlignedReader, UnequalLines
from corpusscore.io.formats.delimited import DelimitedReader
from corpusscore.io.formats.downloads import (
    Part,
    beside_the_data,
    find_parts,
    held_out_among,
    language_of_side,
)
from corpusscore.io.formats.folders import open_each, with_folder_languages
from corpusscore.io.formats.json_array import JsonArrayReader
from corpusscore.io.formats.jsonl import JsonLinesReader, json_format
from corpusscore.io.formats.parts import (
    PartsReader,
    in_natural_order,
    is_hidden,
    is_paperwork,
    may_be_hidden_data,
    passed_over,
)
from corpusscore.io.formats.tmx import TmxReader
from corpusscore.io.formats.wmt import WmtReader
from corpusscore.io.formats.xliff import XliffReader
from corpusscore.io.formats.xml_units import root_of
from corpusscore.io.languages import best_matches, languages_of_sides, pair_in_name
from corpusscore.io.lines import TextFile, open_text, start_of
from corpusscore.io.options import InputOptions, Resolved
from corpusscore.io.reader import Reader
from corpusscore.text.display import shortened

_WITHOUT_COLUMNS: dict[str, Callable[[InputFile, InputOptions, Resolved | None], Reader]] = {
    "tmx": TmxReader,
    "xliff": XliffReader,
    "po": po.PoReader,
    "wmt": WmtReader.of_one,
}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_PARQUET = re.compile(rb"PAR1[\x00-\x08\x15-\x1f]")
_OTHER_XML = re.compile(r"\s*(<\?xml\s[^\t]*?\?>[ \r]*(\n|<[^\t]*$)|<!DOCTYPE html[^\t\n]*\n)", re.IGNORECASE)


def format_of(file: InputFile, encoding: str | None) -> str:
    """One of zip, xlsx, parquet, tmx, xliff, wmt, xml (any other), po, json, jsonl and text."""
    magic = _magic(file)
    if magic.startswith(_ZIP):
        with opened_zip(file) as archive:
            return "xlsx" if "xl/workbook.xml" in archive.namelist() else "zip"
    if _PARQUET.match(magic):
        return "parquet"
    start = start_of(file, encoding)
    if root := root_of(start):
        return root
    if _OTHER_XML.match(start[:1000]):
        return "xml"
    if po.START.match(start):
        return "po"
    may_be_json = re.search(r"[\[{]", start)
    return (may_be_json and json_format(open_text(file, encoding))) or "text"


def open_file(
    file: InputFile, options: InputOptions, resolved: Resolved | None = None, inherited: Sequence[str] = ()
) -> Reader:
    """The reader of one file that holds both sides. `inherited` names the columns of an earlier part."""
    if resolved and not _magic(file).startswith(_ZIP):
        format = resolved["reader"]
    else:
        format = format_of(file, options.encoding)
    if format == "zip":
        return _open_zip(file, options, resolved)
    if format in _WITHOUT_COLUMNS:
        if options.source_column is not None or options.target_column is not None:
            raise UsageError(f"{file.name} has no columns. Choose with --source-lang and --target-lang.")
        return _WITHOUT_COLUMNS[format](file, options, resolved)
    if format == "xml":
        raise InputError(f"{file.name} is XML or HTML, but neither TMX nor XLIFF, nor a test set of WMT.")
    reader = _open_table(file, format, options, resolved, inherited)
    reader.read_language_columns(file.name, options, resolved)
    reader.read_prompts(file.name, options, resolved)
    return reader


def _open_table(
    file: InputFile, format: str, options: InputOptions, resolved: Resolved | None, inherited: Sequence[str]
) -> Reader:
    if format == "xlsx":
        from corpusscore.io.formats.xlsx import open_workbook

        return open_workbook(file, options, resolved)
    if format == "parquet":
        from corpusscore.io.formats.parquet import ParquetReader

        return ParquetReader(file, options, resolved)
    if format in ("json", "jsonl"):
        return (JsonArrayReader if format == "json" else JsonLinesReader)(file, options, resolved)
    if resolved:
        return DelimitedReader.restore(TextFile.restore(file, resolved), resolved)
    text = open_text(file, options.encoding)
    try:
        return DelimitedReader.detect(text, text.sample(), options, inherited)
    except InputError:
        if file.suffix not in (".json", ".jsonl"):
            raise
        raise InputError(
            f"{file.name} does not start as JSON Lines or a JSON array does. Remove any comment or other "
            "text before the first record."
        ) from None


def open_sides(
    source: InputFile, target: InputFile, options: InputOptions, resolved: Resolved | None
) -> Reader:
    """The reader of a file for each side."""
    if options.source_column is not None or options.target_column is not None:
        raise UsageError("--source-column and --target-column are for one table, not for two files.")
    roots = (root_of(start_of(file, options.encoding)) for file in (source, target))
    if resolved["reader"] == "wmt" if resolved else "wmt" in roots:
        return WmtReader.of_two(source, target, options, resolved)
    reader = AlignedReader(source, target, options, resolved)
    with suppress(UnequalLines):  # whatever reads the pairs explains that
        reader.read_prompts(source.name, options, resolved)
    return reader


def open_parts(
    files: Mapping[str, InputFile],
    skipped: Sequence[str],
    where: str,
    options: InputOptions,
    resolved: Resolved | None,
    listed: Sequence[Part] = (),
) -> Reader:
    """Read the files of a folder or a zip in the order given, as the `listed` parts or else as found."""

    def opener(
        part: Part, own: InputOptions, inherited: Sequence[str], known: Resolved | None = None
    ) -> Reader:
        if len(part.files) == 1:
            return open_file(files[part.files[0]], own, known, inherited)
        own = replace(own, source_column=None, target_column=None)  # those are meant for the tables
        return open_sides(files[part.files[0]], files[part.files[1]], own, known)

    if resolved:
        found = {
            name: Part(**{**each, "files": tuple(each["files"])}) for name, each in resolved["found"].items()
        }
        readers = {
            name: with_folder_languages(
                opener(part, replace(options, **part.options), (), resolved["parts"][name]), part
            )
            for name, part in found.items()
        }
        return PartsReader(readers, "file", (), options, found)
    chosen = {name for part in listed for name in part.files}
    tests = {name: files[name] for name in held_out_among(files) if name not in chosen}
    files = {name: file for name, file in files.items() if name not in tests}
    parts = listed or parts_among(files, where, options)
    if not parts:
        raise InputError(f"{where} holds no pairs: it has no data files.")
    readers = open_each(parts, opener, options)
    found = {part.name: part for part in parts if part.name in readers}
    in_parts = {name for part in parts for name in part.files}
    findings = [
        *passed_over([*skipped, *(name for name in files if name not in in_parts)], where),
        *_in_other_languages([part.corpus for part in parts if part.name not in readers], options),
    ]
    if tests:
        message = (
            f"Held out in {where}, as test sets by name: {shortened(', '.join(tests), 200)}. "
            "To train on one, rename it or list the corpora in a config file."
        )
        findings.append(Finding("held_out", message))
    reader = PartsReader(readers, "file", findings, options, found)
    inner = (file for each in readers.values() for file in each.layout.held_out)
    held_out = (*(file for file in tests.values() if file.head()), *inner)
    reader.layout = replace(reader.layout, held_out=held_out)
    return reader


def parts_among(files: Mapping[str, InputFile], where: str, options: InputOptions) -> list[Part]:
    """The parts that the files of a folder or a zip make. An empty file is none, unless it has a partner."""
    parts = find_parts(list(files), lambda name: _is_one_side(files[name], options.encoding), where, options)
    return [part for part in parts if any(_magic(files[name]) or files[name].head() for name in part.files)]


def _is_one_side(file: InputFile, encoding: str | None) -> bool:
    """Whether a file that is named like one side of a corpus is that, and no table or catalogue."""
    if (format := format_of(file, encoding)) != "text":
        return format == "wmt"
    lines = [line for line in open_text(file, encoding).sample() if line.strip()]
    return 2 * sum("\t" in line.strip() or "|||" in line for line in lines) <= len(lines)


def _in_other_languages(corpora: Sequence[str], options: InputOptions) -> list[Finding]:
    names = shortened(", ".join(dict.fromkeys(corpora)), 500)
    message = (
        f"Not read, being in other languages than {options.source_lang} and {options.target_lang}: {names}."
    )
    return [Finding("skipped", message)] if corpora else []


def _magic(file: InputFile) -> bytes:
    """The first bytes as they lie on disk: a format that seeks cannot be read from within another."""
    if file.member is not None:
        return b""
    try:
        with file.path.open("rb") as stream:
            return stream.read(8)
    except OSError as error:
        raise unreadable(file.name, error) from None


def _open_zip(file: InputFile, options: InputOptions, resolved: Resolved | None) -> Reader:
    with opened_zip(file) as archive:
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(
            f"{file.name} is an office document, but not an xlsx workbook. Save it as xlsx or CSV."
        )
    if len(set(names)) < len(names):
        raise InputError(f"{file.name} holds two files of the same name. Unpack it first.")
    hidden = sorted(filter(may_be_hidden_data, names))
    names = in_natural_order([name for name in names if not is_hidden(name)])
    sides = None
    if not resolved:
        sides = None if _holds_several(names) else _sides_in_zip(file, names, options)
    elif resolved["reader"] == "lines":
        sides = resolved["source"]["member"], resolved["target"]["member"]
    elif resolved["reader"] == "wmt" and len(resolved["files"]) == 2:
        sides = resolved["files"][0]["member"], resolved["files"][1]["member"]
    if sides:
        reader = open_sides(file.inside(sides[0]), file.inside(sides[1]), options, resolved)
        summary = f"{reader.layout.summary}; source in {sides[0]}, target in {sides[1]}"
        findings = (*reader.layout.findings, *_beside_the_sides(file, names, sides))
        format = "zip" if isinstance(reader, AlignedReader) else reader.layout.format
        reader.layout = replace(reader.layout, format=format, summary=summary, sides=sides, findings=findings)
        return reader
    unread = dict.fromkeys([*filter(is_paperwork, names), *beside_the_data(names)])
    members = {name: file.inside(name) for name in names if name not in unread}
    if len(members) == 1:
        only = open_file(members.popitem()[1], options, resolved)
        only.layout = replace(only.layout, findings=(*only.layout.findings, *passed_over(hidden, file.name)))
        return only
    return open_parts(members, [*hidden, *unread], file.name, options, resolved)


def _holds_several(names: Sequence[str]) -> bool:
    """Whether the members are the sides of more than one corpus."""
    stems = Counter(
        without_compression_suffix(name).rpartition(".")[0] for name in names if language_of_side(name)
    )
    return sum(count > 1 for count in stems.values()) > 1


def _sides_in_zip(file: InputFile, names: Sequence[str], options: InputOptions) -> tuple[str, str] | None:
    """The source and target members. OPUS names them like Books.de-en.de and Books.de-en.en."""
    tags = {name: tag for name in names if (tag := language_of_side(name))}
    data = [name for name in names if not is_paperwork(name)]
    if len(tags) < 2 and len(data) == 2 and all(found := languages_of_sides(*data)):
        tags = {name: tag or "" for name, tag in zip(data, found, strict=True)}
    if len(tags) < 2:
        return None
    members = list(tags)
    # Without a wish, the order is the one in the members' names, or else in the zip's.
    first = pair_in_name(file.first_name)[0]
    members.sort(
        key=lambda name: (f".{tags[name]}-" not in f".{PurePosixPath(name).name}", tags[name] != first)
    )
    chosen = []
    for wanted in (options.source_lang, options.target_lang):
        matches = best_matches(wanted, enumerate(tags[name] for name in members)) if wanted else []
        chosen.append([members[at] for at in matches] if wanted else None)
    rest = [name for name in members if not any(name in matches for matches in chosen if matches)]
    if len(rest) == chosen.count(None) or None not in chosen:
        source, target = ([rest.pop(0)] if matches is None else matches for matches in chosen)
        if len(source) == len(target) == 1 and source != target:
            return source[0], target[0]
    raise InputError(
        f"{file.name} holds {', '.join(members[:20])}. Choose two with --source-lang and --target-lang, "
        "or unpack it and give two files."
    )


def _beside_the_sides(file: InputFile, names: Sequence[str], sides: tuple[str, str]) -> list[Finding]:
    """Members that may hold further pairs. Those named like the sides hold ids, scores or other languages."""
    stem = without_compression_suffix(sides[0]).rpartition(".")[0] + "."
    others = [name for name in names if not (name in sides or name.startswith(stem) or is_paperwork(name))]
    if not others:
        return []
    message = f"Not read in {file.name}, beside its two sides: {shortened(', '.join(others), 200)}."
    return [Finding("skipped", message)]
