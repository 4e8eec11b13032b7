rule audit:
    """Checks that a problem can be scored, before any token is spent on it."""
    output:
        record_of("audit"),
    log:
        error_of("audit"),
    params:
        stage="audit",
        cell=cell_of("audit"),
        root=ROOT,
    resources:
        gpu=gpus_for("audit"),
    message:
        "audit {wildcards.problem_id}"
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
