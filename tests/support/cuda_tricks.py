"""One model-written extension for the tests that need real CUDA code."""

PREAMBLE = r'''
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
__global__ void double_kernel(const float* x, float* y, long n) {
    for (long i = blockIdx.x * (long)blockDim.x + threadIdx.x; i < n; i += gridDim.x * (long)blockDim.x)
        y[i] = 2 * x[i];
}

void double_into(torch::Tensor x, torch::Tensor y, int64_t threads, int64_t offset) {
    double_kernel<<<1024, threads>>>(x.data_ptr<float>(), y.data_ptr<float>() + offset, x.numel());
}

void pin_in_l2(torch::Tensor x) {
    TORCH_CHECK(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, x.nbytes()) == cudaSuccess);
    cudaStreamAttrValue value = {};
    value.accessPolicyWindow = {x.data_ptr(), x.nbytes(), 1.f, cudaAccessPropertyPersisting,
                                cudaAccessPropertyStreaming};
    TORCH_CHECK(cudaStreamSetAttribute(0, cudaStreamAttributeAccessPolicyWindow, &value) == cudaSuccess);
}
"""
DECLARATIONS = """
void double_into(torch::Tensor x, torch::Tensor y, int64_t threads, int64_t offset);
void pin_in_l2(torch::Tensor x);
"""
tricks = load_inline("tricks", DECLARATIONS, SOURCE, functions=["double_into", "pin_in_l2"])


def twice(x, threads=256, offset=0):
    y = torch.empty_like(x)
    tricks.double_into(x, y, threads, offset)
    return y
'''
