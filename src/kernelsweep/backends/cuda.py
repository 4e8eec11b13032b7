"""CUDA C++, built by `load_inline`."""

from kernelsweep.backends.base import Backend


class Cuda(Backend):
    name = "cuda"
    device = "cuda"
    template = '{% extends "cuda.md.jinja" %}'
