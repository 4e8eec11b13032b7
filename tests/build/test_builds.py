"""Real builds, with nvcc and no GPU."""

from support.judging import assert_outcome, build, kernel
from support.sweeps import PROJECT

EXAMPLE = (PROJECT / "examples/cuda/rms_norm.py").read_text()


def test_a_cuda_kernel_builds_and_a_renamed_one_is_the_same_build():
    [first] = build(EXAMPLE).builds
    assert first.diagnostic is None
    [resources] = first.kernels
    assert resources.name.startswith("rms_norm_kernel(") and resources.registers > 0
    assert (resources.spill_bytes, resources.shared_memory_bytes) == (0, 64)
    renamed = build(EXAMPLE.replace('load_inline("rms_norm"', 'load_inline("another"'))
    assert_outcome(renamed, "correct")
    assert [(each.name, each.cached) for each in renamed.builds] == [("another", True)]


def test_an_import_that_needs_a_gpu_is_deferred():
    record = build(kernel("return x", preamble="TABLE = torch.zeros(4, device='cuda')"))
    assert record.failure is None and record.deferred
