"""Runs a stage's request in a warm process. Importing this package does not import torch."""

from kernelsweep.executor.client import run, serving

__all__ = ["run", "serving"]
