rule generate:
    """Gets the kernel from a folder or an LLM. The transcript is no output or log: Snakemake deletes those."""
    input:
        records_before("generate"),
    output:
        record_of("generate"),
    log:
        error_of("generate"),
    params:
        stage="generate",
        cell=cell_of("generate"),
        root=ROOT,
    threads: lambda wildcards: 0 if calls_an_llm(wildcards) else 1
    resources:
        episodes=calls_an_llm,
    message:
        message_of("generate")
    conda:
        ENVIRONMENT
    script:
        "../scripts/stage.py"
