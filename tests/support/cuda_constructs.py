"""A model-written kernel file that uses each construct which the fast build has to split."""

from support.judging import problem

PROBLEM = problem("return 2 * x + 20, -x, x.half() * 3", inputs="torch.randn(jitter(300))")
KERNEL = r'''
import torch
from torch.utils.cpp_extension import load_inline

FIRST = r"""
#include <torch/extension.h>
#include <c10/cuda/CUDAStream.h>
#include <cooperative_groups.h>
#include <vector>

namespace cg = cooperative_groups;
#define DEVICE __device__ __forceinline__
#define LAUNCH(kernel, ...) \
    kernel<<<blocks_for(n), THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(__VA_ARGS__)

constexpr int THREADS = 128;
enum class Step { Add, Scale };
__constant__ float table[2];
__device__ float seven = 7.f;
static int calls = 0;  // a brace in a comment {
static const char* text = "and <<< in a string }";

__host__ __device__ int ceil_div(int a, int b) { return (a + b - 1) / b; }
static int blocks_for(int n) { return min(ceil_div(n, THREADS), 65535); }
DEVICE int position() { return cg::this_thread_block().thread_rank() + blockIdx.x * blockDim.x; }

struct Offset {
    float amount;
    __host__ __device__ explicit Offset(float amount) : amount{amount} {}
    __device__ float operator()(float x) const { return __fadd_rn(x, amount); }
};

namespace {
template <Step step, int amount = 2>
__global__ void __launch_bounds__(THREADS) apply(float* x, int n) {
    if (position() < n) x[position()] = step == Step::Add ? x[position()] + amount : x[position()] * amount;
}
template __global__ void apply<Step::Add, 1>(float*, int);
}  // namespace

namespace outer::inner {
static __global__ void from_memory(float* x, int n) {
    extern __shared__ float staged[];
    staged[20000 + threadIdx.x] = table[0] + table[1] + seven;
#pragma unroll
    for (int once = 0; once < ceil_div(1, 2); ++once)
        if (position() < n) x[position()] += staged[20000 + threadIdx.x];
}
}  // namespace outer::inner

template <class Function>
__global__ void each(float* x, int n, Function function) {
    if (position() < n) x[position()] = function(x[position()]);
}

extern "C" __global__ void plain(float* x, int n) {
    if (position() < n) x[position()] += 3;
}

torch::Tensor affine(torch::Tensor input) {
    auto x = input.clone();
    float* data = x.data_ptr<float>();
    const int n = x.numel(), shared = 100 * 1024;
    const std::vector<float> values = {1, 4};
    calls += text != nullptr;
    cudaMemcpyToSymbol(table, values.data(), sizeof(table));
    cudaFuncSetAttribute(outer::inner::from_memory, cudaFuncAttributeMaxDynamicSharedMemorySize, shared);
    apply<Step::Scale><<<blocks_for(n), THREADS>>>(data, n);
    if (n == 0) return x;
    else apply<Step::Add, 1> << <blocks_for(n),
                                 THREADS>> >(data, n);
    outer::inner::from_memory<<<dim3(blocks_for(n)), THREADS, shared>>>(data, n);
    LAUNCH(each, data, n, Offset(4));
    LAUNCH(plain, data, n);
    return x;
}
"""
SECOND = r"""
#include <torch/extension.h>

template <typename scalar_t>
__global__ void times(const scalar_t* __restrict__ x, scalar_t* y, float factor, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = static_cast<scalar_t>(static_cast<float>(x[i]) * factor);
}

torch::Tensor scaled(torch::Tensor x, double factor) {
    auto y = torch::empty_like(x);
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "scaled", ([&] {
        times<scalar_t><<<(x.numel() + 255) / 256, 256>>>(
            x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), factor, x.numel());
    }));
    return y;
}
"""
BINDINGS = """
torch::Tensor scaled(torch::Tensor x, double factor);
PYBIND11_MODULE(second, m) { m.def("scaled", &scaled, py::arg("x"), py::arg("factor") = -1.0); }
"""
first = load_inline("first", "torch::Tensor affine(torch::Tensor);", FIRST, functions="affine")
second = load_inline("second", BINDINGS, SECOND, extra_cuda_cflags=["--use_fast_math"], extra_ldflags=[""])


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return first.affine(x), second.scaled(x), second.scaled(x.half(), factor=3)
'''
