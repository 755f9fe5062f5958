"""Where a model runs, and at what precision. Torch is imported late, so that reading a run needs none."""

import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import TYPE_CHECKING

from corpusscore.errors import UsageError
from corpusscore.parallel import available_cores
from corpusscore.progress import say

if TYPE_CHECKING:
    import torch

PRECISIONS = ("fp32", "bf16", "fp16")

# Source and target tokens in one batch. On a CPU, fewer let Python's share grow for a narrow model, and more
# fall out of cache. A GPU needs many to hide the cost of launching each kernel.
CPU_BATCH_TOKENS = 4096
CUDA_BATCH_TOKENS = 131_072

# Earlier cards emulate bf16, slowly.
FIRST_CUDA_GENERATION_WITH_BF16 = 8
# `auto` passes over a card with less free memory: about what the largest reference model's weights,
# gradients and optimiser take in training.
MIN_FREE_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Hardware:
    """The resolved hardware options. Nothing in here is `auto`, so workers and a resumed run agree."""

    devices: tuple[str, ...] = ("cpu",)
    precision: str = "fp32"
    workers: int = 1
    batch_tokens: int = CPU_BATCH_TOKENS
    # If `auto` chose a GPU: the CPU, for a model that turns out not to fit on the card.
    fallback: "Hardware | None" = field(default=None, compare=False, repr=False)

    @property
    def device_type(self) -> str:
        return self.devices[0].partition(":")[0]

    @property
    def dtype(self) -> "torch.dtype":
        import torch

        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[self.precision]

    @property
    def has_bf16(self) -> bool:
        """Whether bf16 is native on every device, and not emulated."""
        return _best_precision(self.devices) == "bf16"


class KernelFailure(Exception):
    """The Triton kernels cannot run here. The message completes "because"."""

    @classmethod
    def of(cls, error: Exception) -> "KernelFailure":
        if type(error).__name__ == "OutOfResources":
            return cls(f"the card has too little {getattr(error, 'name', 'room')} for a kernel")
        return cls(
            f"Triton could not build or start a kernel ({type(error).__name__}: {_first_sentence(error)})"
        )


def resolve_hardware(
    device: str = "auto", precision: str = "auto", workers: int | None = None, batch_tokens: int | None = None
) -> Hardware:
    """The hardware that the options ask for, with each `auto` decided. Raises UsageError for a device."""
    devices = _resolve_devices(device)
    on_cpu = devices == ("cpu",)
    return Hardware(
        devices,
        _best_precision(devices) if precision == "auto" else precision,
        workers or available_cores(),
        batch_tokens or (CPU_BATCH_TOKENS if on_cpu else CUDA_BATCH_TOKENS),
        resolve_hardware("cpu", "fp32", workers) if device == "auto" and not on_cpu else None,
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the error says that a device's memory ran out. Not all such errors have their own type."""
    import torch

    signs = ("DefaultCPUAllocator", "out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return typed or (isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs))


def _resolve_devices(device: str) -> tuple[str, ...]:
    if device == "cpu":
        return ("cpu",)
    if device == "auto":
        return (_first_usable_device(),)
    numbers = []
    for name in device.split(","):
        match = re.fullmatch(r"cuda(?::([0-9]+))?", name.strip())
        if not match:
            raise UsageError(f"--device is {device!r}. Use auto, cpu, cuda, or a list such as cuda:0,cuda:1.")
        numbers.append(int(match[1] or 0))
    cards, cause = _count_cards()
    if not cards:
        raise UsageError(f"PyTorch cannot use {device}, because {cause}. Use --device cpu.")
    if max(numbers) >= cards:
        raise UsageError(f"--device names cuda:{max(numbers)}, but the last GPU here is cuda:{cards - 1}.")
    devices = tuple(f"cuda:{number}" for number in dict.fromkeys(numbers))
    for name in devices:
        if fault := _card_fault(name, min_free_bytes=0):
            raise UsageError(f"PyTorch cannot use {name}, because {fault}. Use --device cpu, or another GPU.")
    return devices


def _first_usable_device() -> str:
    """The first card that works and has room, or else the CPU. It says why it passed over any card."""
    cards, cause = _count_cards()
    if not cards:
        # Silent on a machine without a GPU, and where the user has hidden them all.
        if shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
            say(f"Using the CPU. This machine has NVIDIA's driver, but PyTorch cannot use it: {cause}.")
        return "cpu"
    chosen, passed_over = "cpu", []
    for name in (f"cuda:{number}" for number in range(cards)):
        if not (fault := _card_fault(name, MIN_FREE_BYTES)):
            chosen = name
            break
        passed_over.append(f"{name} is not used, because {fault}.")
    if passed_over:
        say(" ".join([f"Using {'the CPU' if chosen == 'cpu' else chosen}.", *passed_over]))
    return chosen


def _count_cards() -> tuple[int, str]:
    """The number of GPUs that PyTorch sees, and the cause if that is none."""
    import torch

    # A driver that is too old, or broken, gets only a warning.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if caught:
        return cards, f"CUDA did not start ({_first_sentence(caught[0].message)})"
    return cards, "it finds no GPU" if torch.version.cuda else "it was built without CUDA"


def _card_fault(device: str, min_free_bytes: int) -> str | None:
    """Why the card is of no use, or None. PyTorch lists a card that is too old or too full like any other."""
    import torch

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a page on the card's age, which the cause gives in a line
            free = _try_kernels(device)
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        if is_out_of_memory(error):
            return "its memory is full"
        if "no kernel image" in str(error):
            major, minor = torch.cuda.get_device_capability(device)
            return f"PyTorch {torch.__version__} has no kernels for its compute capability, {major}.{minor}"
        return f"a trial kernel failed ({_first_sentence(error)})"
    return f"only {free / 2**20:,.0f} MiB of its memory is free" if free < min_free_bytes else None


def _try_kernels(device: str) -> int:
    """Run one of torch's kernels and one of cuBLAS's, and return the bytes that this process could use."""
    import torch

    ones = torch.ones(8, 8, device=device)
    (ones @ ones).sum().item()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def _first_sentence(error: object) -> str:
    return re.split(r"\. |\n", str(error).strip())[0].removesuffix(".")


def _best_precision(devices: tuple[str, ...]) -> str:
    import torch

    if not devices[0].startswith("cuda"):
        return _cpu_precision()
    oldest = min(torch.cuda.get_device_capability(device)[0] for device in devices)
    return "bf16" if oldest >= FIRST_CUDA_GENERATION_WITH_BF16 else "fp16"


def _cpu_precision() -> str:
    """bf16 on AMX, where it is several times faster, and else fp32: emulated bf16 is many times slower."""
    import torch

    ceiling = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "ALL").upper()
    allowed = ceiling in ("ALL", "DEFAULT") or "AMX" in ceiling
    # The last call asks the kernel for the tile registers, which some virtual machines refuse.
    usable = (
        torch.backends.mkldnn.is_available() and torch.cpu._is_amx_tile_supported() and torch.cpu._init_amx()
    )
    return "bf16" if allowed and usable else "fp32"


class _ExactArithmetic:
    """A block without TF32 or reduced sums.

    Torch's switches are global, so overlapping blocks share one change: the last to leave undoes it.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        self.users = 0
        self.undo = ExitStack()

    def __enter__(self) -> None:
        import torch

        with self.lock:
            if not self.users:
                cuda = torch.backends.cuda
                self._set(cuda.matmul, "fp32_precision", "ieee")
                self._set(torch.backends.mkldnn.matmul, "fp32_precision", "ieee")  # type: ignore[attr-defined]
                self._set(cuda.matmul, "allow_fp16_reduced_precision_reduction", False)
                self._set(cuda.matmul, "allow_bf16_reduced_precision_reduction", False)
                # cuDNN's attention plans again for every new sequence length.
                self.undo.callback(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled())
                cuda.enable_cudnn_sdp(False)
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()

    def _set(self, owner: object, name: str, value: object) -> None:
        self.undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


_exact_arithmetic = _ExactArithmetic()


@contextmanager
def torch_settings(threads: int) -> Iterator[None]:
    """A block in which torch uses `threads` threads, fp32 means fp32 (no TF32), and products sum in fp32."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with _exact_arithmetic:
            yield
    finally:
        torch.set_num_threads(before)
