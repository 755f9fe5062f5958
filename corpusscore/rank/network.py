"""The small networks that judge words and pairs, and their weights, which scripts/fit_combiner.py makes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from corpusscore.text.ragged import Floats

WEIGHTS_FILE = Path(__file__).with_name("combiner.json")
# Rows whose hidden units stay in cache.
BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Perceptron:
    """A multilayer perceptron on named inputs. With one layer, it is a linear function."""

    inputs: Sequence[str]
    layers: Sequence[tuple[Floats, Floats]]  # weights [inputs, outputs] and biases [outputs]

    def __call__(self, named: Mapping[str, np.ndarray]) -> Floats:
        """float32 [rows, outputs]."""
        return self.on(as_features(named, self.inputs))

    def on(self, features: Floats) -> Floats:
        """The same, from [rows, inputs]."""
        answers = np.empty((len(features), len(self.layers[-1][1])), np.float32)
        for first in range(0, len(features), BLOCK_ROWS):
            values = features[first : first + BLOCK_ROWS]
            for number, (weights, biases) in enumerate(self.layers):
                values = (np.maximum(values, 0, out=values) if number else values) @ weights
                values += biases
            answers[first : first + BLOCK_ROWS] = values
        return answers

    def to_json(self) -> dict[str, Any]:
        layers = [[array.astype(float).round(4).tolist() for array in layer] for layer in self.layers]
        return {"inputs": list(self.inputs), "layers": layers}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        layers = [(np.array(one, np.float32), np.array(other, np.float32)) for one, other in stored["layers"]]
        return cls(stored["inputs"], layers)


@dataclass(frozen=True)
class Weights:
    """All that was learnt from labels."""

    words: Perceptron  # how likely each word is to be unmatched, and to be grave
    divergence: Perceptron  # a weighted sum that orders the pairs without a gross fault
    kinds: Perceptron  # the log odds of each kind of noise
    cut: Perceptron  # a weighted sum that gives a corpus's offset

    def save(self, path: Path, credit: str) -> None:
        stored = {"credit": credit, **{name: network.to_json() for name, network in vars(self).items()}}
        path.write_text(json.dumps(stored, separators=(",", ":")) + "\n", encoding="utf-8")


@cache
def shipped_weights() -> Weights:
    stored = json.loads(WEIGHTS_FILE.read_bytes())
    return Weights(*(Perceptron.from_json(stored[each.name]) for each in fields(Weights)))


def as_features(named: Mapping[str, np.ndarray], inputs: Sequence[str]) -> Floats:
    """float32 [rows, inputs], with 0 for what was not measured."""
    features = np.stack([named[name] for name in inputs], dtype=np.float32)
    np.copyto(features, 0, where=~np.isfinite(features))
    return features.T
