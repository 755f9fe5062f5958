import numpy as np
import pytest

from corpusscore.store.numbering import Numbering


@pytest.mark.parametrize(
    ("gaps", "lines", "last"),
    [
        ((), [1, 2, 3], 3),
        (((1, 2), (4, 4), (5, 7), (10, 12)), [3, 8, 9], 12),
        (((2, 9),), [1, 10, 11], 11),
        (((1, 4),), [], 4),
    ],
)
def test_lines_and_rows_turn_into_each_other(gaps, lines, last):
    numbering, every = Numbering(len(lines), gaps), np.arange(1, last + 2)
    assert numbering.last == last
    assert numbering.lines(range(len(lines))).tolist() == lines
    assert numbering.indices(every).tolist() == np.searchsorted(lines, every).tolist()
    assert [line for line in range(-1, last + 3) if numbering.exists(line)] == lines
