"""The references of LLM systems, against independent computations."""

import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from support.references import normal, reference


def test_rms_norm_matches_the_euclidean_norm():
    model, x = reference("level1/rms_norm.py", 13), 0.01 * normal(5, 13)
    gain = model.gain.detach().numpy()
    expected = [gain * row / np.sqrt(np.linalg.norm(row) ** 2 / 13 + 1e-6) for row in x.numpy()]
    assert_allclose(model(x), expected)


def test_bias_swiglu_gates_the_second_half_by_the_first():
    model, x = reference("level2/bias_swiglu.py", 7), normal(5, 14)
    shifted = x.numpy() + model.bias.detach().numpy()
    assert_allclose(model(x), shifted[:, :7] * expit(shifted[:, :7]) * shifted[:, 7:])


def test_cross_entropy_matches_the_library_loss_and_skips_padding():
    logits, targets = 3 * normal(5, 11), torch.tensor([0, 10, -100, 4, 4])
    expected = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
    assert_allclose(reference("level1/vocabulary_cross_entropy.py")(logits, targets), expected)


def test_int4_matmul_recovers_the_weights_that_were_packed():
    codes, zero_points = torch.randint(16, (3, 256)), torch.randint(16, (3, 2))
    x, scales = normal(4, 256), normal(3, 2)
    weights = np.empty((3, 256))
    for row, column in np.ndindex(weights.shape):
        weights[row, column] = (codes[row, column] - zero_points[row, column // 128]) * scales[
            row, column // 128
        ]
    packed = codes[:, 0::2] + 16 * codes[:, 1::2]
    actual = reference("level1/int4_dequant_matmul.py")(x, packed.byte(), scales, zero_points.byte())
    assert_allclose(actual, x.numpy() @ weights.T)


def test_routing_picks_the_best_experts_of_the_best_groups():
    model, x = reference("level2/moe_routing.py", 6, 48).requires_grad_(False), normal(20, 6)
    limited = False
    for token, gates, choices in zip(x.numpy(), *model(x), strict=True):
        affinity = expit(model.weight.numpy() @ token)
        score = affinity + model.bias.numpy()
        groups = sorted(range(8), key=lambda g: sum(sorted(score[6 * g : 6 * g + 6])[-2:]))[-4:]
        expected = sorted([e for e in score.argsort() if e // 6 in groups][-8:])
        limited |= expected != sorted(score.argsort()[-8:])
        assert choices.tolist() == expected
        assert_allclose(gates, 2.5 * affinity[expected] / affinity[expected].sum())
    assert limited


def test_dispatch_fills_each_experts_queue_in_token_order():
    x, gates = normal(4, 3), normal(4, 2)
    choices = torch.tensor([[3, 0], [0, 1], [1, 3], [3, 0]])
    rows, offsets, slots = reference("level1/moe_dispatch.py", 5)(x, choices, gates)
    assert offsets.tolist() == [0, 3, 5, 5, 8, 8]
    assert slots.tolist() == [[5, 0], [1, 3], [4, 6], [7, 2]]
    for token, choice in np.ndindex(4, 2):
        assert_allclose(rows[slots[token, choice]], gates[token, choice] * x[token])


def test_dispatch_and_combine_around_experts_make_a_mixture():
    x, gates, shared, experts = normal(9, 3), normal(9, 2), normal(9, 3), normal(5, 3, 3)
    choices = normal(9, 5).argsort()[:, :2]
    rows, offsets, slots = reference("level1/moe_dispatch.py", 5)(x, choices, torch.ones_like(gates))
    results = torch.cat([rows[offsets[e] : offsets[e + 1]] @ experts[e] for e in range(5)])
    expected = shared.clone()
    for token, choice in np.ndindex(9, 2):
        expected[token] += gates[token, choice] * x[token] @ experts[choices[token, choice]]
    assert_allclose(reference("level1/moe_combine.py")(results, slots, gates, shared), expected)


def verify(target, draft, drafted):
    uniform = torch.rand(drafted.shape, dtype=torch.float64)
    exponential = torch.empty_like(target[:, 0]).exponential_()
    model = reference("level3/speculative_decoding_verify.py")
    return model(target, draft, drafted, uniform, exponential)


def test_speculative_decoding_samples_the_target_distribution_at_every_place():
    count = 60000
    target = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6], [0.25, 0.6, 0.15]]).double().log() + 1
    draft = torch.tensor([[0.2, 0.2, 0.6], [0.5, 0.2, 0.3]]).double().log() - 2
    drafted = torch.multinomial(draft.exp(), count, replacement=True).T
    tokens, _ = verify(target.expand(count, -1, -1), draft.expand(count, -1, -1), drafted)
    for place, logits in zip(tokens.T, target.numpy(), strict=True):
        emitted = place[place >= 0].numpy()
        assert len(emitted) > count / 4
        assert_allclose(np.bincount(emitted) / len(emitted), softmax(logits), atol=3 / len(emitted) ** 0.5)


def test_speculative_decoding_stops_at_the_first_rejection():
    wanted = torch.tensor([[1, 2, 3], [1, 2, 3], [1, 2, 3]])
    drafted = torch.tensor([[1, 2], [1, 0], [0, 2]])
    certain = 100 * torch.eye(4, dtype=torch.float64)
    tokens, accepted = verify(certain[wanted], certain[drafted], drafted)
    assert_array_equal(tokens, [[1, 2, 3], [1, 2, -1], [1, -1, -1]])
    assert_array_equal(accepted, [2, 1, 0])
