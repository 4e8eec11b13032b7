rule report:
    """Writes the static report."""
    input:
        tables_to_make,
    output:
        ROOT / INDEX,
        report(
            str(ROOT / LEADERBOARD_CSV),
            caption="../report/leaderboard.rst",
            category="Leaderboard",
        ),
    log:
        ROOT / "report.log",
    params:
        root=ROOT,
    localrule: True
    threads: 8
    message:
        "report"
    conda:
        ENVIRONMENT
    script:
        "../scripts/report.py"
