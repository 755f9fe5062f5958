"""Read and export small corpora through the corpus package's own entry points."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from corpusscore.io.chunk import Chunk
from corpusscore.io.corpus import Corpus, open_corpus
from corpusscore.io.options import InputOptions
from corpusscore.io.writing import Output

PAIRS = [
    ("Good morning, Anna.", "Guten Morgen, Anna."),
    ('He said "no" twice.', "Er sagte zweimal nein."),
    ("The café closes at 9.", "Das Café schließt um 9."),
    ("We need chairs; bring two.", "Wir brauchen Stühle; bring zwei."),
    ("It costs 3.50 euros.", "Es kostet 3,50 Euro."),
    ("Where is the door?", "Wo ist die Tür?"),
]


@dataclass
class Read:
    corpus: Corpus
    pairs: list[tuple[str, str]]
    faults: dict[int, str]  # by line
    meta: dict[str, list]

    @property
    def languages(self):
        return self.corpus.source_lang, self.corpus.target_lang

    @property
    def findings(self):
        return {finding.kind: finding.message for finding in self.corpus.findings}

    def export(self, *outputs, drop=(), **options):
        keep = np.ones(len(self.pairs), bool)
        keep[[line - 1 for line in drop]] = False
        (output := Output(self.corpus, outputs, **options)).write(keep)
        return SimpleNamespace(notes=tuple(output.notes))


def read_all(corpus):
    found = Read(corpus, [], {}, {name: [] for name in corpus.meta_names})
    for chunk in map(Chunk.cut_to_limit, corpus.rows()):
        assert chunk.first_line == len(found.pairs) + 1
        assert list(chunk.meta) == list(found.meta)
        found.pairs += zip(chunk.sources, chunk.targets, strict=True)
        found.faults |= {chunk.first_line + at: fault.name.lower() for at, fault in chunk.faults.items()}
        for name, values in chunk.meta.items():
            assert len(values) == len(chunk)
            found.meta[name] += values
    return found


class Desk:
    """A folder to save files in and read them from."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.spool = folder / "run" / "input"

    def __truediv__(self, name):
        return self.folder / name

    def save(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def open(self, *inputs, **options):
        return read_all(open_corpus(inputs, InputOptions.from_keywords(options), self.spool))

    def read(self, name, content, **options):
        return self.open(self.save(name, content), **options)

    def read_sides(self, source, target, **options):
        return self.open(self.save("a.src", source), self.save("a.tgt", target), **options)


def lines_of(rows, separator="\t", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def tmx_of(*units, header='srclang="en"', prolog='<?xml version="1.0"?>\n'):
    """A unit is its XML, or its segments' XML by language."""
    body = ""
    for unit in units:
        if not isinstance(unit, str):
            variants = unit.items() if isinstance(unit, dict) else unit
            unit = (
                "<tu>"
                + "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in variants)
                + "</tu>"
            )
        body += f"\n  {unit}"
    return f'{prolog}<tmx version="1.4"><header {header}/><body>{body}\n</body></tmx>\n'


def segments_of(texts):
    return "<p>\n" + "".join(f'<seg id="{at}">{text}</seg>\n' for at, text in enumerate(texts, 1)) + "</p>"


def sgml_of(root, texts_by_author, target_lang=None):
    documents = "".join(
        f'<doc sysid="{author}" docid="d1" origlang=en>\n{segments_of(texts)}\n</doc>\n'
        for author, texts in texts_by_author.items()
    )
    languages = f'srclang="any" trglang="{target_lang}"' if target_lang else 'srclang="en"'
    return f'<{root} setid="test" {languages}>\n{documents}</{root}>\n'


def wmt_xml_of(sources, **references):
    body = f'<src lang="en">{segments_of(sources)}</src>' + "".join(
        f'\n<ref lang="de" translator="{name}">{segments_of(texts)}</ref>'
        for name, texts in references.items()
    )
    return f'<?xml version=\'1.0\'?>\n<dataset id="test">\n<doc id="d1">\n{body}\n</doc>\n</dataset>\n'


def xliff_of(*units):
    """A unit is its XML, or the XML of its source and its target."""
    body = "\n".join(
        unit
        if isinstance(unit, str)
        else f'<trans-unit id="{at}"><source>{unit[0]}</source><target>{unit[1]}</target></trans-unit>'
        for at, unit in enumerate(units)
    )
    return f'<xliff version="1.2"><file source-language="en" target-language="de">\n{body}\n</file></xliff>'
