"""The sample corpus as lists, with its planted faults."""

import csv
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "data_samples"


@cache
def planted_reasons():
    """The right reason for each faulty line."""
    with (FOLDER / "faults.tsv").open() as file:
        return {int(row["line"]): row["reason"] for row in csv.DictReader(file, delimiter="\t")}


def good_pairs():
    """The sources and the targets of the pairs without a fault."""
    sides = ((FOLDER / f"sample.{language}").read_bytes().split(b"\n")[:-1] for language in ("en", "de"))
    return tuple(
        [text.decode() for line, text in enumerate(side, 1) if line not in planted_reasons()]
        for side in sides
    )


def in_han(text):
    """The text with two Han characters for each word and no spaces: a language that no list knows."""
    codes = (
        sum(ord(letter) * 31**at for at, letter in enumerate(word.lower().strip(".,?!")))
        for word in text.split()
    )
    return "".join(chr(0x4E00 + code % 1499) + chr(0x5E00 + code % 211) for code in codes) + "。"
