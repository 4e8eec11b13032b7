// torch/extension.h without the C++ frontend, which is most of its cost.
#include <torch/types.h>

#include <ATen/Parallel.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
