"""`popcorn_pri`'s random graphs in CSR form. Each public function is a method of `SizeSampler`.

Row `i` owns the edges `row_ptr[i]:row_ptr[i + 1]`. Indices are int32, and a row may repeat a neighbour.
"""

import torch
from torch import Tensor

from kernelsweep.problems.size_source import SizeSource

_SPREAD = 8


def count(indices: Tensor, length: int) -> Tensor:
    """As `bincount`, but its shape doesn't depend on values, so it needs no wait for a GPU."""
    return indices.new_zeros(length).index_add_(0, indices, torch.ones_like(indices))


def _degrees(ranks: Tensor, average: int, least: int = 1, spread: int = _SPREAD) -> Tensor:
    """Quantiles of a uniform range, so that any order of the ranks gives the same number of edges."""
    low = max(least, average - spread)
    choices = max(average + spread - low, 0) + 1
    return (low + (2 * ranks + 1) * choices // (2 * len(ranks))).int()


def random_node_degrees(
    sizes: SizeSource, num_nodes: int, avg_degree: int, *, min_degree: int = 1, spread: int = _SPREAD
) -> Tensor:
    return _degrees(torch.randperm(num_nodes), avg_degree, min_degree, spread)


def csr_row_ptr_from_degrees(sizes: SizeSource, degree: Tensor) -> Tensor:
    return torch.nn.functional.pad(degree.cumsum(0), (1, 0)).int()


def random_csr_row_ptr(sizes: SizeSource, num_nodes: int, avg_degree: int) -> Tensor:
    return csr_row_ptr_from_degrees(sizes, random_node_degrees(sizes, num_nodes, avg_degree))


def _rows(sizes: SizeSource, nodes: int, avg_degree: int) -> tuple[Tensor, int]:
    """Row pointers and the number of edges. Edges are counted on the host, as a meta tensor can't be read."""
    edges = int(_degrees(torch.arange(nodes, device="cpu"), avg_degree).sum())
    return random_csr_row_ptr(sizes, nodes, avg_degree), edges


def _neighbours(nodes: int, edges: int) -> Tensor:
    return torch.randint(nodes, (edges,), dtype=torch.int32)


def make_csr_graph(
    sizes: SizeSource,
    num_nodes_default: int,
    avg_degree_default: int,
    feat_dim_default: int,
    *,
    jitter_nodes: bool = True,
    jitter_feat: bool = True,
    mode: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Row pointers, neighbours `[edges]` and features `[nodes, width]`."""
    nodes = sizes.extent(num_nodes_default, "num_nodes", mode) if jitter_nodes else num_nodes_default
    width = sizes.extent(feat_dim_default, "feat_dim", mode, align=8) if jitter_feat else feat_dim_default
    row_ptr, edges = _rows(sizes, nodes, avg_degree_default)
    return row_ptr, _neighbours(nodes, edges), torch.randn(nodes, width)


def make_csr_graph_with_edge_weights(
    sizes: SizeSource,
    num_nodes_default: int,
    avg_degree_default: int,
    feat_dim_default: int,
    *,
    mode: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Row pointers, neighbours, weights or attention scores `[edges]`, and features."""
    row_ptr, neighbours, features = make_csr_graph(
        sizes, num_nodes_default, avg_degree_default, feat_dim_default, mode=mode
    )
    return row_ptr, neighbours, torch.randn(len(neighbours)), features


def make_csr_degree_normalized_graph(
    sizes: SizeSource,
    num_nodes_default: int,
    avg_degree_default: int,
    feat_dim_default: int,
    *,
    mode: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Row pointers, neighbours, features, and each node's in-degree plus one."""
    row_ptr, neighbours, features = make_csr_graph(
        sizes, num_nodes_default, avg_degree_default, feat_dim_default, mode=mode
    )
    return row_ptr, neighbours, features, count(neighbours, len(features)).float() + 1


def make_csr_multihead_spmm_graph(
    sizes: SizeSource,
    num_nodes_default: int,
    avg_degree_default: int,
    num_heads_default: int,
    head_dim_default: int,
    *,
    mode: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Row pointers, neighbours, weights `[edges, heads]` and features `[nodes, heads, width]`."""
    nodes = sizes.extent(num_nodes_default, "num_nodes", mode)
    heads, width = sizes.sample_multihead_dims(num_heads_default, head_dim_default)
    row_ptr, edges = _rows(sizes, nodes, avg_degree_default)
    return row_ptr, _neighbours(nodes, edges), torch.randn(edges, heads), torch.randn(nodes, heads, width)


def make_csr_scalar_edge_scores(
    sizes: SizeSource, num_nodes_default: int, avg_degree_default: int, *, mode: str | None = None
) -> tuple[Tensor, Tensor]:
    """Row pointers and scores `[edges]`."""
    row_ptr, edges = _rows(sizes, sizes.extent(num_nodes_default, "num_nodes", mode), avg_degree_default)
    return row_ptr, torch.randn(edges)


def make_csr_multihead_edge_scores(
    sizes: SizeSource,
    num_nodes_default: int,
    avg_degree_default: int,
    num_heads_default: int,
    *,
    mode: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Row pointers and scores `[edges, heads]`."""
    heads, _ = sizes.sample_multihead_dims(num_heads_default, 1)
    row_ptr, edges = _rows(sizes, sizes.extent(num_nodes_default, "num_nodes", mode), avg_degree_default)
    return row_ptr, torch.randn(edges, heads)
