"""Find the sentence pairs that break machine-translation training.

The names in `__all__` are the public interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from corpusscore.errors import CorpusScoreError
from corpusscore.version import __version__

if TYPE_CHECKING:
    from corpusscore.commands.check import check
    from corpusscore.commands.load import load
    from corpusscore.commands.repair import repair
    from corpusscore.commands.score import score
    from corpusscore.commands.scorer import Scorer
    from corpusscore.commands.train import train
    from corpusscore.debug.watchdog.watchdog import Watchdog

__all__ = [
    "CorpusScoreError",
    "Scorer",
    "Watchdog",
    "__version__",
    "check",
    "load",
    "repair",
    "score",
    "train",
]

# Imported on first use, so that `check` and `--help` never pay for torch.
_HOMES = {
    "Scorer": "commands.scorer",
    "Watchdog": "debug.watchdog.watchdog",
    "check": "commands.check",
    "load": "commands.load",
    "repair": "commands.repair",
    "score": "commands.score",
    "train": "commands.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'corpusscore' has no attribute {name!r}")
    return getattr(import_module(f"corpusscore.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
