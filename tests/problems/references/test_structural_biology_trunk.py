"""The references of folding trunks and their layers, against loops over single edges and residues."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from support.references import layer_norm, linear, normal, reference


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def random_mask(*shape):
    """Leaves something in every row and column."""
    mask = (torch.rand(shape) < 0.6).double()
    mask[..., 0, :] = mask[..., :, 0] = 1
    return mask


def each(function, layer, array):
    return np.apply_along_axis(lambda vector: function(layer, vector), -1, np.asarray(array))


def attend(layer, query, keys, edges=None):
    """What one normalised vector gathers from others, biased by one normalised edge for each."""
    to_query, to_key, to_value = layer.qkv.weight.numpy().reshape(3, -1, layer.head_size, len(query))
    heads = []
    for h in range(len(to_query)):
        logits = np.array([(to_query[h] @ query) @ (to_key[h] @ key) for key in keys]) / layer.head_size**0.5
        if edges is not None:
            logits += edges @ layer.pair_bias.weight[h].numpy()
        heads.append(softmax(logits) @ [to_value[h] @ key for key in keys])
    return linear(layer.output, np.concatenate(heads) * expit(linear(layer.gate, query)))


def along_rows(layer, rows, mask, edges=None):
    rows, update = each(layer_norm, layer.norm, rows), np.empty(rows.shape)
    for r, i in np.ndindex(mask.shape):
        j = np.flatnonzero(mask[r])
        update[r, i] = attend(layer, rows[r, i], rows[r, j], None if edges is None else edges[i, j])
    return update


def along_columns(layer, rows, mask, edges=None):
    rows, update = each(layer_norm, layer.norm, rows), np.empty(rows.shape)
    for i, j in np.ndindex(mask.shape):
        k = np.flatnonzero(mask[:, j])
        update[i, j] = attend(layer, rows[i, j], rows[k, j], None if edges is None else edges[k, i])
    return update


def triangle_attention(along, layer, pair, mask):
    return along(layer, pair, mask, each(layer_norm, layer.norm, pair))


def triangle_update(layer, pair, mask, outgoing):
    pair, update = each(layer_norm, layer.pair_norm, pair), np.empty(pair.shape)
    edges = each(linear, layer.edge_value, pair) * expit(each(linear, layer.edge_gate, pair))
    left, right = np.split(edges, 2, axis=-1)
    for i, j in np.ndindex(mask.shape):
        sides = [((i, k), (j, k)) if outgoing else ((k, i), (k, j)) for k in range(len(mask))]
        total = sum(left[a] * right[b] for a, b in sides if mask[a] and mask[b])
        gate = expit(linear(layer.update_gate, pair[i, j]))
        update[i, j] = gate * linear(layer.update_value, layer_norm(layer.update_norm, total))
    return update


def outer_product_mean(layer, msa, mask):
    left, right = np.split(each(linear, layer.factors, each(layer_norm, layer.norm, msa)), 2, axis=-1)
    means = np.zeros((mask.shape[1], mask.shape[1], layer.output.in_features))
    for i, j in np.ndindex(means.shape[:2]):
        products = [np.kron(left[s, i], right[s, j]) for s in range(len(mask)) if mask[s, i] and mask[s, j]]
        if products:
            means[i, j] = np.mean(products, axis=0)
    return each(linear, layer.output, means)


def transition(layers, array):
    norm, widen, _, narrow = layers
    return each(linear, narrow, np.maximum(each(linear, widen, each(layer_norm, norm, array)), 0))


def pair_stack(block, pair, mask):
    pair = pair + triangle_update(block.outgoing, pair, mask, outgoing=True)
    pair = pair + triangle_update(block.incoming, pair, mask, outgoing=False)
    pair = pair + triangle_attention(along_rows, block.starting, pair, mask)
    pair = pair + triangle_attention(along_columns, block.ending, pair, mask)
    return pair + transition(block.pair_transition, pair)


def test_triangle_update_sums_over_the_edges_that_leave_i_and_j():
    model = reference("level2/triangle_update_outgoing.py", 6, 4)
    pair, mask = normal(2, 5, 5, 6), random_mask(2, 5, 5)
    expected = [triangle_update(model, pair[p], mask[p], outgoing=True) for p in range(2)]
    assert_allclose(model(pair, mask), expected)


def test_triangle_attention_is_biased_by_the_third_edge():
    model = reference("level2/triangle_attention_starting_node.py", 6, 2, 4)
    pair, mask = normal(2, 5, 5, 6), random_mask(2, 5, 5)
    expected = [triangle_attention(along_rows, model, pair[p], mask[p]) for p in range(2)]
    assert_allclose(model(pair, mask), expected)


def test_msa_rows_share_the_pair_bias():
    model = reference("level2/msa_row_attention_pair_bias.py", 6, 7, 2, 4)
    msa, pair, mask = normal(2, 3, 5, 6), normal(2, 5, 5, 7), random_mask(2, 3, 5)
    edges = each(layer_norm, model.pair_norm, pair)
    assert_allclose(model(msa, pair, mask), [along_rows(model, msa[p], mask[p], edges[p]) for p in range(2)])


def test_outer_product_mean_counts_the_sequences_that_hold_both_residues():
    model = reference("level2/msa_outer_product_mean.py", 6, 7, 3)
    msa, mask = normal(2, 4, 5, 6), random_mask(2, 4, 5)
    mask[1, :, 2] = 0
    assert_allclose(model(msa, mask), [outer_product_mean(model, msa[p], mask[p]) for p in range(2)])


def test_evoformer_block_matches_its_nine_updates_as_loops():
    model = reference("level3/evoformer_block.py", 9, 6, 3, 2)
    inputs = normal(4, 5, 9), normal(5, 5, 6), random_mask(4, 5), random_mask(5, 5)
    msa, pair, msa_mask, pair_mask = (tensor.numpy() for tensor in inputs)
    msa = msa + along_rows(model.row_attention, msa, msa_mask, each(layer_norm, model.bias_norm, pair))
    msa = msa + along_columns(model.column_attention, msa, msa_mask)
    msa = msa + transition(model.msa_transition, msa)
    pair = pair_stack(model, pair + outer_product_mean(model.outer_product_mean, msa, msa_mask), pair_mask)
    actual_msa, actual_pair = model(*inputs)
    assert_allclose(actual_msa, msa)
    assert_allclose(actual_pair, pair)


def test_folding_trunk_matches_loops_over_residues_and_pairs():
    model = reference("level4/folding_trunk_distogram.py", 9, 6, 3, 2, 5)
    amino_acids, numbers = torch.randint(21, (2, 4)), [[1, 2, 9, 60], [5, 6, 7, 38]]
    actual = model(amino_acids, torch.tensor(numbers))
    for p in range(2):
        single = model.amino_acid.weight[amino_acids[p]].numpy()
        bins = [[min(max(j - i + 32, 0), 64) for j in numbers[p]] for i in numbers[p]]
        pair = model.separation.weight.numpy()[np.array(bins)]
        for block in model.blocks:
            edges = each(layer_norm, block.bias_norm, pair)
            single = single + along_rows(block.attention, single[None], np.ones((1, 4)), edges)[0]
            single = single + transition(block.single_transition, single)
            factors = each(linear, block.factors, each(layer_norm, block.single_norm, single))
            for i, j in np.ndindex(4, 4):
                left, right = factors[i, :3], factors[j, 3:]
                pair[i, j] += linear(block.to_pair, np.r_[left * right, left - right])
            pair = pair_stack(block, pair, np.ones((4, 4)))
        logits = each(linear, model.distogram, each(layer_norm, model.norm, pair))
        assert_allclose(actual[p], logits + logits.swapaxes(0, 1))
