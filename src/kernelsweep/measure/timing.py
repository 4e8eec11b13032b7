"""The timing stage: the two sides take turns, in shuffled rounds."""

import random
import time

from kernelsweep.config.settings import TimingSettings
from kernelsweep.judge.contest import Contest, contest
from kernelsweep.judge.seeds import derive, secret_seed
from kernelsweep.measure.rounds import Round, time_round
from kernelsweep.measure.statistics import compare_times
from kernelsweep.records.base import Failed
from kernelsweep.records.requests import TimingRequest
from kernelsweep.records.results import Comparison, TimingRecord
from kernelsweep.worker.site import Site
from kernelsweep.worker.tensors import describe

_WARM_UP_ROUNDS = 3
_MAX_CALLS, _MAX_BLOCK_US, _MAX_BLOCK_BYTES = 10, 20_000, 512 << 20
_TIGHT = 0.02


def timing(request: TimingRequest, site: Site) -> TimingRecord:
    seed = secret_seed() if request.seed is None else request.seed
    settings = request.settings
    try:
        with contest(
            request.task, site, seed, references=1, timed=True, threads=settings.cpu_threads
        ) as sides:
            return _measure(sides, settings, seed)
    except Failed as error:
        return TimingRecord(failure=error.failure, seed=seed)


def _measure(sides: Contest, settings: TimingSettings, seed: int) -> TimingRecord:
    order = random.Random(derive(seed, "order"))
    sample = sides.examiner.next_call()
    sample.undo()
    sides.admit_kernel()
    warm = [time_round(sides, 1, order) for _ in range(_WARM_UP_ROUNDS)][-1]
    slower_us = max(*warm.reference.times_us, *warm.kernel.times_us)
    calls = max(
        1, int(min(_MAX_CALLS, _MAX_BLOCK_US / slower_us, _MAX_BLOCK_BYTES / max(sample.case.size, 1)))
    )
    call = _compared(_take_turns(sides, settings, calls, order))
    return TimingRecord(seed=seed, timed_shapes=describe(sample.case.inputs), call=call)


def _take_turns(sides: Contest, settings: TimingSettings, calls: int, order: random.Random) -> list[Round]:
    deadline = time.monotonic() + settings.max_seconds
    rounds = [time_round(sides, calls, order) for _ in range(settings.min_rounds)]
    while time.monotonic() < deadline:
        if len(rounds) % settings.min_rounds == 0 and _is_tight(_compared(rounds)):
            break
        rounds.append(time_round(sides, calls, order))
    return rounds


def _compared(rounds: list[Round]) -> Comparison:
    return compare_times(
        [each.reference.times_us for each in rounds], [each.kernel.times_us for each in rounds]
    )


def _is_tight(comparison: Comparison) -> bool:
    return comparison.high - comparison.low <= _TIGHT * comparison.speedup
