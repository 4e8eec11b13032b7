rule audit:
    """Checks that a problem can be scored, before any token is spent on it."""
    input:
        previous_record,
    output:
        record_of("audit"),
    log:
        error_of("audit"),
    params:
        cell=cell_of,
        root=ROOT,
    resources:
        gpu=gpus_for,
    message:
        "{wildcards.stage} {wildcards.problem_id}"
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
