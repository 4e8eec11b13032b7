"""Has a language model write a kernel. Importing this package does not import torch."""

from kernelsweep.agent.endpoint import api_key
from kernelsweep.agent.loop import generate

__all__ = ["api_key", "generate"]
