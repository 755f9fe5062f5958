"""From what a user names or passes to a `Corpus`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.lines import TextFile
from corpusscore.corpus.options import InputOptions
from corpusscore.errors import InputError


def open_corpus(inputs: Sequence[Any], options: InputOptions, spool: Path) -> Corpus:
    if isinstance(inputs[0], list):
        spool.mkdir(parents=True, exist_ok=True)
        for name, texts in zip(("source", "target"), inputs, strict=True):
            (spool / name).write_text("".join(text + "\n" for text in texts))
        inputs = [spool / "source", spool / "target"]
    paths = tuple(map(Path, inputs))
    first = next(TextFile(paths[0]).texts(), "").split("\t") if len(paths) == 1 else []
    header = first[:2] == ["source", "target"]
    return Corpus(
        paths, options.source_lang, options.target_lang, tuple(first[2:] if header else ()), (), header
    )


def reopen_corpus(description: Mapping[str, Any], spool: Path, moved: Sequence[Path] = ()) -> Corpus:
    paths = moved or [file["path"] for file in description["files"]]
    corpus = open_corpus(paths, InputOptions(**description["options"]), spool)
    if [f["hash"] for f in corpus.describe()["files"]] != [f["hash"] for f in description["files"]]:
        raise InputError(f"{corpus.name} changed since the run.")
    return corpus
