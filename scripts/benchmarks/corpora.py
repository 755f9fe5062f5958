"""Reading the benchmark data, and writing it at any size in each kind of input."""

import argparse
import gzip
import json
import lzma
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random

Pair = tuple[str, str]

TEMPLATES = (
    "Translate this sentence: {}",
    "{}\n\nPlease give the above in the other language.",
    'How do you say "{}" over there?',
    "Original: {}\nTranslation:",
    "Du bist Profi. Übersetze den folgenden Satz, ohne den Ton zu ändern.\n\n{}",
)


def add_sides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sides", type=Path, nargs=2, metavar="FILE", help="line-aligned, as in a.en a.de.xz")


def read_lines(path: Path) -> list[str]:
    content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    return content.decode(errors="replace").removesuffix("\n").split("\n")


def read_pairs(sides: Sequence[Path]) -> list[Pair]:
    return list(zip(read_lines(sides[0]), read_lines(sides[1]), strict=True))


def read_labelled(path: Path) -> tuple[list[Pair], list[bool]]:
    """The pairs of a planted or labelled set that have a label, and which of them are bad."""
    rows = [row for line in read_lines(path)[1:] if (row := line.split("\t"))[3]]
    return [(row[0], row[1]) for row in rows], [row[3] == "1" for row in rows]


def languages_of(sides: Sequence[Path]) -> list[str]:
    return [path.name.removesuffix(".xz").rpartition(".")[2] for path in sides]


def to_size(pairs: Sequence[Pair], size: int) -> Iterator[Pair]:
    """The first pairs. If they are too few, they follow again in other orders."""
    yield from pairs[:size]
    for start in range(len(pairs), size, len(pairs)):
        yield from islice(Random(start).sample(pairs, len(pairs)), size - start)


def write_lines(lines: Iterable[str], path: Path) -> str:
    """Write the file, and return its name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path.name


def write_sides(pairs: Sequence[Pair], stem: Path, languages: Sequence[str] = ("en", "de")) -> list[str]:
    return [
        write_lines((pair[side] for pair in pairs), Path(f"{stem}.{language}"))
        for side, language in enumerate(languages)
    ]


def write_tsv(pairs: Iterable[Pair], path: Path) -> str:
    return write_lines(("\t".join(text.replace("\t", " ") for text in pair) for pair in pairs), path)


def write_chat(pairs: Iterable[Pair], path: Path) -> str:
    """Chat records, each under one of `TEMPLATES`."""
    random = Random(0)

    def record(source: str, target: str) -> str:
        turns = {"user": random.choice(TEMPLATES).format(source), "assistant": target}
        messages = [{"role": role, "content": text} for role, text in turns.items()]
        return json.dumps({"messages": messages}, ensure_ascii=False)

    return write_lines((record(*pair) for pair in pairs), path)


def write_folder(corpora: Sequence[Sequence[Path]], size: int, folder: Path) -> str:
    """An equal share of each corpus, half as two files and half as a compressed table."""
    for number, sides in enumerate(corpora):
        pairs = list(to_size(read_pairs(sides), (size + number) // len(corpora)))
        languages, name = languages_of(sides), sides[0].name.partition(".")[0]
        write_sides(pairs[: len(pairs) // 2], folder / f"{name}-plain", languages)
        write_tsv(pairs[len(pairs) // 2 :], folder / f"{name}-table.{'-'.join(languages)}.tsv.gz")
    return folder.name
