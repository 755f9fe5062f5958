"""The reader of model.bin, which gives its weights in fp32 however they were stored.

The file is a header, the variables and then the aliases of repeated ones. Numbers are little-endian, and a
string is its size in two bytes, then UTF-8 and a zero.
"""

import math
import struct
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

# From CTranslate2 1.20, or a little earlier, to 4.
BINARY_VERSIONS = range(4, 7)
SPEC_REVISIONS = range(3, 8)
TRANSFORMER_SPECS = ("TransformerSpec", "TransformerBase", "TransformerBig")
OTHER_SPECS = {
    "TransformerDecoderSpec": "a decoder-only model (give --model the Hugging Face checkpoint instead)",
    "TransformerEncoderSpec": "an encoder without a decoder",
    "WhisperSpec": "a speech model",
}
# By their numbers in the file.
DTYPES = (torch.float32, torch.int8, torch.int16, torch.int32, torch.float16, torch.bfloat16)
# A first number beyond this is no version of the format, even a future one.
_MAX_VERSION = 100
_SCALE = "/weight_scale"


class Unsupported(Exception):
    """The folder is sound, but has something that our Transformer does not compute. Says what, as a noun."""


class ModelFile(NamedTuple):
    """The variables of a model.bin. Settings are scalars among them, and an alias shares its tensor."""

    variables: dict[str, Tensor]
    stored_as: str  # the dtype of its weight matrices, such as "int8"
    holds_controls: bool  # as it did before CTranslate2 3, which moved them to config.json


def read_model_file(path: Path) -> ModelFile:
    """Raises ValueError if the file is damaged, and `Unsupported` if it holds another kind of model."""
    with path.open("rb") as file:
        reader = _Reader(file, path.stat().st_size)
        version = _read_header(reader)
        stored = dict(reader.variable() for _ in range(reader.number("I")))
        aliases = {reader.text(): reader.text() for _ in range(reader.number("I"))}
        if reader.left:
            raise ValueError(f"{reader.left:,} bytes follow its end")
    matrices = {tensor.dtype for name, tensor in stored.items() if name.endswith("/weight")}
    narrowest = min(matrices, key=lambda dtype: dtype.itemsize, default=torch.float32)
    if missing := sorted(set(aliases.values()) - stored.keys()):
        raise ValueError(f"an alias stands for {missing[0]}, which it lacks")
    variables = {}
    for name in [name for name in stored if not name.endswith(_SCALE)]:
        scale = stored.get(aliases.get(f"{name}_scale", f"{name}_scale"))
        variables[name] = _in_fp32(name, stored.pop(name), scale)
    variables |= {alias: variables[name] for alias, name in aliases.items() if name in variables}
    return ModelFile(variables, str(narrowest).removeprefix("torch."), holds_controls=version < 6)


def _read_header(reader: "_Reader") -> int:
    """The version of the binary format, if the model is of a kind that we read."""
    version = reader.number("I")
    if not 0 < version < _MAX_VERSION:
        raise ValueError("it is not a CTranslate2 model")
    if version not in BINARY_VERSIONS:
        raise Unsupported(f"version {version} of the binary format, {_only(BINARY_VERSIONS)}")
    spec, revision = reader.text(), reader.number("I")
    if spec not in TRANSFORMER_SPECS:
        raise Unsupported(f"the layout {spec}, {OTHER_SPECS.get(spec, 'which is no translation model')}")
    if revision not in SPEC_REVISIONS:
        raise Unsupported(f"revision {revision} of {spec}, {_only(SPEC_REVISIONS)}")
    return version


def _only(known: range) -> str:
    return f"where {known[0]} to {known[-1]} are known"


def _in_fp32(name: str, tensor: Tensor, scale: Tensor | None) -> Tensor:
    """Floats widened, and quantised weights divided by their scale. Integer settings stay as they are.

    Quantising turns NaN and infinity into 0, but leaves a scale of NaN or 0. So the division brings NaN back.
    """
    if tensor.is_floating_point():
        return tensor.float()
    if not name.endswith("/weight"):
        return tensor
    if scale is None or tensor.ndim != 2 or scale.numel() not in (1, len(tensor)):
        raise ValueError(f"{name} is quantised, and has no scale that fits it")
    return tensor.float().div_(scale.float().reshape(-1, 1))


class _Reader:
    """Reads the file's fields in order, and never asks for more memory than the file has bytes left."""

    def __init__(self, file: BufferedReader, size: int) -> None:
        self._file, self._size, self.left = file, size, size

    def number(self, code: str) -> int:
        return struct.unpack(f"<{code}", self._bytes(struct.calcsize(f"<{code}")))[0]

    def text(self) -> str:
        found = self._bytes(self.number("H"))
        if not found.endswith(b"\0") or not found.isascii():
            raise ValueError(f"no name ends at byte {self._size - self.left:,}, where one should")
        return found[:-1].decode()

    def variable(self) -> tuple[str, Tensor]:
        name = self.text()
        shape = [self.number("I") for _ in range(self.number("B"))]
        kind, size = self.number("B"), self.number("I")
        if kind >= len(DTYPES) or not size or size != math.prod(shape) * DTYPES[kind].itemsize:
            raise ValueError(f"the shape, type and size of {name} do not agree")
        return name, torch.frombuffer(self._bytes(size), dtype=DTYPES[kind]).reshape(shape)

    def _bytes(self, count: int) -> bytearray:
        if count > self.left:
            raise ValueError(f"it is cut short, at {self._size:,} bytes")
        self.left -= count
        content = bytearray(count)
        if self._file.readinto(content) != count:
            raise ValueError("it changed while it was read")
        return content
