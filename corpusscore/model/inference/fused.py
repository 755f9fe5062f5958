"""A copy of a Transformer for scoring, with faster sublayers inside its own layers, masks and positions.

Weights and matrix products are at the chosen precision. The norms and the states between sublayers are fp32.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from corpusscore.model import products
from corpusscore.model.inference.routes import Route, triton_kernels
from corpusscore.model.kernels import int16
from corpusscore.model.kernels.attention import attend
from corpusscore.model.kernels.norm import normalise
from corpusscore.model.kernels.product import TILE_COLUMNS
from corpusscore.model.kernels.sparse import STRIP, rectified_product
from corpusscore.model.transformer import Attention, AttentionMask, FeedForward, Residuals, Transformer
from corpusscore.vectors import LANES, WIDE_LANES

# At reduced precision a CPU's matrix library compiles a kernel for each new shape, which takes as long as
# several products. Rounding the rows up to a multiple of this lets shapes recur.
ROW_STEP = 64


@dataclass(frozen=True)
class Placement:
    """The device and the precision of the weights, and whose kernels run on them."""

    device: torch.device
    dtype: torch.dtype
    route: Route
    may_round: bool = False  # whether fp32 products on a CPU may be made in int16

    def put(self, weight: Tensor) -> Tensor:
        return weight.detach().to(self.device, self.dtype).contiguous()


@torch.no_grad()
def fuse(original: Transformer, placement: Placement) -> Transformer:
    """A copy for scoring. Its `output` has a weight at the chosen precision, and no bias."""
    copy = Transformer.from_weights(original.config, original.weights())
    # Tensors hash by identity, so a table that is tied is placed once.
    place_table = cache(placement.put)
    for name, module in list(copy.named_modules()):
        if isinstance(module, nn.Embedding) or module is copy.output:
            copy.set_submodule(name, Lookup(place_table(module.weight)))
        elif isinstance(module, Attention):
            copy.set_submodule(
                name, FusedAttention(module, placement, cross=name.endswith("cross_attention"))
            )
        elif isinstance(module, FeedForward):
            kind = SparseFeedForward if SparseFeedForward.suits(module, placement) else FusedFeedForward
            copy.set_submodule(name, kind(module, placement))
        elif isinstance(module, nn.LayerNorm | nn.RMSNorm):
            whole_vectors = placement.route == "numba" and len(module.weight) % LANES == 0
            copy.set_submodule(name, OnePassNorm(module) if whole_vectors else CheckedNorm(module))
    if placement.route == "triton":
        copy.encoder.residuals = copy.decoder.residuals = partial(FusedResiduals, placement.dtype)
    return copy.to(placement.device)


class FusedResiduals(Residuals):
    """Residuals on the Triton kernel, which takes a sum and the norm after it in one pass.

    The fp32 states change in place. With the norms first, they lack the last sublayer's result, which the
    next norm adds. Otherwise a copy at the weights' precision waits for the next sublayer.
    """

    def __init__(self, dtype: torch.dtype, norm_first: bool) -> None:
        super().__init__(norm_first)
        self.dtype = dtype
        self.waiting: Tensor | None = None

    def add(self, norm: nn.Module, sublayer: nn.Module, states: Tensor, *rest: object) -> Tensor:
        if self.norm_first:
            self.waiting = sublayer(self._normed(norm, states, self.waiting), *rest)
        else:
            result = sublayer(states if self.waiting is None else self.waiting, *rest)
            self.waiting = self._normed(norm, states, result)
        return states

    def finish(self, norm: nn.Module | None, states: Tensor) -> Tensor:
        assert self.waiting is not None
        return self.waiting if norm is None else self._normed(norm, states, self.waiting)

    def _normed(self, norm: nn.Module, states: Tensor, result: Tensor | None) -> Tensor:
        assert isinstance(norm, CheckedNorm)
        return triton_kernels().add_and_norm(states, result, norm.original, not self.norm_first, self.dtype)


class FusedAttention(nn.Module):
    """Attention with joined projections. Our kernels run it on the packed tokens, without padding."""

    def __init__(self, original: Attention, placement: Placement, *, cross: bool) -> None:
        super().__init__()
        self.heads, self.scale = original.heads, original.scale
        self.inner = original.query.out_features
        self.relative = original.relative  # which no packed kernel computes
        suits_numba = self.inner // self.heads >= WIDE_LANES and self.relative is None
        self.route = "stock" if placement.route == "numba" and not suits_numba else placement.route
        self.query = Projection([original.query], placement) if cross else None
        on_memory = [original.key, original.value]
        # Self-attention makes its queries in the same product as its keys and values.
        self.joint = Projection(on_memory if cross else [original.query, *on_memory], placement)
        self.output = Projection([original.output], placement)

    def forward(self, states: Tensor, mask: AttentionMask, memory: Tensor | None = None) -> Tensor:
        projected = self.joint(states if memory is None else memory)
        if self.query is not None and mask.keys.longest == 1:
            # A blank source: each query can only take its one value.
            return self.output(projected[:, self.inner :]).index_select(0, mask.queries.owners)
        queries = projected if self.query is None else self.query(states)
        routes = {"triton": self._attend_triton, "numba": self._attend_numba, "stock": self._attend_padded}
        return self.output(routes[self.route](queries, projected, mask))

    def _attend_triton(self, queries: Tensor, projected: Tensor, mask: AttentionMask) -> Tensor:
        parts = queries[:, : self.inner], *projected.split(self.inner, 1)[-2:]
        sizes = mask.queries.starts, mask.keys.starts, mask.queries.longest, self.heads
        return triton_kernels().attend(*parts, *sizes, self.scale, mask.prior, mask.causal)

    def _attend_numba(self, queries: Tensor, projected: Tensor, mask: AttentionMask) -> Tensor:
        memory = projected.float().numpy()
        query_rows = memory if queries is projected else queries.float().numpy()
        lengths, bias = (mask.queries.lengths.numpy(), mask.keys.lengths.numpy()), mask.unpadded_bias
        context = bias.new_empty(len(query_rows), self.inner)
        attend(
            query_rows, memory, *lengths, bias.numpy(), self.heads, self.scale, mask.causal, context.numpy()
        )
        return context

    def _attend_padded(self, queries: Tensor, projected: Tensor, mask: AttentionMask) -> Tensor:
        memory = mask.keys.pad(projected)
        padded_queries = memory if queries is projected else mask.queries.pad(queries)
        parts = padded_queries[..., : self.inner], *memory.split(self.inner, 2)[-2:]
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attention = self.relative or functional.scaled_dot_product_attention
        context = attention(query, key, value, mask.bias.to(query.dtype), scale=self.scale)
        return mask.queries.pack(context.transpose(1, 2))


class FusedFeedForward(nn.Module):
    """A feed-forward sublayer that converts its input once, and works in place where it can."""

    def __init__(self, original: FeedForward, placement: Placement) -> None:
        super().__init__()
        self.activation = torch.relu_ if original.activation is functional.relu else original.activation
        self.gate = None if original.gate is None else Projection([original.gate], placement)
        self.up, self.down = Projection([original.up], placement), Projection([original.down], placement)

    def forward(self, states: Tensor) -> Tensor:
        operand = as_operand(states, self.up.dtype)
        if self.gate is None:
            inner = self.activation(self.up(operand))
        else:
            inner = self.activation(self.gate(operand)).mul_(self.up(operand))
        return self.down(inner)[: len(states)]


class SparseFeedForward(FusedFeedForward):
    """A feed-forward sublayer that skips the units that ReLU makes zero, for fp32 on a CPU.

    The result is that of the dense product, but for the order of its sums.
    """

    def __init__(self, original: FeedForward, placement: Placement) -> None:
        super().__init__(original, placement)
        self.strips = (
            original.down.weight.unflatten(0, (-1, STRIP)).transpose(1, 2).contiguous().detach().numpy()
        )
        self.bias = bias_of(original.down).numpy()

    @staticmethod
    def suits(original: FeedForward, placement: Placement) -> bool:
        weight = original.down.weight
        plain_relu = original.activation is functional.relu and original.gate is None
        cpu_fp32 = placement.route == "numba" and placement.dtype == torch.float32
        return plain_relu and cpu_fp32 and len(weight) % STRIP == 0 and bool(weight.sum().isfinite())

    def forward(self, states: Tensor) -> Tensor:
        inner, result = self.up(states), torch.empty_like(states)
        if rectified_product(inner.numpy(), self.strips, self.bias, result.numpy()):
            return result
        return self.down(inner.relu_())


class CheckedNorm(nn.Module):
    """A LayerNorm or RMSNorm that gives NaN for a token whose squares overflow fp32.

    Torch's own would scale that token's state to zeros, and so to a plausible loss.
    """

    def __init__(self, original: nn.LayerNorm | nn.RMSNorm) -> None:
        super().__init__()
        self.original = original

    def forward(self, states: Tensor) -> Tensor:
        squares = torch.linalg.vector_norm(states, dim=1, keepdim=True).square_()
        zero_or_nan = squares * 0
        if isinstance(self.original, nn.LayerNorm):
            return self.original(states).add_(zero_or_nan)
        # The squares are at hand, and on a CPU torch's RMSNorm would take several more passes.
        scale = (squares / states.shape[1] + zero_or_nan).add_(self.original.eps or 0.0).rsqrt_()
        return (states * scale).mul_(self.original.weight)


class OnePassNorm(nn.Module):
    """A `CheckedNorm` for a CPU, which reads each token's state from memory once."""

    def __init__(self, original: nn.LayerNorm | nn.RMSNorm) -> None:
        super().__init__()
        self.centred, self.epsilon = isinstance(original, nn.LayerNorm), original.eps or 0.0
        self.weight = original.weight.detach().contiguous().numpy()
        bias = getattr(original, "bias", None)
        self.bias = np.zeros_like(self.weight) if bias is None else bias.detach().contiguous().numpy()

    def forward(self, states: Tensor) -> Tensor:
        result = np.empty(states.shape, np.float32)
        normalise(states.contiguous().numpy(), self.weight, self.bias, self.epsilon, self.centred, result)
        return torch.from_numpy(result)


class Projection(nn.Module):
    """Linear layers that read the same input, as one."""

    def __init__(self, linears: Sequence[nn.Linear], placement: Placement) -> None:
        super().__init__()

        def joined(parts: list[Tensor]) -> Tensor:
            return placement.put(torch.cat(parts) if len(parts) > 1 else parts[0])

        self.dtype, self.weight = placement.dtype, joined([layer.weight for layer in linears])
        self.bias = None if linears[0].bias is None else joined([layer.bias for layer in linears])
        self.rounded = None
        on_own_kernel = (
            products.OWN_KERNEL and placement.route == "numba" and placement.dtype == torch.float32
        )
        if placement.may_round and on_own_kernel and not any(n % TILE_COLUMNS for n in self.weight.shape):
            bias = torch.cat([bias_of(layer) for layer in linears])
            self.rounded = *int16.laid_out(self.weight.numpy()), bias.numpy()
            del self.weight

    def forward(self, states: Tensor) -> Tensor:
        if self.rounded:
            return torch.from_numpy(int16.multiply(states.contiguous().numpy(), *self.rounded))
        return products.linear(as_operand(states, self.dtype), self.weight, self.bias)[: len(states)]


class Lookup(nn.Module):
    """An embedding table at any precision, which gives fp32."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, ids: Tensor) -> Tensor:
        return self.weight.index_select(0, ids).float()


def as_operand(states: Tensor, dtype: torch.dtype) -> Tensor:
    """The states in `dtype`, perhaps with rows of zeros added: cut the product to `len(states)` rows."""
    spare = -len(states) % ROW_STEP
    if dtype == torch.float32 or not spare or not states.is_cpu:
        return states.to(dtype)
    operand = states.new_empty(len(states) + spare, states.shape[1], dtype=dtype)
    operand[: len(states)], operand[len(states) :] = states, 0
    return operand


def bias_of(layer: nn.Linear) -> Tensor:
    """The layer's bias, or zeros if it has none."""
    return layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias.detach()
