"""The attention references of LLM systems, against computations of one token and one head at a time."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from support.references import normal, reference


def weight(layer):
    return layer.weight.detach().numpy()


def rms_norm(layer, vector):
    return weight(layer) * vector / np.sqrt(vector @ vector / len(vector) + 1e-6)


def rope(vector, position):
    """As a product of complex numbers."""
    half = len(vector) // 2
    turned = (vector[:half] + 1j * vector[half:]) * np.exp(1j * position / 10000 ** (np.arange(half) / half))
    return np.concatenate([turned.real, turned.imag])


def attend(query, keys, values):
    return softmax(np.array(keys) @ query / np.sqrt(len(query))) @ np.array(values)


def test_rope_turns_by_absolute_position_and_writes_only_the_new_slots():
    model = reference("level2/rope_kv_cache_append.py", 3, 2, 4)
    qkv, caches, lengths = normal(2, 3, 7, 4), normal(2, 2, 8, 2, 4), torch.tensor([5, 0])
    angles = torch.arange(8)[:, None] * torch.tensor([1, 0.01], dtype=torch.float64)
    queries, (keys, values) = np.empty((2, 3, 3, 4)), caches.numpy().copy()
    for b, i in np.ndindex(2, 3):
        position, heads = int(lengths[b]) + i, qkv[b, i].numpy()
        queries[b, i] = [rope(rms_norm(model.query_norm, head), position) for head in heads[:3]]
        keys[b, position] = [rope(rms_norm(model.key_norm, head), position) for head in heads[3:5]]
        values[b, position] = heads[5:]
    before = caches.clone()
    outputs = model(qkv, *caches, lengths, angles.cos(), angles.sin())
    for actual, expected in zip(outputs, (queries, keys, values), strict=True):
        assert_allclose(actual, expected)
    assert torch.equal(caches, before)


def test_grouped_query_attention_matches_the_library_attention():
    inputs = normal(2, 8, 5, 6), normal(2, 2, 5, 6), normal(2, 2, 5, 6)
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True, enable_gqa=True)
    assert_allclose(reference("level2/grouped_query_attention.py")(*inputs), expected)


def test_paged_attention_follows_the_page_table_up_to_each_length():
    queries, keys, values = normal(3, 8, 6), normal(9, 16, 2, 6), normal(9, 16, 2, 6)
    table, lengths = torch.randperm(9).view(3, 3), torch.tensor([1, 21, 48])
    expected = np.empty(queries.shape)
    for b, h in np.ndindex(3, 8):
        places = [(int(table[b, t // 16]), t % 16, h // 4) for t in range(lengths[b])]
        seen = ([pages[place].numpy() for place in places] for pages in (keys, values))
        expected[b, h] = attend(queries[b, h].numpy(), *seen)
    assert_allclose(
        reference("level2/paged_attention_decode.py")(queries, keys, values, table, lengths), expected
    )


def test_latent_attention_matches_decoding_from_a_cache_of_latents():
    model, x = reference("level3/multi_head_latent_attention.py", 7, 2, 5, 3), normal(2, 4, 7)
    key_up, value_up = weight(model.kv_up).reshape(2, 2, 128, 3).swapaxes(0, 1)
    expected = np.empty(x.shape)
    for b in range(2):
        latents, rotary_keys = [], []
        for t in range(4):
            down = weight(model.down) @ x[b, t].numpy()
            latents.append(rms_norm(model.kv_norm, down[5:8]))
            rotary_keys.append(rope(down[8:], t))
            queries = (weight(model.query_up) @ rms_norm(model.query_norm, down[:5])).reshape(2, 192)
            heads = []
            for h, query in enumerate(queries):
                # The expansions are absorbed into the query and the output: no key or value is formed.
                scores = np.dot(latents, query[:128] @ key_up[h]) + np.dot(rotary_keys, rope(query[128:], t))
                heads.append(value_up[h] @ np.dot(softmax(scores / np.sqrt(192)), latents))
            expected[b, t] = weight(model.out) @ np.concatenate(heads)
    assert_allclose(model(x), expected)


@pytest.mark.parametrize("length", [5, 64, 141])
def test_chunked_delta_rule_matches_the_recurrence(length):
    (queries, keys, values), state = normal(3, 2, 2, length, 16), normal(2, 2, 16, 16)
    log_decay, beta = -0.02 * normal(2, 2, length).abs(), normal(2, 2, length).sigmoid()
    expected, states = np.empty(values.shape), state.numpy().copy()
    for b, h, t in np.ndindex(2, 2, length):
        q, k, v = (x[b, h, t].numpy() for x in (queries, keys, values))
        q, k, rate = q / np.linalg.norm(q), k / np.linalg.norm(k), beta[b, h, t].item()
        transition = np.exp(log_decay[b, h, t].item()) * (np.eye(16) - rate * np.outer(k, k))
        states[b, h] = transition @ states[b, h] + rate * np.outer(k, v)
        expected[b, h, t] = q @ states[b, h]
    model = reference("level3/gated_delta_rule_attention.py")
    outputs, final = model(queries, keys, values, log_decay, beta, state)
    assert_allclose(outputs, expected, atol=1e-12)
    assert_allclose(final, states, atol=1e-12)


def test_decoder_matches_decoding_token_by_token_with_a_cache():
    model, tokens = reference("level4/llama_style_decoder.py", 11, 512, 6, 2), torch.randint(11, (2, 4))
    for layer in model.layers:
        layer.qkv.weight.data *= 0.2  # or attention is one-hot, and hides its scale
    expected = np.empty((2, 4, 11))
    for b in range(2):
        keys, values = np.empty((2, 2, 2, 4, 64))
        for t in range(4):
            x = weight(model.embedding)[tokens[b, t]]
            for n, layer in enumerate(model.layers):
                qkv = (weight(layer.qkv) @ rms_norm(layer.attention_norm, x)).reshape(12, 64)
                keys[n, :, t], values[n, :, t] = [rope(key, t) for key in qkv[8:10]], qkv[10:]
                heads = [
                    attend(rope(qkv[h], t), keys[n, h // 4, : t + 1], values[n, h // 4, : t + 1])
                    for h in range(8)
                ]
                x = x + weight(layer.out) @ np.concatenate(heads)
                up = weight(layer.up) @ rms_norm(layer.feed_forward_norm, x)
                x = x + weight(layer.down) @ (up[:6] * expit(up[:6]) * up[6:])
            expected[b, t] = weight(model.logits) @ rms_norm(model.norm, x)
    assert_allclose(model(tokens), expected)
