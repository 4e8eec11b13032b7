import pytest

from kernelsweep.problems.sizes import SizeSampler


def drawn(mode, n, **options):
    sampler, sizes = SizeSampler(small=False), set()
    for seed in range(300):
        sampler.start_trial(mode, seed)
        sizes.add(size := sampler.jitter_int(n, **options))
        assert sampler.jitter_int(n, **options) == size
    return sizes


@pytest.mark.parametrize(
    ("mode", "n", "options", "sizes"),
    [
        ("fixed", 64, {}, [64]),
        ("jitter", 64, {}, range(54, 74)),
        ("odd", 64, {}, range(55, 74, 2)),
        ("larger", 64, {}, range(74, 97)),
        ("jitter", 64, {"align": 8}, [48, 56, 64, 72]),
        ("larger", 64, {"align": 8}, [80, 88, 96]),
        ("larger", 64, {"align": 64}, [64]),
        ("larger", 64, {"min_ratio": 0.95, "max_ratio": 1}, range(60, 65)),
        ("larger", 1, {}, [2]),
    ],
)
def test_the_sizes_that_each_trial_draws(mode, n, options, sizes):
    assert drawn(mode, n, **options) == set(sizes)
