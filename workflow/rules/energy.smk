use rule compile as energy with:
    """Meters each side's energy per call."""
    output:
        record_of("energy"),
    priority: priority_of("energy")
