"""Measures a kernel that has been found correct, beside its reference."""
