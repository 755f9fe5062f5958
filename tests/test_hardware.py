import shutil
import warnings

import pytest
import torch

from corpusscore import hardware as module
from corpusscore.errors import UsageError
from corpusscore.hardware import CUDA_BATCH_TOKENS, Hardware, resolve_hardware, torch_settings

TOO_OLD = torch.AcceleratorError(
    "CUDA error: no kernel image is available for execution on the device\nMore."
)
NO_CONTEXT = torch.AcceleratorError("CUDA error: out of memory\nMore.")


def pretend_gpus(monkeypatch, *generations, trials=()):
    """`trials` has what the first cards answer to a kernel: an error, or their free bytes."""

    def try_kernels(name):
        outcome = dict(enumerate(trials)).get(int(name[5:]), 2**34)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    monkeypatch.setattr(module, "_try_kernels", try_kernels)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(generations))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(generations))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda name: (generations[int(name[5:])], 0))


@pytest.mark.parametrize(
    ("device", "devices", "precision"),
    [
        ("auto", ("cuda:0",), "bf16"),
        ("cuda", ("cuda:0",), "bf16"),
        ("cuda:1", ("cuda:1",), "fp16"),
        ("cuda:1, cuda:0,cuda:1", ("cuda:1", "cuda:0"), "fp16"),
    ],
)
def test_auto_takes_the_precision_that_every_card_has(monkeypatch, device, devices, precision):
    pretend_gpus(monkeypatch, 9, 7)
    hardware = resolve_hardware(device, workers=3)
    assert hardware == Hardware(devices, precision, 3, CUDA_BATCH_TOKENS)
    assert hardware.fallback == (Hardware(workers=3) if device == "auto" else None)


@pytest.mark.parametrize(
    ("amx", "granted", "ceiling", "precision"),
    [
        (True, True, "", "bf16"),
        (True, True, "avx512_core_amx", "bf16"),
        (True, True, "AVX512_CORE_BF16", "fp32"),
        (True, False, "", "fp32"),
        (False, True, "", "fp32"),
    ],
)
def test_auto_is_bf16_on_a_cpu_only_where_amx_can_be_used(monkeypatch, amx, granted, ceiling, precision):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: amx)
    monkeypatch.setattr(torch.cpu, "_init_amx", lambda: granted)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", ceiling)
    monkeypatch.delenv("DNNL_MAX_CPU_ISA", raising=False)
    assert resolve_hardware("cpu").precision == precision


@pytest.mark.parametrize(
    ("gpus", "options", "message"),
    [
        ((), {"device": "cuda"}, "--device cpu"),
        ((8,), {"device": "cuda:1"}, "last GPU here is cuda:0"),
        ((8,), {"device": "cpu,cuda"}, "a list such as"),
    ],
)
def test_impossible_options_are_refused(monkeypatch, gpus, options, message):
    pretend_gpus(monkeypatch, *gpus)
    with pytest.raises(UsageError, match=message):
        resolve_hardware(**options)


@pytest.mark.parametrize(
    ("trial", "cause"),
    [
        (TOO_OLD, "no kernels for its compute capability, 6.0"),
        (NO_CONTEXT, "its memory is full"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"), "its memory is full"),
        (RuntimeError("CUDA error: device is busy or unavailable\nMore."), "is busy or unavailable)"),
        (300 * 2**20, "only 300 MiB"),
    ],
)
def test_auto_passes_over_a_useless_card_and_says_why(monkeypatch, capsys, trial, cause):
    pretend_gpus(monkeypatch, 6, trials=[trial])
    assert resolve_hardware() == resolve_hardware("cpu")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Using the CPU. cuda:0 is not used") and cause in line

    pretend_gpus(monkeypatch, 6, 9, trials=[trial])
    hardware = resolve_hardware()
    assert (hardware.devices, hardware.precision) == (("cuda:1",), "bf16")
    assert capsys.readouterr().err.startswith("Using cuda:1.")


def test_a_card_that_is_named_must_work_and_may_be_nearly_full(monkeypatch):
    pretend_gpus(monkeypatch, 8, 6, trials=[2**20, TOO_OLD])
    assert resolve_hardware("cuda").devices == ("cuda:0",)
    with pytest.raises(UsageError, match=r"cannot use cuda:1, because .* no kernels.*--device cpu"):
        resolve_hardware("cuda:0,cuda:1")


@pytest.mark.parametrize(
    ("driver", "visible", "said"), [(True, "0", True), (True, "", False), (False, "0", False)]
)
def test_auto_names_an_old_driver_unless_no_gpu_is_wanted(monkeypatch, capsys, driver, visible, said):
    warning = "CUDA initialization: The NVIDIA driver is too old (found version 11040). Please update it."
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn(warning, stacklevel=1))
    monkeypatch.setattr(shutil, "which", lambda name: driver)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert resolve_hardware().devices == ("cpu",)
    assert ("driver is too old (found version 11040))." in capsys.readouterr().err) == said


@pytest.mark.cuda
def test_auto_takes_a_real_gpu():
    assert resolve_hardware().device_type == "cuda"


def test_torch_settings_are_restored_after_an_error():
    def settings():
        cuda = torch.backends.cuda
        return torch.get_num_threads(), cuda.matmul.fp32_precision, cuda.cudnn_sdp_enabled()

    before = settings()
    with pytest.raises(KeyError), torch_settings(3):
        with torch_settings(1):
            pass
        assert settings() == (3, "ieee", False)
        raise KeyError
    assert settings() == before
