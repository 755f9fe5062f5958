"""Write a repair: the pairs, the lines that were set aside, and the log. All of them appear, or none."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from corpusscore.alignment.repair.fates import Fate, Realignment
from corpusscore.alignment.repair.log import log_rows
from corpusscore.alignment.repair.tables import can_splice, paired_chunks, splice, unpaired_chunks
from corpusscore.atomic import replacing
from corpusscore.corpus.compression import without_compression_suffix
from corpusscore.corpus.corpus import Corpus
from corpusscore.corpus.outputs import check_outputs, is_stream, protect, writing_to
from corpusscore.corpus.writing import write_chunks, write_lines, write_selection
from corpusscore.errors import UsageError


@dataclass(frozen=True)
class RepairPaths:
    outputs: tuple[Path, ...]
    unpaired: tuple[Path, ...]  # one for each output
    log: Path


def repair_paths(corpus: Corpus, outputs: Sequence[Path], overwrite: bool) -> RepairPaths:
    """The files that go with `outputs`. Raises, before any work is done, for one that may not be written."""
    for path in outputs:
        if is_stream(path) or path.is_dir():
            raise UsageError(f"repair writes its log beside its output, so {path} must be a file.")
    if check_outputs(corpus, outputs) in ("folder", "zip"):
        raise UsageError(
            f"Give two paths in place of {outputs[0]}, or one that ends in .tsv, .jsonl or .tmx."
        )
    log = _beside(outputs[0], "log", ".tsv")
    paths = RepairPaths(tuple(outputs), tuple(_beside(path, "unpaired") for path in outputs), log)
    every = [*paths.outputs, *paths.unpaired, paths.log]
    for path in every:
        protect([each.file.path for each in corpus.inputs.files], [path])
        if sum(path.resolve() == other.resolve() for other in every) > 1:
            raise UsageError(f"{path} is the name of one of repair's side files. Give another path.")
        if path.is_dir():
            raise UsageError(f"{path} is a folder, and repair would write a file there. Give another path.")
        if path.exists() and not overwrite:
            raise UsageError(f"{path} exists. Give another path, or --overwrite.")
    return paths


def _beside(output: Path, word: str, suffix: str | None = None) -> Path:
    stem = Path(without_compression_suffix(output.name)).stem
    return output.with_name(f"{stem}.{word}{suffix or output.name.removeprefix(stem)}")


def write_repair(corpus: Corpus, realignment: Realignment, paths: RepairPaths) -> tuple[str, ...]:
    """Return notes on what the output's format changed."""
    count = len(paths.outputs)
    with replacing(*paths.outputs, *paths.unpaired, paths.log) as temporaries:
        notes = _write_lines(corpus, realignment, temporaries[:count], temporaries[count:-1])
        with writing_to(temporaries[-1:]) as (sink,):
            sink.writelines(row.encode() for row in log_rows(realignment))
        corpus.check_unchanged()
    return notes


def _write_lines(
    corpus: Corpus, realignment: Realignment, outputs: Sequence[Path], unpaired: Sequence[Path]
) -> tuple[str, ...]:
    """By the first route that applies. All but the last keep every byte, in the input's own format."""
    if corpus.sides and len(outputs) == 2:
        joins = [fates == Fate.JOINED.value for fates in realignment.fates]
        write_lines(corpus.sides, realignment.kept, outputs, joins)
        write_lines(corpus.sides, [~kept for kept in realignment.kept], unpaired)
        return ()
    if realignment.changes_nothing:
        write_selection(corpus, ~realignment.kept[0], unpaired)
        return write_selection(corpus, realignment.kept[0], outputs).notes
    if can_splice(corpus) and check_outputs(corpus, outputs) == "tsv":
        with writing_to([*outputs, *unpaired]) as sinks:
            splice(corpus, realignment, *sinks)
        return ()
    write_chunks(corpus, unpaired_chunks(corpus, realignment), unpaired)
    return write_chunks(corpus, paired_chunks(corpus, realignment), outputs).notes
