"""What is usual in a corpus, for the guards that rest on that. A model stores it in a file of its own."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corpusscore.checksums import verify_model
from corpusscore.corpus.chunk import Chunk
from corpusscore.corpus.languages import LanguagePair
from corpusscore.errors import ModelError
from corpusscore.guards.chatter.guard import SideChatter
from corpusscore.guards.code_pages import Alphabet
from corpusscore.guards.titles import is_translatable, learn_translated_words
from corpusscore.guards.wrong_language import SideLanguage, SideLanguages, in_other_languages
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.upgrade import model_version, upgrade

PROFILE_FILE = "guards.json"
# Enough to meet the common words of a corpus. Its letters take fewer pairs.
PROFILE_PAIRS = 20_000
ALPHABET_PAIRS = 5000

_SETTLED_LETTERS = UNSCORABLE | Fault.MOJIBAKE
_SETTLED_COPIES = UNSCORABLE | Fault.COPIED | Fault.NON_LINGUISTIC
_SETTLED_LANGUAGE = _SETTLED_COPIES | Fault.MOJIBAKE | Fault.MISREAD | Fault.DETACHED_MARKS | Fault.REPETITION


@dataclass(frozen=True)
class Profile:
    """Each side's letters, language and stock wording, and the words that the corpus translates.

    Empty, it finds only the chatter that a pair shows by itself.
    """

    alphabets: tuple[Alphabet, Alphabet] = (Alphabet(), Alphabet())
    translated_words: frozenset[int] = frozenset()
    languages: SideLanguages = (None, None)
    chatter: tuple[SideChatter, SideChatter] = (SideChatter(), SideChatter())

    @classmethod
    def fit(cls, sources: list[str], targets: list[str], tags: LanguagePair) -> Self:
        alphabets = Alphabet.learn(sources[:ALPHABET_PAIRS]), Alphabet.learn(targets[:ALPHABET_PAIRS])
        languages = SideLanguage.learn(sources, tags[0]), SideLanguage.learn(targets, tags[1])
        return cls(
            alphabets, learn_translated_words(sources, targets), languages, _learn_chatter(sources, targets)
        )

    def meeting(self, sources: list[str], targets: list[str]) -> Self:
        """The profile for another corpus, whose sample may show chatter and templates of its own."""
        source, target = (
            own if own.by_model or own.stock or own.templates else known
            for own, known in zip(_learn_chatter(sources, targets), self.chatter, strict=True)
        )
        return replace(self, chatter=(source, target))

    def mark_faults(self, chunk: Chunk, faults: NDArray[np.uint32], same_letters: NDArray[np.bool_]) -> None:
        """Add to the `faults` that the other guards found in a chunk."""
        sides = chunk.sources, chunk.targets
        for alphabet, texts, others in zip(self.alphabets, sides, sides[::-1], strict=True):
            for row in alphabet.misread(texts, others):
                if not faults[row] & _SETTLED_LETTERS.value:
                    faults[row] |= Fault.MISREAD.value
        if self.translated_words:
            for row in np.flatnonzero(same_letters & (faults & _SETTLED_COPIES.value == 0)).tolist():
                if is_translatable(chunk.sources[row], self.translated_words):
                    faults[row] |= Fault.COPIED_TITLE.value
        open_rows = ~same_letters & (faults & _SETTLED_LANGUAGE.value == 0)
        # Back-translation puts chatter in the source.
        for guard, texts, others in zip(self.chatter, sides, sides[::-1], strict=True):
            for row, part in guard.chatter(texts, others).items():
                if not faults[row] & _SETTLED_COPIES.value:
                    faults[row] |= Fault.CHATTER.value
                    # A note in English does not put the translation beside it in another language.
                    open_rows[row] &= not part.rest
        faults[in_other_languages(self.languages, *sides, open_rows)] |= Fault.OTHER_LANGUAGE.value

    def save(self, folder: Path) -> None:
        stored = {
            "alphabets": [
                {"counts": each.counts, "contexts": sorted(each.contexts)} for each in self.alphabets
            ],
            "translated_words": sorted(self.translated_words),
            "languages": [side and side.to_json() for side in self.languages],
            "chatter": [side.to_json() for side in self.chatter],
        }
        (folder / PROFILE_FILE).write_text(json.dumps(stored, ensure_ascii=False) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The profile in a model's folder."""
        verify_model(folder, [PROFILE_FILE])
        path = folder / PROFILE_FILE
        try:
            stored = json.loads(path.read_bytes()) if path.exists() else None
            stored = upgrade(PROFILE_FILE, stored, model_version(folder))
            source, target = (
                Alphabet(
                    {name: int(uses) for name, uses in each["counts"].items()}, frozenset(each["contexts"])
                )
                for each in stored["alphabets"]
            )
            first, second = (side and SideLanguage.from_json(side) for side in stored["languages"])
            one, other = map(SideChatter.from_json, stored["chatter"])
            return cls((source, target), frozenset(stored["translated_words"]), (first, second), (one, other))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModelError(f"{path} is damaged or missing ({error}). Copy or train it again.") from error


def _learn_chatter(sources: list[str], targets: list[str]) -> tuple[SideChatter, SideChatter]:
    source = SideChatter.learn(sources, targets, is_source=True)
    return source, SideChatter.learn(targets, sources, is_source=False)
