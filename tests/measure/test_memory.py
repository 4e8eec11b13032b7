import pytest
from support.judging import kernel, problem, profile

SIZE = 4 << 20
INPUTS = "torch.randn(1024, 1024)"


def test_the_peak_leaves_out_inputs_and_weights(device):
    weights = "self.w = nn.Parameter(torch.randn(1024, 1024))"
    reference = problem("a = x * self.w; b = a + 1; return a * b", INPUTS, weights)
    record = profile(reference, kernel("a = x * self.w; return a.addcmul_(a, a)", weights), device)
    assert (record.reference_memory_bytes, record.kernel_memory_bytes) == (3 * SIZE, SIZE)


def test_a_librarys_workspace_is_left_out(any_device):
    init, forward = "self.conv = nn.Conv2d(32, 32, 3, padding=1)", "return self.conv(x)"
    record = profile(problem(forward, "torch.randn(8, 32, 64, 64)", init), kernel(forward, init), any_device)
    assert record.reference_memory_bytes == record.kernel_memory_bytes == SIZE


@pytest.mark.gpu
@pytest.mark.slow
def test_scratch_space_that_is_kept_counts():
    forward = "return torch.mm(x, x, out=self.scratch) * 2"
    candidate = kernel(forward, "self.scratch = torch.empty(1024, 1024, device='cuda')")
    record = profile(problem("return x @ x * 2", INPUTS), candidate, "cuda")
    assert record.reference_memory_bytes == record.kernel_memory_bytes == 2 * SIZE


def test_an_allocator_of_its_own_gives_no_figure():
    record = profile(
        problem("return x * 2"), kernel("return x * 2", preamble="SOURCE = 'cudaMalloc(&p, n);'")
    )
    assert record.kernel_memory_bytes is None and "cudaMalloc" in record.not_measured["kernel_memory_bytes"]
