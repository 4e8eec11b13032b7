"""The references of probabilistic inference, against independent computations."""

import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support.references import normal, reference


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
