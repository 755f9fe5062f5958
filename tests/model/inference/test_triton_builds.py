"""The kernels that real shapes launch, compiled for three generations of card. That needs no card."""

from dataclasses import replace

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from corpusscore.model.inference.replica import Replica
from corpusscore.model.kernels import cuda
from corpusscore.model.transformer import StackConfig, Transformer
from tests.support.models import CONFIGS, random_pairs

# The bytes that one block may have, by compute capability.
SHARED_MEMORY = {80: 163 * 1024, 86: 99 * 1024, 90: 227 * 1024}
POINTERS = {torch.bfloat16: "*bf16", torch.float16: "*fp16", torch.float32: "*fp32", torch.int64: "*i64"}
BASE = StackConfig(1, 8, 64, 2048)


def source_of(kernel, arguments):
    """The kernel as Triton specialises it for these arguments."""
    signature, constants, aligned = {}, {}, {}
    for place, (parameter, value) in enumerate(zip(kernel.params, arguments, strict=True)):
        if parameter.is_constexpr or value is None:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        elif isinstance(value, float):
            signature[parameter.name] = "fp32"
        else:
            signature[parameter.name] = POINTERS[value.dtype] if torch.is_tensor(value) else "i32"
            if torch.is_tensor(value) or not (value % 16 or parameter.do_not_specialize):
                aligned[place,] = [["tt.divisibility", 16]]
    return ASTSource(kernel, signature, constants, aligned)


@pytest.mark.parametrize("capability", SHARED_MEMORY)
@pytest.mark.parametrize(("family", "dtype"), [("marian", torch.bfloat16), ("t5", torch.float16)])
def test_each_launch_compiles_and_fits_the_card(monkeypatch, tmp_path, family, dtype, capability):
    launches = {}

    def note(kernel, grid, *arguments, **options):
        source = source_of(kernel, arguments)
        launches[source.hash()] = source, options | cuda.COMPILER_OPTIONS

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cuda, "_launch", note)
    transformer = Transformer(replace(CONFIGS[family], width=512, encoder=BASE, decoder=BASE))
    Replica(transformer, "meta", dtype, "triton").token_losses(random_pairs([(20, 40), (33, 9)]))
    assert {source.name for source, _ in launches.values()} == {"_attend", "_add_and_norm", "_log_sum_exp"}
    for source, options in launches.values():
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        assert compiled.asm["cubin"] and compiled.metadata.shared <= SHARED_MEMORY[capability]
