"""Starts confined processes, by forking a warm one."""
