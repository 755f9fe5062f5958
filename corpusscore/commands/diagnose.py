"""`diagnose`: load the model, choose the pairs, examine each, and conclude."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from corpusscore.commands.model_input import as_trained_on, with_wording
from corpusscore.commands.options import DiagnoseOptions, HardwareRequest
from corpusscore.debug.diagnosis.candidates import (
    Candidates,
    CorpusCandidates,
    LossScan,
    RunCandidates,
    scan_losses,
    spread,
)
from corpusscore.debug.diagnosis.conclusion import ActivationPeaks, Diagnosis, conclude, guessing_findings
from corpusscore.debug.diagnosis.embeddings import (
    Embeddings,
    broken_finding,
    scan_embeddings,
    trace_rows,
    untrained_finding,
)
from corpusscore.debug.diagnosis.pair import ExaminedModel, PairExaminer, examined_row, unexamined_row
from corpusscore.debug.diagnosis.report import diagnosis_lines
from corpusscore.debug.diagnosis.wording import strict_json
from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.hardware import Hardware, torch_settings
from corpusscore.io.corpus import open_corpus
from corpusscore.io.languages import LanguagePair
from corpusscore.model.inference.pairs import prepare_pairs
from corpusscore.model.loading import load_translator
from corpusscore.model.reference import is_reference
from corpusscore.model.translator import Translator
from corpusscore.progress import progress, say
from corpusscore.run_files import LABELS
from corpusscore.settings import Settings
from corpusscore.store.diagnosis import SCHEMA, store_diagnosis
from corpusscore.store.folder import RunFolder, TranslatorOptions

# When more pairs than this are non-finite, the model is at fault, and a sample shows where.
MAX_NONFINITE = 500
# A run's table has the text already, so its diagnosis is stored without.
_WITH_TEXT = SCHEMA.insert(1, pa.field("source", pa.string())).insert(2, pa.field("target", pa.string()))


@dataclass(frozen=True)
class _Setup:
    """The loaded model, and how to run it."""

    translator: Translator
    max_length: int
    hardware: Hardware
    model: ExaminedModel
    tables: Embeddings


def run(options: DiagnoseOptions) -> int:
    diagnosis = diagnose_run(options) if options.is_run else diagnose_corpus(options)
    if options.json:
        print(json.dumps(strict_json(diagnosis.to_json()), indent=2))
    else:
        print(*diagnosis_lines(diagnosis, max(options.top, len(options.line))), sep="\n")
    return 0


def diagnose_run(options: DiagnoseOptions) -> Diagnosis:
    """The diagnosis of a run's pairs, which is also saved in the run."""
    folder = RunFolder(options.inputs[0])
    number = _choose_fit(folder, options) if folder.manifest.fits else None
    fit = None if number is None else folder.manifest.fits[number]
    candidates, own = RunCandidates(folder, number), folder.translator_options(fit)
    wanted = _with_run_defaults(options, own, folder.manifest.findings)
    setup = _load(wanted, options.hardware)
    changed = setup.translator.model_hash != (fit.hashes if fit else folder.manifest.signature).get(
        "model_hash"
    )
    as_scored = wanted == own and not (changed or fit)
    diagnosis = _diagnose(candidates, options, setup, candidates.stored_scan() if as_scored else None)
    if changed and wanted.model == own.model:
        message = "The model's files have changed since the run, so this may disagree with its table."
        diagnosis = replace(diagnosis, findings=(*diagnosis.findings, Finding("model_changed", message)))
    _save(diagnosis, folder)
    return diagnosis


def diagnose_corpus(options: DiagnoseOptions) -> Diagnosis:
    """The diagnosis of a corpus under --model."""
    with TemporaryDirectory(prefix="corpusscore-") as spool:
        corpus = open_corpus(options.inputs, options.reading, Path(spool))
        corpus, prefix = as_trained_on(corpus, options.settings)
        settings = replace(options.settings, source_prefix=prefix)
        languages = corpus.source_lang, corpus.target_lang
        setup = _load(_translator_options(settings, languages, options.hardware.precision), options.hardware)
        return _diagnose(CorpusCandidates(corpus), options, setup, None)


def _diagnose(
    candidates: Candidates, options: DiagnoseOptions, setup: _Setup, stored: LossScan | None
) -> Diagnosis:
    lines, scan = _choose(candidates, options, setup, stored)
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
                {*lines, *spread(np.array(readers), options.top if scan else 0).tolist()}
            )
    table, peaks = _examine(candidates, lines, setup)
    if not options.line:  # a few pairs of the user's choice say nothing of the model
        findings += guessing_findings(scan.losses if scan else table["loss"].to_numpy(), setup.model)
    conclusion = conclude(table, scan, peaks, setup.model)
    return Diagnosis(setup.model, table, peaks.layers, conclusion, tuple(findings))


def _choose_fit(folder: RunFolder, options: DiagnoseOptions) -> int:
    """Which language pair to examine: the one asked for, else that of --line, a NaN or the worst pair."""
    fits, tags = folder.manifest.fits, (options.reading.source_lang, options.reading.target_lang)
    if any(tags):
        numbers = [at for at, fit in enumerate(fits) if fit.languages.runs_as(*tags)][:1]
    else:
        nonfinite = np.flatnonzero(folder.column("nonfinite"))[:1] + 1
        lines = options.line or nonfinite.tolist() or folder.worst_lines(1)
        numbers = np.unique(folder.fits_of(folder.rows(lines, LABELS))[0]).tolist()
    if len(numbers) != 1:
        raise UsageError(
            "Each language pair has its own model, so diagnose takes one at a time. Give lines of one, or "
            f"--source-lang and --target-lang for one of {', '.join(fit.languages.name for fit in fits)}."
        )
    say(f"Examining {fits[numbers[0]].languages.name}. --source-lang and --target-lang choose another.")
    return numbers[0]


def _with_run_defaults(
    options: DiagnoseOptions, own: TranslatorOptions, findings: Sequence[Finding]
) -> TranslatorOptions:
    """How to load the model: as the options say, and where they are silent as the run did."""
    settings, reading, precision = options.settings, options.reading, options.hardware.precision
    settings = replace(settings, max_length=settings.max_length or own.max_length)
    if settings.model is None:
        settings = replace(
            settings,
            model=own.model,
            source_prefix=own.source_prefix if settings.source_prefix is None else settings.source_prefix,
            prompt=settings.prompt or own.prompt,
            tokenizer=settings.tokenizer or own.tokenizer,
        )
    return _translator_options(
        with_wording(settings, findings, (own.source_lang, own.target_lang)),
        (reading.source_lang or own.source_lang, reading.target_lang or own.target_lang),
        own.precision if precision == "auto" else precision,
    )


def _translator_options(given: Settings, languages: LanguagePair, precision: str) -> TranslatorOptions:
    assert given.model is not None
    return TranslatorOptions(
        given.model,
        *languages,
        given.source_prefix,
        given.prompt,
        given.tokenizer,
        given.max_length,
        precision,
    )


def _load(wanted: TranslatorOptions, hardware_request: HardwareRequest) -> _Setup:
    hardware = replace(hardware_request, precision=wanted.precision).resolve()
    translator = load_translator(
        wanted.model,
        source_lang=wanted.source_lang,
        target_lang=wanted.target_lang,
        source_prefix=wanted.source_prefix,
        prompt=wanted.prompt,
        tokenizer=wanted.tokenizer,
    )
    reference = is_reference(Path(wanted.model).expanduser())
    tables = scan_embeddings(translator, hardware.dtype)
    model = ExaminedModel(
        description=f"the {'reference model in' if reference else 'checkpoint'} {wanted.model}",
        precision=hardware.precision,
        damage=_damage(translator, tables),
        is_reference=reference,
        vocabulary=tables.vocabulary,
    )
    return _Setup(translator, wanted.max_length or translator.max_length, hardware, model, tables)


def _damage(translator: Translator, tables: Embeddings) -> str | None:
    if any(finding.kind == "nonfinite_weights" for finding in translator.findings):
        return "NaN or infinity"
    return "an embedding too large for fp32" if tables.broken_in_fp32 else None


def _choose(
    candidates: Candidates, options: DiagnoseOptions, setup: _Setup, stored: LossScan | None
) -> tuple[list[int] | None, LossScan | None]:
    """The lines to examine, or None for all, and the scan that chose them if one did."""
    if options.line or options.all:
        return sorted(set(options.line)) or None, None
    scan = stored or scan_losses(candidates, setup.translator, setup.max_length, setup.hardware)
    return scan.worst_lines(options.top, MAX_NONFINITE), scan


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
