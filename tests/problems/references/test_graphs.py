"""The references of graphs and sparse data, against independent computations."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.special import expit, softmax
from support.references import layer_norm, linear, normal, problem, reference

# What each node receives from: empty rows at both ends and inside, a self-loop, a repeated edge, and a
# node (6) that sends nothing.
NEIGHBOURS = [[], [3, 0, 2, 5, 3, 4], [1], [], [4, 2, 7], [4, 0], [5, 1], []]
NODES = len(NEIGHBOURS)
OFFSETS = torch.tensor([0, *itertools.accumulate(map(len, NEIGHBOURS))])
SOURCES = torch.tensor([j for row in NEIGHBOURS for j in row])
TARGETS = torch.tensor([i for i, row in enumerate(NEIGHBOURS) for _ in row])
EDGES = len(SOURCES)
SPANS = list(itertools.starmap(slice, itertools.pairwise(OFFSETS.tolist())))


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def matrix(values=None):
    values = np.ones(EDGES) if values is None else values.numpy()
    return csr_array((values, SOURCES.numpy(), OFFSETS.numpy()), shape=(NODES, NODES)).toarray()


def test_drawn_graphs_have_hubs_and_empty_rows():
    offsets, columns, _, dense = problem("level1/csr_spmm.py")["get_inputs"]()
    degree = offsets.diff()
    assert (offsets[0], offsets[-1]) == (0, len(columns))
    assert degree.min() == 0
    assert degree.max() > 10 * degree.median()
    assert 0 <= columns.min() <= columns.max() < len(dense)


def test_spmm_matches_scipy():
    values, dense = normal(EDGES), normal(NODES, 3)
    actual = reference("level1/csr_spmm.py")(OFFSETS, SOURCES, values, dense)
    assert_allclose(actual, matrix(values) @ dense.numpy())


@pytest.mark.parametrize("shift", [0, 1000, -1000])
def test_edge_softmax_matches_scipy_on_each_row(shift):
    scores = normal(EDGES, 3)
    expected = np.concatenate([softmax(scores[s].numpy(), axis=0) for s in SPANS if s.stop > s.start])
    assert_allclose(reference("level1/edge_softmax.py")(scores + shift, OFFSETS), expected)


def test_sddmm_samples_the_dense_product():
    values, left, right = normal(EDGES), normal(NODES, 3), normal(NODES + 2, 3)
    actual = reference("level1/csr_sddmm.py")(OFFSETS, SOURCES, values, left, right)
    assert_allclose(actual, values * (left @ right.T)[TARGETS, SOURCES])


def test_segment_topk_pads_short_segments_and_prefers_the_earlier_of_equals():
    scores = normal(EDGES)
    scores[[1, 4]] = 5
    top, positions = reference("level1/segment_topk.py", 3)(scores, OFFSETS)
    for i, span in enumerate(SPANS):
        ranked = sorted(enumerate(scores[span].tolist()), key=lambda entry: -entry[1]) + [(-1, 0)] * 3
        assert list(zip(positions[i].tolist(), top[i].tolist(), strict=True)) == ranked[:3]


def test_scatter_max_finds_the_earliest_largest_message():
    messages, targets = normal(EDGES, 6).round(), TARGETS[torch.randperm(EDGES)]
    maxima, winners = np.zeros((NODES, 6)), np.full((NODES, 6), -1)
    for (edge, channel), value in np.ndenumerate(messages.numpy()):
        at = targets[edge].item(), channel
        if winners[at] < 0 or value > maxima[at]:
            maxima[at], winners[at] = value, edge
    actual = reference("level1/scatter_max.py", NODES)(messages, targets)
    assert_array_equal(actual[0], maxima)
    assert_array_equal(actual[1], winners)


def test_gcn_layer_matches_the_dense_formula():
    model, x, order = reference("level2/gcn_layer.py", 5), normal(NODES, 5), torch.randperm(EDGES)
    looped = matrix() + np.eye(NODES)
    root = np.diag(looped.sum(1) ** -0.5)
    expected = root @ looped @ root @ x.numpy() @ model.weight.numpy() + model.bias.numpy()
    assert_allclose(model(x, SOURCES[order], TARGETS[order]), np.maximum(expected, 0))


def test_graphsage_layer_matches_a_loop_over_nodes():
    model, x = reference("level2/graphsage_layer.py", 12), normal(NODES, 12)
    for i, actual in enumerate(model(x, OFFSETS, SOURCES)):
        mean = x.numpy()[NEIGHBOURS[i]].mean(0) if NEIGHBOURS[i] else np.zeros(12)
        hidden = np.maximum(linear(model.own, x[i].numpy()) + model.neighbours.weight.numpy() @ mean, 0)
        assert_allclose(actual, hidden / np.linalg.norm(hidden))


def test_edge_convolution_matches_a_loop_over_edges():
    model, x = reference("level2/edge_convolution.py", 3, 6), normal(NODES, 3)
    for i, actual in enumerate(model(x, OFFSETS, SOURCES)):
        pairs = [np.r_[x[i].numpy(), (x[j] - x[i]).numpy()] for j in NEIGHBOURS[i]]
        messages = [linear(model.second, np.maximum(linear(model.first, pair), 0)) for pair in pairs]
        assert_allclose(actual, np.max(messages, axis=0) if messages else 0)


def test_principal_neighbourhood_aggregation_matches_numpys_statistics():
    model, x = reference("level2/principal_neighbourhood_aggregation.py", 3), normal(NODES, 3)
    for row, actual in zip(NEIGHBOURS, model(x, OFFSETS, SOURCES), strict=True):
        seen = x.numpy()[row] if row else np.zeros((1, 3))
        statistics = np.r_[seen.mean(0), np.sqrt(seen.var(0) + 1e-5), seen.min(0), seen.max(0)]
        gain = np.log(len(seen) + 1) / 2
        assert_allclose(actual, linear(model.mix, np.kron([1, gain, 1 / gain], statistics)))


def test_graph_attention_layer_matches_dense_masked_attention():
    model, x = reference("level2/graph_attention_layer.py", 5, 2, 3), normal(NODES, 5)
    heads = []
    for head, values in enumerate(np.hsplit(x.numpy() @ model.weight.numpy(), 2)):
        scores = np.add.outer(values @ model.as_target[head].numpy(), values @ model.as_source[head].numpy())
        weights = matrix() * np.exp(np.maximum(scores, 0.2 * scores))
        heads.append(weights @ values / np.maximum(weights.sum(1, keepdims=True), 1e-30))
    mixed = np.hstack(heads)
    assert_allclose(model(x, OFFSETS, SOURCES), np.where(mixed > 0, mixed, np.expm1(mixed)))


def test_graph_attention_readout_matches_a_loop_over_graphs():
    model, x = reference("level2/graph_attention_readout.py", 5, 4), normal(EDGES, 5)
    for span, actual in zip(SPANS, model(x, OFFSETS), strict=True):
        nodes = x[span].numpy()
        scores = [model.query.numpy() @ np.tanh(linear(model.key, node)) for node in nodes]
        assert_allclose(actual, softmax(scores) @ nodes if scores else 0)


def test_pagerank_keeps_its_mass_and_converges_to_the_linear_systems_solution():
    teleport, links = normal(NODES, 3).abs(), matrix()
    early = reference("level3/personalised_pagerank.py", 2, 0.85)(teleport, OFFSETS, SOURCES)
    assert_allclose(early.expm1().sum(0), teleport.sum(0))
    links[:, links.sum(0) == 0] = 1
    expected = np.linalg.solve(np.eye(NODES) - 0.85 * links / links.sum(0), 0.15 * teleport.numpy())
    late = reference("level3/personalised_pagerank.py", 150, 0.85)(teleport, OFFSETS, SOURCES)
    assert_allclose(late.expm1(), expected)


def test_bellman_ford_matches_dijkstra_given_enough_hops():
    lengths, landmarks = 0.1 + normal(EDGES).abs(), [3, 6, 0, 7]
    graph = np.full((NODES, NODES), np.inf)
    np.minimum.at(graph, (SOURCES.numpy(), TARGETS.numpy()), lengths.numpy())
    expected = np.nan_to_num(dijkstra(graph, indices=landmarks).T, posinf=-1)
    model = reference("level3/bellman_ford_landmarks.py", NODES)
    assert_allclose(model(lengths, OFFSETS, SOURCES, torch.tensor(landmarks)), expected)


def test_bellman_ford_stops_at_its_hop_limit():
    model = reference("level3/bellman_ford_landmarks.py", 2)
    distances = model(torch.ones(EDGES), OFFSETS, SOURCES, torch.tensor([3]))
    assert distances.flatten().tolist() == [-1, 1, 2, 0, -1, -1, 2, -1]


def test_message_passing_network_matches_a_loop_over_edges_and_nodes():
    model = reference("level4/message_passing_network.py", 4, 3, 6, 2, 2)
    node_features, edge_features = normal(NODES, 4), normal(EDGES, 3)

    def mlp(layers, *parts):
        hidden = linear(layers[0], np.concatenate(parts))
        output = linear(layers[2], hidden * expit(hidden))
        return layer_norm(layers[3], output) if len(layers) == 4 else output

    nodes = [mlp(model.encode_nodes, node) for node in node_features.numpy()]
    edges = [mlp(model.encode_edges, edge) for edge in edge_features.numpy()]
    for block in range(2):
        for e in range(EDGES):
            edges[e] += mlp(model.edge_updates[block], edges[e], nodes[SOURCES[e]], nodes[TARGETS[e]])
        for i, span in enumerate(SPANS):
            incoming = np.mean(edges[span] or [np.zeros(6)], axis=0)
            nodes[i] += mlp(model.node_updates[block], nodes[i], incoming)
    expected = [mlp(model.decode, node) for node in nodes]
    assert_allclose(model(node_features, edge_features, OFFSETS, SOURCES), expected)
