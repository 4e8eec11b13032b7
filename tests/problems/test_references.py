"""Each shipped reference against a computation that shares no code with it."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import expit

PROBLEMS = Path(__file__).parents[2] / "problems"


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        yield


def reference(path, *arguments):
    """In fp64, and with its weights moved off the ones and zeros that would hide a missing step."""
    model = runpy.run_path(str(PROBLEMS / path))["Model"](*arguments).double()
    for tensor in model.state_dict().values():
        tensor += 0.2 * torch.randn_like(tensor)
    return model


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def linear(layer, vector):
    return layer.weight.detach().numpy() @ vector + layer.bias.detach().numpy()


def layer_norm(layer, vector):
    standard = (vector - vector.mean()) / np.sqrt(vector.var() + layer.eps)
    return standard * layer.weight.detach().numpy() + layer.bias.detach().numpy()


def test_pairwise_distance_matches_scipy():
    positions = normal(3, 11, 3)
    expected = [cdist(structure, structure) for structure in positions.numpy()]
    assert_allclose(reference("level1/pairwise_distance.py")(positions), expected)


def test_rms_norm_matches_the_euclidean_norm():
    model, x = reference("level1/rms_norm.py", 13), 0.01 * normal(5, 13)
    gain = model.gain.detach().numpy()
    expected = [gain * row / np.sqrt(np.linalg.norm(row) ** 2 / 13 + 1e-6) for row in x.numpy()]
    assert_allclose(model(x), expected)


def test_bias_swiglu_gates_the_second_half_by_the_first():
    model, x = reference("level2/bias_swiglu.py", 7), normal(5, 14)
    shifted = x.numpy() + model.bias.detach().numpy()
    assert_allclose(model(x), shifted[:, :7] * expit(shifted[:, :7]) * shifted[:, 7:])


def test_contact_map_matches_a_loop_over_pairs():
    model, pair = reference("level2/contact_map.py", 6, 8), normal(2, 5, 5, 6)
    expected = np.empty((2, 5, 5))
    for p, i, j in np.ndindex(expected.shape):
        both_ways = [layer_norm(model.norm, edge.numpy()) for edge in (pair[p, i, j], pair[p, j, i])]
        hidden = np.maximum(linear(model.first, np.mean(both_ways, axis=0)), 0)
        hidden = np.maximum(linear(model.second, hidden), 0)
        expected[p, i, j] = expit(linear(model.logit, hidden)).item()
    assert expected.std() > 1e-3
    assert_allclose(model(pair), expected)


def test_triangle_update_sums_over_the_edges_that_enter_i_and_j():
    model, pair = reference("level2/triangle_update_incoming.py", 6, 4), normal(2, 5, 5, 6)
    mask = (torch.rand(2, 5, 5) < 0.7).double()

    def features(p, i, j):
        return layer_norm(model.pair_norm, pair[p, i, j].numpy())

    def edge(p, source, target):
        x = features(p, source, target)
        return (
            mask[p, source, target].item() * linear(model.edge_value, x) * expit(linear(model.edge_gate, x))
        )

    expected = np.empty(pair.shape)
    for p, i, j in itertools.product(range(2), range(5), range(5)):
        total = sum(edge(p, k, i)[:4] * edge(p, k, j)[4:] for k in range(5))
        gate = expit(linear(model.update_gate, features(p, i, j)))
        expected[p, i, j] = gate * linear(model.update_value, layer_norm(model.update_norm, total))
    assert_allclose(model(pair, mask), expected)


def test_metropolis_hastings_accepts_by_the_ratio_of_scipy_densities():
    model, state = reference("level2/metropolis_hastings.py", 6), normal(200, 6)
    target = stats.multivariate_normal(model.mean.numpy(), model.inverse_std.numpy() ** -2)
    torch.manual_seed(1)
    proposal, uniform = state.numpy() + 0.25 * normal(200, 6).numpy(), torch.rand(200).numpy()
    accept = uniform < target.pdf(proposal) / target.pdf(state.numpy())

    torch.manual_seed(1)
    following, moved = model(state)

    assert 0 < accept.sum() < 200
    assert_array_equal(moved, accept)
    assert_allclose(following, np.where(accept[:, None], proposal, state))


def test_metropolis_hastings_converges_to_its_target():
    model = reference("level2/metropolis_hastings.py", 2, 1.0)
    state = torch.full((2000, 2), 3.0, dtype=torch.float64)
    for _ in range(200):
        state, _ = model(state)
    standardised = ((state - model.mean) * model.inverse_std).flatten()
    assert stats.kstest(standardised.numpy(), "norm").pvalue > 0.001
