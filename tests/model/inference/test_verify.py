import pytest
import torch

from corpusscore.errors import ModelError
from corpusscore.hardware import Hardware, resolve_hardware
from corpusscore.model.inference import fused
from corpusscore.model.inference.engine import Engine
from corpusscore.model.inference.findings import nonfinite_findings
from tests.support.models import CONFIGS, random_transformer
from tests.support.scoring import PAIRS, overflowing_transformer, with_token


def test_fp32_on_the_cpu_has_nothing_to_check():
    assert Engine(random_transformer(), Hardware()).check_hardware(PAIRS) is None


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("family", CONFIGS)
def test_rounding_passes(family, precision):
    assert (
        0
        < Engine(random_transformer(CONFIGS[family]), Hardware(precision=precision)).check_hardware(PAIRS)
        < 0.1
    )


def test_overflow_is_no_difference():
    engine = Engine(overflowing_transformer(), Hardware(precision="fp16"))
    assert engine.check_hardware(with_token(PAIRS, "source", range(len(PAIRS)))) < 1e-4


@pytest.mark.parametrize("family", ["reference", "mt5"])
def test_squares_that_overflow_are_not_blamed_on_the_hardware(family):
    transformer = random_transformer(CONFIGS[family])
    transformer.encoder.embedding.weight.data[0] *= 1e20
    engine = Engine(transformer, Hardware(precision="bf16"))
    assert engine.check_hardware(with_token(PAIRS, "source", range(5))) < 0.1


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("fault", [lambda context: context.fill(0), lambda context: context.fill(torch.nan)])
def test_a_wrong_kernel_stops_the_run(monkeypatch, precision, fault):
    monkeypatch.setattr(fused, "attend", lambda *arguments: fault(arguments[-1]))
    with pytest.raises(ModelError, match=r"hardware check failed.*--precision fp32"):
        Engine(random_transformer(), Hardware(precision=precision)).check_hardware(PAIRS)


@pytest.mark.parametrize(
    ("nonfinite", "overflow", "kinds"),
    [(0, 0, []), (50, 50, []), (90, 88, ["model_overflow"]), (90, 2, ["model_nonfinite"])],
)
def test_the_model_is_blamed_when_most_pairs_fail(nonfinite, overflow, kinds):
    assert [finding.kind for finding in nonfinite_findings(100, nonfinite, overflow, "fp16")] == kinds


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["auto", "fp16", "fp32"])
def test_a_gpu_passes(precision):
    assert Engine(random_transformer(), resolve_hardware("cuda", precision)).check_hardware(PAIRS) < 0.1
