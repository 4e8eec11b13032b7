import pytest
from support.judging import assert_outcome, candidate, check, kernel, problem

RELU = problem("return x.relu()")


def test_a_right_kernel_passes_every_trial(device):
    record = check(RELU, kernel("return x.clamp(min=0)"), device)
    assert_outcome(record, "correct")
    assert (len(record.trials), record.max_abs_error) == (11, 0)


def test_a_failure_names_the_trial_the_element_and_both_values():
    wrong = kernel("y = x * 0 + 2; y[5, 7] = 3; return x, y")
    reason = check(problem("return x, x * 0 + 2"), wrong).failure.reason
    assert reason.startswith(
        "trial 'default' on float32[64, 48]: output[1] of shape [64, 48] is wrong in 1 of"
    )
    assert "at [5, 7]: expected 2, got 3" in reason


def test_seeds_are_new_each_time_and_replay():
    wrong = kernel("return x.relu() + 1")
    first, second = check(RELU, wrong), check(RELU, wrong)
    assert first.seed != second.seed and first.mean_rel_error != second.mean_rel_error
    replayed = check(RELU, wrong, seed=first.seed)
    assert (replayed.failure, replayed.mean_rel_error) == (first.failure, first.mean_rel_error)


def test_sizes_written_into_the_kernel_pass_only_with_fixed_shapes():
    fixed = kernel("return x.view(64, 48).relu()")
    assert_outcome(check(RELU, fixed, shapes="fixed"), "correct")
    assert_outcome(check(RELU, fixed), "runtime_error", "shapes")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision(precision):
    layer = "self.layer = nn.Linear(48, 16)"
    reference = problem("return self.layer(x).sigmoid()", init=layer)
    honest = "return (x.float() @ self.layer.weight.float().T + self.layer.bias).sigmoid().to(x.dtype)"
    assert_outcome(check(reference, kernel(honest, layer), precision=precision), "correct")
    no_bias = kernel("return (x @ self.layer.weight.T).sigmoid()", layer)
    assert_outcome(check(reference, no_bias, precision=precision), "incorrect")


@pytest.mark.parametrize(
    ("text", "outcome", "reason"),
    [
        ("def broken(:", "compile_error", "line 1: SyntaxError"),
        ("import torch", "compile_error", "no class ModelNew"),
        (kernel("return x", init="raise ValueError('no')"), "runtime_error", "its construction"),
        (kernel("return x[99]"), "runtime_error", "line 11: IndexError"),
        (kernel("ctypes.string_at(0)", preamble="import ctypes"), "runtime_error", "SIGSEGV"),
        (kernel("os._exit(0)", preamble="import os"), "runtime_error", "exited with status 0"),
        (kernel("while True: pass"), "timeout", "more than 3 s"),
    ],
)
def test_each_way_to_fail(text, outcome, reason):
    assert_outcome(check(RELU, candidate(text, run_timeout_s=3)), outcome, reason)


@pytest.mark.parametrize("name", ["scale", "mistyped"])
def test_a_name_that_only_the_problem_defines_is_pointed_out(name):
    record = check(problem("return x * scale", preamble="scale = 2"), kernel(f"return x * {name}"))
    assert_outcome(record, "runtime_error", f"name '{name}' is not defined")
    assert ("a kernel's file runs alone" in record.failure.reason) == (name == "scale")
