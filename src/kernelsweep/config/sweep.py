"""The sweep file's schema."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from kernelsweep.config.settings import (
    Backend,
    BuildSettings,
    DeviceKind,
    EnergySettings,
    Limits,
    Precision,
    Rules,
    Settings,
    Shapes,
    TimingSettings,
)

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+-]*$", max_length=100)]
"""Names become folders."""
ToolName = Literal["compile_kernel", "run_correctness", "submit_kernel"]


class KernelFolder(Settings):
    name: Name
    kernels: str


class Endpoint(Settings):
    name: Name
    api: Literal["chat"] = "chat"
    model: str
    base_url: str | None = None
    api_key_env: str | None = None


class Variant(Settings):
    name: Name
    shapes: Shapes = "jitter"
    backend: Backend | Literal["auto"] = "auto"
    precision: Precision = "fp32"
    rules: Rules = "kernelsweep"
    tools: Literal["none", "default", "all"] | list[ToolName] = "default"
    max_turns: PositiveInt = 12
    problems: list[str] | None = None


class Sweep(Settings):
    name: Name
    device: DeviceKind | Literal["auto"] = "auto"
    samples: PositiveInt = 1
    problems: list[str] = []
    models: list[KernelFolder | Endpoint]
    variants: list[Variant] = [Variant(name="default")]
    limits: Limits = Limits()
    build: BuildSettings = BuildSettings()
    timing: TimingSettings = TimingSettings()
    energy: EnergySettings = EnergySettings()
