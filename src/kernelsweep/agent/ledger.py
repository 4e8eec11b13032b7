"""The sweep's cost cap. A request sets aside what it may cost, so episodes can't pass it together."""

import time
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.agent.journal import JOURNALS, Journal, is_in_use
from kernelsweep.agent.messages import Json
from kernelsweep.agent.shared_file import editing

_FILE = ".spend.json"
_POLL_S = 0.2


@dataclass(frozen=True)
class Ledger:
    root: Path
    cap_usd: float | None = None

    def reserve(self, journal: Path, spent_usd: float, wanted_usd: float) -> bool:
        """Waits while other requests in flight might leave room. False once they can't."""
        while self.cap_usd is not None:
            with editing(self.root / _FILE) as episodes:
                self._enter(episodes, journal, spent_usd)
                spent = sum(each[0] for each in episodes.values())
                # What a killed job had set aside is free again.
                aside = sum(
                    each[1] for name, each in episodes.items() if each[1] and is_in_use(self.root / name)
                )
                if spent + aside + wanted_usd <= self.cap_usd:
                    self._enter(episodes, journal, spent_usd, wanted_usd)
                    return True
            if spent + wanted_usd > self.cap_usd:
                return False
            time.sleep(_POLL_S)
        return True

    def settle(self, journal: Path, spent_usd: float) -> None:
        if self.cap_usd is not None:
            with editing(self.root / _FILE) as episodes:
                self._enter(episodes, journal, spent_usd)

    def _enter(self, episodes: Json, journal: Path, spent_usd: float, aside_usd: float = 0) -> None:
        if not episodes:
            episodes.update(_from_journals(self.root))
        episodes[str(journal.relative_to(self.root))] = [spent_usd, aside_usd]


def spent_usd(root: Path) -> float:
    """On all the folder's episodes, stale ones included."""
    return float(sum(each[0] for each in _from_journals(root).values()))


def forget_ledger(root: Path) -> None:
    """It is made again from the journals, which a killed job can't have left behind the truth."""
    (root / _FILE).unlink(missing_ok=True)


def _from_journals(root: Path) -> Json:
    paths = root.glob(f"runs/**/{JOURNALS}")
    return {str(path.relative_to(root)): [Journal.read(path).paid_usd, 0] for path in paths}
