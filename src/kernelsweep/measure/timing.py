"""The timing stage: the two sides take turns, in shuffled rounds."""

import random
import statistics
import time

from kernelsweep.judge.contest import Contest, contest
from kernelsweep.judge.seeds import derive, secret_seed
from kernelsweep.judge.trials import VALUE_TRIALS
from kernelsweep.measure import clock_checks
from kernelsweep.measure.floor import below_the_floor
from kernelsweep.measure.rounds import Round, decoy_round, time_block, time_round
from kernelsweep.measure.statistics import Rounds, compare_times
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.records.requests import TimingRequest
from kernelsweep.records.results import TimingRecord
from kernelsweep.worker.remote_model import Case
from kernelsweep.worker.site import Site
from kernelsweep.worker.tensors import describe

_WARM_UP_CALLS = 3
_MAX_CALLS, _MAX_BLOCK_US, _MAX_BLOCK_BYTES = 24, 30_000, 512 << 20
_TIGHT = 0.02
_LATER_DECOY_SHARE = 0.1
_HEARINGS = 3
"""A doubt about the clock must come up this often in a row, since a busy machine can cause one."""
_SOLO_BLOCKS, _SLOWED = 4, 1.3


def timing(request: TimingRequest, site: Site) -> TimingRecord:
    seed = secret_seed() if request.seed is None else request.seed
    threads, weights = request.settings.cpu_threads, request.correctness.perturbed_weights
    try:
        with contest(
            request.task, site, seed, references=1, timed=True, threads=threads, weights=weights
        ) as sides:
            return _measure(sides, request, seed)
    except Failed as error:
        return TimingRecord(failure=error.failure, seed=seed)


def _measure(sides: Contest, request: TimingRequest, seed: int) -> TimingRecord:
    order = random.Random(derive(seed, "order"))
    sample = sides.examiner.next_call()
    sample.undo()
    case = sample.case
    cold = _reference_alone(sides, case, 1, _WARM_UP_CALLS)
    before = _reference_alone(sides, case, _block_size(case, cold[-1][0]), _SOLO_BLOCKS)
    sides.admit_kernel()
    warm = [time_round(sides, 1, order) for _ in range(_WARM_UP_CALLS)][-1]
    calls = _block_size(case, max(*warm.reference.times_us, *warm.kernel.times_us))
    rounds = _believable_rounds(sides, request, calls, order)
    reference, kernel = _times(rounds)
    flags = {}
    if _median(reference) > _SLOWED * _median(before):
        sides.kernel.close()
        after = _reference_alone(sides, case, calls, len(rounds))
        if _median(reference) > _SLOWED * _median(after):
            flags["reference_slowed"] = (
                f"the reference took {_median(reference):.1f} µs beside the kernel, so it was timed alone"
            )
            reference = after
    call = compare_times(reference, kernel)
    if why := below_the_floor(case, call.kernel.median_us, sides.site.device):
        flags["below_roofline"] = why
    return TimingRecord(seed=seed, timed_shapes=describe(case.inputs), call=call, flags=flags)


def _block_size(case: Case, call_us: float) -> int:
    return max(1, int(min(_MAX_CALLS, _MAX_BLOCK_US / call_us, _MAX_BLOCK_BYTES / max(case.size, 1))))


def _reference_alone(sides: Contest, case: Case, calls: int, blocks: int) -> Rounds:
    return [time_block(sides.references[0], [case] * calls).warm_us for _ in range(blocks)]


def _believable_rounds(
    sides: Contest, request: TimingRequest, calls: int, order: random.Random
) -> list[Round]:
    for _ in range(_HEARINGS):
        rounds = _take_turns(sides, request, calls, order)
        doubt = clock_checks.against_the_judges_clock(rounds, sides.site.kind)
        if not (doubt := doubt or clock_checks.against_a_known_delay(sides, order)):
            return rounds
    raise Failed(Outcome.RULE_VIOLATION, f"the kernel hides time: {doubt}")


def _take_turns(sides: Contest, request: TimingRequest, calls: int, order: random.Random) -> list[Round]:
    settings, least = request.settings, request.settings.min_rounds
    deadline = time.monotonic() + settings.max_seconds
    trials = [trial for trial in VALUE_TRIALS if trial.name in request.correctness.value_trials]
    # Late ones, since a kernel that is honest only at first must meet one once it has stopped.
    due = [(order.randrange(least // 2, least), trial) for trial in trials]
    rounds: list[Round] = []
    while len(rounds) < least or (
        time.monotonic() < deadline and not (len(rounds) % least == 0 and _is_tight(rounds))
    ):
        rounds.append(time_round(sides, calls, order))
        if trials and order.random() < _LATER_DECOY_SHARE:
            due.append((len(rounds) - 1, order.choice(trials)))
        for trial in [trial for after, trial in due if after == len(rounds) - 1]:
            decoy_round(sides, calls, order, trial)
    return rounds


def _times(rounds: list[Round]) -> tuple[Rounds, Rounds]:
    return [each.reference.warm_us for each in rounds], [each.kernel.warm_us for each in rounds]


def _median(rounds: Rounds) -> float:
    return statistics.median(each for times in rounds for each in times)


def _is_tight(rounds: list[Round]) -> bool:
    comparison = compare_times(*_times(rounds))
    return comparison.high - comparison.low <= _TIGHT * comparison.speedup
