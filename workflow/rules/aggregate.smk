rule aggregate:
    """Turns the records into Parquet tables."""
    input:
        work_to_do,
    output:
        [ROOT / table for table in TABLES],
        stamp=STAMP,
    log:
        ROOT / "aggregate.log",
    params:
        root=ROOT,
    localrule: True
    threads: 4
    message:
        "aggregate"
    conda:
        ENVIRONMENT
    script:
        "../scripts/aggregate.py"
