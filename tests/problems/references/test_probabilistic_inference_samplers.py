"""The samplers of probabilistic inference against their targets, and their checks against wrong samplers."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support.references import normal, problem, reference

CATEGORICAL = "level1/categorical_sampling.py"
GIBBS = "level2/ising_gibbs_sweep.py"
HMC = "level3/hmc_logistic_regression.py"
FILTER = "level3/bootstrap_particle_filter.py"


def outputs(result):
    return list(result) if isinstance(result, tuple) else [result]


def verdict(path, sampler, scale=1):
    """What the check says of `sampler`, with the problem's last input scaled."""
    module = problem(path)
    inputs = module["get_inputs"]()
    inputs[-1] *= scale
    return module["check"](inputs, outputs(module["Model"]()(*inputs)), outputs(sampler(*inputs)))


def altered(path, **constants):
    """The reference, with some of its module's constants replaced."""
    model = problem(path)["Model"]()
    model.forward.__globals__.update(constants)
    return model


@pytest.mark.parametrize(
    ("path", "scale"), [*itertools.product([CATEGORICAL, GIBBS], [1, -1, 10, 0.01]), (FILTER, 1)]
)
def test_checks_accept_another_draw(path, scale):
    assert verdict(path, reference(path), scale) is None


@pytest.mark.parametrize("path", [CATEGORICAL, GIBBS, FILTER])
def test_checks_reject_constants_and_the_answer_to_other_inputs(path):
    module = problem(path)
    inputs, model = module["get_inputs"](), module["Model"]()
    expected = outputs(model(*inputs))
    assert module["check"](inputs, expected, outputs(model(*module["get_inputs"]())))
    for value in (0, 1, -1, torch.nan if expected[0].is_floating_point() else 10**6):
        assert module["check"](inputs, expected, [torch.full_like(tensor, value) for tensor in expected])


def test_categorical_sampling_draws_with_the_softmax_frequencies():
    logits = normal(5)
    drawn = reference(CATEGORICAL)(logits.expand(20000, -1))
    assert stats.chisquare(drawn.bincount(), 20000 * special.softmax(logits.numpy())).pvalue > 0.001


def test_categorical_check_accepts_another_exact_sampler():
    assert verdict(CATEGORICAL, lambda logits: logits.softmax(-1).multinomial(1)[:, 0]) is None


@pytest.mark.parametrize(
    "sampler",
    [
        pytest.param(lambda x: x.argmax(-1), id="greedy"),
        pytest.param(lambda x: (0.8 * x).softmax(-1).multinomial(1)[:, 0], id="too hot"),
        pytest.param(lambda x: (x + torch.randn_like(x)).argmax(-1), id="normal noise"),
        pytest.param(lambda x: x[:, :-3].softmax(-1).multinomial(1)[:, 0], id="tail dropped"),
        pytest.param(lambda x: (x.softmax(-1).cumsum(-1) < 0.37).sum(-1), id="one uniform for all"),
    ],
)
def test_categorical_check_rejects_wrong_samplers(sampler):
    assert verdict(CATEGORICAL, sampler)


@pytest.mark.parametrize("end", [16384, 5000])
@pytest.mark.parametrize("wrong", [lambda x: x.argmax(-1), lambda x: 0], ids=["greedy", "unwritten"])
def test_categorical_check_rejects_one_wrong_block_of_rows(wrong, end):
    def sampler(logits):
        drawn = reference(CATEGORICAL)(logits)
        drawn[end - 128 : end] = wrong(logits[end - 128 : end])
        return drawn

    assert "consecutive rows" in verdict(CATEGORICAL, sampler)


def test_categorical_check_rejects_a_sampler_that_never_draws_the_last_category():
    # With few categories, the distribution function alone would show it.
    logits, model = 2 * normal(16384, 128), reference(CATEGORICAL)
    assert "Some category" in problem(CATEGORICAL)["check"](
        [logits], [model(logits)], [model(logits[:, :-1])]
    )


def test_ising_gibbs_sweep_converges_to_the_enumerated_distribution():
    model, field = reference(GIBBS), 0.2 * normal(2, 3)
    states = np.array(list(itertools.product([-1, 1], repeat=6))).reshape(-1, 2, 3)
    bonds = (states[:, 0] * states[:, 1]).sum(1) + (states[:, :, 1:] * states[:, :, :-1]).sum((1, 2))
    probability = special.softmax(0.44 * bonds + (states * field.numpy()).sum((1, 2)))
    spins = torch.ones(20000, 2, 3, dtype=torch.float64)
    for _ in range(25):
        spins = model(spins, field)
    counts = np.bincount((spins.flatten(1) > 0).numpy() @ 2 ** np.arange(5, -1, -1), minlength=64)
    assert stats.chisquare(counts, 20000 * probability).pvalue > 0.001


def test_gibbs_check_rejects_wrong_sweeps():
    model, neighbour_sum = reference(GIBBS), problem(GIBBS)["neighbour_sum"]

    def all_at_once(spins, field):
        return 2 * (0.88 * neighbour_sum(spins) + 2 * field).sigmoid().bernoulli() - 1

    def wrapped(spins):
        return sum(spins.roll(shift, axis) for shift in (-1, 1) for axis in (1, 2))

    assert verdict(GIBBS, all_at_once)
    assert verdict(GIBBS, altered(GIBBS, COUPLING=0.38))
    assert verdict(GIBBS, altered(GIBBS, neighbour_sum=wrapped))
    assert verdict(GIBBS, lambda spins, field: spins)
    assert verdict(GIBBS, lambda spins, field: model(spins, 0 * field))
    assert verdict(GIBBS, lambda spins, field: model(model(spins, field), field))
    assert verdict(GIBBS, lambda spins, field: torch.cat([model(spins, field)[:-1], spins[-1:]]))


def test_hmc_follows_hamiltons_equations():
    position, momentum, features, labels = normal(1, 2), normal(1, 2), normal(9, 2), (normal(9) > 0).double()

    def log_posterior(w):
        return stats.bernoulli.logpmf(labels, special.expit(features.numpy() @ w)).sum() - w @ w / 2

    def motion(_, state):
        force = [
            (log_posterior(state[:2] + h) - log_posterior(state[:2] - h)) / 2e-5 for h in 1e-5 * np.eye(2)
        ]
        return [*state[2:], *force]

    path = integrate.solve_ivp(motion, (0, 1), np.hstack([position[0], momentum[0]]), rtol=1e-7, atol=1e-9)
    end = reference(HMC, 200, 0.005)(position, momentum, torch.tensor([0.5]), features, labels)
    assert_allclose(end[0], path.y[:2, -1], atol=2e-4)


def test_hmc_converges_to_the_posterior_with_steps_coarse_enough_to_need_rejections():
    features = torch.tensor([[2.0], [-1.0], [1.5], [0.5]], dtype=torch.float64)
    labels = torch.tensor([1.0, 0.0, 1.0, 0.0], dtype=torch.float64)
    grid = np.linspace(-6, 6, 4001)
    likelihood = stats.bernoulli.pmf(labels[:, None], special.expit(features.numpy() * grid)).prod(0)
    cdf = integrate.cumulative_trapezoid(likelihood * stats.norm.pdf(grid), initial=0)
    model, position = reference(HMC, 2, 1.15), normal(4000, 1)
    for _ in range(60):
        previous, position = position, model(position, normal(4000, 1), torch.rand(4000), features, labels)
    assert (position == previous).double().mean() > 0.05
    assert stats.kstest(position[:, 0], lambda w: np.interp(w, grid, cdf / cdf[-1])).pvalue > 0.001


def test_particle_filter_and_its_exact_filter_match_importance_sampling_of_whole_paths():
    returns = torch.tensor([[0.3, -2.0, 1.1]], dtype=torch.float64)
    covariance = 0.45**2 / (1 - 0.9**2) * 0.9 ** np.abs(np.subtract.outer(range(3), range(3)))
    paths = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 200000)
    weights = stats.norm.pdf(returns.numpy(), scale=np.exp(paths / 2)).cumprod(1)
    expected = [np.average(paths, axis=0, weights=weights), np.diff(np.log(weights.mean(0)), prepend=0)]

    estimates = reference(FILTER)(returns.expand(200, -1))

    assert_allclose([estimate.mean(0) for estimate in estimates], expected, atol=0.015)
    assert_allclose(torch.cat(problem(FILTER)["exact_filter"](returns)), expected, atol=0.015)


def test_particle_filter_check_rejects_wrong_filters():
    model = reference(FILTER)

    def forgetful(returns):
        return tuple(output.view_as(returns) for output in model(returns.reshape(-1, 1)))

    assert verdict(FILTER, forgetful)
    assert verdict(FILTER, lambda returns: (returns, returns))
    assert verdict(FILTER, altered(FILTER, PARTICLES=64))
    assert verdict(FILTER, altered(FILTER, PERSISTENCE=1.0))
    assert verdict(FILTER, altered(FILTER, INNOVATION_STD=0.25))
    assert verdict(FILTER, problem(FILTER)["exact_filter"])


@pytest.mark.parametrize("output", [0, 1], ids=["means", "densities"])
@pytest.mark.parametrize(
    ("where", "error"),
    [(np.s_[-2:], 1e30), (np.s_[-1, -1], 1e3), (np.s_[-2:], 2)],
    ids=["two series overwritten", "one value overwritten", "two series shifted"],
)
def test_particle_filter_check_rejects_a_few_wrong_values(output, where, error):
    def sampler(returns):
        estimates = reference(FILTER)(returns)
        estimates[output][where] += error
        return estimates

    assert verdict(FILTER, sampler)


def test_particle_filter_check_accepts_an_estimator_without_particles_as_documented():
    def noisy_grid(returns):
        means, evidence = problem(FILTER)["exact_filter"](returns)
        return means + 0.033 * torch.randn_like(means), evidence + 0.016 * torch.randn_like(evidence)

    assert verdict(FILTER, noisy_grid) is None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_particle_filter_check_accepts_single_precision_arithmetic_on_half_precision_returns(dtype):
    module, model = problem(FILTER), reference(FILTER)
    returns = module["get_inputs"]()[0].to(dtype)
    expected, actual = list(model(returns)), [output.to(dtype) for output in model(returns.float())]
    assert [output.dtype for output in expected] == [dtype, dtype]
    assert module["check"]([returns], expected, actual) is None
