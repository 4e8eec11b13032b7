"""The references of LLM systems, against independent computations."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit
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
