rule report:
    """Writes the static report."""
    input:
        rules.aggregate.output,
    output:
        PLAN.root / INDEX,
        report(
            str(PLAN.root / LEADERBOARD_CSV),
            caption="../report/leaderboard.rst",
            category="Leaderboard",
        ),
    log:
        PLAN.root / "report.log",
    params:
        root=PLAN.root,
    threads: 8
    message:
        "report"
    conda:
        ENVIRONMENT
    script:
        "../scripts/report.py"
