"""The profile: what is usual in a corpus, for the guards that rest on that. A model's folder stores it."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from corpusscore.checksums import verify_model
from corpusscore.errors import ModelError
from corpusscore.executors.executor import Executor
from corpusscore.guards.chatter.guard import SideChatter
from corpusscore.guards.letters import SideLetters
from corpusscore.guards.pairs import GuardedChunk
from corpusscore.guards.untranslated import TranslatedWords
from corpusscore.guards.wrong_language import in_other_languages
from corpusscore.io.languages import LanguagePair
from corpusscore.reasons import UNSCORABLE, Fault
from corpusscore.upgrade import model_version, upgrade

PROFILE_FILE = "guards.json"
# Enough to meet the common words of a corpus.
PROFILE_PAIRS = 20_000

_HERE = Executor(1)
_SETTLED_LETTERS = UNSCORABLE | Fault.MOJIBAKE
_SETTLED_COPIES = UNSCORABLE | Fault.COPIED | Fault.NON_LINGUISTIC
_SETTLED_LANGUAGE = _SETTLED_COPIES | Fault.MOJIBAKE | Fault.ILL_FORMED | Fault.REPETITION


@dataclass(frozen=True)
class Profile:
    """Each side's letters and stock wording, and the words that the corpus translates.

    Empty, it finds only the chatter that a pair shows by itself.
    """

    letters: tuple[SideLetters, SideLetters] = (SideLetters(), SideLetters())
    translated_words: TranslatedWords = field(default_factory=TranslatedWords)
    chatter: tuple[SideChatter, SideChatter] = (SideChatter(), SideChatter())

    @classmethod
    def fit(
        cls, sources: list[str], targets: list[str], tags: LanguagePair, executor: Executor = _HERE
    ) -> Self:
        """The profile of a sample. Its parts are learnt side by side, the slowest first."""
        sides = sources, targets
        learnt = executor.gather(
            *(partial(SideLetters.learn, *side) for side in zip(sides, tags, strict=True)),
            partial(TranslatedWords.learn, *sides),
            *_chatter_learners(*sides),
        )
        return cls(learnt[:2], learnt[2], learnt[3:])

    def meeting(self, sources: list[str], targets: list[str], executor: Executor = _HERE) -> Self:
        """The profile for another corpus, whose sample may show chatter and templates of its own."""
        source, target = (
            own if own.by_model or own.stock or own.templates else known
            for own, known in zip(
                executor.gather(*_chatter_learners(sources, targets)), self.chatter, strict=True
            )
        )
        return replace(self, chatter=(source, target))

    def add_faults(self, guarded: GuardedChunk, tags: LanguagePair) -> None:
        """Add to the faults that the other guards found in a chunk."""
        faults, same_letters, sides = guarded.faults, guarded.same_letters, (guarded.source, guarded.target)
        for letters, side, other in zip(self.letters, sides, sides[::-1], strict=True):
            for row in letters.misread(side, other.texts):
                if not faults[row] & _SETTLED_LETTERS.value:
                    faults[row] |= Fault.MOJIBAKE.value
        copied = self.translated_words.copied_in(*sides, faults & _SETTLED_COPIES.value == 0)
        faults[copied] |= Fault.COPIED_WORDS.value
        open_rows = ~same_letters & (faults & _SETTLED_LANGUAGE.value == 0)
        # Back-translation puts chatter in the source.
        for guard, side, other in zip(self.chatter, sides, sides[::-1], strict=True):
            for row, fragment in guard.chatter(side.texts, other.texts, side.packed).items():
                if not faults[row] & _SETTLED_COPIES.value:
                    faults[row] |= Fault.CHATTER.value
                    # A note in English does not put the translation beside it in another language.
                    open_rows[row] &= not fragment.rest
        faults[list(in_other_languages(self.letters, tags, sides, open_rows))] |= Fault.OTHER_LANGUAGE.value

    def save(self, folder: Path) -> None:
        stored = json.dumps(asdict(self), ensure_ascii=False, default=sorted)
        (folder / PROFILE_FILE).write_text(stored + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The profile in a model's folder."""
        verify_model(folder, [PROFILE_FILE])
        path = folder / PROFILE_FILE
        try:
            stored = json.loads(path.read_bytes()) if path.exists() else None
            stored = upgrade(PROFILE_FILE, stored, model_version(folder))
            source, target = map(SideLetters.from_json, stored["letters"])
            one, other = map(SideChatter.from_json, stored["chatter"])
            words = TranslatedWords(**stored["translated_words"])
            return cls((source, target), words, (one, other))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModelError(f"{path} is damaged or missing ({error}). Copy or train it again.") from error


def _chatter_learners(sources: list[str], targets: list[str]) -> list[partial[SideChatter]]:
    return [
        partial(SideChatter.learn, sources, targets, is_source=True),
        partial(SideChatter.learn, targets, sources, is_source=False),
    ]
