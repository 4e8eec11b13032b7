"""A fault of the machine raises. Only a kernel's own doing goes into its record."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.judging import assert_outcome, build, check, kernel, problem
from support.sweeps import PROJECT, write

from kernelsweep import executor
from kernelsweep.config.gpus import visible_gpus
from kernelsweep.errors import InfrastructureError
from kernelsweep.executor.leases import Lease
from kernelsweep.sandbox.child import server_folder

DOUBLE = problem("return x * 2")
FILLER = """
import torch
kept = torch.empty(torch.cuda.mem_get_info()[0] - (3 << 30), dtype=torch.uint8, device="cuda")
print(flush=True)
input()
"""


def building():
    call = f"'a', 'int a; // {uuid.uuid4()}', no_implicit_headers=True"
    return kernel("pass", preamble=f"import torch.utils.cpp_extension as e\ne.load_inline({call})")


def test_a_missing_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with executor.serving(), pytest.raises(InfrastructureError, match="no-such-compiler was not found"):
        build(building(), "cpu")


def test_a_compiler_that_cannot_compile_anything(tmp_path, monkeypatch):
    script = (
        '#!/bin/sh\ncase "$1" in -v|--version|-dump*) exec c++ "$@";; esac\necho no cc1plus >&2; exit 1\n'
    )
    write(tmp_path / "bin/g++", script).chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "bin/g++"))
    with executor.serving(), pytest.raises(InfrastructureError, match="work on this machine: no cc1plus"):
        build(building(), "cpu")


@pytest.mark.parametrize("variable", ["TMPDIR", "KERNELSWEEP_CACHE"])
def test_a_full_disk(tmp_path, variable):
    write(
        tmp_path / "kernel.py",
        (PROJECT / "examples/cuda/rms_norm.py").read_text().replace("rms_norm", f"a{uuid.uuid4().hex}"),
    )
    (tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size=200k none disk && {variable}="$PWD/disk" '
    script += 'exec "$0" -m kernelsweep compile kernel.py'
    if variable == "KERNELSWEEP_CACHE":
        script = script.replace("&&", "&& (cat /dev/zero > disk/all 2> /dev/null; true) &&")
        write(tmp_path / "kernel.py", building())
    environment = {name: value for name, value in os.environ.items() if name != "KERNELSWEEP_EXECUTOR"}
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, sys.executable],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stdout + done.stderr
    assert "is full" in done.stderr or "No space left" in done.stderr


def test_a_job_that_is_suspended_during_a_stage():
    slow = kernel("return x * 2", preamble="import time\ntime.sleep(3)")
    ours = psutil.Process()
    others = set(ours.children(recursive=True))

    def suspend_and_resume():
        while not any(server_folder().glob("*/inbox/kernel.py")):
            time.sleep(0.05)
        job = set(ours.children(recursive=True)) - others
        for act in (psutil.Process.suspend, psutil.Process.resume):
            for process in job:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(process)
            time.sleep(0.5)

    with executor.serving(), pytest.raises(InfrastructureError, match="suspended"):
        threading.Thread(target=suspend_and_resume, daemon=True).start()
        check(DOUBLE, slow, "cpu")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_worker_that_is_killed_from_outside_is_tried_again(tmp_path, ending):
    waits_once = f"""
        import os, time
        if not os.path.exists({str(tmp_path / "killed")!r}):
            open(f"worker-{{os.getpid()}}", "w").close()
            time.sleep(60)
    """
    with ThreadPoolExecutor(1) as pool:
        checked = pool.submit(check, DOUBLE, kernel("return x * 2", preamble=waits_once))
        while not (marks := list(server_folder().glob("*/home/worker-*"))):
            assert not checked.done(), checked.result()
            time.sleep(0.05)
        (tmp_path / "killed").touch()
        os.kill(int(marks[0].name.removeprefix("worker-")), ending)
        assert_outcome(checked.result(), "correct")


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM"])
def test_a_kernel_that_kills_itself_every_time_is_blamed(ending):
    record = check(DOUBLE, kernel(f"os.kill(os.getpid(), signal.{ending})", preamble="import os, signal"))
    assert_outcome(record, "runtime_error", f"killed by {ending}")


def test_a_lease_on_a_file_system_that_locks_as_nfs_does(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", fcntl.lockf)  # which wants a file that is open for writing
    for _ in ("a new file", "an old one"):
        with contextlib.closing(Lease(["turn"], tmp_path)) as lease:
            assert lease.index == 0


def test_a_kernel_cannot_pass_its_failure_off_as_a_fault():
    forward = "raise OSError(28, 'No space left on device; CUDA out of memory; Killed')"
    assert_outcome(check(DOUBLE, kernel(forward)), "runtime_error")


def test_a_kernels_own_lack_of_memory(device):
    assert_outcome(check(DOUBLE, kernel("return x.new_empty(1 << 45)"), device), "runtime_error", "memory")


@pytest.mark.gpu
def test_a_gpu_that_another_process_has_filled(tmp_path, monkeypatch):
    gpu = visible_gpus()[0]
    with contextlib.closing(Lease([gpu.uuid])):  # keeps the other tests off it
        monkeypatch.setenv("KERNELSWEEP_LOCKS", str(tmp_path))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpu.selector)
        with (
            executor.serving(),
            subprocess.Popen(
                [sys.executable, "-c", FILLER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            ) as filler,
        ):
            filler.stdout.readline()
            with pytest.raises(InfrastructureError, match="another process holds"):
                check(DOUBLE, kernel("x.new_empty(1 << 30); return x * 2"), "cuda")
            filler.stdin.write(b"\n")
