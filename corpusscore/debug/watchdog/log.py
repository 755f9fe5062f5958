"""The watchdog's warnings and its own failures, which are logged once each and never raised."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("corpusscore")


class Log:
    """A log that says each thing once."""

    def __init__(self) -> None:
        self.warned: set[str] = set()

    def warn_once(self, message: str, kind: str | None = None) -> None:
        """Warn, unless this message or another of its `kind` has been given."""
        if (kind or message) not in self.warned:
            self.warned.add(kind or message)
            logger.warning("%s", message)

    @contextmanager
    def catching(self, task: str, notes: list[str] | None = None) -> Iterator[None]:
        """Catch any failure of `task`. It goes into `notes` if they are given, and otherwise to the log."""
        try:
            yield
        except Exception as error:
            message = f"The watchdog could not {task} ({type(error).__name__}: {error})."
            if notes is None:
                self.warn_once(message, task)
            else:
                notes.append(message)
