use rule audit as compile with:
    """Builds the kernel into the cache. Needs no GPU."""
    output:
        record_of("compile"),
    log:
        error_of("compile"),
    message:
        "{wildcards.stage} {wildcards.model}/{wildcards.variant} {wildcards.problem_id} #{wildcards.sample}"
