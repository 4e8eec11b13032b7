rule aggregate:
    """Turns the records into Parquet tables."""
    input:
        list(PLAN.jobs),
    output:
        [PLAN.root / table for table in TABLES],
        stamp=PLAN.stamp,
    log:
        PLAN.root / "aggregate.log",
    params:
        root=PLAN.root,
    message:
        "aggregate"
    conda:
        ENVIRONMENT
    script:
        "../scripts/aggregate.py"
