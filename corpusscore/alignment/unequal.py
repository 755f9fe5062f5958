"""Say where two files of unequal length part."""

from typing import TYPE_CHECKING

from corpusscore.errors import InputError

if TYPE_CHECKING:
    from corpusscore.corpus.corpus import Corpus


def explain_unequal(corpus: "Corpus", error: InputError) -> str:
    return f"{error} Run `corpusscore repair` to realign them."
