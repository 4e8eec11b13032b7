"""A Metropolis step whose sums are so long that each call has chains within rounding of the threshold."""

from support.judging import assert_outcome, check, kernel, problem

STEP = """
proposal = x + 0.01 * torch.randn_like(x)
draw = torch.rand(len(x), device=x.device).log() * 0.02
moved = draw < {log_ratio}
return torch.where(moved[:, None], proposal, x), moved
"""
REFERENCE = problem(
    STEP.format(log_ratio="(100 + x.square()).sum(1) - (100 + proposal.square()).sum(1)"),
    inputs="torch.randn(jitter(4096), 64)",
)
REORDERED = " - ".join(
    f"sum(part.sum(1) for part in (100 + {name}.square()).split(23, 1))" for name in ("x", "proposal")
)


def test_a_decision_that_rounding_flips_is_excused(device):
    record = check(REFERENCE, kernel(STEP.format(log_ratio=REORDERED)), device, seed=1)
    assert_outcome(record, "correct")
    assert "some elements passed by the threshold rule" in record.notes


def test_so_is_one_that_only_a_longer_chain_of_additions_flips():
    one_by_one = " - ".join(f"sum((100 + {name}.square()).unbind(1))" for name in ("x", "proposal"))
    assert_outcome(check(REFERENCE, kernel(STEP.format(log_ratio=one_by_one)), seed=1), "correct")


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
