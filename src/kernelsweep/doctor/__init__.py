"""Tries what a sweep will need of this machine, before the sweep spends anything."""
