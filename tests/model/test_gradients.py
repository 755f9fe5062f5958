import pytest
import torch

from corpusscore.model import gradients
from corpusscore.model.batch import Batch
from corpusscore.model.gradients import gradients_of
from corpusscore.model.optimiser import orthogonalised, parameter_groups
from tests.support.models import VOCABULARY, random_pairs, random_transformer

PAIRS = random_pairs([(3, 4), (20, 1), (1, 13), (9, 9)])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.half, 0.05), (torch.bfloat16, 0.2)]
)
def test_the_blockwise_gradient_matches_autograd(monkeypatch, device, dtype, tolerance):
    monkeypatch.setattr(gradients, "CPU_BLOCK_LOGITS", 5 * VOCABULARY)
    transformer, batch = random_transformer().to(device), Batch.of(PAIRS, device)
    losses = torch.nn.functional.cross_entropy(
        transformer.output(transformer(batch)), batch.labels, reduction="none"
    )
    wanted = torch.autograd.grad(losses.sum(), list(transformer.parameters()))

    found = gradients_of(transformer, batch, dtype)

    assert (found.token_losses - losses).abs().max() < tolerance
    for ours, theirs in zip(found.by_parameter, wanted, strict=True):
        assert ours.dtype == torch.float32 and (ours - theirs).norm() < tolerance * theirs.norm()
    assert all(parameter.grad is None for parameter in transformer.parameters())


def test_a_step_runs_on_the_meta_device():
    transformer = random_transformer().to("meta")
    found = gradients_of(transformer, Batch.of(PAIRS, "meta"), torch.float32)
    for group in parameter_groups(transformer):
        group.update(found.by_parameter, 1.0, 0.1)
    assert [slope.shape for slope in found.by_parameter] == [
        weight.shape for weight in transformer.parameters()
    ]


def test_the_groups_move_every_parameter_downhill():
    transformer = random_transformer()
    before = [weight.detach().clone() for weight in transformer.parameters()]
    slopes = gradients_of(transformer, Batch.of(PAIRS), torch.float32).by_parameter
    for group in parameter_groups(transformer):
        group.update([slope.clone() for slope in slopes], 1.0, 0.01)
    for old, new, slope in zip(before, transformer.parameters(), slopes, strict=True):
        assert ((new - old) * slope).sum() < 0


@pytest.mark.parametrize("shape", [(2, 16, 48), (2, 48, 16)])
def test_orthogonalising_levels_the_singular_values(shape):
    matrices = 1000 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(orthogonalised(matrices))
    assert values.min() > 0.6 and values.max() < 1.3
    assert not orthogonalised(torch.zeros(shape)).any()
