"""Where to look for a fault."""

from corpusscore.corpus.corpus import Corpus


def place(corpus: Corpus, line: int, *, in_source: bool) -> str:
    """The file and its line. Of two line-aligned files, the one that holds the fault."""
    return f"{corpus.sides[1].name}:{line}" if corpus.sides and not in_source else corpus.locate(line)
