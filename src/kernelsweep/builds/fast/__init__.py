"""The fast path: compiles host and device code apart.

nvcc then never reads torch's headers, and g++ reads them once.
"""
