rule baseline:
    """Times torch.compile and TF32 against the reference, once for a problem."""
    input:
        records_before("baseline"),
    output:
        record_of("baseline"),
    log:
        error_of("baseline"),
    params:
        stage="baseline",
        cell=cell_of("baseline"),
        root=ROOT,
    resources:
        gpu=gpus_for("baseline"),
    message:
        "baseline {wildcards.problem_id}"
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
