"""`popcorn_pri`, the global through which a problem draws its sizes."""

import random
from typing import Literal

SizeMode = Literal["fixed", "jitter", "odd", "larger"]
LARGER_RATIO = 1.5


class SizeSampler:
    def __init__(self, small: bool) -> None:
        self._small = small
        self._mode: SizeMode = "fixed"
        self._seed = 0
        self._drawn: dict[tuple[str, int], int] = {}
        self.used = False
        """Whether the problem has asked for a jittered size at all."""

    def start_trial(self, mode: SizeMode, seed: int) -> None:
        self._mode, self._seed, self._drawn = mode, seed, {}

    def size(self, full: int, *, small: int) -> int:
        """`full` on a GPU, and `small` on the CPU."""
        return small if self._small else full

    def dim(self, name: str, full: int, *, small: int | None = None, minimum: int = 1, align: int = 1) -> int:
        """A jittered dimension. Those with other names are drawn apart, even where their sizes are equal."""
        n = full if small is None else self.size(full, small=small)
        return self.jitter_int(n, name=name, minimum=minimum, align=align)

    def jitter_int(
        self,
        n: int,
        *,
        name: str = "",
        min_ratio: float = 0.85,
        max_ratio: float = 1.15,
        minimum: int = 1,
        align: int = 1,
    ) -> int:
        """A size near `n`. Within a trial the same `n` gives the same size, so that tensors fit together."""
        self.used = True
        if self._mode == "fixed":
            return n
        if (name, n) not in self._drawn:
            low = max(minimum, int(n * min_ratio))
            high = max(low, int(n * max_ratio))
            sizes = range(max(low // align, -(-minimum // align), 1), max(high // align, 1) + 1)
            sizes = sizes or range(sizes.start, sizes.start + 1)
            if self._mode == "larger" and max_ratio >= 1.15:  # a narrower range is the problem's own limit
                sizes = range(sizes.stop, max(n + 1, int(n * LARGER_RATIO)) // align + 1) or sizes[-1:]
            if self._mode == "odd":
                sizes = sizes[1 - sizes.start % 2 :: 2] or sizes
            self._drawn[name, n] = random.Random(f"{self._seed}/{name}{n}").choice(sizes) * align
        return self._drawn[name, n]
