use rule compile as timing with:
    """Times the reference and the kernel, taking turns."""
    output:
        record_of("timing"),
    priority: priority_of("timing")
