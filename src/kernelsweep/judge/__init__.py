"""The judge: it holds the seeds and the right answers, and gives the verdict.

It never runs a kernel's code.
"""
