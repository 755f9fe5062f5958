"""The wording of rows that pass only once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from corpusscore.io.chunk import Chunk
from corpusscore.io.languages import LanguagePair
from corpusscore.io.options import InputOptions
from corpusscore.io.records.detection import read_records
from corpusscore.io.records.findings import listed_templates, wording_findings
from corpusscore.io.records.prompts import Prompts, Revision
from corpusscore.progress import say


@dataclass
class StreamWording:
    """A stream's templates. The first block shows whether it has any, and each may add some."""

    shape: str | None
    stated: LanguagePair
    options: InputOptions
    name: str
    revise: Revision | None
    _prompts: Prompts | None = None
    _told: set[str] = field(default_factory=set)
    _done: int = 0

    def pairs(self, block: Iterable[Chunk]) -> Iterable[Chunk]:
        """The next rows, with the sentences in place of the prompts."""
        if self._done and not self._prompts:
            return block
        rows = list(block)
        detected = read_records(lambda: rows, self.options, self.name, self.shape, self.stated, self._prompts)
        earlier, self._done = self._done, self._done + sum(map(len, rows))
        if not detected:
            return rows
        for finding in wording_findings(detected, self.name, earlier):
            if finding.kind not in self._told:
                self._told.add(finding.kind)
                for line in (f"So far: {finding.message}", *listed_templates([finding])):
                    say(line)
        self._prompts = prompts = detected.prompts
        return (self.revise(prompts) if self.revise else prompts).pairs(rows, again=False)
