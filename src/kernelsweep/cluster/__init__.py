"""A sweep through SLURM: its settings, its batches, and tools that run on another node."""
