rule counters:
    """Reads the hardware counters of the longest kernels, with Nsight Compute."""
    input:
        records_before("counters"),
    output:
        record_of("counters"),
    log:
        error_of("counters"),
    params:
        stage="counters",
        cell=cell_of("counters"),
        root=ROOT,
    resources:
        gpu=gpus_for("counters"),
    message:
        message_of("counters")
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
