"""`check`: run the guards, test the gates, and write the pairs that pass."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusscore.commands.options import CheckOptions
from corpusscore.errors import UsageError
from corpusscore.export.mended_files import check_mendable, log_path, write_log, write_mended
from corpusscore.findings import Finding
from corpusscore.guards.check_result import (
    LINE_SEPARATORS,
    UNEQUAL_LINES,
    CheckResult,
    check_reason,
    count_faults,
    count_fixes,
    count_reasons,
    failed_gates,
    parse_gates,
)
from corpusscore.guards.mending import MendedCorpus
from corpusscore.guards.survey import Survey, survey
from corpusscore.guards.unscorable import MAX_WORDS
from corpusscore.io.corpus import Corpus, UnequalLines, open_corpus
from corpusscore.io.outputs import check_writable, input_paths, is_stream, open_outputs
from corpusscore.io.unwritable import FORGIVING, barred_pairs, shifting_pairs, writable_pairs
from corpusscore.io.writing import Output
from corpusscore.model.encoded import DEFAULT_MAX_LENGTH
from corpusscore.options import taking
from corpusscore.parallel import available_cores
from corpusscore.progress import say, showing_progress
from corpusscore.reasons import FLAGGING, Fault, faults_behind
from corpusscore.stopping import tidying_before_stop
from corpusscore.text.display import counted, printable

GATE_FAILED = 1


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
        """For each gate that failed, its reason and what was found."""
        return dict(self._result.failures)

    @property
    def pairs(self) -> int:
        """The number of pairs. With unequal line counts, the smaller count."""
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


@taking(CheckOptions)
@tidying_before_stop()
def check(source: Any, target: Any = None, **keywords: Any) -> Check:
    """Run the guards alone: no model is trained or loaded.

    The guards find what is certainly broken. A fluent pair whose sides say different things passes them;
    `score` finds those. A failed gate raises nothing: test `passed`. The default gates are unequal line
    counts, line separators, and any shifted, empty, undecodable or malformed pair. `fail_on` also takes a
    mapping from reason to share, such as `{"empty": 0.001}`.

    Raises:
        CorpusScoreError: For input that cannot be read, or bad options.
    """
    options = CheckOptions.from_keywords({"source": source, "target": target, **keywords})
    with showing_progress(options.progress):
        return Check(check_corpus(options))


def run(options: CheckOptions) -> int:
    result = check_corpus(options)
    file = sys.stderr if any(map(is_stream, options.to)) else sys.stdout
    if options.json:
        print(json.dumps(result.to_json(), indent=2), file=file)
    else:
        from corpusscore.views.check import print_check

        print_check(result, file)
    return GATE_FAILED if result.failures else 0


def check_corpus(options: CheckOptions) -> CheckResult:
    """Check a corpus. A failed gate is part of the result, and raises nothing."""
    gates = _gates(options)
    with TemporaryDirectory(prefix="corpusscore-") as spool:
        corpus = open_corpus(options.inputs, options.reading, Path(spool))
        if "test_overlap" in {*gates, *options.drop} and not (
            options.against or corpus.reader.layout.held_out
        ):
            raise UsageError("test_overlap needs a test set. Add --against.")
        if options.fix:
            corpus = MendedCorpus(corpus)
        if options.to:
            _check_paths(corpus, options)
        try:
            found = _find_faults(corpus, options)
        except UnequalLines as error:
            return _unequal_lines_result(corpus, error, options)
        counts = count_reasons(found.faults)
        is_mended = options.fix and options.to
        shifting = np.zeros(found.pairs, bool) if is_mended else shifting_pairs(corpus, found.pairs)
        gated = {**counts, LINE_SEPARATORS: int(shifting.sum())}
        failures = failed_gates(gates, found.pairs, gated, found.findings)
        if LINE_SEPARATORS in failures:
            place = corpus.locate_and_number(int(shifting.argmax()) + 1)
            failures[LINE_SEPARATORS] += f", first at {printable(place)}; --fix --to mends them"
        fault_counts = count_faults(corpus, found.faults, found.examples)
        fix_counts = count_fixes(corpus.changes()) if isinstance(corpus, MendedCorpus) else None
        written = (
            _write_passing(corpus, found.faults, bool(shifting.any()), options, bool(fix_counts))
            if options.to
            else None
        )
        return CheckResult(
            corpus.name,
            found.pairs,
            found.findings,
            failures,
            counts,
            fault_counts,
            found.faults,
            written,
            fix_counts,
        )


def _gates(options: CheckOptions) -> dict[str, float]:
    """The share of the pairs that each reason may reach. It refuses a reason that cannot be found.

    Whoever states a limit of their own set-up means the corpus to stay within it, so that is a gate too.
    """
    for option, reasons in (("--keep", options.keep), ("--drop", options.drop)):
        for reason in reasons:
            check_reason(reason, option)
    if (options.keep or options.drop) and not options.to:
        raise UsageError("--keep and --drop choose the pairs that --to writes. Add --to.")
    stated = {
        "too_long": options.max_length,
        "unknown_tokens": options.tokenizer,
        "beyond_vocabulary": options.vocab_size,
    }
    gates = parse_gates(options.fail_on, [reason for reason, given in stated.items() if given])
    named = {*gates, *options.drop}
    if (options.vocab_size or "unknown_tokens" in named) and not options.tokenizer:
        raise UsageError("--vocab-size and unknown_tokens need your SentencePiece model. Add --tokenizer.")
    if "beyond_vocabulary" in named and not options.vocab_size:
        raise UsageError("beyond_vocabulary needs the size of your embedding. Add --vocab-size.")
    return gates


def _check_paths(corpus: Corpus, options: CheckOptions) -> None:
    output, paths = Output(corpus, options.to), list(options.to)
    if options.fix:
        check_mendable(output)
        paths += filter(None, [log_path(options.to)])
    inputs = [*input_paths(corpus), *options.against, *options.tokenizer]
    check_writable(paths, inputs, overwrite=options.overwrite)


def _find_faults(corpus: Corpus, options: CheckOptions) -> Survey:
    """Survey the corpus, through the user's tokenizer too if there is one."""
    workers = options.hardware.workers or available_cores()
    if not options.tokenizer:
        return survey(
            corpus, against=options.against, workers=workers, max_words=options.max_length or MAX_WORDS
        )

    from corpusscore.guards.training_setup import TrainingSetup

    setup = TrainingSetup(options.tokenizer, options.max_length or DEFAULT_MAX_LENGTH, options.vocab_size)
    return survey(corpus, against=options.against, workers=workers, setup=setup)


def _unequal_lines_result(corpus: Corpus, error: UnequalLines, options: CheckOptions) -> CheckResult:
    if options.to:
        say("Nothing was written, since the line counts differ.")
    lines = {"source_lines": error.source_lines, "target_lines": error.target_lines}
    findings = (Finding(UNEQUAL_LINES, str(error), lines), *corpus.findings)
    failures = {UNEQUAL_LINES: f"{error.source_lines:,} and {error.target_lines:,}"}
    return CheckResult(corpus.name, min(lines.values()), findings, failures)


def _write_passing(
    corpus: Corpus, faults: NDArray[np.uint32], shifts: bool, options: CheckOptions, changed: bool
) -> int:
    """Write the pairs that pass, and return their number. --keep forgives its own reasons and no other."""
    keep = faults & ((FLAGGING.value | faults_behind(*options.drop)) & ~faults_behind(*options.keep)) == 0
    output = Output(corpus, options.to, options.escape_formulas)
    forgiven = [*options.keep, *([] if shifts else [FORGIVING])]
    barred = keep & barred_pairs(output, faults & Fault.UNJUDGED.value != 0, forgiven)
    keep = writable_pairs(output, keep, barred)
    if isinstance(corpus, MendedCorpus):
        _write_with_log(corpus, keep, output, changed)
    else:
        output.write(keep)
    for note in output.notes:
        say(printable(note))
    names = " and ".join(map(str, options.to))
    if written := int(keep.sum()):
        say(f"Wrote {written:,} of {counted(len(faults), 'pair')} to {names}.")
    else:
        say(f"Warning: no pair passed, so there is none in {names}.")
    return written


def _write_with_log(corpus: MendedCorpus, keep: NDArray[np.bool_], output: Output, changed: bool) -> None:
    log = log_path(output.paths)
    with open_outputs([log] if log else []) as sinks:
        for sink in sinks:
            write_log(corpus, keep, sink)
        if changed:
            write_mended(corpus, keep, output)
        else:
            output.write(keep)
    no_log = "There is no log of the changes, since --to is a stream."
    output.notes.add(f"Each change is listed in {log}." if log else no_log)
