"""A model's plain forward pass, which shares no kernel with the engine's, and their comparison."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from corpusscore.hardware import Hardware, torch_settings
from corpusscore.model.auto_network import AutoNetwork, Exposure, check_norms
from corpusscore.model.batch import Batch, PaddedBatch
from corpusscore.model.encoded import Encoded
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Network

CHECKED_PAIRS = 8

# What rounding can do to a pair's mean loss: so many nats, and such a share of the loss besides.
TOLERANCES = {"fp32": (0.001, 0.0001), "fp16": (0.02, 0.005), "bf16": (0.15, 0.03)}


@dataclass(frozen=True)
class Agreement:
    """How the engine's losses of some pairs compare with those of the plain pass, in fp32 on the CPU."""

    difference: float  # the largest, in a pair's mean loss
    is_rounding: bool


def few_pairs(encoded: Encoded) -> Encoded:
    """A few of the pairs, from the shortest to the longest."""
    by_length = np.argsort(encoded.source.lengths + encoded.target.lengths, kind="stable")
    return encoded.select(by_length[np.unique(np.linspace(0, len(encoded) - 1, CHECKED_PAIRS).astype(int))])


def compare(network: Network, pairs: Encoded, found: np.ndarray, hardware: Hardware) -> Agreement | None:
    """How near the mean losses that were `found` are. None if no pair has a finite loss to compare."""
    if isinstance(network, Transformer):
        # Where squares overflow the engine's norms give NaN, and that is the model's fault.
        network = Transformer.from_weights(network.config, network.weights())
        check_norms(network)
    with torch_settings(hardware.workers):
        wanted = np.array([_plain_loss(network, pairs.select([row])) for row in range(len(pairs))])
    return agreement_of(found, wanted, hardware.precision)


def agreement_of(found: np.ndarray, wanted: np.ndarray, precision: str) -> Agreement | None:
    finite = np.isfinite(wanted)
    if not finite.any():
        return None
    differences, (nats, share) = np.abs(found - wanted)[finite], TOLERANCES[precision]
    return Agreement(float(differences.max()), bool((differences <= nats + share * wanted[finite]).all()))


def plain_logits(
    transformer: Network, pair: Encoded, device: str = "cpu", exposure: Exposure | None = None
) -> tuple[Tensor, Tensor]:
    """The whole logits [scored, vocabulary] of the model as it stands, and the labels."""
    if isinstance(transformer, AutoNetwork):
        padded = PaddedBatch.of(pair, device)
        return transformer.logits(padded, exposure or Exposure()), padded.labels
    batch = Batch.of(pair, device)
    return transformer.output(transformer(batch)), batch.labels


@torch.inference_mode()
def _plain_loss(network: Network, pair: Encoded) -> float:
    logits, labels = plain_logits(network, pair)
    return functional.cross_entropy(logits, labels).item() if logits.isfinite().all() else np.nan
