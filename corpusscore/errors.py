"""The errors that a user can cause. Each message names the cause and the remedy."""


class CorpusScoreError(Exception):
    """The base of every error that a user can cause."""


class InputError(CorpusScoreError):
    """A file cannot be read as it stands."""


class UsageError(CorpusScoreError):
    """An option, or a combination of options, makes no sense."""


class ModelError(CorpusScoreError):
    """A model cannot be loaded, trained or trusted."""
