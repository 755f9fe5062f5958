"""What the watchdog says when it trips, and the folder in which it leaves that."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from corpusscore.atomic import write_text
from corpusscore.debug.diagnosis.wording import (
    MAX_NAMES_SHOWN,
    format_number,
    listed,
    strict_json,
    token_name,
    untrained_sentence,
)
from corpusscore.debug.watchdog.causes import Alarm, Attribution, attribute
from corpusscore.debug.watchdog.history import Step, Suspect, Timeline, record_of, shortlist
from corpusscore.debug.watchdog.listing import Samples, described, drop_command, lines_of, write_lines
from corpusscore.debug.watchdog.origins import Origins
from corpusscore.debug.watchdog.samples import Token
from corpusscore.errors import CorpusScoreError
from corpusscore.text.display import spreadsheet_cell

SUSPECTS_FILE = "suspects.txt"
HIGHEST_FILE = "highest_losses.txt"
# Beside the suspects, so many of the latest samples are looked for in the corpus. It bounds the wait.
MAX_LOOKED_UP = 5000


@dataclass(frozen=True)
class SampleAtTrip:
    """A sample of the step that tripped. The flags are None if its micro-batch was not replayed."""

    line: Any
    rank: int
    row: int
    loss: float | None
    output_nonfinite: bool | None
    grad_nonfinite: bool | None
    dataset_row: int | None = None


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
    suspects: list[Suspect] = field(default_factory=list)
    samples: list[SampleAtTrip] = field(default_factory=list, repr=False)
    folder: Path | None = None
    doubt: str | None = None

    @property
    def lines(self) -> list[Any]:
        """The suspects' lines, the likeliest first, with those of their copies."""
        return lines_of(self.suspects, self.doubt)

    def __str__(self) -> str:
        parts = [*self.sentences]
        if self.suspects:
            parts.append("Suspects, the likeliest first:")
            parts += described(self.suspects, MAX_NAMES_SHOWN)
        if self.doubt:
            parts.append(self.doubt)
        if self.folder is not None:
            parts.append(f"The incident is in {self.folder}.")
            if not self.doubt and (drop := drop_command(self.suspects, self.folder / SUSPECTS_FILE)):
                parts.append(f"To drop its suspects ({len(self.lines):,}): {drop}")
        return "\n".join(parts)


class Tripped(CorpusScoreError):
    """The error that `Watchdog.check` raises, before the optimiser's step."""

    def __init__(self, incident: Incident, preface: str = "") -> None:
        super().__init__(incident, preface)  # so that it can be pickled on its way out of a worker process
        self.incident = incident

    def __str__(self) -> str:
        return f"{self.args[1]}\n{self.incident}".lstrip()


def with_lines(alarm: Alarm, origins: Origins) -> Alarm:
    """The alarm with the lines of its suspects and of its latest samples."""
    timeline = alarm.timeline
    latest = [sample for step in timeline.steps for sample in timeline.samples[step.number]][-MAX_LOOKED_UP:]
    highest = [each.sample for report in alarm.reports for each in report.highest]
    origins.look_up([*map(record_of, _suspects(alarm, attribute(alarm))), *alarm.batch, *latest, *highest])
    return alarm.with_samples(origins.with_line)


def explain_incident(alarm: Alarm, origins: Origins) -> Incident:
    """The incident for an alarm: its symptom, its cause and its suspects."""
    step, attribution = alarm.timeline.last, attribute(alarm)
    sentences = [
        _symptom(alarm.trigger, step),
        *attribution.sentences,
        *_token_sentences(alarm, attribution, origins),
    ]
    if alarm.trigger == "zero_loss" and alarm.failed:
        sentences.append("Something like nan_to_num then turns the NaN into 0. Remove it: it hides this.")
    sentences += dict.fromkeys(failure for each in alarm.reports for failure in each.failures)
    suspects = origins.with_text(_suspects(alarm, attribution))
    doubt = (attribution.futile if suspects else None) or origins.doubt(suspects)
    incident = Incident(step.number, alarm.trigger, attribution.cause, sentences)
    incident = replace(incident, suspects=suspects, samples=_samples(alarm), doubt=doubt)
    if not alarm.replays:
        return incident
    first = (alarm.failed or alarm.replays)[0]
    own, clean = first.own, first.fp32.stage is None
    return replace(
        incident,
        first_module=own.module,
        precision=own.precision,
        fp32_clean=clean,
        only_padding=own.only_padding,
    )


def bare_incident(trigger: str, step: Step) -> Incident:
    """An incident that gives only the symptom, for when the watchdog fails at all but the alarm."""
    return Incident(step.number, trigger, "unknown", [_symptom(trigger, step)])


def save_incident(incident: Incident, timeline: Timeline, highest: Samples, parent: Path) -> Incident:
    """Write the incident to a new folder in `parent`, and return it with that path."""
    folder = _new_folder(parent, f"step-{incident.step:07d}")
    incident = replace(incident, folder=folder)
    steps = [
        {
            "step": step.number,
            "loss": step.loss,
            "grad_norm": step.gradient,
            "loss_scale": step.scale,
            "applied": step.applied,
        }
        for step in timeline.steps
    ]
    write_text(
        folder / "incident.json",
        json.dumps(strict_json({**asdict(incident), "steps": steps}), indent=1) + "\n",
    )
    write_lines(folder / SUSPECTS_FILE, incident.sentences[:2], incident.suspects, incident.doubt)
    highest.save(folder / HIGHEST_FILE)
    rows = [
        f"{each.step}\t{each.rank}\t{_cell(each.line)}\t{'' if each.loss is None else f'{each.loss:.6g}'}\n"
        for step in timeline.steps
        for each in timeline.samples[step.number]
    ]
    write_text(folder / "losses.tsv", "step\trank\tline\tloss\n" + "".join(rows))
    return incident


def _suspects(alarm: Alarm, attribution: Attribution) -> list[Suspect]:
    return shortlist(
        attribution.blamed, alarm.timeline.lesser_suspects() if attribution.data_in_doubt else []
    )


def _token_sentences(alarm: Alarm, attribution: Attribution, origins: Origins) -> list[str]:
    """The tokens behind a failure: poisoned ones, or untrained ones that only failing samples read."""
    if poisoned := alarm.reports[0].poisoned:
        pieces = [piece for token in poisoned.tokens if (piece := origins.piece(*token))]
        return [f"The tokenizer spells that {listed(list(map(repr, pieces)))}."] if pieces else []
    failing = {record_of(each)[:3] for each in attribution.blamed}
    failing |= {sample[:3] for each in alarm.failed for sample in each.named(each.own.at_fault)}
    sound_readers: Counter[Token] = Counter()
    for each in alarm.replays:
        for token, rows in each.own.untrained.items():
            sound_readers[token] += sum(sample[:3] not in failing for sample in each.named(rows))
    names = [
        token_name(token.id, origins.piece(*token)) for token, sound in sound_readers.items() if not sound
    ]
    return [untrained_sentence(names)] if names else []


def _symptom(trigger: str, step: Step) -> str:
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
    return f"Step {step.number:,}: {symptoms[trigger]}."


def _samples(alarm: Alarm) -> list[SampleAtTrip]:
    flags: dict[tuple[int, int], tuple[bool | None, bool | None]] = {
        (sample.rank, sample.row): (row in each.own.bad_outputs, row in each.own.bad_gradients)
        for each in alarm.replays
        for row, sample in enumerate(each.samples)
    }
    return [
        SampleAtTrip(
            each.line,
            each.rank,
            each.row,
            each.loss,
            *flags.get((each.rank, each.row), (None, None)),
            each.dataset_row,
        )
        for each in alarm.batch
    ]


def _cell(line: Any) -> str:
    return "" if line is None else spreadsheet_cell(str(line))


def _new_folder(parent: Path, name: str) -> Path:
    """Make a folder with an unused name.

    A restarted run meets the same step again, and must not replace what the first one found.
    """
    parent.mkdir(parents=True, exist_ok=True)
    folders = (parent / (name if attempt == 1 else f"{name}-{attempt}") for attempt in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir()
    return folder
