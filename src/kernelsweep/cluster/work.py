"""Runs a batch, inside its allocation."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelsweep import executor
from kernelsweep.cluster.batch import Batch, begun_path, read_batch, went_wrong_before
from kernelsweep.cluster.nodes import card_of, require_card
from kernelsweep.cluster.relay import Relay
from kernelsweep.errors import InfrastructureError
from kernelsweep.executor.client import exchange, relaying
from kernelsweep.records.run import error_path
from kernelsweep.records.store import write_atomically
from kernelsweep.sandbox.channel import Channel, ChannelClosed
from kernelsweep.sweep.due import record_before
from kernelsweep.sweep.jobs import needs_gpu, noting_errors, run_job
from kernelsweep.sweep.plan import Job
from kernelsweep.tables.text import printable


def run_batch(marker: Path, attempt: int) -> None:
    """A fault fails it only while a retry is left, so that one cell can't hold up the others for good."""
    batch = read_batch(marker)
    with contextlib.ExitStack() as services:
        if batch.is_on_submit_host:
            card = card_of(batch.chains[0][0].cell)
            ask = services.enter_context(contextlib.closing(Relay(batch.allocation(attempt), card))).ask
        else:
            services.enter_context(executor.serving())
            ask = exchange

        def work(index: int) -> bool:
            return _run_apart(batch, index, ask) if batch.kind == "episodes" else _run_chain(batch, index)

        pool = ThreadPoolExecutor(batch.at_once)
        services.callback(pool.shutdown, wait=False, cancel_futures=True)
        order = sorted(range(len(batch.chains)), key=lambda index: went_wrong_before(batch.chains[index]))
        faults = list(pool.map(work, order)).count(False)
    if batch.is_withdrawn:
        raise InfrastructureError("the sweep has ended, or was started again")
    if faults and attempt < batch.attempts:
        raise InfrastructureError(f"{faults} of this job's {len(batch.chains)} runs met a fault")
    marker.touch()


def _run_chain(batch: Batch, index: int) -> bool:
    """False after a fault."""
    for job in batch.chains[index]:
        if _is_ready(batch, job):
            try:
                write_atomically(begun_path(job), "")
                if needs_gpu(job) and not batch.is_on_submit_host:
                    with noting_errors(error_path(Path(job.path))):
                        require_card(*card_of(job.cell))
                run_job(job.stage, job.cell, batch.root)
            except Exception as error:  # it is noted for the tables, and the other cells go on
                print(printable(f"kernelsweep: {job.path}: {error}"), file=sys.stderr, flush=True)
                return False
            finally:
                with contextlib.suppress(OSError):
                    begun_path(job).unlink()
    return True


def _is_ready(batch: Batch, job: Job) -> bool:
    needed = record_before(job)
    return not (os.path.exists(job.path) or batch.is_withdrawn) and (not needed or os.path.exists(needed))


def _run_apart(batch: Batch, index: int, ask: Callable[[bytes], bytes]) -> bool:
    """An episode gets a process, as it does on a workstation. Its tools' requests come back here."""
    if not _is_ready(batch, batch.chains[index][0]):
        return True
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-m", __name__, str(batch.marker), str(index), str(theirs.fileno())]
        episode = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
    with contextlib.closing(Channel(ours)) as channel, contextlib.suppress(ChannelClosed):
        while True:
            channel.send(ask(channel.receive(limit=None)))
    return episode.wait() == 0


def _main(marker: str, index: str, fd: str) -> int:
    with relaying(Channel(socket.socket(fileno=int(fd)))):
        return 0 if _run_chain(read_batch(Path(marker)), int(index)) else 1


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
