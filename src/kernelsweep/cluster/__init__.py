"""A sweep in batches, through SLURM or on this machine: its settings, and tools that run on another node."""
