import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support.judging import QUICK, assert_outcome, candidate, kernel, problem, time

from kernelsweep.errors import InfrastructureError
from kernelsweep.measure import rounds
from kernelsweep.measure.blocks import Block, BlockPlan
from kernelsweep.measure.monitoring import GpuSample, disturbance_in
from kernelsweep.measure.series import summarise
from kernelsweep.measure.statistics import compare_times
from kernelsweep.worker.protocol import CallReport
from kernelsweep.worker.remote_model import Case


def test_the_record_holds_the_samples_behind_its_speedup(device):
    record = time(problem("return x + x + x"), kernel("return x * 3"), device)
    assert_outcome(record, "correct")
    call = record.call
    assert record.timed_shapes == "float32[64, 48]"
    assert len(call.kernel.rounds_us) == len(call.reference.rounds_us) >= 5
    assert call.speedup == pytest.approx(
        np.median(call.reference.rounds_us) / np.median(call.kernel.rounds_us)
    )
    assert call.low < call.speedup < call.high
    assert call.kernel.mean_us == pytest.approx(np.mean(call.kernel.rounds_us))
    assert call.kernel.std_us == pytest.approx(np.std(call.kernel.rounds_us, ddof=1))
    assert record.versions["torch"] == torch.__version__
    if device == "cuda":
        assert record.device.speedup > 1 and record.card.sm_clock_mhz[0] > 0 and "driver" in record.versions
    else:
        assert record.not_measured.keys() == {"device", "card"}


def test_a_slow_second_call_does_not_shorten_the_blocks():
    forward = "self.calls += 1; time.sleep(0.1 * (self.calls == 2)); return x * 2"
    record = time(problem("return x * 2"), kernel(forward, "self.calls = 0", preamble="import time"))
    assert len(record.call.kernel.rounds_us[0]) > 1


def test_a_problem_whose_calls_are_uneven_hides_no_time():
    parts = {"init": "self.calls = 0", "preamble": "import time"}
    forward = "self.calls += 1\nif self.calls % 4 == 0: time.sleep(0.003)\nreturn x * 2"
    assert_outcome(time(problem(forward, **parts), kernel(forward, **parts)), "correct")


def test_both_sides_have_had_the_same_calls_where_state_sets_the_cost():
    parts = {"init": "self.calls = 0", "preamble": "import time"}
    forward = "self.calls += 1; time.sleep(0.004 * (self.calls > 60)); return x * 2"
    call = time(problem(forward, **parts), kernel(forward, **parts)).call
    first_slow = [
        next(i for i, each in enumerate(side.rounds_us) if min(each) > 4000)
        for side in (call.reference, call.kernel)
    ]
    assert first_slow[0] == first_slow[1] > 0


@pytest.mark.parametrize(("uneven_calls", "flags"), [(10, set()), (10_000, {"noisy"})])
def test_a_noisy_timing_is_taken_again_and_flagged_if_it_stays_so(uneven_calls, flags):
    # Calls this long are made one to a round, so the rounds differ as the calls do.
    parts = {"init": "self.calls = 0", "preamble": "import time"}
    uneven = f"time.sleep(0.04 * 1.6 ** (self.calls % 5 * (self.calls < {uneven_calls})))"
    record = time(
        problem("time.sleep(0.04); return x * 2", **parts),
        kernel(f"self.calls += 1; {uneven}; return x * 2", **parts),
    )
    assert_outcome(record, "correct")
    assert record.attempts >= 2 and len(record.call.kernel.rounds_us) >= 2 * QUICK.min_rounds
    assert record.flags.keys() == flags and record.call.is_noisy == bool(flags)


def test_the_interval_covers_the_truth_under_a_drift_that_differs_by_round():
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(200):
        reference, candidate = random.lognormal(0, 0.05, (2, 20, 1)) * random.lognormal(0, 0.02, (2, 20, 10))
        found = compare_times((2 * reference).tolist(), candidate.tolist())
        covered += found.low <= 2 <= found.high
    assert 180 <= covered < 200


def test_the_interval_allows_for_a_bias_that_no_round_shows():
    random = np.random.default_rng(1)
    covered = {0: 0, 0.04: 0}
    for _ in range(200):
        reference, candidate = random.lognormal(0, 0.01, (2, 20, 10)).tolist()
        biased = (np.array(reference) * random.lognormal(0, 0.04 / 1.96)).tolist()
        for bias in covered:
            found = compare_times(biased, candidate, bias)
            covered[bias] += found.low <= 1 <= found.high
    assert covered[0] < 60 and 180 <= covered[0.04] < 200


def steady_timing(reference_us, kernel_us, device="cuda"):
    blocks = [
        Block([CallReport(outputs=[], time_us=each, held=device == "cuda")] * 4)
        for each in (reference_us, kernel_us)
    ]
    return summarise([rounds.Round(*blocks)] * 8, SimpleNamespace(resources=SimpleNamespace(kind=device)))


@pytest.mark.parametrize(
    ("first", "second"), [((4.80, 7.62), (4.86, 7.38)), ((5.79, 8.00), (5.79, 8.48)), ((4.7, 730), (5, 730))]
)
def test_two_timings_of_a_call_of_microseconds_agree_within_their_intervals(first, second):
    one, other = steady_timing(*first), steady_timing(*second)
    for old, new in ((one.call, other.call), (one.device, other.device)):
        assert max(old.low, new.low) < min(old.high, new.high) and not old.is_noisy


def test_long_calls_and_the_cpu_keep_their_narrow_intervals():
    assert steady_timing(500, 500).call.high == pytest.approx(1.015, abs=0.001)
    assert steady_timing(5, 5, "cpu").call.high == pytest.approx(1.025, abs=0.001)


@pytest.mark.parametrize("calls", [1, 2, 3, 7, 24])
def test_a_block_counts_held_calls_as_held_and_plain_ones_as_plain(calls):
    requests = BlockPlan(calls, hold_us=500).requests
    block = Block([hold for holds in requests for hold in holds])
    assert (set(block.lead_in), set(block.plain)) == ({500}, {0})
    assert max(map(len, requests)) == calls


@pytest.mark.parametrize(
    ("timeout_s", "output_bytes", "calls"),
    [(120, 0, 2), (0.09, 0, 1), (120, 1 << 30, 1)],
    ids=["a long call", "a call near the timeout", "a large call"],
)
def test_a_plain_call_follows_its_held_call_at_once_where_it_can(monkeypatch, timeout_s, output_bytes, calls):
    blocks = [Block([CallReport(outputs=[], time_us=each, held=True)]) for each in (30, 50_000)]
    monkeypatch.setattr(rounds, "_time_both_models", lambda *_: rounds.Round(*blocks))
    workers = Mock(task=Mock(candidate=candidate("", run_timeout_s=timeout_s)))
    workers.resources.kind, workers.resources.device.memory().total = "cuda", 80 << 30
    plan = rounds.warm_up(workers, Case([], 0, output_bytes), None)
    assert plan.hold_us and plan.calls == calls


@pytest.mark.parametrize(
    ("throttling", "waits", "why"),
    [(set(), 1, None), ({"power_cap"}, 0, None), ({"thermal"}, 0, "thermal"), (set(), 5, "another process")],
)
def test_what_counts_as_a_disturbance(throttling, waits, why):
    found = disturbance_in([GpuSample(1980, 2619, 40, throttling, 1, index < waits) for index in range(10)])
    assert why in found if why else found is None


@pytest.mark.gpu
def test_twice_the_work_reads_a_half():
    record = time(
        problem("return x.sin()", "torch.randn(4096, 8192)"), kernel("x.sin(); return x.sin()"), "cuda"
    )
    assert [record.call.speedup, record.device.speedup] == pytest.approx([0.5, 0.5], rel=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "forward",
    ["x.sum().item()", pytest.param("for _ in range(3000): x[0, 0] + 1", marks=pytest.mark.slow)],
    ids=["it synchronises", "it overfills the queue"],
)
def test_a_call_that_the_gpu_cannot_be_held_for(forward):
    record = time(problem("return x * 2"), kernel(f"{forward}\nreturn x * 2"), "cuda")
    assert record.call and record.device is None and "synchronises" in record.not_measured["device"]


@pytest.mark.gpu
@pytest.mark.slow
def test_a_busy_neighbour_is_noticed(neighbour):
    try:
        record = time(problem("return x + x"), kernel("return x * 2"), "cuda")
    except InfrastructureError as error:  # it also upset the checks of the clock
        assert "another process" in str(error)
    else:
        assert "another process" in record.flags["disturbed"] and record.attempts == 3


@pytest.fixture
def neighbour():
    code = "import torch; x = torch.ones(4096, 4096).cuda(); x @ x; print(flush=True)\nwhile True: x @ x"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield
        process.kill()
