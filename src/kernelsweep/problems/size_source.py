"""The part of `SizeSampler` that the input builders in `graphs` and `experts` use.

`SizeSampler` imports the builders to make them its methods, so they depend on this protocol instead of on it.
"""

from typing import Protocol


class SizeSource(Protocol):
    def extent(self, n: int, name: str, mode: str | None, align: int = 1) -> int: ...

    def trial_dim(self, center: int, name: str = "", *, mode: str | None = None, minimum: int = 1) -> int: ...

    def sample_multihead_dims(self, num_heads_default: int, head_dim_default: int) -> tuple[int, int]: ...
