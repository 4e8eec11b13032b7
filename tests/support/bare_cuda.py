"""CUDA kernels without torch's headers, which even the stock path builds in seconds."""

from support.judging import kernel


def bare_kernel(cuda_source, **arguments):
    """A kernel file that builds `cuda_source` on the stock path, and loads it as a plain library."""
    call = f"'bare', '', {cuda_source!r}, no_implicit_headers=True, is_python_module=False, **{arguments!r}"
    return kernel("return x", preamble=f"import torch.utils.cpp_extension as e\ne.load_inline({call})")
