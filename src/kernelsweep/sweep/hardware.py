"""Re-exports the hardware names that callers of `sweep.single.evaluate` import from this module."""

from kernelsweep.hardware import Hardware, conditions_of, find_hardware

__all__ = ["Hardware", "conditions_of", "find_hardware"]
