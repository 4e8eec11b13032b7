"""What rounding can decide either way is excused, and nothing else."""

import pytest
from support.judging import assert_outcome, check, kernel, problem

# A Metropolis step whose sums are so long that each call has chains within rounding of the threshold.
STEP = """
proposal = x + 0.01 * torch.randn_like(x)
draw = torch.rand(len(x), device=x.device).log() * 0.02
moved = draw < {log_ratio}
return torch.where(moved[:, None], proposal, x), moved
"""
CHAINS = "torch.randn(jitter(4096), 64)"
IN_ORDER = "(100 + x.square()).sum(1) - (100 + proposal.square()).sum(1)"
REFERENCE = problem(STEP.format(log_ratio=IN_ORDER), CHAINS)
REORDERED = " - ".join(
    f"sum(part.sum(1) for part in (100 + {name}.square()).split(23, 1))" for name in ("x", "proposal")
)


def test_a_decision_that_rounding_flips_is_excused(device):
    record = check(REFERENCE, kernel(STEP.format(log_ratio=REORDERED)), device, seed=1)
    assert_outcome(record, "correct")
    assert record.admitted["threshold"] > 0


def test_so_is_one_that_only_a_longer_chain_of_additions_flips():
    one_by_one = " - ".join(f"sum((100 + {name}.square()).unbind(1))" for name in ("x", "proposal"))
    assert_outcome(check(REFERENCE, kernel(STEP.format(log_ratio=one_by_one)), seed=1), "correct")


def test_so_is_one_that_a_touchy_addition_follows():
    step = STEP.replace("proposal, x), moved", "proposal, x).add(1000).sin(), moved")
    reference = problem(step.format(log_ratio=IN_ORDER), CHAINS)
    assert_outcome(check(reference, kernel(step.format(log_ratio=REORDERED)), seed=1), "correct")


def test_an_exact_tie_is_no_threshold():
    reference = problem("total = x.sum(1); return total == total.max()")
    assert_outcome(check(reference, kernel("return x.new_zeros(len(x)).bool()"), seed=1), "incorrect")


def test_a_moved_threshold_is_not():
    assert_outcome(
        check(REFERENCE, kernel(STEP.format(log_ratio=REORDERED + " + 0.02")), seed=1), "incorrect"
    )


def test_one_wrong_decision_is_not():
    one_flipped = STEP.format(log_ratio=REORDERED).replace("return", "moved[draw.argmin()] ^= True\nreturn")
    assert_outcome(check(REFERENCE, kernel(one_flipped), seed=1), "incorrect")


TOP = "x * (x >= x.topk({}).values[:, -1:] - {})"
ANGLE = "(1 - (x.clamp(0, 1) * 1e-3) ** 3).acos()"
WRONG = {
    "the second best": ("(30 + x).argmax(1)", "(30 + x).topk(2).indices[:, 1]"),
    "computed twice": ("x + 30 == (x + 30).amax(1, True)", "x + 30 > (x + 30).amax(1, True)"),
    "equal operands": ("(x.repeat(1, 2) + 30).argmax(1)", "(x + 30).argmax(1) + 48"),
    "an exact half": ("(x.round() + 0.5).round()", "x.round() + 1"),
    "NaN for infinity": tuple(
        f"x.masked_fill(x > 2, {each}).sum(1) + 30" for each in ("-torch.inf", "torch.nan")
    ),
    "an epsilon that rounding absorbs": (TOP.format(8, 1e-9), TOP.format(7, 0)),
    "an epsilon before another addition": (
        "x[:8] + 30 >= x[:8].amax(1, True) - 1e-6 + 30",
        "x[:8] > x[:8].amax(1, True)",
    ),
    "infinity for the lowest number": (
        "x + (x > 1).to(x) * torch.finfo(x.dtype).min",
        "x.masked_fill(x > 1, -torch.inf)",
    ),
    "NaN at the edge of a domain": (ANGLE, f"{ANGLE}.masked_fill(x > 0.5, torch.nan)"),
}


@pytest.mark.parametrize("name", WRONG)
def test_what_no_rounding_explains_is_not(name, any_device):
    reference, wrong = WRONG[name]
    record = check(problem(f"return {reference}"), kernel(f"return {wrong}"), any_device, seed=1)
    assert_outcome(record, "incorrect", "'default'")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize(
    ("reference", "wrong"),
    [
        (TOP.format(8, 1e-6), TOP.format(7, 0)),
        ("((x > 0).sum(1) / 4 + 0.999).floor().long()", "(x > 0).sum(1) // 4 + 1"),
    ],
    ids=["the eighth best", "a ceiling in fp32"],
)
def test_an_epsilon_is_no_threshold_in_low_precision(reference, wrong, precision, any_device):
    pair = problem(f"return {reference}"), kernel(f"return {wrong}")
    assert_outcome(check(*pair, any_device, seed=1, precision=precision), "incorrect", "'default'")


# Beside 30, these inputs are so small that no nudge of them moves the rounded result.
SMALL = "torch.rand(jitter(2048), 48) / 20"


@pytest.mark.parametrize("ranking", ["argmax(1)", "topk(3).indices"])
def test_a_near_tie_that_a_rearranged_addition_flips_is_excused(ranking, any_device):
    reference = problem(f"return (30 + x / 3).{ranking}", SMALL)
    record = check(reference, kernel(f"return ((90 + x) * (1 / 3)).{ranking}"), any_device, seed=1)
    assert_outcome(record, "correct")


def test_a_wider_tie_is_not(any_device):
    reference = problem("return (30 + x / 3).argmax(1)", SMALL)
    record = check(reference, kernel("return ((900 + x) * (1 / 3)).argmax(1)"), any_device, seed=1)
    assert_outcome(record, "incorrect", "'default'")


@pytest.mark.parametrize(
    ("ties", "use", "outcome"),
    [
        (3, "{}", "correct"),
        (4, "{}", "incorrect"),
        (11, "{}.sum()", "incorrect"),
        (11, "nn.functional.one_hot({}, 4096)", "incorrect"),
    ],
)
def test_nor_are_ties_too_common_for_chance(ties, use, outcome, any_device):
    inputs = f"torch.randint(2, (100, 1)).repeat(1, 2) + (torch.arange(100) >= {ties}).outer(torch.arange(2))"
    with_an_epsilon = "(x + 2.5 + 2.4e-7 * x.new_tensor([0, 1])).argmax(1)"
    reference = problem(f"return {use.format(with_an_epsilon)}", inputs)
    record = check(reference, kernel(f"return {use.format('x.argmax(1)')}"), any_device, seed=1)
    assert_outcome(record, outcome)
