"""The template of `--prompt`: the wording around a source sentence, as a decoder-only model reads it."""

import re
from dataclasses import dataclass

from corpusscore.errors import UsageError
from corpusscore.io.languages import english_name
from corpusscore.text.display import shortened

SOURCE = "{source}"
EXAMPLE = "Translate from {source_lang} to {target_lang}: {source}"

_LANGUAGE_FIELD = re.compile(r"\{(source_lang|target_lang)\}")
# What other tools call the fields. Left as text, one would reach the model unfilled.
_FOREIGN_FIELD = re.compile(
    r"\{(?:target|(?:source|src|target|tgt|trg)[-_ ]?lang(?:uage)?|src|tgt|trg)\}", re.IGNORECASE
)


@dataclass(frozen=True)
class Prompt:
    """A template with `{source}` once, and perhaps `{source_lang}` and `{target_lang}`.

    Any other braces are text. Raises UsageError for a template that cannot be meant.
    """

    template: str

    def __post_init__(self) -> None:
        template = self.template
        if not isinstance(template, str):
            raise UsageError(f"--prompt must be text, not {template!r}.")
        if any("\ud800" <= letter <= "\udfff" for letter in template):
            raise UsageError("--prompt holds bytes that are not UTF-8. Check the terminal's encoding.")
        if "{target}" in template:
            raise UsageError("--prompt has {target}. Leave it out: the target always follows the prompt.")
        for field in _FOREIGN_FIELD.findall(template):
            if not _LANGUAGE_FIELD.fullmatch(field):
                raise UsageError(
                    f"--prompt has {field}. Its fields are {SOURCE}, {{source_lang}} and {{target_lang}}."
                )
        if (count := template.count(SOURCE)) != 1:
            raise UsageError(
                f"--prompt needs {SOURCE} once, where the sentence goes, and {shortened(template, 60)!r} "
                f'has it {count} times. For example: --prompt "{EXAMPLE}"'
            )

    @property
    def languages(self) -> frozenset[str]:
        """Which of `source_lang` and `target_lang` the template names."""
        return frozenset(_LANGUAGE_FIELD.findall(self.template))

    def around(self, source_lang: str | None, target_lang: str | None) -> tuple[str, str]:
        """The text before the sentence and after it. Raises UsageError if a language it names is None."""
        tags = {"source_lang": source_lang, "target_lang": target_lang}

        def name(field: re.Match[str]) -> str:
            if not (tag := tags[field[1]]):
                option = "--" + field[1].replace("_", "-")
                raise UsageError(f"the prompt has {field[0]}, and that language is unknown. Add {option}.")
            return english_name(tag) or tag

        before, after = (_LANGUAGE_FIELD.sub(name, part) for part in self.template.split(SOURCE))
        return before, after
