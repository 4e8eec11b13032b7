rule profiling:
    """Lists each side's launches and peak memory in one call."""
    input:
        records_before("profiling"),
    output:
        record_of("profiling"),
    log:
        error_of("profiling"),
    params:
        stage="profiling",
        cell=cell_of("profiling"),
        root=ROOT,
    resources:
        gpu=gpus_for("profiling"),
    message:
        message_of("profiling")
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
