"""What the model's size, its training and each of its passes add: more views of a few labelled sets."""

from collections.abc import Iterator
from dataclasses import replace

from combiner.measuring import VARIANTS, Bench, View
from corpusscore.rank.signals.catalogue import MODEL_SIGNALS
from corpusscore.rank.signals.measurements import Measurements, WordClues

ABLATED = ("guerreiro.de-en", "mlqe-da.ro-en", "paracrawl.en-de", "raw-crawl.en-de", "refresd.en-fr")
# A pass without the other side gives only contrasts, and those need the pass with it too.
_HIDDEN = {
    "no blank target": {"target": "contrast"},
    "no blank source": {"source": "contrast"},
    "no blank passes": {"source": "contrast", "target": "contrast"},
    "no reverse": {"source": ""},
}


def ablated_views(bench: Bench) -> Iterator[View]:
    """The set under other recipes, and under the default with some passes hidden from the combiner."""
    if bench.corpus.name.removeprefix("labelled/") in ABLATED:
        yield from map(bench.view, ("fast", *VARIANTS, "thorough"))
        view = bench.view("default")
        for name, hidden in _HIDDEN.items():
            yield replace(view, preset=name, measured=_without(view.measured, hidden))


def _without(measured: Measurements, hidden: dict[str, str]) -> Measurements:
    """The measurements less those of the model that have, for their side, this text in their name."""

    def is_hidden(side: str, name: str) -> bool:
        return side in hidden and hidden[side] in name

    def clues(side: str, words: WordClues) -> WordClues:
        gone = {name for name in ("loss", "contrast") if is_hidden(side, name)}
        return replace(words, clues={name: clue for name, clue in words.clues.items() if name not in gone})

    gone = {name for name in MODEL_SIGNALS if is_hidden("source" if "reverse" in name else "target", name)}
    signals = {name: values for name, values in measured.signals.items() if name not in gone}
    return Measurements(signals, clues("source", measured.source), clues("target", measured.target))
