"""The columns of each table, in order. docs/results.md explains them."""

from datetime import datetime

from pydantic import ConfigDict

from kernelsweep.records.base import FORMAT_VERSION, Data


class Row(Data):
    model_config = ConfigDict(extra="forbid")


class RunRow(Row):
    model: str
    variant: str
    problem: str
    problem_id: str
    level: int | None
    domain: str | None
    sample: int
    problem_hash: str
    kernel_hash: str | None

    device_name: str | None
    backend: str
    precision: str
    rules: str
    shapes: str
    timed_shapes: str | None
    build_method: str | None
    confinement: str | None
    started_at: datetime | None
    wall_s: float | None

    outcome: str
    reason: str | None
    failed_stage: str | None
    flags: str | None
    techniques: str | None
    max_abs_error: float | None

    ref_time_us: float | None
    kernel_time_us: float | None
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    device_speedup: float | None
    speedup_vs_compiled: float | None

    ref_launches: int | None
    kernel_launches: int | None
    fusion_ratio: float | None
    custom_share: float | None

    ref_energy_mj: float | None
    kernel_energy_mj: float | None
    energy_ratio: float | None
    power_w: float | None
    memory_ratio: float | None
    sol: float | None

    turns: int | None
    tool_calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    truncated: bool | None

    not_measured: str
    """A JSON object: why each null measurement is null, by column."""
    format_version: int = FORMAT_VERSION


class LaunchRow(Row):
    model: str
    variant: str
    problem_id: str
    sample: int
    side: str
    position: int
    name: str
    start_us: float
    duration_us: float
    custom: bool
    format_version: int = FORMAT_VERSION


class LeaderboardRow(Row):
    model: str
    variant: str
    n: int
    correct: int
    fast_1: float | None
    fast_2: float | None
    fast_1_custom: float | None
    geomean_speedup: float | None
    median_speedup: float | None
    geomean_fusion_ratio: float | None
    broken_problem: int
    infrastructure_error: int
    sweep: str
    device_name: str | None
    format_version: int = FORMAT_VERSION
