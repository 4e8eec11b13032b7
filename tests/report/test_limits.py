"""The sentences that open a run's page, mostly on the released H100 records."""

import pytest
from support.sweeps import RELEASED, rows_of

from kernelsweep.agent.tools.profile import ProfileResult
from kernelsweep.measure.diagnosis import KernelTotal, by_kernel
from kernelsweep.records.measurements import Counters
from kernelsweep.report.limits import what_limits
from kernelsweep.tables.manifest import read_manifest, read_run
from kernelsweep.tables.runs import run_row

[ROW] = rows_of("m", [2], kernel_time_us=100, kernel_device_time_us=100)
BUSY, FEW = Counters(dram_pct=90), Counters(waves=0.1, blocks=8)


def released(problem):
    entry = next(each for each in read_manifest(RELEASED).cells if each.label.problem == problem)
    return entry.label, read_run(RELEASED, entry)


@pytest.mark.parametrize(
    ("problem", "phrases"),
    [
        ("contact_map", ["by low occupancy: contact_kernel", "only 12.5% occupancy", "171 registers"]),
        ("rms_norm", ["by memory bandwidth", "79% of DRAM's peak"]),
        ("pairwise_distance", ["38% of their time waiting for loads"]),
        ("metropolis_hastings", ["by instruction throughput for 96%", "the library's distribution"]),
        (
            "triangle_update_incoming",
            [
                "by low occupancy for 82%",
                "168 registers",
                "107 registers",
                "uncoalesced stores in update_kernel",
            ],
        ),
    ],
)
def test_a_released_kernels_limit(problem, phrases):
    label, run = released(problem)
    said = what_limits(run_row(label, run), by_kernel(run.profiling.kernel, run.counters.launches), "")
    assert [phrase for phrase in phrases if phrase not in said] == []


def test_the_agent_gets_the_same_diagnosis_and_no_selected_stall():
    label, run = released("contact_map")
    assert run.counters.summary.stalls_pct["selected"] > 18  # the second largest
    text = ProfileResult.of(run.timing, run.profiling, run.counters, run.audit, label.conditions).text
    assert "Hint: contact_kernel can reach only 12.5% occupancy, since each thread needs 171" in text
    assert "warp stalls: long_scoreboard 25%, short_scoreboard 16%, lg_throttle 10%" in text


def kernels(*parts):
    return [KernelTotal(f"k{at}", 1, 100 * share, share, True, its) for at, (share, its) in enumerate(parts)]


def test_the_limit_with_most_time_wins_over_that_of_the_longest_kernel():
    said = what_limits(ROW, kernels((0.4, BUSY), (0.3, FEW), (0.3, FEW)), "")
    assert said.startswith("This kernel is limited by too few blocks for 60% of its GPU time: k1 (30%)")


def test_time_without_counters_is_not_explained():
    said = what_limits(ROW, kernels((0.9, None), (0.1, BUSY)), "")
    assert "for 10% of its GPU time" in said and said.endswith("no counters for 90% of its GPU time.")
    assert what_limits(ROW, kernels((1, None)), "ncu was not found").endswith("(ncu was not found).")


def test_unremarkable_counters_name_no_limit():
    said = what_limits(ROW, kernels((1, Counters(dram_pct=40, sm_pct=30))), "")
    assert "no single limit" in said and "40% of DRAM's peak and 30% of the SMs' peak" in said


@pytest.mark.parametrize(("gpu_us", "cause"), [(20, "the host"), (70, "memory bandwidth")])
def test_the_host_is_the_limit_if_the_gpu_waits_for_most_of_a_call(gpu_us, cause):
    said = what_limits(ROW.model_copy(update={"kernel_device_time_us": gpu_us}), kernels((1, BUSY)), "")
    assert (
        said.startswith(f"This kernel is limited by {cause}") and f"{100 - gpu_us}.0 µs of a call's" in said
    )
