"""The small network that turns a pair's signals into the odds of each kind of noise.

Its weights ship as plain numbers, and scripts/fit_combiner.py makes them.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from corpusscore.ranking.features import FEATURES, MIRROR, MIRROR_SIGN, SHORTFALL
from corpusscore.ranking.spans import Floats

WEIGHTS_FILE = Path(__file__).with_name("combiner.json")

# The network has one output for each, the log of its odds against a good pair.
KINDS = ("misaligned", "untranslated", "wrong_language", "swapped", "length", "garbled")

Layer = tuple[Floats, Floats]  # weights [inputs, outputs] and biases [outputs]


@dataclass(frozen=True)
class Combiner:
    """The mean of a few networks, each asked with the sides both ways round, so that no side is special."""

    networks: Sequence[Sequence[Layer]]
    # Few labelled sets have an encoder's signal, so the networks make too little of it. It gets its own term.
    encoder_slope: float

    def log_odds(self, features: Floats) -> Floats:
        """float32 [pairs, kinds]."""
        both_ways = features, features[:, MIRROR] * MIRROR_SIGN
        answers = [_forward(layers, inputs) for layers in self.networks for inputs in both_ways]
        return np.mean(answers, axis=0) + self.encoder_slope * features[:, [SHORTFALL]]

    def save(self, path: Path, credit: str) -> None:
        networks = [
            [[np.round(array.astype(float), 4).tolist() for array in layer] for layer in layers]
            for layers in self.networks
        ]
        inputs = [feature.name for feature in FEATURES]
        stored = {
            "credit": credit,
            "inputs": inputs,
            "outputs": KINDS,
            "encoder_slope": round(self.encoder_slope, 4),
            "networks": networks,
        }
        path.write_text(json.dumps(stored, separators=(",", ":")) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_bytes())
        assert stored["inputs"] == [feature.name for feature in FEATURES], "the weights are for other signals"
        return cls(
            [
                [(np.array(weights, np.float32), np.array(biases, np.float32)) for weights, biases in layers]
                for layers in stored["networks"]
            ],
            stored["encoder_slope"],
        )


@cache
def shipped_combiner() -> Combiner:
    return Combiner.load(WEIGHTS_FILE)


def _forward(layers: Sequence[Layer], values: Floats) -> Floats:
    for weights, biases in layers[:-1]:
        values = np.maximum(values @ weights + biases, 0)
    return values @ layers[-1][0] + layers[-1][1]
