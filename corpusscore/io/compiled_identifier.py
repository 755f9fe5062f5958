"""py3langid's identifier with its inner loop compiled, which frees it of the interpreter's lock too."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from py3langid.langid import LanguageIdentifier

from corpusscore.compiled import compiled
from corpusscore.text.ragged import Floats


class CompiledIdentifier(LanguageIdentifier):
    """The same probabilities, but for rounding. py3langid 0.3 has no `_raw_score`, and runs as it is."""

    def _raw_score(self, text: bytes) -> Any:
        scores, features = _naive_bayes(np.frombuffer(text, np.uint8), *self._tables)
        return scores + self.nb_pc if features else scores

    @cached_property
    def _tables(self) -> tuple[NDArray[Any], ...]:
        automaton = map(np.asarray, (self.tk_nextmove, self.tk_row, self.tk_output))
        return *automaton, self.nb_ptc.astype(np.float16, copy=False).view(np.uint16)


@compiled()
def _naive_bayes(
    text: NDArray[np.uint8],
    moves: NDArray[np.uint32],
    rows: NDArray[np.uint32],
    feature_of_state: NDArray[np.int64],
    weights: NDArray[np.uint16],
) -> tuple[Floats, int]:
    """Each language's log likelihood of the n-grams that the automaton finds, and how many it finds."""
    features, state = np.empty(len(text), np.int64), 0
    for at in range(len(text)):
        state = moves[256 * np.int64(rows[state]) + text[at]]
        features[at] = feature_of_state[state]
    features = np.sort(features[features >= 0])
    scores, first = np.zeros(weights.shape[1], np.float32), 0
    # numba has no float16. A weight's bits, moved to their places in a float32, are off by a power of two.
    bits = np.empty(len(scores), np.uint32)
    values = bits.view(np.float32)
    for end in range(1, len(features) + 1):
        if end == len(features) or features[end] != features[first]:
            damped, row = np.float32(np.log1p(end - first) * 2.0**112), weights[features[first]]
            for language in range(len(scores)):
                bits[language] = (row[language] & 0x8000) << 16 | (row[language] & 0x7FFF) << 13
            for language in range(len(scores)):
                scores[language] += damped * values[language]
            first = end
    return scores, len(features)
