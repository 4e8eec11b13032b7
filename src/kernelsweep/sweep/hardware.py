"""Where version 0.1.0 had these names, which `sweep.single.evaluate` takes."""

from kernelsweep.hardware import Hardware, conditions_of, find_hardware

__all__ = ["Hardware", "conditions_of", "find_hardware"]
