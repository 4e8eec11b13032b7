"""Turns `load_inline` arguments into a cached binary, or a short diagnostic."""
