"""Sound pairs to damage, and the ways to damage them."""

import csv
from functools import cache
from pathlib import Path

SAMPLES = Path(__file__).resolve().parents[2] / "data_samples"


@cache
def _sound_pairs():
    with (SAMPLES / "faults.tsv").open() as faults:
        faulty = {int(row["line"]) for row in csv.DictReader(faults, delimiter="\t")}
    sides = [(SAMPLES / f"sample.{code}").read_bytes().split(b"\n")[:-1] for code in ("en", "de")]
    pairs = [pair for line, pair in enumerate(zip(*sides, strict=True), 1) if line not in faulty]
    return [(source.decode(), target.decode()) for source, target in pairs]


def sound_sides(count=1200):
    """New lists of sources and targets."""
    sources, targets = zip(*_sound_pairs()[:count], strict=True)
    return list(sources), list(targets)


def rotated(lines, first_line, last_line, offset):
    """Within these lines, counted from 1, line n moves to n + offset."""
    block = lines[first_line - 1 : last_line]
    return lines[: first_line - 1] + block[-offset:] + block[:-offset] + lines[last_line:]


def in_script(texts, first_letter, space=" "):
    """Each letter and digit becomes a letter of another script, so that no name or number is shared."""
    table = {
        ord(letter): first_letter + index for index, letter in enumerate("abcdefghijklmnopqrstuvwxyzäöüß")
    }
    table |= {ord(digit): first_letter + int(digit) for digit in "0123456789"}
    return [text.lower().translate(table).replace(" ", space) for text in texts]


def write_sides(folder, sources, targets):
    paths = [folder / "corpus.en", folder / "corpus.de"]
    for path, lines in zip(paths, (sources, targets), strict=True):
        path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return paths


def read_lines(path):
    return path.read_bytes().decode().split("\n")[:-1]
