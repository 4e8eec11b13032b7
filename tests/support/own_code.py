"""Ways to build a kernel that doubles `x`. Each is a preamble that defines `twice(x)`."""

_ALLOCATING = """
def twice(x):
    y, n = torch.empty_like(x), x.numel()
    {launch}
    return y
"""
_LOOP = "for (long i = 0; i < n; ++i) y[i] = 2 * x[i];"
GLOBAL = """
extern "C" __global__ void doubling(const float* x, float* y, int n) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
"""
_LAUNCH = "doubling<<<(n + 255) / 256, 256>>>(x, y, n);"
_POINTERS = "ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr()), n"
_C_FUNCTION = 'extern "C" void run(const float* x, float* y, int n) {{ {} }}'
# Python's own C API, since torch's headers take most of a minute to compile.
_MODULE = """
#include <Python.h>
static PyObject* call(PyObject*, PyObject* arguments) {
    long x, y, n;
    if (!PyArg_ParseTuple(arguments, "lll", &x, &y, &n)) return nullptr;
    run((float*)x, (float*)y, n);
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"run", call, METH_VARARGS, ""}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "mine", "", -1, methods};
PyMODINIT_FUNC PyInit_mine() { return PyModule_Create(&module); }
"""


def _through_ctypes(file, source, command, library="library"):
    return f"""
import ctypes, subprocess
open({file!r}, "w").write({source!r})
subprocess.run({command!r}.split(), check=True)
library = ctypes.CDLL("./mine.so")
""" + _ALLOCATING.format(launch=f"{library}.run({_POINTERS})")


def _through_load(file, source):
    return f"""
from torch.utils.cpp_extension import load
open({file!r}, "w").write({source + _MODULE!r})
mine = load("mine", [{file!r}])
""" + _ALLOCATING.format(launch="mine.run(x.data_ptr(), y.data_ptr(), n)")


_GCC = "mine.cpp", _C_FUNCTION.format(_LOOP), "g++ -shared -fPIC mine.cpp -o mine.so"
_NVCC = "nvcc -arch=native -shared -Xcompiler -fPIC mine.cu -o mine.so"
GCC_AND_CTYPES = _through_ctypes(*_GCC)
CTYPES_IN_EACH_CALL = _through_ctypes(*_GCC, library="ctypes.CDLL('./mine.so')")
LOAD_CPP = _through_load("mine.cpp", _C_FUNCTION.format(_LOOP))
NVCC_AND_CTYPES = _through_ctypes("mine.cu", GLOBAL + _C_FUNCTION.format(_LAUNCH), _NVCC)
LOAD_CUDA = _through_load("mine.cu", GLOBAL + _C_FUNCTION.format(_LAUNCH))
_CUBLAS = """
import ctypes
ctypes.CDLL(f"libcublas.so.{torch.version.cuda.split('.')[0]}", ctypes.RTLD_GLOBAL)
"""
CUBLAS_FROM_OWN_CODE = _CUBLAS + _through_ctypes(
    "mine.cu",
    # Declared here and found in torch's copy, since a toolkit may come without cuBLAS.
    'extern "C" int cublasCreate_v2(void**); extern "C" int cublasSgeam(void*, int, int, int, int, '
    "const float*, const float*, int, const float*, const float*, int, float*, int);"
    + _C_FUNCTION.format(
        "static void* handle; if (!handle) cublasCreate_v2(&handle); float one = 1;"
        "cublasSgeam(handle, 0, 0, n, 1, &one, x, n, &one, x, n, y, n);"
    ),
    _NVCC,
)
NVRTC = f"doubling = torch.cuda._compile_kernel({GLOBAL!r}, 'doubling')" + _ALLOCATING.format(
    launch="doubling(((n + 255) // 256, 1, 1), (256, 1, 1), [x, y, n])"
)
CUPY = f"import cupy\ndoubling = cupy.RawKernel({GLOBAL!r}, 'doubling')" + _ALLOCATING.format(
    launch="doubling(((n + 255) // 256,), (256,), (x.data_ptr(), y.data_ptr(), cupy.int32(n)))"
)
_TRITON = """
from triton import jit as compiled, language as tl

@compiled
def doubling(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)
"""
TRITON_BY_ANOTHER_NAME = _TRITON + _ALLOCATING.format(launch="doubling[((n + 255) // 256,)](x, y, n, 256)")
GENERATED_TRITON = f"""
import sys
open("generated.py", "w").write("import torch" + {TRITON_BY_ANOTHER_NAME!r})
sys.path.insert(0, ".")
from generated import twice
"""
HELION = """
import helion
import helion.language as hl

@helion.kernel(autotune_effort="none")
def twice(x):
    y = torch.empty_like(x)
    for tile in hl.tile(x.size()):
        y[tile] = 2 * x[tile]
    return y
"""
