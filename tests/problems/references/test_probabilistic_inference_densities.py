"""The deterministic references of probabilistic inference, against independent computations."""

import itertools

import numpy as np
import torch
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.spatial.distance import cdist
from support.references import normal, problem, reference


def test_log_space_matmul_is_the_log_of_a_product_even_where_that_would_underflow():
    model, left, right = reference("level1/log_space_matmul.py"), normal(2, 3, 5), normal(2, 5, 4)
    expected = np.log(np.exp(left.numpy()) @ np.exp(right.numpy()))
    assert_allclose(model(left, right), expected)
    assert_allclose(model(left - 1000, right) + 1000, expected)


def test_gaussian_log_density_matches_scipy():
    points, mean = normal(2, 7, 4), normal(2, 4)
    covariance = torch.stack([normal(4, 12).cov() for _ in range(2)])
    factor = torch.linalg.cholesky(covariance.inverse())
    expected = [stats.multivariate_normal(mean[i], covariance[i]).logpdf(points[i]) for i in range(2)]
    assert_allclose(reference("level1/gaussian_log_density.py")(points, mean, factor), expected)


def test_rbf_kernel_matrix_matches_scipy_distances():
    model, x, y = reference("level1/rbf_kernel_matrix.py", 3), normal(6, 3), normal(5, 3)
    distance = cdist(x, y, "seuclidean", V=np.exp(2 * model.log_length_scale.detach().numpy()))
    assert_allclose(model(x, y), stats.norm.pdf(distance) / stats.norm.pdf(0))


def test_bernoulli_vae_elbo_is_the_expected_log_joint_plus_the_entropy():
    logits, images, mean, log_variance = normal(3, 6), (normal(3, 6) > 0).double(), normal(3, 2), normal(3, 2)
    posterior = stats.norm(mean.numpy(), np.exp(log_variance.numpy() / 2))
    # Two points, one standard deviation either side, integrate a quadratic exactly.
    log_prior = np.mean([stats.norm.logpdf(posterior.mean() + s * posterior.std()) for s in (-1, 1)], axis=0)
    log_likelihood = stats.bernoulli.logpmf(images.numpy(), special.expit(logits.numpy()))
    expected = (log_likelihood.sum(1) + (log_prior + posterior.entropy()).sum(1)) / 6
    assert_allclose(reference("level1/bernoulli_vae_elbo.py")(logits, images, mean, log_variance), expected)


def test_hmm_forward_matches_a_sum_over_all_paths():
    model, symbols = reference("level2/hmm_forward.py", 3, 5), torch.randint(5, (2, 4))
    initial = special.softmax(model.initial_logits.detach().numpy())
    transition = special.softmax(model.transition_logits.detach().numpy(), axis=1)
    emission = special.softmax(model.emission_logits.detach().numpy(), axis=0)
    joint = np.zeros((2, 3))
    for b, path in itertools.product(range(2), itertools.product(range(3), repeat=4)):
        prior = initial[path[0]] * transition[path[:-1], path[1:]].prod()
        joint[b, path[-1]] += prior * emission[symbols[b].numpy(), path].prod()

    log_likelihood, log_belief = model(symbols)

    assert_allclose(log_likelihood, np.log(joint.sum(1)) / 4)
    assert_allclose(log_belief, np.log(joint / joint.sum(1, keepdims=True)))


def test_svgd_direction_applies_the_stein_operator_to_the_kernel():
    particles, scores = normal(2, 6, 3), normal(2, 6, 3)
    expected = torch.zeros_like(particles)
    for b, i, j in np.ndindex(2, 6, 6):
        median = np.quantile(cdist(particles[b], particles[b], "sqeuclidean"), 0.5, method="lower")
        with torch.enable_grad():
            source = particles[b, j].clone().requires_grad_()
            kernel = 7.0 ** (-(source - particles[b, i]).square().sum() / median)
            (gradient,) = torch.autograd.grad(kernel, source)
        expected[b, i] += kernel.detach() * scores[b, j] + gradient
    assert_allclose(reference("level2/svgd_direction.py")(particles, scores), expected)


def test_gaussian_mixture_em_step_matches_weighted_moments():
    points, log_weights, means, precisions = normal(40, 2), normal(3), normal(3, 2), normal(3, 2).exp()
    densities = [
        stats.multivariate_normal(means[k], np.diag(1 / precisions[k])).pdf(points) for k in range(3)
    ]
    joint = log_weights.exp().numpy()[:, None] * densities
    # Two half points, at -1 and 1, have the pseudo-observation's mean and variance.
    padded = np.vstack([points, [[-1, -1], [1, 1]]])
    shares = np.hstack([joint / joint.sum(0), np.full((3, 2), 0.5)])

    actual = reference("level2/gaussian_mixture_em_step.py")(points, log_weights, means, precisions)

    assert_allclose(actual[0].exp(), shares.sum(1) / 43)
    assert_allclose(actual[1], [np.average(padded, axis=0, weights=share) for share in shares])
    assert_allclose(1 / actual[2], [np.cov(padded.T, aweights=share, ddof=0).diagonal() for share in shares])


def test_gaussian_process_regression_conditions_the_joint_gaussian():
    points, targets, queries = normal(2, 7, 3), normal(2, 7), normal(2, 4, 3)
    mean, variance = reference("level3/gaussian_process_regression.py", 1.5, 0.1)(points, targets, queries)
    for task in range(2):
        everywhere = np.vstack([points[task], queries[task]])
        r = np.maximum(np.sqrt(5) * cdist(everywhere, everywhere) / 1.5, 1e-12)
        matern = 2**-1.5 / special.gamma(2.5) * r**2.5 * special.kv(2.5, r)
        precision = np.linalg.inv(matern + 0.1 * np.eye(11))
        covariance = np.linalg.inv(precision[7:, 7:])
        assert_allclose(mean[task], -covariance @ precision[7:, :7] @ targets[task].numpy())
        assert_allclose(variance[task], covariance.diagonal())


def test_neural_spline_flow_obeys_the_change_of_variables():
    model, x = reference("level4/neural_spline_flow.py", 4, 8, 3), 1.5 * normal(6, 4)
    x[0, 0], x[1, 3] = 4.0, -5.0
    latent, log_density = model(x)
    assert (latent - x.roll(2, 1)).abs().mean() > 0.05
    for row, z, actual in zip(x, latent, log_density, strict=True):
        jacobian = torch.autograd.functional.jacobian(lambda v: model(v[None])[0][0], row)
        assert_allclose(4 * actual, stats.norm.logpdf(z).sum() + np.linalg.slogdet(jacobian)[1])


def test_the_flows_spline_is_continuous_and_increasing_with_identity_tails():
    x = torch.linspace(-4, 4, 8001, dtype=torch.float64)[:, None]
    value, log_slope = problem("level4/neural_spline_flow.py")["spline"](
        x, normal(1, 23, 1).expand(8001, -1, -1)
    )
    slope = log_slope.exp()
    assert_allclose(value.diff(dim=0) / 0.001, (slope[1:] + slope[:-1]) / 2, rtol=0.05)
    assert_allclose(value[x.abs() > 3], x[x.abs() > 3])
