from collections import Counter

import pytest
import torch

from kernelsweep.problems.sizes import SizeSampler
from kernelsweep.worker.tensors import describe, leaves

BUILDERS = {
    "make_csr_graph": ((40, 12, 16), "int32[41], int32[480], float32[40, 16]"),
    "make_csr_graph_with_edge_weights": (
        (40, 12, 16),
        "int32[41], int32[480], float32[480], float32[40, 16]",
    ),
    "make_csr_fused_attention_value_graph": (
        (40, 12, 16),
        "int32[41], int32[480], float32[480], float32[40, 16]",
    ),
    "make_csr_degree_normalized_graph": ((40, 12, 16), "int32[41], int32[480], float32[40, 16], float32[40]"),
    "make_csr_multihead_spmm_graph": (
        (40, 12, 4, 16),
        "int32[41], int32[480], float32[480, 4], float32[40, 4, 16]",
    ),
    "make_csr_scalar_edge_scores": ((40, 12), "int32[41], float32[480]"),
    "make_csr_multihead_edge_scores": ((40, 12, 4), "int32[41], float32[480, 4]"),
    "moe_dispatch_inputs": ((128, 32, 6), "float32[128, 32], int32[128], int32[128], int32[7]"),
    "moe_combine_inputs": ((128, 32, 4), "float32[512, 32], int32[512], float32[512], 128"),
}
TRIALS = [("fixed", 0), *((mode, seed) for mode in ("jitter", "odd", "larger") for seed in range(8))]


def build(name, mode="fixed", size_seed=0, seed=0, device="cpu", by_name=False):
    sizes = SizeSampler(small=False)
    sizes.start_trial(mode, size_seed)
    torch.manual_seed(seed)
    with torch.device(device):
        return getattr(sizes, name)(*BUILDERS[name][0], mode=sizes.sample_input_mode() if by_name else None)


def every_trial(name, device):
    return [
        build(name, *trial, device=device, by_name=by_name) for trial in TRIALS for by_name in (False, True)
    ]


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize(
    "where", ["cpu", "meta", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.slow])]
)
def test_default_shapes_on_the_default_device(name, where):
    made = build(name, device=where)
    assert describe(made) == BUILDERS[name][1]
    assert {tensor.device.type for tensor in leaves(made)} == {where}


@pytest.mark.parametrize("name", BUILDERS)
def test_the_trial_sets_the_shapes_and_the_seed_sets_the_values(name):
    for trial in TRIALS:
        first, again, other = (build(name, *trial, seed=seed) for seed in (1, 1, 2))
        assert describe(first) == describe(other)
        assert all(map(torch.equal, leaves(first), leaves(again)))
        assert not any(map(torch.equal, leaves(first), leaves(other)))
    assert len({describe(build(name, *trial)) for trial in TRIALS}) > 3


@pytest.mark.parametrize("name", [name for name in BUILDERS if "csr" in name])
def test_rows_are_ragged_and_cover_every_edge(name, any_device):
    for row_ptr, per_edge, *_ in every_trial(name, any_device):
        assert row_ptr[0] == 0 and row_ptr[-1] == len(per_edge)
        assert set(row_ptr.diff().tolist()) == set(range(4, 21))
        if not per_edge.is_floating_point():
            assert per_edge.min() >= 0 and per_edge.max() < len(row_ptr) - 1


def test_degrees_keep_to_their_limits():
    sizes = SizeSampler(small=False)
    assert set(sizes.random_node_degrees(99, 2, min_degree=0, spread=3).tolist()) == set(range(6))
    assert sizes.random_node_degrees(1, 12).tolist() == [12]
    assert sizes.csr_row_ptr_from_degrees(torch.tensor([2, 0, 3])).tolist() == [0, 2, 2, 5]


def test_a_graph_can_keep_its_sizes_or_share_them_with_its_caller():
    sizes = SizeSampler(small=False)
    sizes.start_trial("larger", 0)
    assert sizes.make_csr_graph(40, 12, 16, jitter_nodes=False, jitter_feat=False)[2].shape == (40, 16)
    assert len(sizes.make_csr_graph(40, 12, 16)[2]) == sizes.jitter_int(40)
    assert len(sizes.make_csr_graph(40, 12, 16, mode="wide")[2]) == sizes.trial_dim(40, "num_nodes")


def test_normalising_degrees_count_each_use_as_a_neighbour(any_device):
    for _, neighbours, features, degrees in every_trial("make_csr_degree_normalized_graph", any_device):
        uses = Counter(neighbours.tolist())
        assert degrees.tolist() == [uses[node] + 1 for node in range(len(features))]


def test_dispatch_queues_tokens_in_order_and_fills_every_row(any_device):
    for tokens, experts, slots, starts in every_trial("moe_dispatch_inputs", any_device):
        chosen = experts.tolist()
        assert slots.tolist() == [chosen[:token].count(expert) for token, expert in enumerate(chosen)]
        assert sorted((starts[experts] + slots).tolist()) == list(range(len(tokens)))
        assert starts[-1] == len(tokens)


def test_combine_has_gates_that_sum_to_one(any_device):
    for rows, owners, gates, tokens in every_trial("moe_combine_inputs", any_device):
        assert len(rows) == len(owners) and owners.min() >= 0 and owners.max() < tokens
        torch.testing.assert_close(gates.view(tokens, -1).sum(1).cpu(), torch.ones(tokens))
