"""Another name for `corpusscore.text`."""

from corpusscore.text import counted, printable

__all__ = ["counted", "printable"]
