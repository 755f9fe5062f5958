"""What the user asks of a model, and the model's own tags for their languages."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.io.languages import best_matches, broadened, subtags
from corpusscore.options import option_name

MARIAN_TAG = re.compile(r">>(\w[\w@-]*)<<")
M2M100_TAG = re.compile(r"__([a-z]\w*)__")
NLLB_TAG = re.compile(r"([a-z]{2,3}_[A-Z][a-z]{3}\w*)")
TAGS_SHOWN = 12

HAS_ENCODER = "that is for decoder-only models, and this one has an encoder. Use --source-prefix"


@dataclass(frozen=True)
class ModelRequest:
    """A model's name or folder, and the options that were given for it.

    The languages and the names in `tokenizer` are in the model's own order. For --reverse-model that is the
    corpus's the other way round, and `is_reverse`.
    """

    name: str
    source_lang: str | None = None
    target_lang: str | None = None
    source_prefix: str | None = None
    prompt: str | None = None
    tokenizer: tuple[str, ...] = ()
    is_reverse: bool = False

    def refuse(self, option: str, why: str) -> None:
        """Raise UsageError if this option was given. A reverse model ignores what the other one needs."""
        if getattr(self, option) and not self.is_reverse:
            raise UsageError(f"{self.name} takes no {option_name(option)}: {why}.")

    def source_tag(self, codes: Mapping[str, str]) -> str:
        option = "--target-lang" if self.is_reverse else "--source-lang"
        return choose_tag(self.source_lang, codes, option, self.name)

    def target_tag(self, codes: Mapping[str, str]) -> str:
        option = "--source-lang" if self.is_reverse else "--target-lang"
        return choose_tag(self.target_lang, codes, option, self.name)

    def missing_prefix(self, example: str | None) -> list[Finding]:
        """A finding if T5 gets no task prefix, without which it does not translate."""
        if self.source_prefix is not None or not example:
            return []
        remedy = 'Give it with --source-prefix, or give --source-prefix "" if this checkpoint needs none.'
        if self.is_reverse:
            remedy = "A reverse model gets none: leave it out if it needs one."
        message = f'T5 is trained with a task prefix such as "{example}", and translates badly without one.'
        return [Finding("missing_prefix", f"{message} {remedy}", {"prefix": example})]


def tags_among(tokens: Iterable[str], *patterns: re.Pattern[str]) -> dict[str, str]:
    """Each language code with its tag, for the tokens that match one of the patterns."""
    return {match[1]: match[0] for pattern in patterns for match in map(pattern.fullmatch, tokens) if match}


def choose_tag(language: str | None, codes: Mapping[str, str], option: str, model: str) -> str:
    """The model's tag for `language`, spelt loosely or not. `codes` maps each code to its tag."""
    if language is None:
        raise UsageError(
            f"The model {model} is multilingual, and needs {option}. "
            f"Its tags include {_suggestions(codes, 'en')}."
        )
    # An exact spelling goes first: opus-mt-en-ROMANCE has both pt_br and pt_BR.
    for code in (language, language.replace("-", "_")):
        if code in codes:
            return codes[code]
    folded = {_fold(code): token for code, token in codes.items()}
    wanted = _fold(language)
    if wanted in folded:
        return folded[wanted]
    # pt-BR is OPUS's pob and zh-TW is zho_Hant, where a model has those beside pt and zh.
    for tag in broadened(language) if len(subtags(language)) > 1 else ():
        same = [code for code in codes if subtags(code) == subtags(tag) and len(subtags(code)) > 1]
        if len(same) == 1:
            return codes[same[0]]
    # pt-BR may stand for pt, and deu for deu_Latn. zho may not stand for one of two scripts.
    extensions = [code for code in folded if code.partition("_")[0] == wanted]
    for code in (wanted.partition("_")[0], *(extensions if len(extensions) == 1 else ())):
        if code in folded:
            return folded[code]
    # de and de-AT may stand for deu_Latn, and deu for de.
    for tag in broadened(language):
        if len(matches := best_matches(tag, enumerate(codes))) == 1:
            return list(codes.values())[matches[0]]
    raise UsageError(
        f"The model {model} has no language tag {language!r}. Set {option} to one of its tags, "
        f"such as {_suggestions(codes, language)}."
    )


def _fold(code: str) -> str:
    return code.strip("<>_").lower().replace("-", "_")


def _suggestions(codes: Mapping[str, str], like: str) -> str:
    """Codes to show in a message: all of a few, or those of many that look most like `like`."""
    if len(codes) <= TAGS_SHOWN:
        return ", ".join(sorted(codes))
    stem = _fold(like).partition("_")[0]

    def unlikeness(code: str) -> tuple[bool, bool, float]:
        likeness = difflib.SequenceMatcher(None, stem, _fold(code).partition("_")[0]).ratio()
        return not code.startswith(stem), not code.startswith(stem[:1]), -likeness

    return ", ".join(sorted(codes, key=unlikeness)[: TAGS_SHOWN // 2])
