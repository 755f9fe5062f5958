"""From what a user names or passes to a `Corpus`."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.formats.aligned import AlignedReader
from corpusscore.corpus.formats.recognition import open_file, open_parts
from corpusscore.corpus.inputs import Inputs, copied_input, find_again, find_inputs
from corpusscore.corpus.options import InputOptions
from corpusscore.corpus.reader import Reader
from corpusscore.errors import InputError, UsageError
from corpusscore.progress import say
from corpusscore.text import printable


def open_corpus(inputs: Sequence[Any], options: InputOptions, spool: Path) -> Corpus:
    """Open one or two paths ("-" is standard input), two lists, a DataFrame or a Dataset, and say how.

    What cannot be read twice is copied into the folder `spool`, which is made on need.
    """
    if len(inputs) not in (1, 2):
        raise UsageError(
            f"A corpus is two files, one file with both sides, or a folder, but {len(inputs)} were given."
        )
    if all(isinstance(each, str | os.PathLike) for each in inputs):
        found = find_inputs([Path(each).expanduser() for each in inputs], spool)
    else:
        from corpusscore.corpus.memory import name_of, write_parquet

        name = name_of(inputs)
        found = Inputs((copied_input(partial(write_parquet, inputs), name, name, spool),))
    corpus = Corpus(_reader(found, options), found, options)
    say(printable(_choices(corpus)))
    return corpus


def reopen_corpus(description: Mapping[str, Any], spool: Path, moved: Sequence[Path] = ()) -> Corpus:
    """Open what `Corpus.describe` described, where it was or at `moved`. A changed input is refused."""
    found = find_again(description, spool, [Path(path).expanduser() for path in moved])
    options = InputOptions(**description["options"])
    corpus = Corpus(_reader(found, options), found, options)
    layout = corpus.reader.layout
    if [layout.format, list(layout.sides)] != [description["format"], description["sides"]]:
        raise InputError(f"This version of corpusscore reads {corpus.name} in another way. Score it again.")
    return corpus


def _reader(inputs: Inputs, options: InputOptions) -> Reader:
    if inputs.folder:
        parts = {each.part or "": each.file for each in inputs.files}
        return open_parts(parts, inputs.skipped, str(inputs.folder), options)
    if len(inputs.files) == 2:
        return AlignedReader(inputs.files[0].file, inputs.files[1].file, options)
    return open_file(inputs.files[0].file, options)


def _choices(corpus: Corpus) -> str:
    summary = corpus.reader.layout.summary
    if corpus.inputs.files[0].copied:
        summary = summary.removeprefix("Parquet; ")  # the format of our copy is of no interest
    languages = "languages not stated"
    if corpus.source_lang or corpus.target_lang:
        languages = f"{corpus.source_lang or 'unstated'} to {corpus.target_lang or 'unstated'}"
    return f"Reading {corpus.name}: {summary}; {languages}."
