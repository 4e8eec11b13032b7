for kind in BATCH_KINDS:

    rule:
        name:
            f"{kind}_batch"
        input:
            batches_before(kind),
        output:
            file_of(kind, "done"),
        log:
            file_of(kind, "log"),
        localrule: is_on_submit_host(kind)
        threads: threads_of(kind)
        resources:
            **{name: asked(kind, name) for name in BATCH_RESOURCES},
            episodes=episodes_of(kind),
            attempt=lambda wildcards, attempt: attempt,
        message:
            f"{kind} batch {{wildcards.number}}"
        conda:
            ENVIRONMENT
        script:
            "../scripts/batch.py"
