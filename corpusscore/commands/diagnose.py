"""`diagnose`: load the model, choose the pairs, examine each, and conclude."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from corpusscore.commands.model_input import as_trained_on, with_wording
from corpusscore.commands.options import DiagnoseOptions
from corpusscore.debug.diagnosis.candidates import Candidates, Lines, LossScan, read_corpus, read_run, spread
from corpusscore.debug.diagnosis.conclusion import ActivationPeaks, Diagnosis, conclude, guessing_findings
from corpusscore.debug.diagnosis.embeddings import Embeddings
from corpusscore.debug.diagnosis.pair import ExaminedModel, PairExaminer, examined_row, unexamined_row
from corpusscore.debug.diagnosis.report import diagnosis_document
from corpusscore.debug.wording import strict_json
from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.hardware import Hardware, torch_settings
from corpusscore.io.corpus import open_corpus
from corpusscore.model.loading import load_model
from corpusscore.progress import say
from corpusscore.run_files import LABELS, STATISTICS
from corpusscore.settings import Settings
from corpusscore.store.diagnosis import SCHEMA, store_diagnosis
from corpusscore.store.folder import RunFolder
from corpusscore.store.manifest import Fit
from corpusscore.views.printer import print_document

# When more pairs than this are non-finite, the model is at fault, and a sample shows where.
MAX_NONFINITE = 500
# A run's table has the text already, so its diagnosis is stored without.
_WITH_TEXT = SCHEMA.insert(1, pa.field("source", pa.string())).insert(2, pa.field("target", pa.string()))


def run(options: DiagnoseOptions) -> int:
    diagnosis = diagnose_run(options) if options.is_run else diagnose_corpus(options)
    if options.json:
        print(json.dumps(strict_json(diagnosis.to_json()), indent=2))
    else:
        print_document(diagnosis_document(diagnosis, max(options.top, len(options.line))))
    return 0


def diagnose_corpus(options: DiagnoseOptions) -> Diagnosis:
    """The diagnosis of a corpus under --model."""
    with TemporaryDirectory(prefix="corpusscore-") as spool:
        corpus = open_corpus(options.inputs, options.reading, Path(spool))
        corpus, prefix = as_trained_on(corpus, options.settings)
        settings, hardware = replace(options.settings, source_prefix=prefix), options.hardware.resolve()
        translator = load_model(settings, (corpus.source_lang, corpus.target_lang))
        candidates = Candidates(partial(read_corpus, corpus), None, translator, settings.max_length)
        return _diagnose(candidates, hardware, options, None)


def diagnose_run(options: DiagnoseOptions) -> Diagnosis:
    """The diagnosis of a run's pairs, which is saved in the run. Options that are not given are the run's."""
    folder = RunFolder(options.inputs[0])
    manifest, reading = folder.manifest, options.reading
    number = _choose_fit(folder, options) if manifest.fits else 0
    fit = folder.fits[number]
    own, own_precision = _own_settings(folder, fit), manifest.signature["precision"]
    tags = fit.languages.source, fit.languages.target

    given = {name: value for name, value in vars(options.settings).items() if value not in (None, ())}
    settings = replace(Settings(max_length=own.max_length) if "model" in given else own, **given)
    settings = with_wording(settings, manifest.findings, tags)
    languages = reading.source_lang or tags[0], reading.target_lang or tags[1]
    precision = own_precision if options.hardware.precision == "auto" else options.hardware.precision
    hardware = replace(options.hardware, precision=precision).resolve()
    translator = load_model(settings, languages)

    changed = translator.model_hash != fit.hashes.get("model_hash")
    as_scored = (settings, languages, precision) == (own, tags, own_precision) and not (
        changed or manifest.fits
    )
    read = partial(read_run, folder, number)
    candidates = Candidates(read, manifest.pairs, translator, settings.max_length)
    diagnosis = _diagnose(candidates, hardware, options, folder if as_scored else None)
    if changed and settings.model == own.model:
        message = "The model's files have changed since the run, so this may disagree with its table."
        diagnosis.findings.append(Finding("model_changed", message))
    try:
        say(f"Saved {store_diagnosis(folder.path, diagnosis.table.select(SCHEMA.names))}")
    except OSError as error:  # someone else's run can still be examined
        say(f"The diagnosis could not be saved in the run: {error}")
    return diagnosis


def _diagnose(
    candidates: Candidates, hardware: Hardware, options: DiagnoseOptions, scored: RunFolder | None
) -> Diagnosis:
    """The diagnosis of the candidates. `scored` is a run that has their losses under this very model."""
    translator = candidates.translator
    tables, findings = Embeddings(translator, hardware.dtype), list(translator.findings)
    damage = "an embedding too large for fp32" if tables.broken_in_fp32 else None
    if any(finding.kind == "nonfinite_weights" for finding in findings):
        damage = "NaN or infinity"
    is_reference = translator.reverse is not None
    model = ExaminedModel(translator.name, is_reference, hardware.precision, damage, tables.vocabulary)

    lines, scan = sorted(set(options.line)) or None, None
    if not (options.line or options.all):
        scan = LossScan.of_run(scored) if scored else LossScan.of(candidates, hardware)
    if finding := tables.finding(candidates, lines, hardware.precision):
        findings.append(finding)
    if scan:
        lines = scan.worst_lines(options.top, MAX_NONFINITE)
        readers = np.array(finding.lines if finding else [], np.int64)
        if tables.tied:  # every pair fails, and these show why
            lines = spread(readers, MAX_NONFINITE) or lines
        elif not tables.broken:
            lines = sorted({*lines, *spread(readers, options.top)})

    with torch_settings(hardware.workers):
        examiner = PairExaminer(translator.transformer, hardware, pretrained=not is_reference)
        table, peaks = _examine(candidates, lines, examiner, model)
    if not options.line:  # a few pairs of the user's choice say nothing of the model
        findings += guessing_findings(scan.losses if scan else table["loss"].to_numpy(), model)
    return conclude(table, scan, peaks, model, findings)


def _examine(
    candidates: Candidates, lines: Lines, examiner: PairExaminer, model: ExaminedModel
) -> tuple[pa.Table, ActivationPeaks]:
    """A row for each of the lines, and the peaks over them all."""
    tables, peaks = [_WITH_TEXT.empty_table()], ActivationPeaks()
    for pairs, ready, advance in candidates.tokenised("Examining", lines):
        places = {row: place for place, row in enumerate(ready.rows.tolist())}
        rows = []
        for row, line in enumerate(pairs.lines.tolist()):
            if row in places:
                found = examiner.examine(ready.encoded.select([places[row]]))
                peaks.add(line, found)
                rows.append(examined_row(found, model))
                advance(1)
            else:
                rows.append(unexamined_row(ready.status[row]))
            rows[-1] |= {"line": line, "source": pairs.sources[row], "target": pairs.targets[row]}
            rows[-1] |= {"model": model.description, "precision": model.precision}
        tables.append(pa.Table.from_pylist(rows, _WITH_TEXT))
    return pa.concat_tables(tables), peaks


def _choose_fit(folder: RunFolder, options: DiagnoseOptions) -> int:
    """Which language pair to examine: the one asked for, else that of --line, a NaN or the worst pair."""
    fits, tags = folder.manifest.fits, (options.reading.source_lang, options.reading.target_lang)
    if any(tags):
        numbers = [at for at, fit in enumerate(fits) if fit.languages.runs_as(*tags)][:1]
    else:
        nonfinite = folder.numbering.lines(np.flatnonzero(folder.column("nonfinite"))[:1])
        lines = options.line or nonfinite.tolist() or folder.worst_lines(1)
        numbers = np.unique(folder.fits_of(folder.rows(lines, LABELS))[0]).tolist()
    if len(numbers) != 1:
        raise UsageError(
            "Each language pair has its own model, so diagnose takes one at a time. Give lines of one, or "
            f"--source-lang and --target-lang for one of {', '.join(fit.languages.name for fit in fits)}."
        )
    say(f"Examining {fits[numbers[0]].languages.name}. --source-lang and --target-lang choose another.")
    return numbers[0]


def _own_settings(folder: RunFolder, fit: Fit) -> Settings:
    """The settings that load the model of one of the run's language pairs again."""
    stored = folder.manifest.signature["settings"]
    if fit.fitted.startswith(STATISTICS):  # the model is a pretrained one
        names = ("model", "source_prefix", "prompt", "max_length")
        return Settings(**{name: stored[name] for name in names}, tokenizer=tuple(stored["tokenizer"]))
    return Settings(model=str(folder.folder_of(fit)))
