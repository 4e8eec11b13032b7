"""Spares Snakemake work that it would repeat for each of tens of thousands of jobs.

Two of these reach into its internals. They change no result, and a Snakemake without them is only slower.
"""

import atexit
import contextlib
import functools
import gc
from typing import Any

import snakemake.common
import snakemake.dag
import snakemake.rules


@functools.cache
def spare_repeated_work() -> None:
    gc.set_threshold(100_000, 50, 100)  # the graph is millions of objects, and all of them stay
    atexit.register(gc.freeze)  # or they are taken apart one by one at the exit
    with contextlib.suppress(AttributeError):
        _look_for_each_script_once()
    with contextlib.suppress(AttributeError):
        _inspect_each_function_once()


def _look_for_each_script_once() -> None:
    look_for_script, found = snakemake.dag.ScriptProcessor.process_job, set()

    def once(processor: Any, job: Any) -> None:
        if (processor, job.rule) not in found:
            look_for_script(processor, job)
            if "{" not in f"{job.rule.script}{job.rule.notebook}":  # or each job has its own
                found.add((processor, job.rule))

    snakemake.dag.ScriptProcessor.process_job = once


def _inspect_each_function_once() -> None:
    parameters_of = snakemake.common.get_function_params
    remembered = functools.lru_cache(maxsize=1000)(parameters_of)

    def once(function: Any) -> Any:
        return (remembered if function.__hash__ else parameters_of)(function)

    snakemake.common.get_function_params = snakemake.rules.get_function_params = once
