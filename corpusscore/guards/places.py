"""Where to look for a fault."""

from collections.abc import Sequence

from corpusscore.corpus.corpus import Corpus


def place(corpus: Corpus, line: int, *, in_source: bool) -> str:
    """The file and its line. Of two line-aligned files, the one that holds the fault."""
    return f"{corpus.sides[1].name}:{line}" if corpus.sides and not in_source else corpus.locate(line)


def briefly(places: Sequence[str]) -> list[str]:
    """A place in the same file as the one before it keeps only its line."""
    files = [each.rpartition(":")[0] for each in places]
    return [
        f"line {each.rpartition(':')[2]}" if file and file == before else each
        for each, file, before in zip(places, files, [None, *files], strict=False)
    ]
