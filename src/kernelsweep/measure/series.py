"""Times rounds until the speedup's interval is tight or the time is up, and summarises them."""

import random
import time
from collections.abc import Callable, Sequence

from kernelsweep.config.settings import TimingSettings
from kernelsweep.judge.stage_workers import StageWorkers
from kernelsweep.judge.trials import Trial
from kernelsweep.measure.blocks import BlockPlan, times_us
from kernelsweep.measure.rounds import Round, adapted, spot_check, time_round
from kernelsweep.measure.statistics import GPU_BIAS, HOST_BIAS, allowing_for_short_calls, compare_times
from kernelsweep.records.measurements import Comparison, TimingRecord, is_launch_bound

_TIGHT = 0.02
_ROUGH_TIGHT, _ROUGH_ROUNDS, _ROUGH_BIAS = 0.06, 3, 0.04
"""A bootstrap over so few rounds is too narrow, and the workers' launch gaps may differ."""
_LATER_SPOT_CHECK_SHARE = 0.1
_HELD_SHARE = 0.8


def time_rounds(
    workers: StageWorkers,
    plan: BlockPlan,
    settings: TimingSettings,
    order: random.Random,
    spot_checks: Sequence[Trial] = (),
    after_each: Callable[[], None] = lambda: None,
    is_rough: bool = False,
) -> list[Round]:
    """Returns at least `settings.min_rounds` timed rounds, or fewer if `is_rough`.

    It calls `after_each` after every round. Blocks with the trials in `spot_checks` run at random places
    among the rounds, and their times are not kept.
    """
    least, width = (_ROUGH_ROUNDS, _ROUGH_TIGHT) if is_rough else (settings.min_rounds, _TIGHT)
    deadline = time.monotonic() + settings.max_seconds * least / settings.min_rounds
    # Spot checks come late, to catch a kernel that is honest only in its first calls.
    places = [order.randrange(least // 2, least) for _ in spot_checks]
    due = [(places[0 if is_rough else index], trial) for index, trial in enumerate(spot_checks)]
    rounds: list[Round] = []
    while len(rounds) < least or (
        time.monotonic() < deadline and not (len(rounds) % least == 0 and _is_tight(rounds, width))
    ):
        rounds.append(time_round(workers, plan, order))
        after_each()
        plan = adapted(plan, rounds[-1])
        if spot_checks and order.random() < _LATER_SPOT_CHECK_SHARE:
            due.append((len(rounds) - 1, order.choice(spot_checks)))
        spot_check(workers, plan, order, [trial for after, trial in due if after == len(rounds) - 1])
    return rounds


def summarise(rounds: Sequence[Round], workers: StageWorkers, is_rough: bool = False) -> TimingRecord:
    """Compares the models by call time and, if the GPU could be held, by GPU time."""
    host_bias, gpu_bias = (_ROUGH_BIAS, _ROUGH_BIAS) if is_rough else (HOST_BIAS, GPU_BIAS)
    on_gpu = workers.resources.kind == "cuda"

    def compare(part: str, bias: float) -> Comparison:
        found = _compare(rounds, part, bias)
        return allowing_for_short_calls(found) if on_gpu else found

    call = compare("plain", host_bias)
    if not _were_held(rounds):
        why = "a call synchronises or overfills the launch queue" if on_gpu else "GPU time needs a GPU"
        return TimingRecord(call=call, not_measured={"device": why})
    device = compare("lead_in", gpu_bias)
    pairs = (call.reference, device.reference), (call.kernel, device.kernel)
    if any(is_launch_bound(plain.median_us, held.median_us) for plain, held in pairs):
        # A launch-bound model's kernels are short, so the gaps between them matter.
        return TimingRecord(call=call, device=compare("lead_in", gpu_bias + workers.launch_gap_difference))
    return TimingRecord(call=compare("plain", gpu_bias), device=device)


def _were_held(rounds: Sequence[Round]) -> bool:
    """Whether the hold outlasted the launches in most lead-in calls of both models."""
    by_model = zip(*rounds, strict=True)
    flags = [[call.held for block in blocks for call in block.lead_in] for blocks in by_model]
    return all(held and sum(held) >= _HELD_SHARE * len(held) for held in flags)


def _compare(rounds: Sequence[Round], part: str, bias: float = 0) -> Comparison:
    """`part` names the calls of each block to compare: `plain` or `lead_in`."""
    reference = [times_us(getattr(each.reference, part)) for each in rounds]
    return compare_times(reference, [times_us(getattr(each.kernel, part)) for each in rounds], bias)


def _is_tight(rounds: Sequence[Round], width: float) -> bool:
    found = [_compare(rounds, part) for part in (["plain", "lead_in"] if _were_held(rounds) else ["plain"])]
    return all(each.high - each.low <= width * each.speedup for each in found)
