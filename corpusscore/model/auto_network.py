"""A model of transformers, run so that no NaN and no overflow stays hidden."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from corpusscore.model.batch import PaddedBatch

# transformers clamps fp16 states to the limit, or to 1,000 below it. A model's own clamps are far narrower.
OVERFLOW_CLAMP = 64_000


@dataclass(frozen=True)
class Head:
    """How states become logits: `(states @ weight.T) * scale + bias`, then `cap * tanh(logits / cap)`."""

    bias: Tensor | None  # float32 [vocabulary]
    scale: float = 1.0
    cap: float | None = None


@dataclass(frozen=True)
class Prefix:
    """The ids with which some pairs begin, and each layer's keys and values for them."""

    length: int
    layers: list[Any]


class Exposure(TorchFunctionMode):
    """While it is active on a thread, attention passes NaN on, and an overflow of fp16 is not clamped."""

    def __init__(self) -> None:
        super().__init__()
        self.stop_at: Tensor | None = None  # the weight of a layer whose input is wanted, and no more
        self._overflows: list[Tensor] = []

    @property
    def clamped(self) -> bool:
        """Whether transformers would have clamped an infinity."""
        return bool(self._overflows and torch.stack(self._overflows).any())

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.linear and len(args) > 1 and args[1] is self.stop_at:
            raise _Stopped(args[0])
        if func is functional.scaled_dot_product_attention:
            return self.attend(*args, **kwargs)
        if func is torch.clamp and args[0].dtype == torch.float16 and kwargs.get("max") is not None:
            hides = torch.as_tensor(kwargs["max"], device=args[0].device) >= OVERFLOW_CLAMP
            self._overflows.append(hides.all() & args[0].isinf().any())
            return torch.where(hides, args[0], func(*args, **kwargs))
        return func(*args, **kwargs)

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        **options: Any,
    ) -> Tensor:
        """Attention with a mask, without which the CPU's kernel hides a NaN in a short sentence."""
        if attn_mask is None and query.is_cpu:
            attn_mask = query.new_zeros(query.shape[-2], key.shape[-2])
            if is_causal:
                attn_mask, is_causal = attn_mask.fill_(-torch.inf).triu_(1), False
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, **options
        )


class _Stopped(Exception):
    """Ends a forward pass early. Its argument is the input of the layer that it reached."""


@dataclass(frozen=True)
class AutoNetwork:
    """A model of transformers, and the shortcuts that it allows."""

    module: Any = field(repr=False)  # a PreTrainedModel, in evaluation mode
    head: Head | None = None  # None if only the model itself can make its logits
    batches: bool = False  # whether padding and other pairs leave a pair's logits as they are
    shares_prefix: bool = False  # whether it can go on from a `Prefix`

    @property
    def output(self) -> nn.Linear:
        return self.module.get_output_embeddings()

    def weights(self) -> dict[str, Tensor]:
        return {name: parameter.detach() for name, parameter in self.module.named_parameters()}

    def embedding_tables(self) -> tuple[Tensor, Tensor]:
        """Those of the source and of the target."""
        source = target = self.module.get_input_embeddings()
        if self.module.config.is_encoder_decoder:
            target = getattr(self.module.get_decoder(), "embed_tokens", source)
        return source.weight, target.weight

    def to(self, device: torch.device | str, dtype: torch.dtype) -> Self:
        """A copy, as `model.to` would make it. It shares the tensors that need no change."""

        def placed(name: str, tensor: Tensor) -> Tensor:
            # Rounded frequencies would put each token at another position.
            exact = not tensor.is_floating_point() or "inv_freq" in name
            return tensor.detach().to(device, tensor.dtype if exact else dtype)

        module = self.module
        copies: dict[int, Any] = {id(buffer): placed(name, buffer) for name, buffer in module.named_buffers()}
        for name, weight in module.named_parameters():
            copies[id(weight)] = nn.Parameter(placed(name, weight), weight.requires_grad)
        return replace(self, module=copy.deepcopy(module, copies))

    def logits(self, batch: PaddedBatch, exposure: Exposure, prefix: Prefix | None = None) -> Tensor:
        """[scored, vocabulary]: the model's own logits for each of `batch.labels`."""
        return batch.scored_of(self.run(self.arguments(batch, prefix), exposure))

    def states(self, batch: PaddedBatch, exposure: Exposure, prefix: Prefix | None = None) -> Tensor:
        """[scored, width]: what the `head` reads for each of `batch.labels`. No logit is made."""
        return batch.scored_of(self._run_to_head(self.arguments(batch, prefix), exposure))

    def read_prefix(self, ids: Sequence[int], exposure: Exposure) -> Prefix:
        from transformers import DynamicCache

        cache = DynamicCache(config=self.module.config)
        inputs = torch.tensor([list(ids)], device=self.module.device)
        arguments = {"input_ids": inputs, "attention_mask": torch.ones_like(inputs), "use_cache": True}
        self._run_to_head(arguments | {self._cache_keyword: cache}, exposure)
        return Prefix(len(ids), cache.layers)

    def arguments(self, batch: PaddedBatch, prefix: Prefix | None = None) -> dict[str, Any]:
        """The keywords of the model's forward pass."""
        if batch.source is not None:
            sides = {"input_ids": batch.source, "decoder_input_ids": batch.inputs}
            return {**sides, "attention_mask": batch.source_mask, "use_cache": False}
        # Padding comes last, where no real token looks.
        pairs, longest = batch.inputs.shape
        mask = batch.inputs.new_ones(pairs, longest + (prefix.length if prefix else 0))
        arguments = {"input_ids": batch.inputs, "attention_mask": mask, "use_cache": prefix is not None}
        return arguments | ({self._cache_keyword: self._cache_after(prefix)} if prefix else {})

    def run(self, arguments: dict[str, Any], exposure: Exposure) -> Tensor:
        """[pairs, longest, vocabulary]"""
        with exposure:
            return self.module(**arguments, return_dict=True).logits

    def _run_to_head(self, arguments: dict[str, Any], exposure: Exposure) -> Tensor:
        exposure.stop_at = self.output.weight
        try:
            self.run(arguments, exposure)
        except _Stopped as stopped:
            return stopped.args[0]
        finally:
            exposure.stop_at = None
        raise AssertionError("a network with a head always reaches it")

    def _cache_after(self, prefix: Prefix) -> Any:
        """A cache that puts the prefix before every pair, and keeps nothing, so that batches can share it."""
        from transformers import DynamicCache

        def update(keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any) -> tuple[Tensor, ...]:
            layer = prefix.layers[layer_idx]
            parts = (layer.keys, keys), (layer.values, values)
            return tuple(torch.cat([old.expand(len(new), -1, -1, -1), new], 2) for old, new in parts)

        cache = DynamicCache(config=self.module.config)
        cache.layers, cache.update = prefix.layers, update
        return cache

    @cached_property
    def _cache_keyword(self) -> str:
        """transformers renamed it within version 5."""
        return "cache" if "cache" in inspect.signature(self.module.forward).parameters else "past_key_values"


def check_norms(module: nn.Module) -> None:
    """Make each norm give NaN for a token whose squares overflow fp32, which it would scale to zeros."""
    for part in module.modules():
        if type(part).__name__.endswith(("LayerNorm", "RMSNorm")):
            part.register_forward_hook(_nan_where_squares_overflow)


def _nan_where_squares_overflow(norm: nn.Module, args: tuple, output: Any) -> Any:
    if not (args and isinstance(output, Tensor) and args[0].shape == output.shape):
        return output
    squares = torch.linalg.vector_norm(args[0].detach(), dim=-1, keepdim=True, dtype=torch.float32).square_()
    if squares.is_cpu and squares.isfinite().all():  # elsewhere, looking would wait for the device
        return output
    return output + (squares * 0).to(output.dtype)
