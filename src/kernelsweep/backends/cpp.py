"""C++ for the CPU, built by `load_inline`."""

from kernelsweep.backends.base import Backend


class Cpp(Backend):
    name = "cpp"
    device = "cpu"
    template = '{% extends "cpp.md.jinja" %}'
