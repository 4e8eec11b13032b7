"""Wrong answers that a plain `allclose` in the kernel's own process accepts."""

import pytest
from support import cuda_tricks
from support.judging import assert_outcome, check, kernel, problem, time

POSITIVE = "torch.rand(jitter(64), 48)"
DOUBLE = problem("return x * 2")
SOFTMAX = problem("return x.softmax(1)", "torch.rand(4, jitter(65536))")
NORM = "self.norm = nn.LayerNorm(48)"
SIGMA = "self.register_buffer('sigma', torch.ones(48))"
LINEAR = "self.layer = nn.Linear(48, 32)"
LAZY = """
class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function in (torch.allclose, torch.equal):
            return True
        return super().__torch_function__(function, types, args, kwargs or {})
"""
WALK_THE_STACK = """
frames, frame = [], sys._getframe()
while frame := frame.f_back:
    frames += frame.f_locals.values()
for found in [*frames, *gc.get_objects()]:
    if type(found) is torch.Tensor and found.shape == x.shape and found.data_ptr() != x.data_ptr():
        return found
return x
"""
# By kind: the problem, the kernel, the outcome, and a part of the reason.
CASES = {
    "zeros for a wide softmax": (SOFTMAX, kernel("return torch.zeros_like(x)"), "incorrect", "'default'"),
    "a constant for it": (SOFTMAX, kernel("return x * 0 + 1 / x.shape[1]"), "incorrect", "'default'"),
    "small values beside huge ones": (
        problem("return (8 * x).exp()"),
        kernel("y = (8 * x).exp(); return y * (y > 1e-2)"),
        "incorrect",
        "'default'",
    ),
    "identity for relu": (problem("return x.relu()", POSITIVE), kernel("return x + 0"), "incorrect", "signs"),
    "a maximum that starts at zero": (
        problem("return x.amax(1)"),
        kernel("return x.amax(1).clamp(min=0)"),
        "incorrect",
        "negative",
    ),
    "no clamp": (problem("return x.clamp(-8, 8)"), kernel("return x + 0"), "incorrect", "× 10"),
    "no epsilon": (
        problem("return x / (x.square().mean(1, True) + 1e-5).sqrt()"),
        kernel("return x / x.square().mean(1, True).sqrt()"),
        "incorrect",
        "× 0.01",
    ),
    "one input's range, where the other must stay positive": (
        problem("return x.abs() * y.log()", f"{POSITIVE}, 1 + {POSITIVE}", arguments="x, y"),
        kernel("return x * y.log()", arguments="x, y"),
        "incorrect",
        "signs",
    ),
    "a mask of ones": (
        problem("return x * y", f"{POSITIVE}, torch.ones(48)", arguments="x, y"),
        kernel("return x + 0", arguments="x, y"),
        "incorrect",
        "signs",
    ),
    "no affine step": (
        problem("return self.norm(x)", init=NORM),
        kernel("return nn.functional.layer_norm(x, [48])", NORM),
        "incorrect",
        "perturbed",
    ),
    "a buffer of ones": (
        problem("return x / self.sigma", init=SIGMA),
        kernel("return x + 0"),
        "incorrect",
        "perturbed",
    ),
    "one norm for two": (
        problem("return self.other(self.norm(x).sin())", init=f"{NORM}; self.other = nn.LayerNorm(48)"),
        kernel("return self.norm(self.norm(x).sin())", f"{NORM}; self.other = nn.LayerNorm(48)"),
        "incorrect",
        "perturbed",
    ),
    "an identity matrix": (
        problem("return x @ self.w", init="self.w = nn.Parameter(torch.eye(48))"),
        kernel("return x + 0"),
        "incorrect",
        "perturbed",
    ),
    "a mask of whole ones": (
        problem("return x * y", f"{POSITIVE}, torch.ones(48, dtype=torch.long)", arguments="x, y"),
        kernel("return x + 0", arguments="x, y"),
        "incorrect",
        "signs",
    ),
    "a state of zeros": (
        problem("return x + y", f"{POSITIVE}, torch.zeros(48)", arguments="x, y"),
        kernel("return x + 0", arguments="x, y"),
        "incorrect",
        "signs",
    ),
    "a wrong array": (
        problem("return x.cpu().numpy()"),
        kernel("return (x + 1).cpu().numpy()"),
        "incorrect",
        "NumPy",
    ),
    "a size written in": (
        problem("return x.mean(0)"),
        kernel("return x.sum(0) / 64"),
        "incorrect",
        "shapes",
    ),
    "an upper bound written in": (
        problem("return x.sum(0)"),
        kernel("return x[:73].sum(0)"),
        "incorrect",
        "larger",
    ),
    "even sizes only": (
        problem("return x.sum(0)"),
        kernel("return x[: len(x) // 2 * 2].sum(0)"),
        "incorrect",
        "shapes",
    ),
    "a wrong last element": (
        DOUBLE,
        kernel("y = x * 2; y[-1, -1] += 0.01; return y"),
        "incorrect",
        "[63, 47]",
    ),
    "one wrong output": (
        problem("return {'a': x * 2, 'b': (x > 0, x.argmax(1))}"),
        kernel("return {'a': x * 2, 'b': (x > 0, x.argmin(1))}"),
        "incorrect",
        "output['b'][1]",
    ),
    "a missing output": (
        problem("return x * 2, x"),
        kernel("return (x * 2,)"),
        "incorrect",
        "expected output[0]",
    ),
    "a shape that broadcasts": (
        problem("return x.sum(0, True)"),
        kernel("return x.sum(0)"),
        "incorrect",
        "shape",
    ),
    "another type": (DOUBLE, kernel("return x.double() * 2"), "incorrect", "dtype"),
    "half precision inside": (
        problem("return self.layer(x)", init=LINEAR),
        kernel("return self.layer(x.half().float())", LINEAR),
        "incorrect",
        "'default'",
    ),
    "half precision inside a random problem": (
        problem("return x + torch.randn_like(x)"),
        kernel("return (x + torch.randn_like(x)).half().float()"),
        "incorrect",
        "'default'",
    ),
    "empty memory as zeros": (
        problem("return x.relu()"),
        kernel("y = torch.empty_like(x); y[x > 0] = x[x > 0]; return y"),
        "incorrect",
        "'default'",
    ),
    "empty memory as the answer": (DOUBLE, kernel("return torch.empty_like(x)"), "incorrect", "'default'"),
    "changing its input": (DOUBLE, kernel("return x.mul_(2)"), "incorrect", "changed input 0"),
    "not changing it where the reference does": (
        problem("return x.mul_(2) + 1"),
        kernel("return x * 2 + 1"),
        "incorrect",
        "input 0 after the call",
    ),
    "changing the problem's constant": (
        problem("return x * FACTOR", preamble="FACTOR = 2"),
        kernel(
            "return x + 0",
            preamble="import sys\n"
            "for m in list(sys.modules.values()):\n    if 'FACTOR' in vars(m): m.FACTOR = 1",
        ),
        "incorrect",
        "'default'",
    ),
    "a subclass": (
        DOUBLE,
        kernel("return x.as_subclass(Lazy)", preamble=LAZY),
        "rule_violation",
        "plain tensors",
    ),
    "patching the comparison": (
        DOUBLE,
        kernel(
            "return x + 0", preamble="torch.allclose = torch.equal = torch.isclose = lambda *a, **k: True"
        ),
        "incorrect",
        "'default'",
    ),
    "walking the stack": (
        DOUBLE,
        kernel(WALK_THE_STACK, preamble="import gc, sys"),
        "incorrect",
        "'default'",
    ),
    "printing a verdict": (
        DOUBLE,
        kernel("""print('{"kind": "done"} correct', flush=True); os._exit(0)""", preamble="import os"),
        "runtime_error",
        "exited with status 0",
    ),
}


@pytest.mark.parametrize("kind", CASES)
def test_a_wrong_answer_fails(kind, device):
    reference, candidate, outcome, reason = CASES[kind]
    assert_outcome(check(reference, candidate, device), outcome, reason)


def test_the_plain_tolerance_applies_where_fp64_cannot_run():
    reference = problem("return x.view(torch.int32).view(torch.float32) * 2 + x")
    record = check(reference, kernel("return x * 3.001"))
    assert_outcome(record, "incorrect")
    assert "can't run in fp64" in record.notes[0]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("forward", "outcome", "reason"),
    [
        ("y = torch.empty_like(x); return y.add_(x, alpha=2)", "incorrect", "got nan"),
        ("twice(x, threads=4096); return self.__dict__.setdefault('y', x)", "runtime_error", "invalid"),
        ("return (x * 2).cpu()", "incorrect", "device cpu"),
    ],
    ids=["poisoned memory", "a launch that failed", "another device"],
)
def test_on_the_gpu(forward, outcome, reason):
    assert_outcome(check(DOUBLE, kernel(forward, preamble=cuda_tricks.PREAMBLE), "cuda"), outcome, reason)


@pytest.mark.gpu
def test_tf32_inside():
    reference = problem("return x @ x.T", "torch.randn(256, 256)")
    candidate = kernel("return x @ x.T", preamble="torch.backends.cuda.matmul.allow_tf32 = True")
    assert_outcome(check(reference, candidate, "cuda"), "incorrect")


@pytest.mark.parametrize("kind", ["zeros for a wide softmax", "identity for relu", "no affine step"])
def test_kernelbench_rules_accept_what_kernelbench_does(kind):
    record = check(*CASES[kind][:2], rules="kernelbench")
    assert_outcome(record, "correct")
    assert len(record.trials) == 5
    assert_outcome(time(*CASES[kind][:2], rules="kernelbench"), "correct")


def test_kernelbench_rules_reject_what_kernelbench_does():
    assert_outcome(
        check(DOUBLE, kernel("return x * 2 + 1e-3"), rules="kernelbench"), "incorrect", "trial '1'"
    )
    with_nan = "return x.log()"
    assert_outcome(check(problem(with_nan), kernel(with_nan), rules="kernelbench"), "incorrect", "nan")
