"""Which records `rejudge` replaces."""

import pytest
from support.sweeps import plan, write

from kernelsweep.cell import EPISODE, TRANSCRIPT
from kernelsweep.errors import UsageError
from kernelsweep.sweep.episodes import require_ready
from kernelsweep.sweep.rejudge import older_records

pytestmark = pytest.mark.usefixtures("folder")

LLM = {"name": "m", "model": "x", "base_url": "http://127.0.0.1:1/v1", "api_key_env": "UNSET_KEY"}


def stored(**texts):
    """A plan whose records are the first judge's, but for the stages that are given a text."""
    planned = plan(models=[LLM], depth="check")
    for path, job in planned.jobs.items():
        write(path, texts.get(job.stage, "{}"))
    return planned


def older_stages(planned):
    return {planned.jobs[path].stage for path in older_records(planned)}


def test_only_an_older_judges_records_are_replaced():
    planned = stored(audit='{"judge_version": 2}', compile="damaged")
    for name in (EPISODE, TRANSCRIPT):
        write(planned.root / planned.cells[0].episode_folder / name, "")
    assert older_stages(planned) == {"generate", "correctness"}


def test_a_paid_kernel_whose_journal_is_gone_is_kept_and_judged_again():
    assert older_stages(stored()) == {"compile", "correctness"}


def test_a_problem_that_is_still_broken_needs_no_key():
    planned = plan(models=[LLM])
    with pytest.raises(UsageError, match="UNSET_KEY"):
        require_ready(planned)
    write(next(iter(planned.jobs)), '{"failure": {"outcome": "broken_problem", "reason": "it raises"}}')
    require_ready(planned)
