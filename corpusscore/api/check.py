"""The Python function `corpusscore.check`, and its result."""

from collections.abc import Mapping, Sequence
from typing import Any

from corpusscore.arguments import PathLike, checking_keywords, corpus_inputs, paths, several
from corpusscore.commands.check import CheckOptions, check_corpus
from corpusscore.corpus.options import InputOptions
from corpusscore.findings import Finding
from corpusscore.guards.check_result import CheckResult
from corpusscore.progress import showing_progress
from corpusscore.stopping import tidying_before_stop


class Check:
    """What the guards found in a corpus. Printing it gives the summary that the command prints."""

    def __init__(self, result: CheckResult) -> None:
        self._result = result

    @property
    def passed(self) -> bool:
        """False where the command exits with status 1."""
        return not self._result.failures

    @property
    def failures(self) -> dict[str, str]:
        """What was found, by the reason of each gate that failed."""
        return dict(self._result.failures)

    @property
    def pairs(self) -> int:
        """With unequal line counts, the smaller count."""
        return self._result.pairs

    @property
    def counts(self) -> dict[str, int]:
        """The number of pairs with each reason that occurs. A pair may have several."""
        return dict(self._result.counts)

    @property
    def findings(self) -> list[Finding]:
        """Statements about the corpus or a stretch of it, each with a `kind` and a `message`."""
        return list(self._result.findings)

    @property
    def fixed(self) -> dict[str, int]:
        """With `fix`, the number of pairs that each kind of fix changed."""
        return self._result.fixed or {}

    def lines(self, reason: str) -> list[int]:
        """The numbers, from 1, of all the pairs with this reason."""
        return self._result.lines(reason)

    def to_json(self) -> dict[str, Any]:
        """What `corpusscore check --json` prints."""
        return self._result.to_json()

    def __repr__(self) -> str:
        from corpusscore.views.check import check_text

        return check_text(self._result)


@checking_keywords
@tidying_before_stop()
def check(
    source: Any,
    target: Any = None,
    *,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    encoding: str | None = None,
    quoting: str | None = None,
    inline_codes: str | None = None,
    against: PathLike | Sequence[PathLike] = (),
    fail_on: str | Sequence[str] | Mapping[str, float | str] = (),
    to: PathLike | Sequence[PathLike] = (),
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    fix: bool = False,
    escape_formulas: bool = False,
    overwrite: bool = False,
    tokenizer: PathLike | Sequence[PathLike] = (),
    max_length: int | None = None,
    vocab_size: int | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Check:
    """Run the guards alone: no model is trained or loaded.

    The guards find what is certainly broken. A fluent pair whose sides say different things passes them;
    `score` finds those. A failed gate raises nothing, unequal line counts included: test `passed`.

    Args:
        source: A file or a folder that holds both sides, a DataFrame or a Dataset. With `target`, the
            source side: a file, or a list of sentences.
        target: The target side, in the same form as `source`.
        source_column, target_column: A name, or a number from 1.
        source_lang, target_lang: Language tags, such as "en" or "pt-BR".
        encoding: For files that are not Unicode.
        quoting: "csv" if a table's cells are quoted as in CSV, or "none" if a quote is text.
        inline_codes: "drop" reads TMX and XLIFF without their placeholders and tags. By default "keep".
        against: Test sets. A record that holds one of their sentences has the reason `test_overlap`.
        fail_on: Gates such as "test_overlap" or "duplicate:5%", beside the default ones: unequal line
            counts, line separators, and any shifted, empty, undecodable or malformed pair. A share relaxes
            a default gate. A mapping gives each reason its share, as in `{"empty": 0.001}`.
        to: Write the pairs that pass to this path, or to these two. The suffixes choose the format.
        keep: Forgive these reasons, and no other that a pair has.
        drop: Also leave out the pairs with these reasons, such as "duplicate".
        fix: Mend what can be mended safely, and judge the mended text. With `to`, write that and a log.
        escape_formulas: In CSV and TSV, put an apostrophe before each cell that a spreadsheet would run.
        overwrite: Replace the files at `to`.
        tokenizer: The SentencePiece model that you train with, or the source's and the target's.
        max_length: The positions that your model has for a side, the end token included.
        vocab_size: The rows of your model's embedding.
        workers: CPU threads. By default, the cores that the process was given.
        progress: Show progress and messages on standard error.

    Raises:
        CorpusScoreError: For input that cannot be read, or bad options.
    """
    check_options = CheckOptions(
        against=paths(against),
        fail_on=_gates(fail_on),
        to=paths(to),
        keep=several(keep),
        drop=several(drop),
        fix=fix,
        escape_formulas=escape_formulas,
        overwrite=overwrite,
        tokenizer=paths(tokenizer),
        max_length=max_length,
        vocab_size=vocab_size,
        workers=workers,
    )
    options = InputOptions(
        source_column, target_column, source_lang, target_lang, encoding, quoting, inline_codes
    )
    with showing_progress(progress):
        return Check(check_corpus(corpus_inputs(source, target), options, check_options))


def _gates(fail_on: str | Sequence[str] | Mapping[str, float | str]) -> list[str]:
    if isinstance(fail_on, Mapping):
        return [f"{reason}:{share}" for reason, share in fail_on.items()]
    return list(map(str, several(fail_on)))
