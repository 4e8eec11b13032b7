rule correctness:
    """Compares the kernel's outputs with the reference's."""
    input:
        records_before("correctness"),
    output:
        record_of("correctness"),
    log:
        error_of("correctness"),
    params:
        stage="correctness",
        cell=cell_of("correctness"),
        root=ROOT,
    resources:
        gpu=gpus_for("correctness"),
    message:
        message_of("correctness")
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
