"""Lists of samples, as the user reads them and as `export --drop-lines` does."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

from corpusscore.arguments import as_path
from corpusscore.atomic import write_text
from corpusscore.debug.watchdog.highest import HighLoss, highest_first
from corpusscore.debug.watchdog.history import Step, StepSample
from corpusscore.debug.watchdog.origins import MISNUMBERED, Origins
from corpusscore.debug.wording import distinct, format_number, listed
from corpusscore.errors import UsageError
from corpusscore.text.display import ELLIPSIS, printable

# A longer text loses its middle, since the sentence may be at the end of a prompt.
MAX_CHARACTERS_SHOWN = 200

NO_SAMPLE_LOSSES = (
    "The watchdog has no sample's own loss. It can take apart PyTorch's cross-entropy, outside torch.compile "
    "and without packing. For any other loss, return one per sample."
)


@dataclass(frozen=True, repr=False)
class Samples(Sequence[StepSample]):
    """Samples of a training. Printing them gives their lines, losses and text, and a slice keeps some.

    Attributes:
        doubt: Why their lines are missing or should not be dropped unread, or None.
    """

    _title: str
    _samples: list[StepSample]
    doubt: str | None
    _shown: int = 50

    @property
    def lines(self) -> list[Any]:
        """Their lines in order, with those of their copies, for `drop_lines`."""
        known = (each for each in self._samples if each.line is not None and self.doubt not in MISNUMBERED)
        return distinct((line for each in known for line in (each.line, *each.copies)), str)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `corpusscore export --drop-lines`, with each sample's text as a comment."""
        rows = [f"# {printable(each)}" for each in (*self._title.split("\n"), self.doubt) if each]
        held = "# " if self.doubt else ""  # doubtful lines are comments too
        for each in self._samples:
            first = f"# {each.name}" if each.line is None else held + printable(str(each.line))
            rows.append(f"{first}  # step {each.step}: {each.reason}")
            rows += [f"{held}{line}  # the same text" for line in each.copies]
            rows += [f"#   {text}" for text in _texts(each)]
        try:
            write_text(as_path(path), "\n".join(rows) + "\n")
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}.") from None

    def __len__(self) -> int:
        return len(self._samples)

    @overload
    def __getitem__(self, index: int) -> StepSample: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> StepSample | Self:
        found = self._samples[index]
        return replace(self, _samples=found) if isinstance(found, list) else found

    def __repr__(self) -> str:
        parts = [self._title]
        for each in self._samples[: self._shown]:
            copies = f" (also at {listed(each.copies)})" if each.copies else ""
            parts.append(f"  {printable(each.name)}{copies}, step {each.step:,}: {each.reason}")
            parts += [f"    {text}" for text in _texts(each)]
        if len(self) > self._shown:
            parts.append(f"  and {len(self) - self._shown:,} more")
        return "\n".join([*parts, self.doubt] if self.doubt else parts)


def list_step(origins: Origins, step: Step, samples: list[StepSample]) -> Samples:
    """These samples of a step, the highest loss first."""

    def height(sample: StepSample) -> float:
        return -math.inf if sample.loss is None else math.inf if math.isnan(sample.loss) else sample.loss

    def reason(sample: StepSample) -> str:
        return "no loss of its own" if sample.loss is None else f"its loss was {format_number(sample.loss)}"

    title = f"Step {step.number:,}"
    if step.loss is not None:
        usual = "" if step.usual_loss is None else f", where {format_number(step.usual_loss)} had been usual"
        title += f" had a loss of {format_number(step.loss)}{usual}"
    ordered = [replace(each, reason=reason(each)) for each in sorted(samples, key=height, reverse=True)]
    return Samples(f"{title}. Its samples:", *origins.describe(ordered))


def list_highest(origins: Origins, count: int, losses: list[HighLoss]) -> Samples:
    samples, doubt = origins.describe([sample for _, sample in highest_first(losses, count)])
    title = "The highest losses, for what was usual at the time:"
    return Samples(title, samples, doubt if samples else NO_SAMPLE_LOSSES)


def _texts(sample: StepSample) -> list[str]:
    sides = {"source" if sample.target is not None else "text": sample.source, "target": sample.target}
    return [f"{name}: {printable(_without_middle(text))}" for name, text in sides.items() if text is not None]


def _without_middle(text: str) -> str:
    start, end = MAX_CHARACTERS_SHOWN // 4, MAX_CHARACTERS_SHOWN * 3 // 4
    return text if len(text) <= MAX_CHARACTERS_SHOWN else text[:start] + ELLIPSIS + text[-end:]
