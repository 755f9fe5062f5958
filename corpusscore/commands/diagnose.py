"""The steps of `diagnose`: load the model, choose the pairs, examine each, and conclude."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from corpusscore.commands.model_input import as_trained_on, with_wording
from corpusscore.corpus.corpus import open_corpus
from corpusscore.corpus.options import InputOptions
from corpusscore.diagnosis.candidates import (
    Candidates,
    CorpusCandidates,
    LossScan,
    RunCandidates,
    scan_losses,
    spread,
)
from corpusscore.diagnosis.conclusion import ActivationPeaks, Diagnosis, conclude, guessing_findings
from corpusscore.diagnosis.embeddings import (
    Embeddings,
    broken_finding,
    scan_embeddings,
    trace_rows,
    untrained_finding,
)
from corpusscore.diagnosis.pair import ExaminedModel, PairExaminer, examined_row, unexamined_row
from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.hardware import Hardware, resolve_hardware, torch_settings
from corpusscore.inference.pairs import prepare_pairs
from corpusscore.model.loading import load_translator
from corpusscore.model.reference import is_reference
from corpusscore.model.translator import Translator
from corpusscore.progress import progress, say
from corpusscore.run.diagnosis import SCHEMA, store_diagnosis
from corpusscore.run.folder import RunFolder, TranslatorOptions
from corpusscore.run_files import LABELS
from corpusscore.settings import Settings

# When more pairs than this are non-finite, the model is at fault, and a sample shows where.
MAX_NONFINITE = 500
# A run's table has the text already, so its diagnosis is stored without.
_WITH_TEXT = SCHEMA.insert(1, pa.field("source", pa.string())).insert(2, pa.field("target", pa.string()))


@dataclass(frozen=True)
class Request:
    """The command's options. For a run, those that are None are the run's own."""

    model: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    source_prefix: str | None = None
    prompt: str | None = None
    tokenizer: tuple[str, ...] = ()
    max_length: int | None = None
    device: str = "auto"
    precision: str = "auto"
    workers: int | None = None
    batch_tokens: int | None = None
    line: Sequence[int] = ()
    all: bool = False
    top: int = 20

    @property
    def settings(self) -> Settings:
        return Settings(model=self.model, source_prefix=self.source_prefix, prompt=self.prompt)


@dataclass(frozen=True)
class _Setup:
    """The loaded model, and how to run it."""

    translator: Translator
    max_length: int
    hardware: Hardware
    model: ExaminedModel
    tables: Embeddings


def diagnose_run(path: str, request: Request) -> Diagnosis:
    """The diagnosis of a run's pairs, which is also saved in the run."""
    folder = RunFolder(path)
    number = _choose_fit(folder, request) if folder.manifest.fits else None
    fit = None if number is None else folder.manifest.fits[number]
    candidates, options = RunCandidates(folder, number), folder.translator_options(fit)
    request = _with_run_defaults(request, options)
    worded = with_wording(
        request.settings, folder.manifest.findings, (options.source_lang, options.target_lang)
    )
    request = replace(request, source_prefix=worded.source_prefix, prompt=worded.prompt)
    setup = _load(request)
    changed = setup.translator.model_hash != (fit.hashes if fit else folder.manifest.signature).get(
        "model_hash"
    )
    as_scored = not (changed or fit) and all(
        getattr(request, name) == value for name, value in vars(options).items()
    )
    diagnosis = _diagnose(candidates, request, setup, candidates.stored_scan() if as_scored else None)
    if changed and request.model == options.model:
        message = "The model's files have changed since the run, so this may disagree with its table."
        diagnosis = replace(diagnosis, findings=(*diagnosis.findings, Finding("model_changed", message)))
    _save(diagnosis, folder)
    return diagnosis


def diagnose_corpus(inputs: Sequence[str], options: InputOptions, request: Request) -> Diagnosis:
    """The diagnosis of a corpus under `request.model`."""
    with TemporaryDirectory(prefix="corpusscore-") as spool:
        corpus, prefix = as_trained_on(open_corpus(inputs, options, Path(spool)), request.settings)
        request = replace(
            request, source_prefix=prefix, source_lang=corpus.source_lang, target_lang=corpus.target_lang
        )
        return _diagnose(CorpusCandidates(corpus), request, _load(request), None)


def _diagnose(candidates: Candidates, request: Request, setup: _Setup, stored: LossScan | None) -> Diagnosis:
    lines, scan = _choose(candidates, request, setup, stored)
    translator, tables, findings = setup.translator, setup.tables, list(setup.translator.findings)
    traced = candidates, None if scan else lines, translator, setup.max_length
    if tables.broken:
        readers, _ = trace_rows(tables.broken, *traced)
        findings.append(broken_finding(tables, readers, translator, setup.model.precision))
        if scan and readers and findings[-1].tied:  # every pair fails, and these show why
            lines = spread(np.array(readers), MAX_NONFINITE).tolist()
    elif tables.untrained:
        readers, read = trace_rows(tables.untrained, *traced)
        if readers:
            findings.append(untrained_finding(tables, read, readers, translator))
            lines = lines and sorted(
                {*lines, *spread(np.array(readers), request.top if scan else 0).tolist()}
            )
    table, peaks = _examine(candidates, lines, setup)
    if not request.line:  # a few pairs of the user's choice say nothing of the model
        findings += guessing_findings(scan.losses if scan else table["loss"].to_numpy(), setup.model)
    conclusion = conclude(table, scan, peaks, setup.model)
    return Diagnosis(setup.model, table, peaks.layers, conclusion, tuple(findings))


def _choose_fit(folder: RunFolder, request: Request) -> int:
    """Of many language pairs, the one asked for, or that of the lines, of a NaN or of the worst pair."""
    fits, tags = folder.manifest.fits, (request.source_lang, request.target_lang)
    if any(tags):
        numbers = [at for at, fit in enumerate(fits) if fit.languages.runs_as(*tags)][:1]
    else:
        nonfinite = np.flatnonzero(folder.column("nonfinite"))[:1] + 1
        lines = request.line or nonfinite.tolist() or folder.worst_lines(1)
        numbers = np.unique(folder.fits_of(folder.rows(lines, LABELS))[0]).tolist()
    if len(numbers) != 1:
        raise UsageError(
            "Each language pair has its own model, so diagnose takes one at a time. Give lines of one, or "
            f"--source-lang and --target-lang for one of {', '.join(fit.languages.name for fit in fits)}."
        )
    say(f"Examining {fits[numbers[0]].languages.name}. --source-lang and --target-lang choose another.")
    return numbers[0]


def _with_run_defaults(request: Request, own: TranslatorOptions) -> Request:
    if request.model is None:
        request = replace(
            request,
            model=own.model,
            source_prefix=own.source_prefix if request.source_prefix is None else request.source_prefix,
            prompt=own.prompt if request.prompt is None else request.prompt,
            tokenizer=request.tokenizer or own.tokenizer,
        )
    return replace(
        request,
        source_lang=request.source_lang or own.source_lang,
        target_lang=request.target_lang or own.target_lang,
        max_length=request.max_length or own.max_length,
        precision=own.precision if request.precision == "auto" else request.precision,
    )


def _load(request: Request) -> _Setup:
    assert request.model is not None
    hardware = resolve_hardware(request.device, request.precision, request.workers, request.batch_tokens)
    translator = load_translator(
        request.model,
        source_lang=request.source_lang,
        target_lang=request.target_lang,
        source_prefix=request.source_prefix,
        prompt=request.prompt,
        tokenizer=request.tokenizer,
    )
    reference = is_reference(Path(request.model).expanduser())
    tables = scan_embeddings(translator, hardware.dtype)
    model = ExaminedModel(
        description=f"the {'reference model in' if reference else 'checkpoint'} {request.model}",
        precision=hardware.precision,
        damage=_damage(translator, tables),
        is_reference=reference,
        vocabulary=tables.vocabulary,
    )
    return _Setup(translator, request.max_length or translator.max_length, hardware, model, tables)


def _damage(translator: Translator, tables: Embeddings) -> str | None:
    if any(finding.kind == "nonfinite_weights" for finding in translator.findings):
        return "NaN or infinity"
    return "an embedding too large for fp32" if tables.broken_in_fp32 else None


def _choose(
    candidates: Candidates, request: Request, setup: _Setup, stored: LossScan | None
) -> tuple[list[int] | None, LossScan | None]:
    """The lines to examine, or None for all, and the scan that chose them if one did."""
    if request.line or request.all:
        return sorted(set(request.line)) or None, None
    scan = stored or scan_losses(candidates, setup.translator, setup.max_length, setup.hardware)
    return scan.worst_lines(request.top, MAX_NONFINITE), scan


def _examine(
    candidates: Candidates, lines: list[int] | None, setup: _Setup
) -> tuple[pa.Table, ActivationPeaks]:
    """A row for each of the lines, and the peaks over them all."""
    translator, model = setup.translator, setup.model
    examiner = PairExaminer(translator.transformer, setup.hardware, pretrained=not model.is_reference)
    tables, peaks = [_WITH_TEXT.empty_table()], ActivationPeaks()
    total = candidates.count if lines is None else len(lines)
    with torch_settings(setup.hardware.workers), progress("Examining", total) as advance:
        for pairs in candidates.read(lines):
            prepared = prepare_pairs(
                translator.tokenizer, pairs.sources, pairs.targets, setup.max_length, pairs.faults
            )
            places = {row: place for place, row in enumerate(prepared.rows.tolist())}
            rows = []
            for row, line in enumerate(pairs.lines.tolist()):
                if row in places:
                    found = examiner.examine(prepared.encoded.select([places[row]]))
                    peaks.add(line, found)
                    rows.append(examined_row(line, found, model))
                else:
                    rows.append(unexamined_row(line, prepared.status[row], model))
                rows[-1] |= {"source": pairs.sources[row], "target": pairs.targets[row]}
                advance(1)
            tables.append(pa.Table.from_pylist(rows, _WITH_TEXT))
    return pa.concat_tables(tables), peaks


def _save(diagnosis: Diagnosis, folder: RunFolder) -> None:
    try:
        say(f"Saved {store_diagnosis(folder.path, diagnosis.table.select(SCHEMA.names))}")
    except OSError as error:  # someone else's run can still be examined
        say(f"The diagnosis could not be saved in the run: {error}")
