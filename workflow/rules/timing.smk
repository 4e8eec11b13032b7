rule timing:
    """Times the reference and the kernel, taking turns."""
    input:
        records_before("timing"),
    output:
        record_of("timing"),
    log:
        error_of("timing"),
    params:
        stage="timing",
        cell=cell_of("timing"),
        root=ROOT,
    resources:
        gpu=gpus_for("timing"),
    message:
        message_of("timing")
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
