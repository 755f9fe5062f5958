"""One pair in full: its verdict, what is unusual about it, its neighbours and any diagnosis."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.findings import Finding
from corpusscore.guards.pairs import quote_fault
from corpusscore.rank.explaining import ABOUT_LANGUAGE
from corpusscore.reasons import FAULTS, REASONS
from corpusscore.run_files import PIECES, SIDES
from corpusscore.store.diagnosis import diagnosis_sentences
from corpusscore.text.display import command_line, counted, printable, shortened
from corpusscore.text.ragged import sums
from corpusscore.views.document import Section, isolated
from corpusscore.views.pairs import (
    DECIDED,
    WHOLE_TEXT,
    PairViewer,
    Piece,
    pieces_at_fault,
    plain_rows,
    read_columns,
    span_of,
)
from corpusscore.views.printer import Document
from corpusscore.views.words import ScoredWords, scored_words

# Two on each side are enough to show the next sentence's translation standing in this one's place.
NEIGHBOURS = 2
NEIGHBOUR_CHARACTERS = 300
DOCUMENT_CHARACTERS = 1500
QUOTE_CHARACTERS = 80
PIECE_CHARACTERS = 200
MAX_QUOTES = 3
MAX_PIECES = 5
# From this share of a side's words, it is the side that is at fault and not a part of it.
WHOLE_SIDE = 0.75
SWAPPED = "The sides are swapped: the source is in the targets' language, and the target in the sources'."
FOREIGN = "One side does not read as its language."

_QUOTED_FAULTS = [(each.reason, fault, each.label) for fault, each in FAULTS.items() if each.label]
_first_line = attrgetter("first_line")


def explain_pair(viewer: PairViewer, line: int) -> Document:
    folder, pairs = viewer.folder, viewer.folder.manifest.pairs
    rows = folder.with_tokens(folder.rows([line], read_columns(folder)))
    (row,) = plain_rows(rows)
    limit = DOCUMENT_CHARACTERS if row.get(PIECES) is not None else WHOLE_TEXT
    (pair,) = viewer.at([line], limit)
    verdict = (
        f"Line {line:,} is {'flagged' if pair.flagged else 'not flagged'}. It scores {row['score']:.2f} "
        f"and ranks {rows['rank'][0].as_py():,} of {pairs:,}, where 1 is the worst."
    )
    for keep, fate in ((True, "keeps"), (False, "drops")):
        verdict += f" You marked it, so every export {fate} it." * pair.remark.endswith(DECIDED[keep])
    why = [f"{reason}: {REASONS[reason]}." for reason in row["reasons"] if reason in REASONS]
    why += explain_rows(viewer, rows, scored_words(rows, viewer.explainer))[0]
    if max(len(row[side]) for side in SIDES) > limit:
        why.append(f"`{command_line('show', folder.path, '--lines', str(line))}` prints the whole text.")
    index = int(folder.numbering.indices(line))
    lines = folder.numbering.lines(range(max(0, index - NEIGHBOURS), min(pairs, index + NEIGHBOURS + 1)))
    around = [replace(each, picked=each.name == pair.name) for each in viewer.at(lines, NEIGHBOUR_CHARACTERS)]
    return Document(
        verdict,
        Section(examples=[pair]),
        Section("Why", bullets=why),
        Section("Diagnosis", bullets=[*map(printable, diagnosis_sentences(folder.table_path.parent, line))]),
        Section("Neighbouring lines", examples=around),
        scale=viewer.scale,
    )


def explain_rows(viewer: PairViewer, rows: pa.Table, words: Sequence[ScoredWords]) -> list[list[str]]:
    """For each row, what the guards saw, any shift, the pieces or words at fault and what else is unusual."""
    folder, scored = viewer.folder, np.asarray(pc.is_valid(rows["loss"]))
    shifts = sorted((each for each in folder.manifest.findings if each.kind == "shift"), key=_first_line)
    has_norms = scored.any() and viewer.explainer.has_model
    oddities = iter(viewer.explainer.oddities(rows.filter(scored)) if has_norms else ())
    unmatched = [_unmatched_spans(side) for side in words]
    said = []
    for at, row in enumerate(plain_rows(rows)):
        reasons, odd = row["reasons"], next(oddities, []) if scored[at] else []
        own = _shift_around(row["line"], shifts) if "shifted" in reasons else []
        if faults := pieces_at_fault(row):
            said.append([*own, *_piece_sentences(row, faults)])
            continue
        own[:0] = _quoted_faults(reasons, row["source"], row["target"])
        if "swapped" in reasons:
            own.append(SWAPPED)
        elif "wrong_language" in reasons:
            # The lexicons cannot read such a side, so they cannot say what it lacks.
            own += [each for each in odd if each in ABOUT_LANGUAGE] or [FOREIGN]
        else:
            for name, other, found in zip(SIDES, SIDES[::-1], unmatched, strict=True):
                if at in found:
                    part, spans = found[at]
                    quotes = " or ".join(_quote(row[name][start:end]) for start, end in spans)
                    own.append(f"The {other} seems to have nothing for {part} {name}: {quotes}.")
            own += odd
        if has_norms and not own and words[0].known[at]:
            own.append("No word or other trait stands out on its own.")
        said.append(own)
    return said


def _unmatched_spans(side: ScoredWords) -> dict[int, tuple[str, list[list[int]]]]:
    """By row, how much of this side the other has nothing for, and the weightiest such stretches in order."""
    first, end = side.stretches()
    owners = side.starts.searchsorted(first, "right") - 1
    lacking = np.bincount(owners, end - first, len(side.known))
    is_most = lacking >= WHOLE_SIDE * sums(~side.is_mark, side.starts)
    weights = sums(side.unmatched, np.column_stack([first, end]).ravel())[::2] if len(first) else first
    places = np.arange(len(owners)) - owners.searchsorted(owners)
    chosen = np.sort(np.lexsort((-weights, owners))[places < MAX_QUOTES])
    spans = np.column_stack([side.spans[first, 0], side.spans[end - 1, 1]])
    found: dict[int, tuple[str, list[list[int]]]] = {}
    for row, span in zip(owners[chosen].tolist(), spans[chosen].tolist(), strict=True):
        found.setdefault(row, ("most of the" if is_most[row] else "this in the", []))[1].append(span)
    return found


def _piece_sentences(row: Mapping[str, Any], faults: Mapping[str, Piece]) -> Iterator[str]:
    for name, piece in list(faults.items())[:MAX_PIECES]:
        source, target = (row[side][slice(*span_of(piece, side))] for side in SIDES)
        quotes = " against ".join(_quote(text, PIECE_CHARACTERS) for text in (source, target) if text)
        lacking, having = SIDES[:: -1 if source else 1]
        omission = f"the {lacking} has nothing for this in the {having}"
        fault = ", ".join(piece["reasons"]) if source and target else omission
        yield f"In {name}{fault and ', '}{fault}: {quotes}."
        yield from _quoted_faults(piece["reasons"], source, target)
    if len(faults) > MAX_PIECES:
        yield f"It has {counted(len(faults) - MAX_PIECES, 'more piece')} at fault."


def _quote(text: str, limit: int = QUOTE_CHARACTERS) -> str:
    return f"“{isolated(shortened(text, limit))}”"


def _shift_around(line: int, shifts: Sequence[Finding]) -> list[str]:
    begun = bisect_right(shifts, line, key=_first_line)
    return [printable(shifts[begun - 1].message)] if begun and line <= shifts[begun - 1].last_line else []


def _quoted_faults(reasons: Sequence[str], source: str, target: str) -> Iterator[str]:
    for reason, fault, label in _QUOTED_FAULTS:
        if reason in reasons:
            seen = quote_fault(fault, source, target)
            if seen := seen.removeprefix(" against ").removesuffix(" against "):
                yield f"{label}: {isolated(shortened(seen, QUOTE_CHARACTERS))}"
