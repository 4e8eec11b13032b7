"""Large weights are drawn on the GPU, and large inputs are not copied for the worker."""

import pytest
import torch
from support.judging import assert_outcome, check, check_and_time, kernel, problem

from kernelsweep.worker.large_draws import LARGE_ELEMENTS, DrawingOn

DRAWS = {
    "normal_": (lambda: torch.empty(LARGE_ELEMENTS).normal_(1, 2), 1, 2),
    "a layer": (lambda: torch.nn.Linear(2048, 2048).weight.detach() * 2048**0.5, 0, 3**-0.5),
    "randn": (lambda: torch.randn(2048, 2048, dtype=torch.bfloat16), 0, 1),
    "rand": (lambda: torch.rand(LARGE_ELEMENTS, generator=torch.default_generator), 0.5, 12**-0.5),
}
GIGABYTE = problem("return x * 2", "torch.ones((1 << 27) + 64).add_(torch.rand(1))")
PAST_THE_INPUT = "x.new_empty(0).set_(x.untyped_storage())[-1] = 0\nreturn x * 2"


@pytest.mark.parametrize("name", DRAWS)
def test_a_large_draw_keeps_its_distribution_and_follows_the_seed(name):
    draw, mean, deviation = DRAWS[name]

    def drawn(seed):
        torch.manual_seed(seed)
        with DrawingOn(torch.device("cpu")):
            return draw()

    first = drawn(0)
    assert (first.float().mean(), first.float().std()) == pytest.approx((mean, deviation), abs=0.01)
    assert torch.equal(first, drawn(0)) and not torch.equal(first, drawn(1))
    torch.manual_seed(0)
    assert not torch.equal(first, draw())


@pytest.mark.parametrize(
    ("forward", "reason"),
    [("return x.mul_(2)", "changed input 0"), (PAST_THE_INPUT, "past the end of input 0")],
)
def test_a_borrowed_input_is_watched_as_a_copy_is(device, forward, reason):
    assert_outcome(check(GIGABYTE, kernel(forward), device), "incorrect", reason)


@pytest.mark.gpu
def test_a_large_problem_against_itself():
    forward = "return x / x.norm()"
    record = check_and_time(problem(forward, "torch.rand(1 << 14, 1 << 14)"), kernel(forward), "cuda")
    assert_outcome(record, "correct")
    assert record.device.speedup == pytest.approx(1, abs=0.05)


@pytest.mark.gpu
def test_large_weights_are_the_same_under_other_names():
    init = "self.layer = nn.Linear(2048, 2048); self.w = torch.randn(2048, 2048).cuda()"
    reference = problem("return self.layer(x) @ self.w", "torch.randn(4, 2048)", init)
    own = kernel("return self.other(x) @ self.w", init.replace("layer", "other"))
    assert_outcome(check(reference, own, "cuda"), "correct")


@pytest.mark.gpu
def test_a_kernel_may_keep_a_borrowed_input_as_its_buffer():
    forward = "self.kept = x if self.kept is None else self.kept.copy_(x)\nreturn self.kept * 2"
    assert_outcome(
        check(GIGABYTE, kernel(forward, "self.kept = None"), "cuda", rules="kernelbench"), "correct"
    )
