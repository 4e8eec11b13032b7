"""The references of structural biology, against independent computations."""

import itertools

import numpy as np
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit
from support.references import layer_norm, linear, normal, reference


def test_pairwise_distance_matches_scipy():
    positions = normal(3, 11, 3)
    expected = [cdist(structure, structure) for structure in positions.numpy()]
    assert_allclose(reference("level1/pairwise_distance.py")(positions), expected)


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
