"""Signals as the combiner's inputs. None of them names a language, or depends on a model's scale."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from corpusscore.ranking.norms import Usual
from corpusscore.ranking.signals import SIGNALS
from corpusscore.ranking.spans import Columns, Floats

# Translations reach this under an encoder that knows their languages. Where they do not, it counts for less.
SOUND_SIMILARITY = 0.7


class Feature(NamedTuple):
    signal: str
    # z: against pairs of like length. value: as it stands. share: of the usual value.
    # trust: how far the usual value stands above chance. known: 1 where the signal's group exists.
    # shortfall: how far the encoder's similarity falls below that of a translation.
    form: str

    @property
    def name(self) -> str:
        return f"{self.signal}.{self.form}"


def _forms(signal: str) -> list[str]:
    traits = SIGNALS[signal]
    known = signal in ("loss", "reverse_loss", "similarity")
    return ["z", *["value"] * traits.absolute, *["share", "trust"] * traits.anchored, *["known"] * known]


FEATURES = [Feature(signal, form) for signal in SIGNALS for form in _forms(signal)]
FEATURES.append(Feature("similarity", "shortfall"))
SHORTFALL = len(FEATURES) - 1
# Exchanging the sides of a pair turns its features `x` into `x[:, MIRROR] * MIRROR_SIGN`.
MIRROR = np.array(
    [FEATURES.index(Feature(SIGNALS[signal].mirror or signal, form)) for signal, form in FEATURES]
)
MIRROR_SIGN = np.array([-1 if SIGNALS[signal].signed else 1 for signal, _ in FEATURES], np.float32)


def features_of(columns: Columns, usual: Mapping[str, Usual]) -> Floats:
    """float32 [pairs, features], with zeros for what was not measured. Tails are drawn in, not cut."""
    features = np.zeros((len(FEATURES), len(columns["length"])), np.float32)
    for row, (signal, form) in zip(features, FEATURES, strict=True):
        if signal in columns and signal in usual:
            values = columns[signal]
            known = np.isfinite(values)
            row[known] = _in_form(form, values, usual[signal], SIGNALS[signal].least_spread)[known]
    return np.arcsinh(features).T


def _in_form(form: str, values: Floats, usual: Usual, least_spread: float) -> np.ndarray:
    match form:
        case "z":
            return (values - usual.centre) / (1.5 * usual.spread)
        case "value":
            return values / (6 * least_spread)
        case "share":
            return values / np.maximum(usual.centre, usual.spread) - 1
        case "trust":
            return usual.centre / (2 * usual.spread)
        case "shortfall":
            sound = np.clip(usual.centre, 0, SOUND_SIMILARITY)
            return (sound - values) * sound / SOUND_SIMILARITY
    return np.ones_like(values)
