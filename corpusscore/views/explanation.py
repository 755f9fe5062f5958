"""One pair in full: its verdict, what is unusual about it, its neighbours and any diagnosis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from corpusscore.diagnosis.stored import diagnosis_sentences
from corpusscore.guards.evidence import evidence as guard_evidence
from corpusscore.ranking.explaining import unusual_signals
from corpusscore.reasons import REASON_OF_FAULT, REASONS, Fault
from corpusscore.run.folder import RunFolder
from corpusscore.run.manifest import Manifest
from corpusscore.views.pairs import PairViewer, ShownPair
from corpusscore.views.text import printable, shortened

# Two on each side are enough to show the next sentence's translation standing in this one's place.
NEIGHBOURS = 2
NEIGHBOUR_CHARACTERS = 300
PAIR_CHARACTERS = 5000
SIGHTING_CHARACTERS = 80

_SIGHTINGS = {
    Fault.NUMBERS: "Numbers that differ",
    Fault.PLACEHOLDERS: "Placeholders on one side only",
    Fault.MARKUP: "Markup on one side only",
    Fault.MOJIBAKE: "Mojibake",
    Fault.CONTROL: "Control characters",
    Fault.LINE_SEPARATOR: "Line separators",
}


@dataclass(frozen=True)
class Account:
    pair: ShownPair
    sentences: tuple[str, ...]
    diagnosis: tuple[str, ...]
    neighbours: tuple[ShownPair, ...]  # in input order, the pair itself among them


def account_of(viewer: PairViewer, line: int) -> Account:
    folder, manifest = viewer.folder, viewer.folder.manifest
    rows = folder.rows([line])
    (pair,), (row,) = viewer.of(rows, PAIR_CHARACTERS), rows.to_pylist()
    around = range(max(1, line - NEIGHBOURS), min(manifest.pairs, line + NEIGHBOURS) + 1)
    sentences = [
        _verdict(pair, manifest),
        *(f"{reason}: {REASONS[reason]}." for reason in pair.reasons if reason in REASONS),
        *evidence(folder, row),
    ]
    return Account(
        pair=pair,
        sentences=tuple(sentences),
        diagnosis=tuple(map(printable, diagnosis_sentences(folder.table_path.parent, line))),
        neighbours=tuple(viewer.at(around, NEIGHBOUR_CHARACTERS)),
    )


def evidence(folder: RunFolder, row: Mapping[str, Any]) -> list[str]:
    """Sentences on what the guards saw in a row, on the shift that it lies in, and on its unusual signals."""
    sentences = []
    for fault, lead in _SIGHTINGS.items():
        if REASON_OF_FAULT[fault] in row["reasons"] and (seen := _seen(fault, row)):
            sentences.append(f"{lead}: {shortened(seen, SIGHTING_CHARACTERS)}")
    if "shifted" in row["reasons"]:
        sentences += [
            finding.message
            for finding in folder.manifest.findings
            if finding.kind == "shift" and finding.first_line <= row["line"] <= finding.last_line
        ]
    if row["loss"] is not None and folder.judge_folder.is_dir():
        sentences += unusual_signals(row, folder.judge_folder) or ["No signal is unusual on its own."]
    return [printable(sentence) for sentence in sentences]


def _seen(fault: Fault, row: Mapping[str, Any]) -> str:
    seen = guard_evidence(fault, row["source"], row["target"])
    return seen.removeprefix(" against ").removesuffix(" against ")


def _verdict(pair: ShownPair, manifest: Manifest) -> str:
    sentence = (
        f"Line {pair.line:,} is {'flagged' if pair.flagged else 'not flagged'}. It scores {pair.score:.2f} "
        f"and ranks {pair.rank:,} of {manifest.pairs:,}, where 1 is the worst."
    )
    if pair.decision is not None:
        sentence += f" You marked it, so every export {'keeps' if pair.decision else 'drops'} it."
    return sentence
