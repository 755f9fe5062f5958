import pytest
import torch

from corpusscore.model.batch import Batch
from corpusscore.model.optimiser import orthogonalised, parameter_groups
from corpusscore.model.training import compute_gradients
from tests.support.models import random_pairs, random_transformer

PAIRS = random_pairs([(3, 4), (20, 1), (1, 13), (9, 9)])


def test_a_step_runs_on_the_meta_device():
    transformer = random_transformer().to("meta")
    found = compute_gradients(transformer, Batch.of(PAIRS, "meta"), torch.float32)
    for group in parameter_groups(transformer):
        group.update(found.by_parameter, torch.ones((), device="meta"), 0.1, 1)
    assert [gradient.shape for gradient in found.by_parameter] == [
        weight.shape for weight in transformer.parameters()
    ]


def test_the_groups_move_every_parameter_downhill():
    transformer = random_transformer()
    before = [weight.detach().clone() for weight in transformer.parameters()]
    gradients = compute_gradients(transformer, Batch.of(PAIRS), torch.float32).by_parameter
    for group in parameter_groups(transformer):
        group.update([gradient.clone() for gradient in gradients], torch.ones(()), 0.01, 1)
    for old, new, gradient in zip(before, transformer.parameters(), gradients, strict=True):
        assert ((new - old) * gradient).sum() < 0


@pytest.mark.parametrize("shape", [(2, 16, 48), (2, 48, 16)])
def test_orthogonalising_levels_the_singular_values(shape):
    matrices = 1000 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(orthogonalised(matrices))
    assert values.min() > 0.6 and values.max() < 1.3
    assert not orthogonalised(torch.zeros(shape)).any()
