"""Output paths: whether they may be written, the format that they ask for, and atomic sinks for them."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from corpusscore.atomic import behind_links, copy_permissions, replacing, temporary_beside
from corpusscore.errors import UsageError
from corpusscore.io.corpus import Corpus
from corpusscore.io.files import SUFFIXES, compressing, format_suffix
from corpusscore.io.formats.parts import PartsReader
from corpusscore.io.inputs import STANDARD_STREAM, is_same_file
from corpusscore.io.languages import language_suffix, primary
from corpusscore.io.prompt import Prompt
from corpusscore.run_files import TARGET_LANG

FORMATS = {
    ".tsv": "tsv",
    ".tab": "tsv",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".tmx": "tmx",
}
# The formats that can be written from text alone.
CONVERTED = {"lines", "quoted tsv", *FORMATS.values()}
_READ_ONLY = (".xlsx", ".xls", ".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff")
_CHOICES = "Give two paths for line-aligned files, or one that ends in .tsv, .csv, .jsonl, .parquet or .tmx."


def check_writable(paths: Sequence[Path], inputs: Sequence[Path], *, overwrite: bool) -> None:
    """Refuse a path that is among `inputs` or their folders' files, that clashes, or that exists."""
    for path in paths:
        if behind_links(path).is_symlink():
            raise UsageError(f"{path} is a link that leads back to itself. Give another path.")
    for index, path in enumerate(paths):
        if path.is_file() and any(is_same_file(path, file) for other in inputs for file in _files_at(other)):
            raise UsageError(
                f"{path} is the input, a test set or a model, and is never overwritten. Give another path."
            )
        for other in paths[index + 1 :]:
            if path.resolve() == other.resolve() or is_same_file(path, other):
                raise UsageError(f"{path} is named twice. Each file needs a name of its own.")
            for inner, outer in ((path, other), (other, path)):
                if outer.resolve() in inner.resolve().parents:
                    raise UsageError(f"{inner} would lie inside the file {outer}. Choose another name.")
    for path in paths:
        if path.is_file() and not is_stream(path) and not overwrite:
            raise UsageError(f"{path} exists. Add --overwrite to replace it, or choose another name.")


def _files_at(path: Path) -> Iterator[Path]:
    return path.rglob("*") if path.is_dir() else iter([path])


def input_paths(corpus: Corpus) -> list[Path]:
    """The files that a corpus is read from, and any that lists them."""
    return [*(each.file.path for each in corpus.inputs.files), *filter(None, [corpus.inputs.listed_in])]


def check_outputs(corpus: Corpus, outputs: Sequence[Path], prompt: Prompt | None = None) -> str:
    """The format to write: "lines", "folder", "zip" or one of a single file. Raises for a wrong path."""
    if prompt:
        _check_prompt(corpus, outputs, prompt)
    if len(outputs) not in (1, 2):
        raise UsageError(f"{len(outputs)} output paths were given. {_CHOICES}")
    check_writable(outputs, input_paths(corpus), overwrite=True)
    suffixes = [format_suffix(path.name) for path in outputs]
    if len(outputs) == 2:
        if any(
            FORMATS.get(suffix) in ("parquet", "tmx", "jsonl") or suffix in _READ_ONLY for suffix in suffixes
        ):
            raise UsageError(f"Two paths are written as plain lines, which their suffixes deny. {_CHOICES}")
        if corpus.needs_labels:
            raise UsageError(
                f"{corpus.name} has several language pairs or directions, which two files would mix. "
                "Give one path that ends in .tsv, .jsonl or .parquet, which names each pair's languages"
                + (", or one without a suffix for a folder." if corpus.inputs.folder else ".")
            )
        format = "lines"
    else:
        format = "jsonl" if prompt else _format_of_one(corpus, outputs[0], suffixes[0])
    for path in outputs:
        if path.is_dir() and (format != "folder" or any(path.iterdir())):
            what = "a folder that is not empty" if format == "folder" else "a folder"
            raise UsageError(f"{path} is {what}. Give a new path.")
        if format in ("parquet", "zip") and path.suffix.lower() in SUFFIXES:
            raise UsageError(f"{path}: {format} is compressed within. Leave out {path.suffix}.")
    return format


def _check_prompt(corpus: Corpus, outputs: Sequence[Path], prompt: Prompt) -> None:
    """Refuse to write chat records to anything but JSON Lines, or with the name of an unknown language."""
    if [is_stream(path) or FORMATS.get(format_suffix(path.name)) == "jsonl" for path in outputs] != [True]:
        raise UsageError("--prompt writes JSON Lines. Give one output whose name ends in .jsonl.")
    if corpus.language_pairs:
        targets = {primary(target or "") for _, target in corpus.reader.layout.directions}
        if len(targets) > 1 and TARGET_LANG not in prompt.languages:
            raise UsageError("The pairs have several target languages, so --prompt needs {target_lang}.")
    elif not all(getattr(corpus, name) for name in prompt.languages):
        raise UsageError(
            "--prompt has a field for a language that the run does not know. Write the language's name "
            "in its place, or score the corpus with --source-lang and --target-lang."
        )


def _format_of_one(corpus: Corpus, output: Path, suffix: str) -> str:
    reader, own = corpus.reader, corpus.reader.layout.format
    if suffix in _READ_ONLY:
        raise UsageError(f"{suffix} can be read, but not written. {_CHOICES}")
    if suffix == ".zip":
        if own == "zip":
            return own
        raise UsageError(f"Only a zip of two line-aligned files can be written as a zip. {_CHOICES}")
    if is_stream(output):
        return own if reader.can_copy() and own != "parquet" else "tsv"
    if corpus.inputs.folder and isinstance(reader, PartsReader) and (output.is_dir() or not output.suffix):
        return "folder"
    if reader.can_copy() and _asks_for_own_format(own, output, corpus.inputs.files[0].file.suffix):
        return own
    if suffix in FORMATS:
        return FORMATS[suffix]
    raise UsageError(f"The name {output} does not say which format to write. {_CHOICES}")


def _asks_for_own_format(own: str, output: Path, own_suffix: str) -> bool:
    """Whether a path asks for the input's own format. Plain tables go by many names, but not by clean.en."""
    suffix = format_suffix(output.name)
    if suffix == own_suffix or FORMATS.get(suffix) == own.removeprefix("quoted "):
        return True
    if own in ("parquet", "tmx"):
        return (own, suffix) == ("tmx", ".xml")
    return suffix not in FORMATS and not language_suffix(output.name)


@contextmanager
def open_outputs(outputs: Sequence[Path]) -> Iterator[list[IO[bytes]]]:
    """A sink for each path, compressed as its suffix says. A pipe or a device is written to, not replaced."""
    files = [path for path in outputs if not is_stream(path)]
    for path in files:
        _make_parent(path)
    with replacing(*files) as temporaries, ExitStack() as stack:
        places, sinks = dict(zip(files, temporaries, strict=True)), []
        for path in outputs:
            if str(path) == STANDARD_STREAM:
                sink: IO[bytes] = sys.stdout.buffer
            else:
                sink = stack.enter_context(_open_sink(places.get(path, path), path))
            packer = compressing(sink, path.suffix)
            sinks.append(stack.enter_context(packer) if packer else sink)
        yield sinks


@contextmanager
def open_output_folder(output: Path) -> Iterator[Path]:
    """A temporary folder to fill, which becomes `output` once the block ends well."""
    output = behind_links(output)
    _make_parent(output)
    holder = temporary_beside(output)
    try:
        holder.mkdir()
        yield holder
        copy_permissions(output, holder)
        holder.replace(output)
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def is_stream(path: Path) -> bool:
    """Whether the path is standard output, a pipe or a device."""
    if str(path) == STANDARD_STREAM or str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def _open_sink(path: Path, shown: Path) -> IO[bytes]:
    try:
        # /dev/stdout may lead to a file that the shell opened with >>, which "wb" would empty.
        return path.open("ab" if is_stream(path) else "wb")
    except OSError as error:
        raise UsageError(f"{shown} cannot be written: {error.strerror}.") from None


def _make_parent(path: Path) -> None:
    try:
        behind_links(path).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: its folder cannot be made ({error.strerror}).") from None
