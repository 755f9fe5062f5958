"""The small networks that judge words and pairs, and their weights, which scripts/fit_combiner.py makes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from corpusscore.compiled import compiled
from corpusscore.text.ragged import Floats

WEIGHTS_FILE = Path(__file__).with_name("combiner.json")
_NETWORKS = ("words", "words_with_encoder", "pairs", "pairs_with_encoder")
# Rows whose hidden units stay in cache.
BLOCK_ROWS = 1024

Layer = tuple[Floats, Floats]  # weights [inputs, outputs] and biases [outputs]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The mean of a few perceptrons, added to a linear function of the same inputs.

    The linear part keeps the order of pairs that are unlike any that it was fitted on.
    """

    inputs: Sequence[str]
    linear: Floats  # [inputs, outputs]
    perceptrons: Sequence[Sequence[Layer]]

    def __call__(self, features: Floats) -> Floats:
        """float32 [rows, outputs], from [rows, inputs]."""
        answers = features @ self.linear
        for first in range(0, len(features), BLOCK_ROWS):
            rows = slice(first, first + BLOCK_ROWS)
            for layers in self.perceptrons:
                values = features[rows].T
                for weights, biases in layers[:-1]:
                    values = _biased_relu(weights.T @ values, biases)
                answers[rows] += (values.T @ layers[-1][0] + layers[-1][1]) / len(self.perceptrons)
        return answers

    def to_json(self) -> dict[str, Any]:
        def rounded(array: Floats) -> list[Any]:
            return list(np.round(array.astype(float), 4).tolist())

        perceptrons = [[list(map(rounded, layer)) for layer in layers] for layers in self.perceptrons]
        return {"inputs": list(self.inputs), "linear": rounded(self.linear), "perceptrons": perceptrons}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        perceptrons = [
            [(np.array(weights, np.float32), np.array(biases, np.float32)) for weights, biases in layers]
            for layers in stored["perceptrons"]
        ]
        return cls(stored["inputs"], np.array(stored["linear"], np.float32), perceptrons)


@dataclass(frozen=True)
class Weights:
    """All that was learnt from labels. Few labelled pairs were encoded, so an encoder only corrects."""

    words: Ensemble
    words_with_encoder: Ensemble
    pairs: Ensemble
    pairs_with_encoder: Ensemble
    cut_gains: Sequence[float]  # a corpus's offset is the sum of its `offset_features` with these weights

    def save(self, path: Path, credit: str) -> None:
        stored: dict[str, Any] = {"credit": credit, "cut_gains": self.cut_gains}
        stored |= {name: getattr(self, name).to_json() for name in _NETWORKS}
        path.write_text(json.dumps(stored, separators=(",", ":")) + "\n", encoding="utf-8")


@cache
def shipped_weights() -> Weights:
    stored = json.loads(WEIGHTS_FILE.read_bytes())
    networks = {name: Ensemble.from_json(stored[name]) for name in _NETWORKS}
    return Weights(**networks, cut_gains=stored["cut_gains"])


def as_features(named: Mapping[str, np.ndarray], inputs: Sequence[str]) -> Floats:
    """float32 [rows, inputs], with 0 for what was not measured."""
    features = np.stack([named[name] for name in inputs], dtype=np.float32)
    np.copyto(features, 0, where=~np.isfinite(features))
    return features.T


@compiled()
def _biased_relu(values: Floats, biases: Floats) -> Floats:
    """In place, on [units, rows]."""
    for unit in range(len(values)):
        bias = biases[unit]
        for row in range(values.shape[1]):
            values[unit, row] = max(values[unit, row] + bias, np.float32(0))
    return values
