"""Spares Snakemake work that it would repeat for each of tens of thousands of jobs.

Most of these reach into its internals. They change no result, and a Snakemake without them is only slower.
"""

import atexit
import contextlib
import functools
import gc
from typing import Any

import snakemake.common
import snakemake.dag
import snakemake.io
import snakemake.rules


@functools.cache
def spare_repeated_work() -> None:
    gc.set_threshold(100_000, 50, 100)  # the graph is millions of objects, and all of them stay
    atexit.register(gc.freeze)  # or they are taken apart one by one at the exit
    for shortcut in (_look_for_each_script_once, _inspect_each_function_once, _parse_each_pattern_once):
        with contextlib.suppress(AttributeError):
            shortcut()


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


def _parse_each_pattern_once() -> None:
    wildcard, fill = snakemake.io.WILDCARD_REGEX, snakemake.io.apply_wildcards
    match = snakemake.io._IOFile.match

    @functools.lru_cache(maxsize=1000)
    def parsed(pattern: str) -> tuple[list[tuple[str, str]], str]:
        """Each wildcard's name with the text before it, and the text after the last."""
        pieces, end = [], 0
        for found in wildcard.finditer(pattern):
            pieces.append((pattern[end : found.start()], found["name"]))
            end = found.end()
        return pieces, pattern[end:]

    def match_if_possible(file: Any, target: str) -> Any:
        # The stages' patterns differ only before their last wildcard, which a regex finds by backtracking.
        pieces, _ = parsed(str(file.file))
        return None if pieces and pieces[-1][0] not in target else match(file, target)

    def fill_parsed(pattern: str, wildcards: Any) -> Any:
        if "{" not in pattern:  # such paths are many, and would push the patterns out of the cache
            return fill(pattern, wildcards)
        pieces, rest = parsed(str(pattern))
        try:
            return "".join([text + str(wildcards[name]) for text, name in pieces]) + rest
        except KeyError:
            return fill(pattern, wildcards)  # for its error

    snakemake.io._IOFile.match = match_if_possible
    snakemake.io.apply_wildcards = fill_parsed
