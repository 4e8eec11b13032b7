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
            slurm_account=asked(kind, "slurm_account"),
            qos=asked(kind, "qos"),
            slurm_partition=asked(kind, "slurm_partition"),
            gpu=asked(kind, "gpu"),
            gpu_model=asked(kind, "gpu_model"),
            slurm_extra=asked(kind, "slurm_extra"),
            cpus_per_task=asked(kind, "cpus_per_task"),
            mem_mb=asked(kind, "mem_mb"),
            runtime=asked(kind, "runtime"),
            cards=asked(kind, "cards"),
            episodes=episodes_of(kind),
            attempt=lambda wildcards, attempt: attempt,
        message:
            f"{kind} batch {{wildcards.number}}"
        conda:
            ENVIRONMENT
        script:
            "../scripts/batch.py"
