"""Token ids in, losses out: batches spread over the cores or the GPUs, and retried in fp32 if need be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Lock, RLock

import numpy as np
import torch

from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware, KernelFailure, is_out_of_memory
from corpusscore.model.encoded import Encoded
from corpusscore.model.inference.auto_replica import AutoReplica
from corpusscore.model.inference.launching import Pass, launch
from corpusscore.model.inference.losses import Losses
from corpusscore.model.inference.replica import DoesNotFit, Replica
from corpusscore.model.inference.routes import Route, best_route, plain_route
from corpusscore.model.inference.verify import Agreement, compare, few_pairs
from corpusscore.model.transformer import Transformer
from corpusscore.model.translator import Network
from corpusscore.progress import Advance, say


class Engine:
    """A model, ready to score on some hardware.

    Each batch runs on one thread, so the losses do not depend on the number of workers. Calls from several
    threads take turns to queue their batches, so a card works on one call while another is read back.
    """

    route: Route
    _agreement: Agreement | None
    _replicas: list[Replica]
    _fp32_replicas: list[Replica]

    def __init__(self, transformer: Network, hardware: Hardware) -> None:
        self.transformer = transformer
        self.hardware = hardware  # where it runs now: see `use_precision`, and the hardware's `fallback`
        self.stock_cause: str | None = None  # why stock operations stand in for the Triton kernels
        self.clamped = False  # whether some pair has overflowed where transformers would hide that
        self._turn, self._checking = RLock(), Lock()
        self._load(hardware)

    def losses(self, encoded: Encoded, advance: Advance = lambda pairs: None) -> Losses:
        """Every pair's losses. Identical pairs are scored once. `advance` is told of pairs as they go."""
        return self.passes([encoded], advance)[0]

    def passes(self, passes: Sequence[Encoded], advance: Advance = lambda pairs: None) -> list[Losses]:
        """The `losses` of each, all queued before any is read back."""
        if self.route == "triton":
            self._agreement_on(max(passes, key=len))
        return self._losses(passes, advance)

    def check_hardware(self, encoded: Encoded) -> float | None:
        """The largest difference in a pair's loss from fp32 on the CPU, over a few pairs of mixed lengths.

        None if that is how the engine runs anyway, or if there is nothing to compare. Raises ModelError if
        the precision cannot explain the difference. The pairs must be within the length limit.
        """
        agreement, hardware = self._agreement_on(encoded), self.hardware
        if agreement is None or agreement.is_rounding:
            return agreement.difference if agreement else None
        remedies = ["--precision fp32"] * (hardware.precision != "fp32")
        remedies += ["--device cpu"] * (hardware.device_type != "cpu")
        raise ModelError(
            f"The hardware check failed. On {', '.join(hardware.devices)} in {hardware.precision}, "
            f"a pair's loss differs by {agreement.difference:.3g} from the CPU's in fp32, "
            f"which rounding does not explain. Run again with {' or '.join(remedies)}."
        )

    def use_precision(self, precision: str) -> None:
        """Score at this precision from now on."""
        with self._turn:
            if precision != self.hardware.precision:
                self._load(replace(self.hardware, precision=precision))

    def _losses(self, passes: Sequence[Encoded], advance: Advance = lambda pairs: None) -> list[Losses]:
        planned = [Pass(encoded, advance) for encoded in passes]
        with self._turn:
            self._launch_or_fall_back(planned)
            is_reduced = self.hardware.precision != "fp32"
        found = [each.read_back() for each in planned]
        for each, losses in zip(planned, found, strict=True):
            if is_reduced and losses.nonfinite.any():
                retried = self._second_opinion(each.distinct.select(np.flatnonzero(losses.nonfinite)))
                losses.token_losses[np.repeat(losses.nonfinite, np.diff(losses.starts))] = (
                    retried.token_losses
                )
        return [losses.select(each.places) for each, losses in zip(planned, found, strict=True)]

    def _launch_or_fall_back(self, passes: Sequence[Pass]) -> None:
        while True:
            try:
                return self._launch(self._replicas, passes)
            except KernelFailure as error:
                self._say_stock(str(error))
                hardware = self.hardware
            except DoesNotFit as error:
                hardware = self._fallback(error)
            self._load(hardware)  # past the handlers, whose tracebacks keep the old copies on the card

    def _launch(self, replicas: list[Replica], passes: Sequence[Pass]) -> None:
        launch(replicas, passes, self.hardware.batch_tokens)
        self.clamped = self.clamped or any(replica.clamped for replica in replicas)

    def _second_opinion(self, encoded: Encoded) -> Losses:
        """The losses in fp32: from the first device, or from the CPU once that has proved to lack room."""
        with self._turn:
            try:
                first_device = self.hardware.devices[:1]
                self._fp32_replicas = self._fp32_replicas or self._replicate(first_device, torch.float32)
                return self._losses_on(self._fp32_replicas, encoded)
            except DoesNotFit:
                self._fp32_replicas = self._replicate(["cpu"], torch.float32)
            return self._losses_on(self._fp32_replicas, encoded)

    def _losses_on(self, replicas: list[Replica], encoded: Encoded) -> Losses:
        only = Pass(encoded)
        self._launch(replicas, [only])
        return only.read_back().select(only.places)

    def _agreement_on(self, encoded: Encoded) -> Agreement | None:
        """The hardware check, made once for each load. Stock operations replace kernels that fail it."""
        with self._checking:
            while self._agreement is None and len(encoded) and not self._is_plain:
                few = few_pairs(encoded)
                # A pair that overflows comes back with its loss in fp32, so that makes no difference here.
                (found,) = self._losses([few])
                agreement = self._compare(few, found.means)
                is_right = agreement is None or agreement.is_rounding
                if self.route != "triton" or (is_right and not self._overflow_alone(few, found)):
                    self._agreement = agreement
                    break
                with self._turn:
                    self._say_stock("the Triton kernels failed the hardware check")
                    self._load(self.hardware)
            return self._agreement

    def _compare(self, pairs: Encoded, found: np.ndarray) -> Agreement | None:
        return compare(self.transformer, pairs, found, self.hardware)

    @property
    def _is_plain(self) -> bool:
        return (self.hardware.device_type, self.hardware.precision) == ("cpu", "fp32")

    def _overflow_alone(self, encoded: Encoded, found: Losses) -> bool:
        """Whether pairs overflow on the kernels, and none of them does on stock operations."""
        if found.overflow.any():
            with self._turn, suppress(DoesNotFit):
                stock = self._replicate(self.hardware.devices[:1], self.hardware.dtype)
                return not self._losses_on(stock, encoded).nonfinite[found.overflow].any()
        return False

    def _load(self, hardware: Hardware) -> None:
        """Copy the model to the hardware, once any earlier copies have made room."""
        self.hardware, self.route = hardware, plain_route(hardware.devices[0])
        self._agreement, self._replicas, self._fp32_replicas = None, [], []
        if self.stock_cause is None:
            try:
                self.route = best_route(self.transformer, hardware)
            except KernelFailure as error:
                self._say_stock(str(error))
        try:
            self._replicas = self._replicate(hardware.devices, hardware.dtype, self.route)
        except DoesNotFit as error:
            self._load(self._fallback(error))

    def _say_stock(self, cause: str) -> None:
        self.stock_cause = cause
        say(f"Scoring with PyTorch's stock operations, which are slower, because {cause}.")

    def _fallback(self, error: DoesNotFit) -> Hardware:
        if self.hardware.fallback is None:
            raise error
        say(f"{error.cause} Using the CPU, in {self.hardware.fallback.precision}.")
        return self.hardware.fallback

    def _replica(self, device: str, dtype: torch.dtype, route: Route) -> Replica:
        kind = Replica if isinstance(self.transformer, Transformer) else AutoReplica
        return kind(self.transformer, device, dtype, route)

    def _replicate(
        self, devices: Sequence[str], dtype: torch.dtype, route: Route | None = None
    ) -> list[Replica]:
        """A replica for each thread that will run batches. The threads of a CPU share one."""
        replicas = []
        for device in devices:
            try:
                replicas.append(self._replica(device, dtype, route or plain_route(device)))
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                break
        else:
            return replicas * self.hardware.workers if devices[0] == "cpu" else replicas
        # Raised past the handler, whose traceback would keep the half-made copy on the card.
        remedy = "Use a smaller model." if device == "cpu" else "Use --device cpu."
        raise DoesNotFit(f"The model does not fit in the free memory of {device}.", remedy)
