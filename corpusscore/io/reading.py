"""How an input is read: the user's options, and the choices that they left open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from corpusscore.findings import Finding
from corpusscore.io.languages import LanguagePair
from corpusscore.io.options import InputOptions

Chosen = TypeVar("Chosen")


@dataclass
class Reading:
    """The options, each choice as JSON, and what came to light in making the choices.

    A run stores its `choices`. A reader that is given those guesses nothing, so an export by any later
    release numbers the pairs as the run did.
    """

    options: InputOptions
    choices: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # If a run is updated: the choices for each part that has not changed, in the run's order,
    earlier: dict[str, Any] = field(default_factory=dict)
    directions: Sequence[LanguagePair] = ()  # and the way round that each language pair was read

    def __post_init__(self) -> None:
        self.is_stored = bool(self.choices)

    def choose(self, name: str, guess: Callable[[], Any]) -> Any:
        """The stored choice, or None if it was left out. A new reading makes the guess."""
        if not self.is_stored:
            self.choices[name] = guess()
        return _frozen(self.choices.get(name))

    def settle(self, kind: type[Chosen], guess: Callable[[], Chosen]) -> Chosen:
        """As `choose`, for each field of a dataclass. A field's metadata may give the key to store it by."""
        keys = {each.name: each.metadata.get("key", each.name) for each in fields(kind)}  # type: ignore[arg-type]
        if not self.is_stored:
            guessed = guess()
            self.choices |= {key: getattr(guessed, name) for name, key in keys.items()}
        return kind(**{name: _frozen(self.choices[key]) for name, key in keys.items() if key in self.choices})

    def within(self, name: str) -> "Reading":
        """The reading of one of the input's files, whose choices are stored under this name."""
        return Reading(self.options, self.choices.setdefault(name, {}), self.findings)

    def note(self, kind: str, message: str) -> None:
        self.findings.append(Finding(kind, message))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
