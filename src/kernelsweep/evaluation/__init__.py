"""Runs a cell's stages: the one loop over them, and the `Evaluator` that keeps an executor warm for it."""
