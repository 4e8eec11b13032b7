use rule compile as correctness with:
    """Compares the kernel's outputs with the reference's."""
    output:
        record_of("correctness"),
    priority: priority_of("correctness")
