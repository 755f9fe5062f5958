"""The wording of rows that pass only once."""

from collections.abc import Iterable

from corpusscore.io.chunk import Chunk
from corpusscore.io.languages import LanguagePair
from corpusscore.io.options import InputOptions
from corpusscore.io.records.detection import read_records
from corpusscore.io.records.findings import listed_templates, wording_findings
from corpusscore.io.records.prompts import Prompts, Revision
from corpusscore.progress import say


class StreamWording:
    """A stream's templates. The first block shows whether it has any, and each may add some."""

    def __init__(
        self,
        shape: str | None,
        stated: LanguagePair,
        options: InputOptions,
        name: str,
        revise: Revision | None,
    ) -> None:
        self._shape, self._stated, self._options, self._name, self._revise = (
            shape,
            stated,
            options,
            name,
            revise,
        )
        self._prompts: Prompts | None = None
        self._told: set[str] = set()
        self._done = 0

    def pairs(self, block: Iterable[Chunk]) -> Iterable[Chunk]:
        """The next rows, with the sentences in place of the prompts."""
        if self._done and not self._prompts:
            return block
        rows, shape, stated = list(block), self._shape, self._stated
        detected = read_records(lambda: rows, self._options, self._name, shape, stated, self._prompts)
        earlier, self._done = self._done, self._done + sum(map(len, rows))
        if not detected:
            return rows
        for finding in wording_findings(detected, self._name, earlier):
            if finding.kind not in self._told:
                self._told.add(finding.kind)
                for line in (f"So far: {finding.message}", *listed_templates([finding])):
                    say(line)
        self._prompts = detected.prompts
        prompts = self._revise(self._prompts) if self._revise else self._prompts
        return prompts.pairs(rows, again=False)
