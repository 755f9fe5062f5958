"""The engine for a sentence encoder: token ids in, each pair's cosine and its tokens' best matches out."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from corpusscore.hardware import Hardware
from corpusscore.model.batch import PackedSide
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.fused import Placement, fuse
from corpusscore.model.inference.replica import Replica
from corpusscore.model.inference.routes import Route
from corpusscore.model.inference.verify import Agreement, agreement_of
from corpusscore.model.pretrained.bert import Bert
from corpusscore.model.sentence_encoder import SentencePairs, Sentences, match, matched_depths, sentence_means
from corpusscore.model.translator import Network
from corpusscore.text.hashing import Keys
from corpusscore.text.ragged import Floats, Ragged

# An encoder is wide, so on a CPU the states of more tokens fall out of cache.
MAX_CPU_BATCH_TOKENS = 1024


class MatchingEngine(Engine):
    """An `Engine` whose numbers for each pair are those of `match`."""

    def __init__(self, bert: Bert, hardware: Hardware) -> None:
        self._bert = bert
        self.tokenizer, self.max_tokens, self.files_hash = bert.tokenizer, bert.max_tokens, bert.files_hash
        super().__init__(bert.transformer, hardware)

    def matches(self, pairs: SentencePairs, texts: object) -> Floats:
        return self.losses(pairs).token_losses

    def _load(self, hardware: Hardware) -> None:
        if hardware.device_type == "cpu":
            hardware = replace(hardware, batch_tokens=min(hardware.batch_tokens, MAX_CPU_BATCH_TOKENS))
        elif hardware.precision == "bf16":  # fp16 is as fast and eight times as fine, and has the range
            hardware = replace(hardware, precision="fp16")
        super()._load(hardware)

    def _replica(self, device: str, dtype: torch.dtype, route: Route) -> Replica:
        # A GPU encodes a sentence in less time than a disk takes to give its states.
        name = f"{self.files_hash} {dtype}" if route == "numba" else ""
        return EncoderReplica(self._bert, name, device, dtype, route)

    def _compare(self, pairs: Encoded, found: np.ndarray) -> Agreement | None:
        plain = EncoderReplica(self._bert, "", "cpu", torch.float32, "stock")
        return agreement_of(found, self._losses_on([plain], pairs).means, self.hardware.precision)


class EncoderReplica(Replica):
    """A fused copy of a sentence encoder on one device. Threads can share it."""

    def __init__(self, bert: Bert, name: str, device: str, dtype: torch.dtype, route: Route) -> None:
        self._bert, self._name = bert, name
        super().__init__(bert.transformer, device, dtype, route)

    def _place(self, original: Network, dtype: torch.dtype) -> None:
        placement = Placement(self.device, dtype, self.route, may_round=True)
        self.transformer = fuse(self._bert.transformer, placement)
        self.weight = self.transformer.output.weight
        self._dense = deepcopy(self._bert.dense).to(self.device)

    def _forward(self, encoded: Encoded) -> Tensor:
        assert isinstance(encoded, SentencePairs)
        return match(encoded, self.encode, self._bert.width, self._name)

    def encode(self, ids: Ragged, keys: Keys | None = None) -> Sentences:
        """The sentences whose own tokens these are."""
        bert, depths = self._bert, matched_depths(self.transformer.config.encoder.layers)
        side = PackedSide.of(ids.framed(bert.head, bert.tail), self.device)
        own, tokens = side.trimmed(len(bert.head), len(bert.tail))
        kept = {}

        def keep(depth: int, states: Tensor) -> None:
            if depth in depths:
                kept[depth] = states.index_select(0, tokens)

        last = self.transformer.encoder(side, keep).float()
        vectors = last[side.starts[:-1]] if bert.pooling == "cls" else sentence_means(last, side)
        states = torch.stack([kept[depth] for depth in depths], 1)
        return Sentences.of(self._dense(vectors), states, own, ids.starts)
