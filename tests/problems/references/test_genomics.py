"""The references of genomics, against independent computations."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import expit, ndtr, softmax
from scipy.stats import linregress
from support.references import layer_norm, linear, normal, problem, reference


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def dna(*shape, letters=4):
    return torch.randint(letters, shape, dtype=torch.uint8)


def spell(bases):
    return "".join("ACGTN"[base] for base in bases.tolist())


def reverse_complement(text):
    return text[::-1].translate(str.maketrans("ACGT", "TGCA"))


def substrings(text, length):
    return [text[start : start + length] for start in range(len(text) - length + 1)]


def array(tensor):
    return tensor.detach().numpy()


def centred_conv(layer, x, dilation=1):
    weight, length = array(layer.weight), x.shape[1]
    y = np.tile(array(layer.bias)[:, None], length)
    for t, tap in np.ndindex(length, weight.shape[2]):
        source = t + dilation * (tap - weight.shape[2] // 2)
        if 0 <= source < length:
            y[:, t] += weight[:, :, tap] @ x[:, source]
    return y


def causal_conv(filters, x):
    return np.array([lfilter(taps, 1, channel) for taps, channel in zip(filters, x, strict=True)])


def test_dilated_conv_matches_a_loop_over_taps():
    model, x = reference("level1/dilated_sequence_conv.py", 3, 3, 4), normal(2, 3, 13)
    assert_allclose(model(x), [centred_conv(model.conv, sequence, 4) for sequence in array(x)])


def test_causal_conv_is_a_finite_impulse_response_filter():
    model, x = reference("level1/causal_depthwise_conv.py", 3, 4), normal(2, 3, 11)
    filters = array(model.conv.weight)[:, 0, ::-1]
    y = np.array([causal_conv(filters, sequence) for sequence in array(x)]) + array(model.conv.bias)[:, None]
    assert_allclose(model(x), y * expit(y))


@pytest.mark.parametrize("length", [1, 15, 16, 17])
def test_fft_conv_matches_direct_filtering(length):
    x, filters = normal(2, 3, length), normal(3, length)
    expected = [causal_conv(array(filters), sequence) for sequence in array(x)]
    assert_allclose(reference("level1/fft_long_conv.py")(x, filters), expected)


def test_kmer_counts_match_counting_substrings():
    bases = dna(3, 200, letters=5)
    counters = [Counter(substrings(spell(row), 3)) for row in bases]
    expected = [[counter["".join(kmer)] for kmer in product("ACGT", repeat=3)] for counter in counters]
    assert reference("level1/kmer_counts.py", 3)(bases).tolist() == expected


def test_linkage_is_the_correlation_and_zero_for_a_fixed_variant():
    genotypes = torch.randint(3, (2, 6, 31)).double()
    genotypes[:, 0] = 2
    expected = [np.pad(np.corrcoef(region[1:]), (1, 0)) for region in array(genotypes)]
    assert_allclose(reference("level1/linkage_disequilibrium.py")(genotypes), expected, atol=1e-12)


@pytest.mark.parametrize("length", [1, 2, 16, 23])
def test_selective_scan_matches_the_recurrence(length):
    model = reference("level2/selective_scan.py", 3, 4)
    inputs = [normal(2, length, width) for width in (3, 3, 3, 4, 4)]
    x, delta, gate, write, read = map(array, inputs)
    expected = np.empty(x.shape)
    for b, c in np.ndindex(2, 3):
        h, rate = np.zeros(4), np.exp(array(model.log_rate)[c])
        for t in range(length):
            step = np.logaddexp(0, delta[b, t, c] + model.step_bias[c].item())
            h = np.exp(-step * rate) * h + step * x[b, t, c] * write[b, t]
            expected[b, t, c] = h @ read[b, t] + model.skip[c].item() * x[b, t, c]
    assert_allclose(model(*inputs), expected * gate * expit(gate))


def test_motif_scan_takes_the_best_site_of_both_strands():
    bases, logits = dna(4, 14), normal(3, 4, 5)
    expected = np.empty((4, 3))
    for s, m in np.ndindex(expected.shape):
        odds, text = softmax(array(logits[m]), axis=0) / 0.25, spell(bases[s])
        sites = substrings(text, 5) + substrings(reverse_complement(text), 5)
        expected[s, m] = max(np.prod([odds["ACGT".index(b), i] for i, b in enumerate(x)]) for x in sites)
    assert_allclose(reference("level2/motif_scan_both_strands.py")(bases, logits), np.log(expected))


@pytest.mark.parametrize("length", [6, 7, 8])
def test_attention_pooling_matches_a_loop_over_windows(length):
    model, x = reference("level2/sequence_attention_pooling.py", 4, 3), normal(2, length, 4)

    def pool(window):
        return np.average(window, axis=0, weights=np.exp(window @ array(model.logit.weight).T))

    assert_allclose(model(x), [[pool(row[t : t + 3]) for t in range(0, length, 3)] for row in array(x)])


@pytest.mark.parametrize("k", [3, 15])
def test_minimizers_match_a_search_of_each_window(k):
    path = "level2/canonical_minimizers.py"
    module = problem(path)
    (bases,) = module["get_inputs"]()

    def hashed(kmer):
        code = int(min(kmer, reverse_complement(kmer)).translate(str.maketrans("ACGT", "0123")), 4)
        code = code * module["MULTIPLIER"] % 4**k
        return code ^ code // 2**k

    for row, hashes, positions in zip(bases, *reference(path, k, 5)(bases), strict=True):
        windows = substrings([hashed(kmer) for kmer in substrings(spell(row), k)], 5)
        assert hashes.tolist() == [min(window) for window in windows]
        assert positions.tolist() == [t + window.index(min(window)) for t, window in enumerate(windows)]


def test_association_matches_linear_regression():
    codes, traits = torch.randint(4, (5, 24)), normal(22, 3) + 2
    codes[0], codes[1] = 3, 1
    packed = (codes.view(5, 6, 4) * torch.tensor([1, 4, 16, 64])).sum(-1).byte()
    expected = np.zeros((5, 3))
    for v, t in product(range(2, 5), range(3)):
        dosage = array(codes)[v, :22]
        fit = linregress(np.where(dosage == 3, dosage[dosage < 3].mean(), dosage), array(traits)[:, t])
        expected[v, t] = fit.slope / fit.stderr
    assert_allclose(reference("level2/packed_genotype_association.py")(packed, traits), expected)


def test_hyena_block_matches_direct_filtering():
    model, x = reference("level3/hyena_block.py", 4), normal(2, 11, 4)

    def taps(time):
        waves = np.exp(2j * np.pi * time * np.arange(1, 9))
        hidden = np.sin(linear(model.filter_in, np.r_[waves.imag, waves.real]))
        envelope = np.exp(-time * np.exp(array(model.log_decay)))
        return linear(model.filter_out, np.sin(linear(model.filter_hidden, hidden))) * envelope

    filters = np.transpose([taps(t / 10) for t in range(11)])
    filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    filters[:, 0] += array(model.skip).ravel()
    for sequence, actual in zip(array(x), model(x), strict=True):
        streams = array(model.project.weight) @ np.transpose(
            [layer_norm(model.mixer_norm, t) for t in sequence]
        )
        value, first, second = np.split(causal_conv(array(model.short.weight)[:, 0, ::-1], streams), 3)
        mixed = second * causal_conv(filters[4:], first * causal_conv(filters[:4], value))
        for t in range(11):
            token = sequence[t] + linear(model.out, mixed[:, t])
            hidden = linear(model.up, layer_norm(model.mlp_norm, token))
            assert_allclose(actual[t], token + linear(model.down, hidden * ndtr(hidden)))


def local_alignment(query, target, longest_gap):
    """The original recurrence, which tries every length of gap."""
    table = [[0] * (len(target) + 1) for _ in range(len(query) + 1)]
    for i, j in product(range(1, len(query) + 1), range(1, len(target) + 1)):
        table[i][j] = max(
            0,
            table[i - 1][j - 1] + (2 if query[i - 1] == target[j - 1] else -3),
            *(table[i - n][j] - 2 - n for n in range(1, min(i, longest_gap) + 1)),
            *(table[i][j - n] - 2 - n for n in range(1, min(j, longest_gap) + 1)),
        )
    return max(map(max, table))


def test_smith_waterman_matches_trying_every_gap():
    path = "level3/smith_waterman.py"
    queries, targets = (tensor[:32] for tensor in problem(path)["get_inputs"]())
    pairs = list(zip(queries.tolist(), targets.tolist(), strict=True))
    expected = [local_alignment(*pair, longest_gap=100) for pair in pairs]
    assert expected != [local_alignment(*pair, longest_gap=1) for pair in pairs]
    assert reference(path)(queries, targets).tolist() == expected
    assert reference(path)(targets, queries).tolist() == expected


def test_distance_attention_matches_a_loop_over_pairs():
    model, x = reference("level3/genomic_distance_attention.py", 2, 3), normal(2, 7, 6)
    scales = 2.0 ** np.arange(1, 11)
    content_bias, distance_bias = array(model.content_bias)[:, 0], array(model.distance_bias)[:, 0]

    def embed(offset):
        features = np.r_[0.5 ** (abs(offset) / scales), abs(offset) < scales]
        return (array(model.distance.weight) @ np.r_[features, np.sign(offset) * features]).reshape(2, 3)

    for sequence, actual in zip(array(x), model(x), strict=True):
        projected = [array(model.qkv.weight) @ layer_norm(model.attention_norm, t) for t in sequence]
        q, k, v = np.reshape(projected, (7, 3, 2, 3)).swapaxes(0, 1)
        for i in range(7):
            terms = [(q[i] + content_bias) * k[j] + (q[i] + distance_bias) * embed(j - i) for j in range(7)]
            weights = softmax(np.sum(terms, axis=2, keepdims=True) / np.sqrt(3), axis=0)
            token = sequence[i] + linear(model.out, (weights * v).sum(0).ravel())
            hidden = np.maximum(linear(model.up, layer_norm(model.mlp_norm, token)), 0)
            assert_allclose(actual[i], token + linear(model.down, hidden))


def test_track_model_matches_numpy():
    model, bases = reference("level4/regulatory_track_model.py", 4, 3), dna(2, 1100, letters=5)

    def block(layers, x, dilation=1):
        norm, _, conv = layers
        x = np.concatenate(
            [(group - group.mean()) / np.sqrt(group.var() + norm.eps) for group in np.split(x, 4)]
        )
        x = x * array(norm.weight)[:, None] + array(norm.bias)[:, None]
        return centred_conv(conv, x * ndtr(x), dilation)

    def halve(x):
        return np.maximum(x[:, :-1:2], x[:, 1::2])

    for row, actual in zip(array(bases), model(bases), strict=True):
        x = halve(centred_conv(model.stem, np.eye(4, 5)[:, row]))
        for layers in model.tower:
            x = halve(block(layers, x))
        for depth, (spread, project) in enumerate(model.dilated):
            x = x + block(project, block(spread, x, 2**depth))
        assert actual.shape == (1100 // 32, 3)
        assert_allclose(actual, np.logaddexp(0, block(model.head, x)).T)
