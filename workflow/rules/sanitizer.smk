use rule compile as sanitizer with:
    """Runs the kernel under compute-sanitizer, for stray reads and races."""
    output:
        record_of("sanitizer"),
