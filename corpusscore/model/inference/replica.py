"""A model on one device, which keeps its batches and its blocks of logits within the memory there."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from corpusscore.errors import ModelError
from corpusscore.hardware import is_out_of_memory
from corpusscore.model.batch import Batch
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference import cross_entropy
from corpusscore.model.inference.batching import padded_tokens
from corpusscore.model.inference.fused import Placement, fuse
from corpusscore.model.inference.routes import Route, triton_kernels
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Network
from corpusscore.progress import say

# Batches that must go well before a lowered limit doubles. A try that fails costs about one batch.
PATIENCE = 8
# Each such failure doubles the wait, up to this, so that a card that stays full wastes little.
MAX_PATIENCE = 256


class DoesNotFit(ModelError):
    """A device has no room for the model, or for a single pair beside it."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".rstrip())
        self.cause = cause


class Limit:
    """A size that halves when memory runs out, and doubles again after a stretch in which it has not."""

    def __init__(self, full: float) -> None:
        self.full = self.size = self.lowest = full
        self._patience, self._successes, self._grown = PATIENCE, 0, False
        self._lock = Lock()

    def failed(self, size: float) -> bool:
        """Go below a size that did not fit. Returns whether the limit has never been so low."""
        with self._lock:
            if self._grown:
                self._patience = min(2 * self._patience, MAX_PATIENCE)
            self.size, self._successes, self._grown = min(self.size, size // 2), 0, False
            # A retry after growing fails at about the same size, which is no news.
            news = self.size <= self.lowest / 2
            if news:
                self.lowest = self.size
            return news

    def succeeded(self) -> None:
        with self._lock:
            self._successes += 1
            if self.size < self.full and self._successes >= self._patience:
                if self._grown:
                    self._patience = PATIENCE
                self.size, self._successes, self._grown = min(2.0 * self.size, self.full), 0, True


class Replica:
    """A fused copy of the model on one device. Threads can share it."""

    weight: Tensor  # of the output projection
    bias: Tensor | None = None  # fp32
    cap: float | None = None  # a soft cap on the logits
    clamped = False  # whether it has met an overflow that transformers would have clamped

    def __init__(self, original: Network, device: str, dtype: torch.dtype, route: Route) -> None:
        self.device, self.route = torch.device(device), route
        self._place(original, dtype)
        if route == "triton" and self.bias is None:
            self.bias = self.weight.new_zeros(len(self.weight), dtype=torch.float32)
        on_cpu = self.device.type == "cpu"
        self.block_logits = Limit(
            cross_entropy.CPU_BLOCK_LOGITS if on_cpu else cross_entropy.CUDA_BLOCK_LOGITS
        )
        self.batch_tokens = Limit(math.inf)

    def within_memory(self, batch: Encoded) -> Tensor:
        """The batch's `token_losses`, half of it at a time if it does not fit. Raises DoesNotFit."""
        tokens = padded_tokens(batch)
        if tokens <= self.batch_tokens.size or len(batch) == 1:
            losses = _unless_out_of_memory(partial(self.token_losses, batch))
            if losses is not None:
                self.batch_tokens.succeeded()
                return losses
            if len(batch) == 1:
                raise DoesNotFit(
                    f"{self.device} ran out of memory on a single pair of {tokens:,} tokens.",
                    "Lower --max-length or --workers, or use another --device.",
                )
            if self.batch_tokens.failed(tokens):
                say(f"{self.device} ran out of memory. Using batches of {tokens // 2:,} tokens for now.")
        halves = np.array_split(np.arange(len(batch)), 2)
        return torch.cat([self.within_memory(batch.select(half)) for half in halves])

    @torch.inference_mode()
    def token_losses(self, encoded: Encoded) -> Tensor:
        """float32 [scored tokens], left on the device: nothing here waits for it."""
        # Otherwise pinning memory would open a context on the first GPU, which may be another job's.
        with torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            return self._forward(encoded)

    def _place(self, original: Network, dtype: torch.dtype) -> None:
        assert isinstance(original, Transformer)
        self.transformer = fuse(original, Placement(self.device, dtype, self.route))
        self.weight = self.transformer.output.weight
        self.bias = None if original.output.bias is None else original.output.bias.detach().to(self.device)

    def _forward(self, encoded: Encoded) -> Tensor:
        batch = Batch.of(encoded, self.device)
        return self._losses_of(self.transformer(batch), batch.labels)

    def _losses_of(self, states: Tensor, labels: Tensor) -> Tensor:
        """The losses: fused, or from the largest blocks that fit. If none does, the batch must shrink."""
        weight = self.weight
        if self.route == "triton":
            operand = states.to(weight.dtype).contiguous()
            return triton_kernels().token_losses(operand, weight.contiguous(), self.bias, labels)
        while True:
            size = int(self.block_logits.size)
            work = partial(cross_entropy.token_losses, states, weight, self.bias, labels, size, self.cap)
            logits = min(size, len(states) * len(weight))
            narrowest = logits <= len(states) * cross_entropy.BLOCK_STEP
            if (losses := work() if narrowest else _unless_out_of_memory(work)) is not None:
                self.block_logits.succeeded()
                return losses
            self.block_logits.failed(logits)


def _unless_out_of_memory(work: Callable[[], Tensor]) -> Tensor | None:
    """The result, or None if memory ran out. By then the traceback has let go of the work's tensors."""
    try:
        return work()
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
    return None
