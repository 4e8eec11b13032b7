import math

import pytest

from kernelsweep.judge.pairing import closest


@pytest.mark.parametrize(
    ("known", "starts", "found"),
    [
        ([56.7, 59.9], 3, [59.9, 56.7]),
        ([56.7], 3, [60.1, 56.9, 56.7]),
        ([56.7], 0, [56.7]),
    ],
)
def test_workers_are_started_until_one_has_the_kernels_gap(known, starts, found):
    new = iter([56.9, 60.1, 60.5])
    ranked = closest(60.5, known, float, lambda: next(new), starts)
    assert ranked == [(pytest.approx(math.log(60.5 / gap)), gap) for gap in found]
