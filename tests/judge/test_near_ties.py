"""Which rankings the threshold rule may reverse."""

from functools import partial

import pytest
import torch

from kernelsweep.judge.near_ties import BLOCK, ReversingNearTies

RANKINGS = {
    "argmax": lambda x: x.argmax(1),
    "argmin": lambda x: x.argmin(1),
    "max": lambda x: x.max(1).indices,
    "min": lambda x: x.min(1, keepdim=True).indices[:, 0],
    "topk": lambda x: x.topk(1).indices[:, 0],
    "sort": lambda x: x.sort().indices[:, 0],
    "stable argsort": lambda x: x.argsort(descending=True, stable=True)[:, 0],
}


def at_every_shift(function, x):
    results = []
    for shift in range(BLOCK):
        with ReversingNearTies(shift):
            results.append(function(x))
    return results


def pairs(last_places, dtype, device):
    first = torch.randn(64, generator=torch.Generator().manual_seed(0), dtype=torch.float64).to(dtype)
    second = first
    for _ in range(last_places):
        second = second.nextafter(torch.full_like(second, torch.inf))
    return torch.stack([first, second]).to(device).t()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", RANKINGS)
def test_values_up_to_three_last_places_apart_change_places(name, dtype, any_device):
    for last_places in range(6):
        x = pairs(last_places, dtype, any_device)
        flipped = (torch.stack(at_every_shift(RANKINGS[name], x)) != RANKINGS[name](x)).any(0)
        assert flipped.tolist() == [1 <= last_places <= 3] * len(x)


@pytest.mark.parametrize("ranking", [torch.max, torch.sort, partial(torch.topk, k=2)])
def test_the_values_stay_and_the_indices_point_to_near_ones(ranking, any_device):
    limits = torch.finfo(torch.float32)
    edges = [
        0,
        limits.tiny * limits.eps,
        limits.tiny,
        1 - limits.eps / 2,
        1,
        2**23 - 0.5,
        limits.max,
        torch.inf,
    ]
    edges = torch.tensor([*edges, torch.nan], device=any_device)
    x = torch.cat(
        [pairs(2, torch.float32, any_device), torch.cartesian_prod(*[torch.cat([edges, -edges])] * 2)]
    )
    for values, indices in at_every_shift(partial(ranking, dim=1), x):
        torch.testing.assert_close(values, ranking(x, dim=1).values, rtol=0, atol=0, equal_nan=True)
        chosen = x.gather(1, indices.reshape(len(x), -1)).reshape(values.shape)
        torch.testing.assert_close(chosen, values, rtol=3 * limits.eps, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    "x",
    [
        pairs(1, torch.float16, "cpu"),
        pairs(1, torch.bfloat16, "cpu"),
        torch.arange(128).view(64, 2),
        torch.arange(128.0).view(64, 2) + 2**23,
        torch.tensor([[0.0, -0.0], [-torch.inf, torch.finfo(torch.float32).min], [torch.inf, torch.nan]]),
        torch.empty(0, 2),
    ],
    ids=["fp16", "bf16", "integers", "whole floats", "extremes", "empty"],
)
def test_other_values_keep_their_order(x, any_device):
    x = x.to(any_device)
    assert all(torch.equal(each, x.argmax(1)) for each in at_every_shift(RANKINGS["argmax"], x))
