"""One pair in full: its verdict, what is unusual about it, its neighbours and any diagnosis."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corpusscore.findings import Finding
from corpusscore.guards.pairs import quote_fault
from corpusscore.rank.explaining import ABOUT_LANGUAGE
from corpusscore.rank.signals.texts import SIDES
from corpusscore.reasons import FAULTS, REASONS
from corpusscore.store.diagnosis import diagnosis_sentences
from corpusscore.store.manifest import Manifest
from corpusscore.text.display import printable, shortened
from corpusscore.views.pairs import WHOLE_TEXT, PairViewer, ShownPair
from corpusscore.views.words import ScoredWords

# Two on each side are enough to show the next sentence's translation standing in this one's place.
NEIGHBOURS = 2
NEIGHBOUR_CHARACTERS = 300
QUOTE_CHARACTERS = 80
MAX_QUOTES = 3
# From this share of a side's words, it is the side that is at fault and not a part of it.
WHOLE_SIDE = 0.75
SWAPPED = "The sides are swapped: the source is in the targets' language, and the target in the sources'."
FOREIGN = "One side does not read as its language."


@dataclass(frozen=True)
class PairExplanation:
    pair: ShownPair
    sentences: tuple[str, ...]
    diagnosis: tuple[str, ...]
    neighbours: tuple[ShownPair, ...]  # in input order, the pair itself among them


def explain_pair(viewer: PairViewer, line: int) -> PairExplanation:
    folder, manifest = viewer.folder, viewer.folder.manifest
    rows = folder.rows([line])
    (pair,) = viewer.of(rows, WHOLE_TEXT)
    around = range(max(1, line - NEIGHBOURS), min(manifest.pairs, line + NEIGHBOURS) + 1)
    sentences = [
        _verdict(pair, manifest),
        *(f"{reason}: {REASONS[reason]}." for reason in pair.reasons if reason in REASONS),
        *explain_rows(viewer, rows)[line],
    ]
    return PairExplanation(
        pair=pair,
        sentences=tuple(sentences),
        diagnosis=tuple(map(printable, diagnosis_sentences(folder.table_path.parent, line))),
        neighbours=tuple(viewer.at(around, NEIGHBOUR_CHARACTERS)),
    )


def explain_rows(viewer: PairViewer, rows: pa.Table) -> dict[int, list[str]]:
    """Sentences, by line, on what the guards saw, any shift, the words at fault and what else is unusual."""
    folder = viewer.folder
    shifts = sorted((each for each in folder.manifest.findings if each.kind == "shift"), key=_first_line)
    said = {
        row["line"]: [*_quoted_faults(row), *_shift_around(row, shifts)]
        for row in rows.select(["line", "reasons", "source", "target"]).to_pylist()
    }
    scored = rows.filter(pc.is_valid(rows["loss"]))
    words = viewer.words(scored)
    # A folder given with --model lies outside the run, and may be gone.
    has_norms = len(scored) and folder.fitted_folder.is_dir()
    oddities = viewer.explainer.oddities(scored) if has_norms else [[]] * len(scored)
    for row, odd in zip(scored.select(["line", "reasons", *SIDES]).to_pylist(), oddities, strict=True):
        line = row["line"]
        if "swapped" in row["reasons"]:
            said[line].append(SWAPPED)
        elif "wrong_language" in row["reasons"]:
            # The lexicons cannot read such a side, so they cannot say what it lacks.
            said[line] += [each for each in odd if each in ABOUT_LANGUAGE] or [FOREIGN]
        else:
            said[line] += [*(_unmatched_words(row, *words[line]) if line in words else ()), *odd]
        if has_norms and not said[line]:
            said[line].append("No word or other trait stands out on its own.")
    return {line: list(map(printable, sentences)) for line, sentences in said.items()}


def _unmatched_words(row: Mapping[str, Any], source: ScoredWords, target: ScoredWords) -> list[str]:
    """A sentence for each side with words that the other has nothing for."""
    stretches = [list(side.stretches()) for side in (source, target)]
    mostly = [
        sum(each.stop - each.start for each in own) >= WHOLE_SIDE * max((~side.is_mark).sum(), 1)
        for side, own in zip((source, target), stretches, strict=True)
    ]
    sentences = []
    for name, other, side, own, most in zip(
        SIDES, SIDES[::-1], (source, target), stretches, mostly, strict=True
    ):
        longest = sorted(own, key=lambda each: -side.unmatched[each].sum())[:MAX_QUOTES]
        spans = sorted((side.spans[each.start, 0], side.spans[each.stop - 1, 1]) for each in longest)
        quotes = " or ".join(f"“{shortened(row[name][start:end], QUOTE_CHARACTERS)}”" for start, end in spans)
        if quotes:
            part = "most of the" if most else "this in the"
            sentences.append(f"The {other} seems to have nothing for {part} {name}: {quotes}.")
    return sentences


def _first_line(shift: Finding) -> int:
    return shift.first_line


def _shift_around(row: Mapping[str, Any], shifts: Sequence[Finding]) -> list[str]:
    begun = bisect_right(shifts, row["line"], key=_first_line) if "shifted" in row["reasons"] else 0
    return [shifts[begun - 1].message] if begun and row["line"] <= shifts[begun - 1].last_line else []


def _quoted_faults(row: Mapping[str, Any]) -> Iterator[str]:
    for fault, description in FAULTS.items():
        if description.label and description.reason in row["reasons"]:
            seen = quote_fault(fault, row["source"], row["target"])
            if seen := seen.removeprefix(" against ").removesuffix(" against "):
                yield f"{description.label}: {shortened(seen, QUOTE_CHARACTERS)}"


def _verdict(pair: ShownPair, manifest: Manifest) -> str:
    sentence = (
        f"Line {pair.line:,} is {'flagged' if pair.flagged else 'not flagged'}. It scores {pair.score:.2f} "
        f"and ranks {pair.rank:,} of {manifest.pairs:,}, where 1 is the worst."
    )
    if pair.decision is not None:
        sentence += f" You marked it, so every export {'keeps' if pair.decision else 'drops'} it."
    return sentence
