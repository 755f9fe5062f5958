"""A pretrained multilingual encoder: pairs of texts in, their `Matches` out."""

from collections.abc import Sequence

import numpy as np

from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware
from corpusscore.io.chunk import Pairs
from corpusscore.model.inference.matching import MatchingEngine
from corpusscore.model.other_encoders import OtherEncoder
from corpusscore.model.pretrained.bert import load_bert
from corpusscore.model.sentence_cache import caching_sentences, sentence_keys
from corpusscore.model.sentence_encoder import LAYERS, SentencePairs, tokenise
from corpusscore.rank.signals.matches import Matches, SideMatches
from corpusscore.rank.signals.measurements import Measurements
from corpusscore.text.ragged import Ragged, starts_of

# Pairs whose sides are crossed to find what unrelated sentences get, and how many others each source meets.
CHANCE_PAIRS, CHANCE_PARTNERS = 64, 8


class Encoder:
    """A sentence encoder, which threads can share. `chance` has what unrelated sentences get."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.name = name
        self.chance: dict[str, float] = {}
        bert = load_bert(name)
        self.engine = MatchingEngine(bert, hardware) if bert else OtherEncoder(name, hardware)

    def calibrate(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        """Measure `chance` on the first of these pairs. It differs widely between encoders."""
        size = min(len(sources), CHANCE_PAIRS)
        steps = range(1, min(size, CHANCE_PARTNERS + 1))
        others = [targets[(row + step) % size] for step in steps for row in range(size)]
        crossed = self.match((list(sources[:size]) * len(steps), others))
        self.chance = {"similarity": 0.0}
        if np.isfinite(crossed.cosines).any():
            self.chance["similarity"] = float(np.nanmedian(crossed.cosines))
        for name in LAYERS if crossed.sides else ():
            if np.isfinite(best := np.concatenate([side.best[name] for side in crossed.sides])).any():
                self.chance[name] = float(np.nanmean(best))

    def measure(self, pairs: Pairs, measured: Measurements) -> Measurements:
        """`measured`, with each pair's `similarity`, and each word's best matches on the other side."""
        return self.match(pairs).added_to(measured, self.chance)

    def match(self, pairs: Pairs, rows: np.ndarray | None = None) -> Matches:
        """Encode the pairs and match their tokens. If `rows` are given, the others count as empty."""
        given = np.array(pairs, object)
        if rows is not None:
            given[:, np.delete(np.arange(len(pairs[0])), rows)] = ""
        pairs = given[0].tolist(), given[1].tolist()
        tokenizer, limit = self.engine.tokenizer, self.engine.max_tokens
        (source, source_sizes), (target, target_sizes) = (tokenise(tokenizer, side) for side in pairs)
        rows = np.flatnonzero(np.minimum(source.lengths, target.lengths))
        keys = np.stack([sentence_keys(side) for side in pairs])
        encoded = SentencePairs(
            source.select(rows).clipped(limit), target.select(rows).clipped(limit), keys=keys.T[rows]
        )
        texts = dict(zip(keys.ravel().tolist(), (*pairs[0], *pairs[1]), strict=True))
        with caching_sentences(corpus=pairs, keeps_all=False):
            results = self.engine.matches(encoded, texts) if len(rows) else np.zeros(0, np.float32)
        if not np.isfinite(results).all():
            raise ModelError(f"The encoder {self.name} gives NaN. Its weights are broken: use another.")

        found = Ragged(results.reshape(-1, len(LAYERS)), starts_of(encoded.result_lengths // len(LAYERS)))
        cosines = np.full(len(pairs[0]), np.nan, np.float32)
        cosines[rows] = found.values[found.starts[:-1], 0]

        def side(ids: Ragged, sizes: np.ndarray, partner: Ragged, read: Ragged) -> SideMatches:
            best = np.full((len(sizes), len(LAYERS)), np.nan, np.float32)
            best[np.repeat(ids.starts[rows], read.lengths) + read.positions] = read.values
            best[np.repeat(partner.lengths > limit, ids.lengths)] = np.nan
            return SideMatches(Ragged(sizes, ids.starts), dict(zip(LAYERS, best.T, strict=True)))

        sides = (
            side(source, source_sizes, target, found.trimmed(1, encoded.target.lengths)),
            side(target, target_sizes, source, found.trimmed(1 + encoded.source.lengths)),
        )
        return Matches(cosines, sides if tokenizer else ())
