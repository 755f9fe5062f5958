"""What the watchdog says when it trips, and the folder in which it leaves that."""

import json
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import Any

from corpusscore.atomic import write_text
from corpusscore.debug.watchdog.causes import BLAMED, attribute
from corpusscore.debug.watchdog.evidence import Evidence
from corpusscore.debug.watchdog.history import Step, StepSample
from corpusscore.debug.watchdog.listing import Samples, list_highest
from corpusscore.debug.watchdog.origins import Origins
from corpusscore.debug.watchdog.suspects import lesser_suspects
from corpusscore.debug.wording import (
    MAX_NAMES_SHOWN,
    distinct,
    format_number,
    listed,
    strict_json,
    token_name,
    untrained_sentence,
)
from corpusscore.errors import CorpusScoreError
from corpusscore.text.display import command_line, spreadsheet_cell

SUSPECTS_FILE = "suspects.txt"
# Beyond those that are blamed outright, this many are listed. Few enough to read, and to drop at no cost.
MAX_LESSER_SUSPECTS = 10
# Beside the suspects, so many of the latest samples are looked for in the corpus. It bounds the wait.
MAX_LOOKED_UP = 5000
# An incident's folder lists this many of the highest losses, since the process may end with it.
HIGHEST_SAVED = 100


@dataclass(frozen=True)
class Incident:
    """What the watchdog found when it tripped. Printing it gives the whole account.

    docs/debug.md describes the fields.
    """

    step: int
    trigger: str
    cause: str
    sentences: list[str]
    first_module: str | None = None
    precision: str | None = None
    fp32_clean: bool | None = None
    only_padding: bool = False
    suspects: list[StepSample] = field(default_factory=list)
    samples: list[StepSample] = field(default_factory=list, repr=False)
    folder: Path | None = None
    doubt: str | None = None

    @property
    def lines(self) -> list[Any]:
        """The suspects' lines, the likeliest first, with those of their copies."""
        return Samples("", self.suspects, self.doubt).lines

    def __str__(self) -> str:
        title = "\n".join([*self.sentences, *["Suspects, the likeliest first:"] * bool(self.suspects)])
        parts = [repr(Samples(title, self.suspects, self.doubt, MAX_NAMES_SHOWN))]
        if self.folder is not None:
            parts.append(f"The incident is in {self.folder}.")
            if self.lines and not self.doubt and all(isinstance(line, Integral) for line in self.lines):
                drop = command_line("export", "RUN", "OUT...", "--drop-lines", self.folder / SUSPECTS_FILE)
                parts.append(f"To drop its suspects ({len(self.lines):,}): {drop}")
        return "\n".join(parts)


class Tripped(CorpusScoreError):
    """The error that `Watchdog.check` raises, before the optimiser's step."""

    def __init__(self, incident: Incident, preface: str = "") -> None:
        super().__init__(incident, preface)  # so that it can be pickled on its way out of a worker process
        self.incident = incident

    def __str__(self) -> str:
        return f"{self.args[1]}\n{self.incident}".lstrip()


def bare_incident(trigger: str, step: Step) -> Incident:
    """An incident that gives only the symptom."""
    loss, scale = format_number(step.loss or 0), format_number(step.scale or 0)
    usual = (
        "worse than guessing"
        if step.worse_than_guessing
        else f"usually {format_number(step.usual_loss or 0)}"
    )
    symptoms = {
        "nonfinite_loss": f"the loss is {loss}",
        "nonfinite_gradient": "the gradient is non-finite",
        "zero_loss": "the loss is exactly 0",
        "loss_scale": f"the loss scale is down to {scale}, and gradients still overflow",
        "loss_spike": f"the loss is {loss}, and is {usual}",
        "gradient_spike": f"the gradient is {format_number(step.gradient_ratio)} times its usual size",
    }
    return Incident(step.number, trigger, "unknown", [f"Step {step.number:,}: {symptoms[trigger]}."])


def explain_incident(incident: Incident, evidence: Evidence, origins: Origins) -> Incident:
    """A bare incident with its cause and its suspects."""
    verdict, steps = attribute(evidence), evidence.steps
    lesser = [] if verdict.conclusive else lesser_suspects(steps)
    suspects = distinct([*verdict.blamed, *lesser], _line_of)[: len(verdict.blamed) + MAX_LESSER_SUSPECTS]
    # One search for all that the incident and its files will name.
    latest = [sample for step in steps for sample in step.samples][-MAX_LOOKED_UP:]
    origins.search([*suspects, *steps[-1].samples, *latest, *(sample for _, sample in evidence.highest)])
    suspects, doubt = origins.describe(suspects)
    names = listed([origins.located(each).name for each in verdict.blamed])
    sentences = [*incident.sentences, *(each.replace(BLAMED, names) for each in verdict.sentences)]
    sentences += _token_sentences(evidence, verdict.blamed, origins)
    if evidence.trigger == "zero_loss" and evidence.failed:
        sentences.append("Something like nan_to_num then turns the NaN into 0. Remove it: it hides this.")
    first = next(iter(evidence.failed or evidence.replays), None)
    return replace(
        incident,
        cause=verdict.cause,
        sentences=sentences + evidence.failures,
        first_module=first.module if first else None,
        precision=first.precision if first else None,
        fp32_clean=not first.fp32.stage if first else None,
        only_padding=bool(first and first.only_padding),
        suspects=distinct(suspects, _line_of),
        samples=list(map(origins.located, steps[-1].samples)),
        doubt=(verdict.futile if suspects else None) or doubt,
    )


def save_incident(incident: Incident, evidence: Evidence, origins: Origins, parent: Path) -> Incident:
    """Write the incident to a new folder in `parent`, and return it with that path."""
    # A restarted run meets the same step again, and must not replace what the first one found.
    names = (f"step-{incident.step:07d}" + (f"-{attempt}" if attempt > 1 else "") for attempt in count(1))
    folder = next(parent / name for name in names if not (parent / name).exists())
    folder.mkdir(parents=True)
    incident, steps, rows = replace(incident, folder=folder), [], ["step\trank\tline\tloss\n"]
    for step in evidence.steps:
        measures = {"loss": step.loss, "grad_norm": step.gradient, "loss_scale": step.scale}
        steps.append({"step": step.number, **measures, "applied": step.applied})
        for each in map(origins.located, step.samples):
            line = "" if each.line is None else spreadsheet_cell(str(each.line))
            loss = "" if each.loss is None else f"{each.loss:.6g}"
            rows.append(f"{each.step}\t{each.rank}\t{line}\t{loss}\n")
    stored = strict_json({**asdict(incident), "steps": steps})
    write_text(folder / "incident.json", json.dumps(stored, indent=1) + "\n")
    Samples("\n".join(incident.sentences[:2]), incident.suspects, incident.doubt).save(folder / SUSPECTS_FILE)
    list_highest(origins, HIGHEST_SAVED, evidence.highest).save(folder / "highest_losses.txt")
    write_text(folder / "losses.tsv", "".join(rows))
    return incident


def _line_of(sample: StepSample) -> object:
    return sample.identity if sample.line is None else str(sample.line)


def _token_sentences(evidence: Evidence, blamed: list[StepSample], origins: Origins) -> list[str]:
    """The tokens behind a failure: poisoned ones, or untrained ones that only failing samples read."""
    if evidence.poisoned:
        pieces = [repr(piece) for token in evidence.poisoned.tokens if (piece := origins.piece(*token))]
        return [f"The tokenizer spells that {listed(pieces)}."] if pieces else []
    failing = set(blamed).union(*(each.at_fault for each in evidence.failed))
    read = [pair for each in evidence.replays for pair in each.untrained.items()]
    tokens = {token for token, _ in read} - {token for token, readers in read if readers - failing}
    names = [token_name(token.id, origins.piece(*token)) for token in sorted(tokens)]
    return [untrained_sentence(names)] if names else []
