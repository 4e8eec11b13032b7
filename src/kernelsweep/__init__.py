"""kernelsweep measures how well LLM agents write GPU kernels."""

__version__ = "0.1.0"
