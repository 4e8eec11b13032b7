"""Runs one request, in a fresh fork of the warm server."""

import contextlib
import pkgutil
import resource
import signal
import socket
import time
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import psutil
import torch

from kernelsweep.config.gpus import processor_name
from kernelsweep.errors import InfrastructureError
from kernelsweep.executor.client import AGAIN, FAULT, KILLED, RECORD
from kernelsweep.executor.lending import ResourceLease
from kernelsweep.executor.slots import usable_memory_bytes
from kernelsweep.records import requests
from kernelsweep.records.base import Failed, Record
from kernelsweep.records.requests import Request, StartAgain
from kernelsweep.sandbox.channel import Channel
from kernelsweep.sandbox.machine_faults import MachineFaultCheck


def main(connection: socket.socket) -> None:
    channel = Channel(connection)
    header, _, body = channel.receive(limit=None).partition(b"\n")
    kind = pkgutil.resolve_name(header.decode().split()[1])
    try:
        reply = RECORD + _run(kind.model_validate_json(body)).model_dump_json().encode()
    except StartAgain as again:
        reply = AGAIN + again.request.model_dump_json().encode()
    except (InfrastructureError, OSError) as error:
        reply = FAULT + str(error).encode(errors="replace")
    except (torch.OutOfMemoryError, MemoryError) as error:
        reply = FAULT + f"the {kind.stage} stage ran out of memory: {str(error)[:300]}".encode()
    except Exception as error:  # a defect of ours, which must not count against the model
        traceback.print_exc()
        reply = FAULT + f"the {kind.stage} stage failed: {error!r}".encode(errors="replace")
    channel.send(KILLED + reply if MachineFaultCheck.saw_a_kill else reply)


def _run(request: Request[Any]) -> Record:
    torch.set_num_threads(1)  # idle OpenMP threads spin, and would disturb a timed call
    if isinstance(request, requests.AuditRequest) and request.device_kind == "cpu":
        _fail_rather_than_swap()
    lease = ResourceLease(request.device_kind, request.uses_device, request.is_timed)
    started_at, started = datetime.now(UTC), time.monotonic()
    with lease.resources() as resources, _failing_if_suspended():
        try:
            record: Record = pkgutil.resolve_name(request.handler)(request, resources)
        except Failed as error:
            record = request.record_type(failure=error.failure)
    device_name = lease.gpu.name if lease.gpu else processor_name()
    return record.model_copy(
        update={
            "started_at": started_at,
            "wall_s": time.monotonic() - started,
            "waited_s": lease.waited_s,
            "device_name": device_name if request.uses_device else None,
            "device_held_s": lease.lease.held_s if lease.lease else None,
        }
    )


@contextlib.contextmanager
def _failing_if_suspended() -> Iterator[None]:
    """The clocks run on while a scheduler has suspended us, so a time or a timeout would be wrong."""
    resumed = []
    signal.signal(signal.SIGCONT, lambda number, _: resumed.append(number))
    yield
    if resumed:
        raise InfrastructureError("the job was suspended during this stage")


def _fail_rather_than_swap() -> None:
    """A problem that is too large then gets an error that says so, and not the out-of-memory killer."""
    free = min(psutil.virtual_memory().available, usable_memory_bytes())
    limit, hard = psutil.Process().memory_info().data + free, resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (limit if hard < 0 else min(limit, hard), hard))
