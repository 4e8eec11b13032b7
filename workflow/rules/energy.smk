rule energy:
    """Meters each side's energy per call."""
    input:
        records_before("energy"),
    output:
        record_of("energy"),
    log:
        error_of("energy"),
    params:
        stage="energy",
        cell=cell_of("energy"),
        root=ROOT,
    resources:
        gpu=gpus_for("energy"),
    message:
        message_of("energy")
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
