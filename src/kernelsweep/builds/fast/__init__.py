"""Compiles host and device code apart, so that nvcc never reads torch's headers and g++ reads them once."""
