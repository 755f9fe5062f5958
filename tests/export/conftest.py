import pytest


@pytest.fixture(scope="module")
def in_order_of_rank():
    """No rule for pairs that teach little, as made-up ones do. test_order.py tests that rule."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("corpusscore.export.selection.informative_first", lambda folder, order, _: order)
        yield
