// What nvcc and torch give the host code of cuda_sources without being asked.
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <torch/types.h>

#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0, CUstream_st* = 0);

// The same overloads as nvcc's, so that the same calls are ambiguous.
#define KERNELSWEEP_EXTREMES(Result, A, B)                                                   \
    static inline Result min(A a, B b) { return (Result)b < (Result)a ? (Result)b : (Result)a; } \
    static inline Result max(A a, B b) { return (Result)a < (Result)b ? (Result)b : (Result)a; }
#define KERNELSWEEP_INTEGER_EXTREMES(T)                    \
    KERNELSWEEP_EXTREMES(T, T, T)                          \
    KERNELSWEEP_EXTREMES(unsigned T, unsigned T, T)        \
    KERNELSWEEP_EXTREMES(unsigned T, T, unsigned T)        \
    KERNELSWEEP_EXTREMES(unsigned T, unsigned T, unsigned T)
#define KERNELSWEEP_REAL_EXTREMES(Result, A, B)                              \
    static inline Result min(A a, B b) { return fmin((Result)a, (Result)b); } \
    static inline Result max(A a, B b) { return fmax((Result)a, (Result)b); }
KERNELSWEEP_INTEGER_EXTREMES(int)
KERNELSWEEP_INTEGER_EXTREMES(long)
KERNELSWEEP_INTEGER_EXTREMES(long long)
KERNELSWEEP_REAL_EXTREMES(float, float, float)
KERNELSWEEP_REAL_EXTREMES(double, double, double)
KERNELSWEEP_REAL_EXTREMES(double, float, double)
KERNELSWEEP_REAL_EXTREMES(double, double, float)

// cuda_runtime.h shows these to nvcc alone.
template <class T>
cudaError_t cudaFuncSetAttribute(T* kernel, cudaFuncAttribute attribute, int value) {
    return ::cudaFuncSetAttribute((const void*)kernel, attribute, value);
}
template <class T>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, T* kernel) {
    return ::cudaFuncGetAttributes(attributes, (const void*)kernel);
}
template <class T>
cudaError_t cudaFuncSetCacheConfig(T* kernel, cudaFuncCache preference) {
    return ::cudaFuncSetCacheConfig((const void*)kernel, preference);
}
template <class T>
cudaError_t cudaGetSymbolAddress(void** address, const T& symbol) {
    return ::cudaGetSymbolAddress(address, (const void*)&symbol);
}
template <class T>
cudaError_t cudaGetSymbolSize(size_t* size, const T& symbol) {
    return ::cudaGetSymbolSize(size, (const void*)&symbol);
}
template <class T>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
    return ::cudaMemcpyToSymbol((const void*)&symbol, from, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                    cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = 0) {
    return ::cudaMemcpyToSymbolAsync((const void*)&symbol, from, bytes, offset, kind, stream);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
    return ::cudaMemcpyFromSymbol(to, (const void*)&symbol, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t stream = 0) {
    return ::cudaMemcpyFromSymbolAsync(to, (const void*)&symbol, bytes, offset, kind, stream);
}
