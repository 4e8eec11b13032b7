"""Which records are still to be made. Time stamps have no say, since a copy of a folder changes them."""

import os
from collections.abc import Container, Mapping
from pathlib import Path

from kernelsweep.records.run import STAGES, has_failed, stages_before
from kernelsweep.sweep.plan import Job, Plan

_FOLLOWS = {stage: stages_before(stage)[-1] for stage in STAGES[1:]}


def due_jobs(plan: Plan, forced: Container[str] = ()) -> dict[str, Job]:
    """Those whose record is missing or forced, by its stage or its path, and all that follow from them."""
    due: dict[str, Job] = {}
    for path, job in plan.jobs.items():  # a record comes after those that it needs
        follows_one = job.stage in _FOLLOWS and job.paths[_FOLLOWS[job.stage]] in due
        if follows_one or job.stage in forced or path in forced or not os.path.exists(path):
            due[path] = job
    return due


def to_replace(plan: Plan, remade: Container[str]) -> list[str]:
    """What goes before some records are made. A measurement that the command won't take again stays,
    unless a record that it follows from is lost. A failure may only repeat an earlier one, so it goes."""
    unfounded = due_jobs(plan)
    return [
        path
        for path in due_jobs(plan, remade)
        if path in unfounded or path in remade or has_failed(Path(path))
    ]


def targets_of(due: Mapping[str, Job]) -> list[str]:
    """The fewest records to ask Snakemake for. It finds by itself what a missing record needs."""
    implied = {record_before(job) for path, job in due.items() if not os.path.exists(path)}
    return [path for path in due if path not in implied]


def record_before(job: Job) -> str | None:
    """The last of those that it needs. That one needs the others."""
    return job.paths[_FOLLOWS[job.stage]] if job.stage in _FOLLOWS else None
