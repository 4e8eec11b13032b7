"""Starts confined processes, by forking a server that has already imported torch."""
