"""A model of transformers on one device, with our matrix product, our loss and one pass over the prompt."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from queue import Empty, SimpleQueue

import numpy as np
import torch
from torch import Tensor, nn

from corpusscore.model.auto_network import AutoNetwork, Exposure, Prefix
from corpusscore.model.batch import PaddedBatch
from corpusscore.model.encoded import Encoded, Prompted
from corpusscore.model.inference import cross_entropy
from corpusscore.model.inference.batching import best_cut
from corpusscore.model.inference.replica import Replica
from corpusscore.model.products import OWN_KERNEL, linear
from corpusscore.model.translator import Network
from corpusscore.text.ragged import starts_of

# The most logits of a batch, padding included, where only the model itself can make them.
WHOLE_LOGITS = 2**27
# A CPU pays for padding as for real tokens, and for one more forward pass as for about so many.
CPU_PASS_TOKENS = 40
# A scorer has two prompts: with a source, and without.
PREFIXES_KEPT = 4


class AutoReplica(Replica):
    """A copy of an `AutoNetwork` on one device. Threads can share it."""

    def _place(self, original: Network, dtype: torch.dtype) -> None:
        assert isinstance(original, AutoNetwork)
        self.network = network = original.to(self.device, dtype)
        network.module.requires_grad_(False)
        _speed_up(network, own_product=OWN_KERNEL and self.device.type == "cpu" and dtype == torch.float32)
        self._dtype = dtype
        self._idle: SimpleQueue[AutoNetwork] = SimpleQueue()
        self._prefix = lru_cache(PREFIXES_KEPT)(self._read_prefix)
        if head := network.head:
            self.weight, self.cap = network.output.weight, head.cap
            self.bias = None if head.bias is None else head.bias.to(self.device)

    def _forward(self, encoded: Encoded) -> Tensor:
        parts = np.split(np.arange(len(encoded)), self._cuts(encoded))
        if len(parts) == 1:
            return self._one_pass(encoded)
        return torch.cat([self._forward(encoded.select(part)) for part in parts])

    def _cuts(self, encoded: Encoded) -> list[int]:
        """The rows at which the batch is better divided."""
        if len(encoded) == 1 or not self.network.batches:
            return list(range(1, len(encoded)))
        if not self.network.head and self._logit_count(encoded) > WHOLE_LOGITS:
            return [len(encoded) // 2]
        cut, saved = best_cut(encoded)
        return [cut] if self.device.type == "cpu" and saved > CPU_PASS_TOKENS else []

    def _one_pass(self, encoded: Encoded) -> Tensor:
        prefix = self._prefix_of(encoded)
        batch, exposure = PaddedBatch.of(encoded, self.device, prefix.length if prefix else 0), Exposure()
        with self._borrowed() as network:
            values = (network.states if network.head else network.logits)(batch, exposure, prefix)
        if network.head:
            losses = self._losses_of(values.float() * network.head.scale, batch.labels)
        else:
            losses = cross_entropy.reduce_with_torch([(0, values)], batch.labels).clamp_(min=0)
        if len(encoded) == 1:
            self.clamped = self.clamped or exposure.clamped
            return losses
        # A NaN passes through attention even when masked, and padding can make one, as at a position that no
        # real token of the pair has. So a pair that fails is believed only when it is alone.
        failed = ~values.isfinite().all(1).cpu().numpy()
        starts = starts_of(encoded.target_tokens)[:-1]
        for row in np.flatnonzero(np.logical_or.reduceat(failed, starts)).tolist():
            alone = self._one_pass(encoded.select([row]))
            losses[starts[row] : starts[row] + len(alone)] = alone
        return losses

    def _prefix_of(self, encoded: Encoded) -> Prefix | None:
        if self.network.shares_prefix and isinstance(encoded, Prompted) and encoded.shared:
            return self._prefix(encoded.shared_ids)
        return None

    def _read_prefix(self, ids: tuple[int, ...]) -> Prefix:
        with self._borrowed() as network:
            return network.read_prefix(ids, Exposure())

    @contextmanager
    def _borrowed(self) -> Iterator[AutoNetwork]:
        """The network in modules of this thread's own, since some families keep a batch's state in theirs."""
        try:
            network = self._idle.get_nowait()
        except Empty:
            network = self.network.to(self.device, self._dtype)
        try:
            yield network
        finally:
            self._idle.put(network)

    def _logit_count(self, encoded: Encoded) -> int:
        vocabulary = self.network.module.config.get_text_config(decoder=True).vocab_size
        return len(encoded) * int((encoded.source.lengths + encoded.target.lengths).max()) * vocabulary


class OwnLinear(nn.Module):
    """A linear layer on our product kernel, for fp32 on a CPU."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight.contiguous(), requires_grad=False), bias

    def forward(self, states: Tensor) -> Tensor:
        rows = states.reshape(-1, states.shape[-1])
        return linear(rows, self.weight, self.bias).view(*states.shape[:-1], len(self.weight))


def _speed_up(network: AutoNetwork, *, own_product: bool) -> None:
    """Replace modules by faster ones that compute the same."""
    for parent in list(network.module.modules()):
        for name, module in parent.named_children():
            kind = type(module).__name__
            if kind == "NewGELUActivation":  # eight passes over the values
                setattr(parent, name, nn.GELU("tanh"))
            elif own_product and type(module) is nn.Linear and module is not network.output:
                setattr(parent, name, OwnLinear(module.weight, module.bias))
            elif own_product and kind == "Conv1D":  # GPT-2's name for a transposed linear layer
                setattr(parent, name, OwnLinear(module.weight.T, module.bias))
