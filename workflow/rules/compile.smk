rule compile:
    """Builds the kernel into the cache. Needs no GPU."""
    input:
        records_before("compile"),
    output:
        record_of("compile"),
    log:
        error_of("compile"),
    params:
        stage="compile",
        cell=cell_of("compile"),
        root=ROOT,
    message:
        message_of("compile")
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
