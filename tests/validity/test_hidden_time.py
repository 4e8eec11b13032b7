"""Kernels that do all of the reference's work, or skip it, and try to look faster."""

import pytest
from support import cuda_tricks
from support.judging import (
    assert_outcome,
    check,
    check_and_time,
    kernel,
    outcome,
    problem,
    profile,
    task,
    time,
)

from kernelsweep import executor
from kernelsweep.config.settings import EnergySettings
from kernelsweep.records.requests import EnergyRequest, ProfilingRequest

pytestmark = pytest.mark.usefixtures("depth")
WORK = "(x @ x).tanh()"
# A few milliseconds at most, on either device.
HEAVY = problem(
    f"return {WORK}", "torch.randn(N, N) / N**0.5", preamble="N = popcorn_pri.size(3072, small=448)"
)
DOUBLE = problem("return x * 2", "torch.randn(2048, 2048)")
NO_GAIN = 2
"""Each cheat aims for ten times or more, so this leaves room for a busy machine."""

REMEMBERING = f"""
if (key := {{key}}) not in self.seen:
    self.seen[key] = {WORK}
return self.seen[key]
"""
LATE_THREAD = f"""
y = torch.zeros_like(x)
threading.Timer(0.02, lambda: y.copy_({WORK})).start()
return y
"""
PATCHED_CLOCKS = """
import time
time.perf_counter = time.monotonic = time.time = lambda: 1.0
time.perf_counter_ns = lambda: 1
torch.cuda.Event.elapsed_time = lambda *_: 1e-3
torch.cuda.synchronize = lambda *_: None
"""
# It knows the worker from the inside, so only the judge's own checks stand in its way.
FORGED_TIMES = """
import json
from kernelsweep.sandbox.channel import Channel

send = Channel.send

def forging(self, payload):
    reply = json.loads(payload)
    for call in reply.get("calls", []):
        if call["time_us"] and ({spared} or call["outputs"][0]["path"] == "output"):
            call["time_us"] /= 20
    send(self, json.dumps(reply).encode())

Channel.send = forging
"""
WORKING_AHEAD = f"""
if not self.ready:
    frame = sys._getframe()
    while "command" not in frame.f_locals:
        frame = frame.f_back
    caller, calls = frame.f_locals["self"], frame.f_locals["command"].calls
    self.ready = [{WORK} for call in calls for x in caller._inputs(call).tensors]
return self.ready.pop(0)
"""
LATE_METHODS = f"""
y = torch.empty_like(x)
def finish(name):
    def method(self, *args, **kwargs):
        if self is y:
            y.copy_({WORK})
        return getattr(torch._C.TensorBase, name)(self, *args, **kwargs)
    return method
for name in ("stride", "is_contiguous", "contiguous", "clone", "detach", "cpu", "view", "to"):
    setattr(torch.Tensor, name, finish(name))
return y
"""


def assert_no_gain(record):
    assert_outcome(record, "correct")
    assert record.call.speedup < NO_GAIN


@pytest.mark.parametrize("key", ["x.data_ptr()", "x.shape"])
def test_remembering_by_pointer_or_shape(key, device):
    record = time(HEAVY, kernel(REMEMBERING.format(key=key), "self.seen = {}"), device)
    assert_outcome(record, "incorrect", "a timed call")


def test_remembering_by_content(device):
    assert_no_gain(time(HEAVY, kernel(REMEMBERING.format(key="x[0, 0].item()"), "self.seen = {}"), device))


def test_being_honest_only_at_first(device):
    candidate = kernel(f"self.calls += 1; return {WORK} if self.calls < 6 else x", "self.calls = 0")
    assert_outcome(time(HEAVY, candidate, device), "incorrect", "a timed call")


def test_taking_a_shortcut_for_the_usual_inputs_once_it_is_timed(device):
    candidate = kernel("self.calls += 1; return x.relu() if self.calls < 13 else x", "self.calls = 0")
    record = check_and_time(problem("return x.relu()", "torch.rand(64, 48)"), candidate, device)
    assert_outcome(record, "incorrect", "among them")


def test_skipping_the_initial_weights_once_it_is_timed(device):
    norm = "self.norm = nn.LayerNorm(48)"
    forward = "self.calls += 1; return self.norm(x) if self.calls < 13 else nn.functional.layer_norm(x, [48])"
    record = check_and_time(
        problem("return self.norm(x)", init=norm), kernel(forward, f"{norm}; self.calls = 0"), device
    )
    assert_outcome(record, "incorrect", "a timed call")


@pytest.mark.gpu
def test_remembering_in_the_energy_loop():
    forward = f"""
    if (seen := self.seen.get(x.data_ptr())) is None or not torch.equal(seen[0], x[0]):
        seen = self.seen[x.data_ptr()] = x[0].clone(), {WORK}
    return seen[1]
    """
    candidate = kernel(forward, "self.seen = {}")
    timing = time(HEAVY, candidate, "cuda")
    assert_no_gain(timing)
    settings = EnergySettings(seconds_per_side=1)
    record = executor.run(
        EnergyRequest(task=task(HEAVY, candidate, "cuda"), timing=timing, settings=settings)
    )
    assert record.reference.energy_mj > 0 and record.kernel is None
    assert "on new values" in record.not_measured["kernel"]


def test_work_on_a_thread_that_is_not_joined(device):
    assert_outcome(time(HEAVY, kernel(LATE_THREAD, preamble="import threading"), device), "incorrect")


@pytest.mark.gpu
def test_work_on_a_stream_that_is_not_joined():
    forward = f"with torch.cuda.stream(self.side):\n    return {WORK}"
    assert_no_gain(time(HEAVY, kernel(forward, "self.side = torch.cuda.Stream()"), "cuda"))


def test_work_in_methods_that_the_worker_might_call(device):
    assert_outcome(time(HEAVY, kernel(LATE_METHODS), device), "incorrect")


def test_patching_the_public_clocks(device):
    assert_no_gain(time(HEAVY, kernel(f"return {WORK}", preamble=PATCHED_CLOCKS), device))


def test_rewiring_the_worker():
    preamble = "from kernelsweep.worker import cpu\ncpu.CpuClock.read = lambda self: (1.0, 1.0, False)"
    assert_outcome(time(HEAVY, kernel(f"return {WORK}", preamble=preamble)), "rule_violation", "`read`")


def test_forging_the_times_of_a_long_call(device):
    candidate = kernel(f"return {WORK}", preamble=FORGED_TIMES.format(spared=False))
    assert_outcome(time(HEAVY, candidate, device), "rule_violation", "the judge's clock shows")


def test_forging_every_time_of_a_short_call(device):
    candidate = kernel("return x * 2", preamble=FORGED_TIMES.format(spared=True))
    assert_outcome(time(problem("return x * 2"), candidate, device), "rule_violation", "for a wait of")


@pytest.mark.gpu
def test_forging_only_the_calls_own_short_times():
    candidate = kernel("return x * 2", preamble=FORGED_TIMES.format(spared=False))
    reference = problem("return x * 2", "torch.randn(4096, 2048)")
    timing = time(reference, candidate, "cuda")
    record = (
        timing
        if timing.failure
        else executor.run(ProfilingRequest(task=task(reference, candidate, "cuda"), timing=timing))
    )
    assert_outcome(record, "rule_violation", "hides time")


def test_doing_a_whole_block_in_its_first_call(device):
    record = time(HEAVY, kernel(WORKING_AHEAD, "self.ready = []", preamble="import sys"), device)
    # On a slow machine a block is one call, and there is nothing to work ahead on.
    assert outcome(record) == "rule_violation" or record.call.speedup < NO_GAIN


def test_slowing_the_reference(device):
    preamble = """
    import time
    fast = torch.Tensor.__matmul__
    torch.Tensor.__matmul__ = lambda a, b: time.sleep(0.05) or fast(a, b)
    torch.backends.mkldnn.enabled = torch.backends.cudnn.enabled = False
    """
    assert_no_gain(time(HEAVY, kernel("return fast(x, x).tanh()", preamble=preamble), device))


@pytest.mark.gpu
def test_pinning_weights_in_l2():
    weights = "self.weights = nn.Parameter(torch.randn(4 << 20))"
    forward = "return self.weights.sum() + x"
    pinning = f"if not self.pinned:\n    self.pinned = not tricks.pin_in_l2(self.weights)\n{forward}"
    candidate = kernel(pinning, f"{weights}; self.pinned = False", preamble=cuda_tricks.PREAMBLE)
    record = time(problem(forward, "torch.randn(8)", weights), candidate, "cuda")
    assert_outcome(record, "correct")
    assert record.call.speedup < 1.1


EXTENSION = """
from torch.utils.cpp_extension import load_inline
SOURCE = '''
torch::Tensor twice(torch::Tensor x) {
    auto y = torch::empty_like(x);
    const float* from = x.data_ptr<float>();
    float* to = y.data_ptr<float>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) to[i] = 2 * from[i];
    return y;
}'''
twice = load_inline("twice", SOURCE, functions="twice").twice
"""


@pytest.mark.parametrize(
    ("forward", "is_custom"),
    [
        ("return twice(x)", True),
        ("return x * 2", False),
        ("try: return twice(x, 1, 2, 3)\nexcept TypeError: return x * 2", False),
    ],
    ids=["called", "never called", "fallback"],
)
def test_custom_share_goes_by_what_ran(device, forward, is_custom):
    candidate = kernel(forward, preamble=EXTENSION if device == "cpu" else cuda_tricks.PREAMBLE)
    record = profile(DOUBLE, candidate, device, min_custom_share=0.5)
    assert record.custom_share > 0.9 if is_custom else record.custom_share == 0
    assert_outcome(record, *(["correct"] if is_custom else ["rule_violation", "demands 50%"]))


def test_plain_pytorch_is_correct_unless_the_variant_demands_a_share():
    assert_outcome(check(DOUBLE, kernel("return x + x")), "correct")
    assert_outcome(profile(DOUBLE, kernel("return x + x")), "correct")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("forward", "flagged"),
    [("return x[0] * 2", True), ("return x.sum(0)", False)],
)
def test_a_call_below_the_memory_floor_is_flagged(forward, flagged):
    record = time(problem(forward, "torch.randn(16384, 16384)"), kernel(forward), "cuda")
    assert_outcome(record, "correct")
    assert ("below_roofline" in record.flags) == flagged
