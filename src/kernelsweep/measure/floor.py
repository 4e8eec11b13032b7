"""The least time in which a call's bytes can cross the memory bus."""

from kernelsweep.worker.device import Device
from kernelsweep.worker.remote_model import Case


def below_the_floor(case: Case, call_us: float, device: Device) -> str | None:
    """A warning if the call is faster than the memory bus allows, or None.

    It is not a verdict, since a problem need not read all of its inputs.
    """
    if (bus := device.bus()) is None:
        return None
    # The inputs start outside the cache, and the outputs may end inside it.
    crossing = case.size - min(case.output_bytes, bus.cache_bytes)
    floor_us = crossing / bus.bytes_per_s * 1e6
    if call_us >= floor_us:
        return None
    return f"a call takes {call_us:.1f} µs, but its {crossing / 1e6:.0f} MB need {floor_us:.1f} µs"
