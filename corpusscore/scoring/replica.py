"""A Transformer made ready for scoring, on one device at one precision."""

from contextlib import nullcontext

import torch
from torch import Tensor

from corpusscore.model.batch import Batch
from corpusscore.model.encoded import Encoded
from corpusscore.model.transformer import Transformer
from corpusscore.scoring.cross_entropy import token_losses
from corpusscore.scoring.fused import bias_of, fuse
from corpusscore.scoring.placement import Placement


class Replica:
    """It holds no state between calls, so threads can share it. The original is never changed."""

    def __init__(self, original: Transformer, device: str, dtype: torch.dtype) -> None:
        self.device = torch.device(device)
        self.transformer = fuse(original, Placement(self.device, dtype))
        self.bias = bias_of(original.output).to(device)

    @torch.inference_mode()
    def token_losses(self, encoded: Encoded) -> Tensor:
        """float32 [scored tokens], left on the device: nothing here waits for it."""
        # Otherwise pinning memory would open a context on the first GPU, which may be another job's.
        with torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            batch = Batch.of(encoded, self.device)
            states = self.transformer(batch)
            return token_losses(states, self.transformer.output.weight, self.bias, batch.labels)
