"""The elements of one call that are outside the tolerance, as the rules work through them."""

from dataclasses import dataclass, field

from kernelsweep.judge.closeness import ErrorBound, count
from kernelsweep.judge.oracle import Expected, Tensors


@dataclass
class Disputed:
    expected: Expected
    actual: Tensors
    wrong: Tensors
    """By result, a mask of the elements that no rule has admitted yet. A rule clears those it admits."""
    bounds: dict[str, ErrorBound]
    """By result, the error that counts as rounding. A rule may widen it for the later rules."""
    unreliable: set[str] = field(default_factory=set)
    """The results in which the reference itself goes wrong about as often as the kernel."""
    notes: list[str] = field(default_factory=list)

    def count(self) -> int:
        """How many elements are left. It also forgets the results that have none."""
        counts = {name: count(mask) for name, mask in self.wrong.items()}
        self.wrong = {name: mask for name, mask in self.wrong.items() if counts[name]}
        return sum(counts.values())
