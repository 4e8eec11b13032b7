import pytest
from support.judging import audit, kernel, problem, time

from kernelsweep.measure.ceilings import Ceilings
from kernelsweep.measure.roofline import roofline
from kernelsweep.records.results import Work

BAG = "return self.bag(torch.arange(4)[None]) * x[0]"
BRANCH = (
    "return torch.cond(x.abs().sum() > 0, lambda t: t @ t.T, lambda t: t.new_zeros(len(t), len(t)), (x,))"
)
NESTED = "return torch.cat(self.linear(torch.nested.as_nested_tensor([x[:2], x[2:]])).unbind())"
X = 64 * 48 * 4
LINEAR = "self.linear = nn.Linear(48, 10); self.unused = nn.Linear(100, 100)"


@pytest.mark.parametrize(
    ("forward", "init", "flops", "moved", "uncounted"),
    [
        ("return x.flip(0)", "", 0, 2 * X, []),
        ("return (x * x).exp() + x", "", 0, 2 * X, ["add", "exp", "mul"]),
        ("return self.linear(x)", LINEAR, 2 * 64 * 48 * 10, X + 4 * (480 + 10 + 640), []),
        ("return x[0] * 2", "", 0, 2 * 48 * 4, ["mul"]),
        ("return x[torch.arange(4)]", "", 0, 2 * 4 * 48 * 4, []),
        ("return x.mul_(2)", "", 0, 2 * X, ["mul"]),
        ("return x.T, x.sum()", "", 0, X + 4, ["sum"]),
        ("return sum(x[0] for _ in range(50))", "", 0, 2 * 48 * 4, ["add"]),
        ("x[3] = x[5]; return x[5].clone()", "", 0, 3 * 48 * 4, []),
        (BAG, "self.bag = nn.EmbeddingBag(1000, 48)", 0, (4 + 1 + 1) * 48 * 4, None),
        (BRANCH, "", 2 * 64 * 48 * 64, X + 64 * 64 * 4, None),
        ("with torch.inference_mode(): return x @ x.T", "", 2 * 64 * 48 * 64, X + 64 * 64 * 4, []),
        (NESTED, LINEAR, 0, X + 4 * (480 + 10 + 640), None),
    ],
    ids=[
        "a copy",
        "read once",
        "weights that are used",
        "a slice",
        "a gather",
        "in place",
        "a view",
        "a slice read often",
        "a partial write",
        "a bag",
        "the branch that is taken",
        "in inference mode",
        "a nested tensor",
    ],
)
def test_the_work_of_a_reference(forward, init, flops, moved, uncounted):
    work = audit(problem(forward, init=init)).work
    assert (sum(work.flops.values()), work.compulsory_bytes) == (flops, moved)
    assert uncounted in (work.uncounted, None)


def test_a_count_that_fails_is_not_put_down_to_the_reference():
    fails_when_counted = (
        "assert 'Counter' not in str(torch.utils._python_dispatch._get_current_dispatch_mode())"
    )
    record = audit(problem(f"{fails_when_counted}\nreturn x * 2"))
    assert record.failure is None and record.work is None
    assert record.not_measured["work"].startswith("kernelsweep can't count its work: AssertionError")


def test_flops_are_counted_by_their_precision():
    assert audit(problem("return x @ x.T"), precision="bf16").work.flops == {"bf16": 2 * 64 * 48 * 64}


def test_the_floor_is_the_larger_of_the_two():
    ceilings = Ceilings(bytes_per_s=1e12, flops_per_s={"fp32": 1e13, "tf32": 1e14})
    work = Work(flops={"fp32": 10**8, "tf32": 10**9}, uncounted=[], compulsory_bytes=5 * 10**6)
    found = roofline(work, ceilings)
    assert (found.floor_us, found.bound) == (pytest.approx(20), "compute")
    found = roofline(work.model_copy(update={"compulsory_bytes": 10**8}), ceilings)
    assert (found.floor_us, found.bound) == (pytest.approx(100), "memory")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("forward", "precision", "bound"), [("x.clone()", "fp32", "memory"), ("x @ x.T", "bf16", "compute")]
)
def test_a_library_call_is_near_the_roofline(forward, precision, bound):
    reference = problem(f"return {forward}", "torch.randn(8192, 8192)")
    found = audit(reference, "cuda", precision=precision, rules="kernelbench").roofline  # ours refuse a copy
    timing = time(reference, kernel(f"return {forward}"), "cuda", precision=precision)
    assert found.bound == bound and 0.8 <= found.floor_us / timing.device.kernel.median_us <= 1.05
