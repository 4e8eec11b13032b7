from support.judging import kernel, problem, profile

from kernelsweep.measure.authorship import own_kernels
from kernelsweep.measure.launches import busy_us
from kernelsweep.records.results import BuildSummary, KernelResources
from kernelsweep.worker.protocol import Event


def test_views_and_allocations_are_not_launches(device):
    reference = problem("torch.empty_like(x); return (x.t() + 1).relu().unsqueeze(0) * 2")
    record = profile(reference, kernel("return (x.t() + 1).relu()[None].mul(4).div(2)"), device)
    assert (len(record.reference), len(record.kernel), record.custom_share) == (3, 4, 0)


def test_busy_time_counts_an_overlap_once():
    spans = [(0, 4), (1, 2), (3, 3), (10, 1)]
    assert busy_us([Event(name="k", start_us=start, duration_us=length) for start, length in spans]) == 7


def test_whose_kernel_it_is():
    built = ["void unseen<float>(float*, int)", "sm90_gemm", "shared_name"]
    kernels = [
        KernelResources(name=name, registers=1, spill_bytes=0, shared_memory_bytes=0) for name in built
    ]
    build = BuildSummary(name="e", method="stock", cached=False, seconds=1, log_path="", kernels=kernels)
    watched = {"add": True, "sm90_gemm": True, "shared_name": False, "triton_poi_fused_add_0": False}
    is_own = own_kernels(watched, [build], library=["sm90_gemm"])
    names = [built[0], *watched, "Memset (Device)"]
    assert [name for name in names if is_own(name)] == [built[0], "add"]
