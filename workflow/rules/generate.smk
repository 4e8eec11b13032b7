use rule compile as generate with:
    """Gets the kernel from the model. The transcript is no output or log, since Snakemake deletes those."""
    output:
        record_of("generate"),
    threads: lambda wildcards: 0 if calls_an_llm(wildcards) else 1
    resources:
        episodes=calls_an_llm,
