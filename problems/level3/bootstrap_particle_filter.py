"""A bootstrap particle filter that tracks the hidden volatility of many series of asset returns.

The log variance x of a return is a stationary AR(1) process. Each step weighs the particles by the return,
resamples them systematically and moves them on. A kernel may draw its own random numbers. `check` sees only
the estimates, so any estimator with the same error passes, whether or not it uses particles.

returns [series, steps] -> (filtered mean of x, log predictive density of the return), each [series, steps]
"""

import math

import torch
from torch import nn

DOMAIN = "probabilistic_inference"
PARTICLES = 512
PERSISTENCE = 0.9
INNOVATION_STD = 0.45
STATIONARY_STD = INNOVATION_STD / math.sqrt(1 - PERSISTENCE**2)
# On returns that the model could not have produced, the weights collapse and the estimates mean nothing.
INPUT_RANGES = {"returns": "as drawn"}


def log_likelihood(observed, log_variance):
    return -0.5 * (math.log(2 * math.pi) + log_variance + observed[:, None].square() / log_variance.exp())


class Model(nn.Module):
    def forward(self, returns):
        # Half precision can neither number the slots nor add up the weights.
        dtype = returns.dtype
        returns = returns.to(torch.promote_types(dtype, torch.float32))
        like = {"device": returns.device, "dtype": returns.dtype}
        series, steps = returns.shape
        particles = STATIONARY_STD * torch.randn(series, PARTICLES, **like)
        slots = torch.arange(PARTICLES, **like)
        means, evidence = [], []
        for step in range(steps):
            log_weights = log_likelihood(returns[:, step], particles)
            weights = log_weights.softmax(-1)
            means.append((weights * particles).sum(-1))
            evidence.append(log_weights.logsumexp(-1))
            if step + 1 < steps:
                comb = (slots + torch.rand(series, 1, **like)) / PARTICLES
                parents = torch.searchsorted(weights.cumsum(-1), comb).clamp(max=PARTICLES - 1)
                noise = torch.randn_like(particles)
                particles = PERSISTENCE * particles.gather(1, parents) + INNOVATION_STD * noise
        return torch.stack(means, 1).to(dtype), (torch.stack(evidence, 1) - math.log(PARTICLES)).to(dtype)


def exact_filter(returns):
    """What the particles estimate, by quadrature on a grid."""
    grid = torch.linspace(-8, 8, 129, device=returns.device, dtype=torch.float64)
    transition = (-0.5 * ((grid - PERSISTENCE * grid[:, None]) / INNOVATION_STD).square()).softmax(-1)
    belief = (-0.5 * (grid / STATIONARY_STD).square()).softmax(-1)
    means, evidence = [], []
    for observed in returns.double().T:
        joint = belief * log_likelihood(observed, grid).exp()
        evidence.append(joint.sum(-1))
        posterior = joint / evidence[-1][:, None]
        means.append(posterior @ grid)
        belief = posterior @ transition
    return torch.stack(means, 1), torch.stack(evidence, 1).log()


def check(inputs, expected, actual):
    """The errors against the exact filter must have the size and the bias of the reference's errors."""
    (returns,) = inputs
    series, steps = returns.shape
    means, evidence = exact_filter(returns)
    # Few particles explain a return far above its predicted variance, so the limits grow with that ratio.
    predicted = PERSISTENCE * nn.functional.pad(means[:, :-1], (1, 0))
    surprise = (returns.double().square() / predicted.exp()).amax(1)
    # They also lag behind a mean that strays from [0, 2], as it does in a run of tiny or of huge returns.
    stray = ((means - 1).abs().amax(1) - 1).clamp(min=0)
    names = ("filtered means", "log predictive densities")
    for name, exact, reference, candidate in zip(names, (means, evidence), expected, actual, strict=True):
        if not candidate.isfinite().all():
            return f"Some {name} are not finite."
        distance = (candidate - exact).abs()
        if (distance.amax(1) > 3 + stray.square() + 2 * surprise).any():
            return f"Some {name} are further from the exact filter's than sampling can explain."
        if (distance.median(1).values > 0.5 + 0.5 * stray.square() + 0.05 * surprise).any():
            return f"In some series, most {name} are far from the exact filter's."
        typical = (reference - exact).abs().median()
        usual, errors = (reference - exact) / typical, (candidate - exact) / typical
        if (errors.abs() > 40).sum() > 2 * (usual.abs() > 40).sum() + 3 * steps:
            return f"Too many {name} are far from the exact filter's."
        # Clipped, since a surprising return gives the errors heavy tails.
        usual, errors = usual.clamp(-4, 4), errors.clamp(-4, 4)
        for aspect, ours, theirs in (("size", usual.abs(), errors.abs()), ("bias", usual, errors)):
            # Series are independent, and the steps of one are not.
            standard_error = ours.mean(1).std() * math.sqrt(2 / series)
            if (theirs.mean() - ours.mean()).abs() > 7 * standard_error + 0.05:
                return f"The errors of the {name} differ in {aspect} from those of {PARTICLES} particles."
    return None


def get_inputs():
    series = popcorn_pri.dim("series", 10240, small=80)
    steps = popcorn_pri.dim("steps", 10, small=8)
    log_variance = [STATIONARY_STD * torch.randn(series)]
    for _ in range(steps - 1):
        log_variance.append(PERSISTENCE * log_variance[-1] + INNOVATION_STD * torch.randn(series))
    return [(0.5 * torch.stack(log_variance, 1)).exp() * torch.randn(series, steps)]


def get_init_inputs():
    return []
