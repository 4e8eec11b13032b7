use rule compile as counters with:
    """Reads the hardware counters of the longest kernels, with Nsight Compute."""
    output:
        record_of("counters"),
    priority: priority_of("counters")
