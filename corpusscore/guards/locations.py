"""Where a pair is, by the one number that every view gives it."""

from collections.abc import Sequence

from corpusscore.io.corpus import Corpus
from corpusscore.io.reader import LineReader


def locate_fault(corpus: Corpus, line: int, *, in_source: bool | None) -> str:
    """The place of a fault: "train.de:12" where pair 12 is that file's line 12, and otherwise "pair 12".

    Under a header the file's own line would pass for another pair's number, so it is given only for XML and
    folders, where a pair could not be found without it. `in_source` is None where the side is not known.
    """
    if corpus.sides:
        if in_source is None:
            return f"pair {line}"
        return f"{corpus.sides[0 if in_source else 1].name}:{line}"
    place = corpus.locate(line)
    if isinstance(corpus.reader, LineReader):
        return place if place.endswith(f":{line}") else f"pair {line}"
    return f"pair {line} ({place})" if ":" in place else f"pair {line}"


def short_places(places: Sequence[str]) -> list[str]:
    """The places, each cut down to its line where its file is that of the one before."""
    files = ["" if each.startswith("pair ") else each.rpartition(":")[0] for each in places]
    return [
        f"line {each.rpartition(':')[2]}" if file and file == before else each
        for each, file, before in zip(places, files, [None, *files], strict=False)
    ]
