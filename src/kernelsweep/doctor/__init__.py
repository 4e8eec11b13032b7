"""`kernelsweep doctor`: checks that this machine has what a sweep needs, before the sweep spends anything."""
