use rule compile as profiling with:
    """Lists each side's launches and peak memory in one call."""
    output:
        record_of("profiling"),
    priority: priority_of("profiling")
