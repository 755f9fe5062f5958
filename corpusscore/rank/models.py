"""The translation models of a run, each with its engine."""

from collections.abc import Sequence
from pathlib import Path
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from corpusscore.errors import UsageError
from corpusscore.findings import Finding
from corpusscore.hardware import Hardware
from corpusscore.model.auto_network import AutoNetwork
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.findings import clamp_findings, stock_findings
from corpusscore.model.inference.losses import Losses
from corpusscore.model.inference.overflow import MIN_PAIRS, avoid_overflow
from corpusscore.model.loading import load_model
from corpusscore.model.reference import is_reference, load_reference
from corpusscore.model.tokenizer import ReferenceTokenizer
from corpusscore.model.translator import Translator
from corpusscore.rank.signals.losses import ModelLosses, Passes, Tokenizers
from corpusscore.settings import Settings

# The hardware check picks its few pairs of mixed lengths from so many.
CHECKED_PAIRS = 200
# Beyond any piece, even one that the reference model spells in bytes.
REFERENCE_TOKENS = 8192


class Models:
    """A model for the corpus's own direction, and perhaps one for the reverse."""

    def __init__(
        self,
        forward: Translator,
        separate_reverse: Translator | None,
        max_length: int | None,
        hardware: Hardware,
    ) -> None:
        """`max_length` is the user's. It counts a checkpoint's tokens, and else words, as the guards do."""
        self.is_reference = isinstance(forward.tokenizer, ReferenceTokenizer)
        self.limits_records = bool(max_length) and not self.is_reference
        max_length = REFERENCE_TOKENS if self.is_reference else max_length or forward.max_length
        self.forward, self.separate_reverse = forward, separate_reverse
        reverse = separate_reverse or forward.reverse
        self.tokenizers = Tokenizers(
            forward.tokenizer,
            reverse.tokenizer if reverse else None,
            max_length,
            min((reverse or forward).max_length, max_length),
            is_one_model=separate_reverse is None,
        )
        self.engines = [Engine(model.transformer, hardware) for model in (forward, separate_reverse) if model]
        self.moved: list[Finding] = []  # why a model has left fp16, if one has
        self._tried, self._trying = False, Lock()

    @property
    def engine(self) -> Engine:
        """The forward model's."""
        return self.engines[0]

    @property
    def runs_in_transformers(self) -> bool:
        """Whether a model needs that library, whose tokenizers would bring torch into every worker."""
        return any(isinstance(engine.transformer, AutoNetwork) for engine in self.engines)

    def measure(
        self, sources: Sequence[str], targets: Sequence[str], faults: NDArray[np.uint32] | None = None
    ) -> ModelLosses:
        """Run each direction with its source and without."""
        passes = self.tokenizers.passes(sources, targets, faults)
        return self.tokenizers.measured(passes, self.losses(passes))

    def losses(self, passes: Passes) -> list[Losses]:
        """The losses of every pass, from one call to each model."""
        self._settle_precision(passes)
        if not self.separate_reverse:
            return self.engine.passes([*passes.forward, *passes.reverse])
        return [*self.engine.passes(passes.forward), *self.engines[1].passes(passes.reverse)]

    def findings(self) -> list[Finding]:
        """What is wrong with the models, by their files and by the pairs so far."""
        reverse = self.separate_reverse.findings if self.separate_reverse else ()
        clamped = clamp_findings(any(engine.clamped for engine in self.engines))
        stock = stock_findings(self.engine.stock_cause or self.engines[-1].stock_cause)
        return [*self.moved, *clamped, *stock, *self.forward.findings, *reverse]

    def check_hardware(self, sources: Sequence[str], targets: Sequence[str]) -> float | None:
        """The result of the hardware check, on some of the first of these pairs."""
        passes = self.tokenizers.passes(sources[:CHECKED_PAIRS], targets[:CHECKED_PAIRS])
        self._settle_precision(passes)
        encoded = passes.pairs.encoded
        return self.engine.check_hardware(
            encoded.select(np.flatnonzero(~encoded.longer_than(self.forward.max_length)))
        )

    def _settle_precision(self, passes: Passes) -> None:
        """On the first pairs that are enough to tell, move any model that overflows fp16 on most of them."""
        with self._trying:
            if not self._tried and len(passes.pairs.rows) >= MIN_PAIRS:
                self._tried = True
                with_sources = passes.forward[0], *passes.reverse[:1]
                self.moved = [*filter(None, map(avoid_overflow, self.engines, with_sources))]


def load_models(
    folder: Path, source_lang: str | None, target_lang: str | None, settings: Settings, hardware: Hardware
) -> Models:
    """The reference model in `folder`, or else the models that the settings name."""
    reverse = None
    if is_reference(folder):
        if settings.reverse_model:
            raise UsageError(
                "--reverse-model goes with a pretrained --model. This one knows both directions."
            )
        forward = load_reference(folder)
    else:
        forward = load_model(settings, (source_lang, target_lang))
        if settings.reverse_model:
            reverse = load_model(settings, (source_lang, target_lang), is_reverse=True)
    return Models(forward, reverse, settings.max_length, hardware)
