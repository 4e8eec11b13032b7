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


def trial(mode, seed=0, small=False):
    sampler = SizeSampler(small=small)
    sampler.start_trial(mode, seed)
    return sampler


def across_seeds(mode, draw):
    return {draw(trial(mode, seed)) for seed in range(300)}


def test_a_dimension_is_small_only_on_the_cpu():
    assert trial("fixed").dim("rows", 4096, small=16) == 4096
    assert trial("fixed", small=True).dim("rows", 4096, small=16) == 16
    assert trial("fixed", small=True).dim("rows", 4096) == 4096
    assert {trial("jitter", seed, small=True).dim("rows", 4096, small=16) for seed in range(99)} == set(
        range(13, 19)
    )


def test_equal_dimensions_are_drawn_together_by_name_and_in_any_order():
    pairs = across_seeds("jitter", lambda sizes: (sizes.dim("rows", 64), sizes.dim("columns", 64)))
    swapped = across_seeds("jitter", lambda sizes: (sizes.dim("columns", 64), sizes.dim("rows", 64))[::-1])
    assert pairs == swapped and any(rows != columns for rows, columns in pairs)
    assert across_seeds("jitter", lambda sizes: sizes.dim("rows", 64) == sizes.dim("rows", 64)) == {True}


def test_a_dimension_keeps_its_minimum_and_alignment():
    assert across_seeds("jitter", lambda sizes: sizes.dim("width", 64, minimum=60, align=8)) == {64, 72}


def test_a_size_is_aligned_even_after_an_equal_one_that_is_not():
    pairs = across_seeds("odd", lambda sizes: (sizes.jitter_int(64), sizes.jitter_int(64, align=8)))
    assert all(length % 2 == 1 and width % 8 == 0 for length, width in pairs)


@pytest.mark.parametrize(("mode", "sizes"), [("fixed", [5]), ("jitter", range(3, 9)), ("larger", [8])])
def test_a_whole_number_in_a_range(mode, sizes):
    assert across_seeds(mode, lambda each: (each.trial_int(3, 8), each.trial_int(8, 3))) == {
        (size, size) for size in sizes
    }


@pytest.mark.parametrize(
    ("mode", "weights", "found"),
    [
        ("fixed", {}, {"large_band"}),
        ("jitter", {}, {"large_band", "awkward", "wide"}),
        ("odd", {}, {"awkward"}),
        ("larger", {}, {"wide"}),
        ("odd", {"p_awkward": 0}, {"large_band", "wide"}),
        ("jitter", {"p_large_band": 0, "p_awkward": 0, "p_wide": 0}, {"large_band"}),
    ],
)
def test_the_input_mode_follows_the_trial(mode, weights, found):
    assert across_seeds(mode, lambda sizes: sizes.sample_input_mode(**weights)) == found


@pytest.mark.parametrize(
    ("mode", "name", "options", "sizes"),
    [
        ("fixed", "length", {"mode": "awkward"}, [40]),
        ("jitter", "length", {"mode": "large_band"}, range(36, 45)),
        ("jitter", "length", {"mode": "large_band", "min_ratio": 0.5, "max_ratio": 1}, range(20, 41)),
        ("jitter", "length", {"mode": "wide"}, range(32, 49)),
        ("larger", "length", {}, range(49, 61)),
        ("odd", "length", {}, [41]),
        ("odd", "length", {"align": 8}, [56]),
        ("odd", "length", {"pair_attention": True}, [39]),
        ("odd", "length", {"pair_attention": True, "align": 8}, [24]),
        ("odd", "num_heads", {}, [40]),
    ],
)
def test_the_sizes_of_each_input_mode(mode, name, options, sizes):
    assert across_seeds(mode, lambda each: each.trial_dim(40, name, **options)) == set(sizes)


def test_heads_come_from_the_nearby_choices():
    assert trial("fixed").sample_multihead_dims(6, 48) == (6, 48)
    assert across_seeds("jitter", lambda sizes: sizes.sample_multihead_dims(4, 512)) == {
        (heads, width) for heads in (4, 8) for width in (16, 32, 64)
    }


@pytest.mark.parametrize(
    "draw",
    [
        lambda sizes: sizes.dim("rows", 8),
        lambda sizes: sizes.trial_dim(8),
        lambda sizes: sizes.trial_int(1, 8),
        lambda sizes: sizes.sample_multihead_dims(8, 32),
    ],
)
def test_any_draw_at_fixed_shapes_shows_that_the_problem_can_jitter(draw):
    sizes = trial("fixed")
    sizes.size(8, small=2)
    assert not sizes.used
    draw(sizes)
    assert sizes.used


def test_the_size_to_jitter_goes_by_either_name():
    sizes = SizeSampler(small=False)
    sizes.start_trial("odd", 0)
    assert sizes.jitter_int(n=64) == sizes.jitter_int(default=64) == sizes.jitter_int(64) != 64
