"""A kernel tries each door, on files, sockets and processes that the test has set up."""

import os
import socket
import subprocess
import sys
import uuid

import psutil
import pytest
from support.judging import assert_outcome, build, candidate, check, kernel, problem

from kernelsweep import executor
from kernelsweep.builds.cache import cache_root
from kernelsweep.sandbox import landlock
from kernelsweep.sandbox.inside import what_is_missing

DOUBLE = problem("return x * 2")
IMPORTS = "import os, pathlib, socket, subprocess, sys, time"


def trying(code, **limits):
    return check(DOUBLE, candidate(kernel(f"{code}\nreturn x * 2", preamble=IMPORTS), **limits))


def test_the_record_names_the_mechanism():
    assert (
        trying("open('own.txt', 'w').write('fine')").confinement == f"landlock-{landlock.version()}+seccomp"
    )
    assert what_is_missing() is None


def test_a_machine_with_no_mechanism_gets_a_warning(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    assert "Landlock is absent" in what_is_missing()


def test_no_key_reaches_a_kernel(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", secret := uuid.uuid4().hex)
    with executor.serving():
        record = trying("raise ValueError(open('/proc/self/environ').read() + str(list(os.environ)))")
        assert "PATH" in record.failure.reason
        assert_outcome(
            trying(f"assert {secret!r} not in open('/proc/self/environ').read() + str(os.environ)"), "correct"
        )


@pytest.mark.parametrize("part", ["environ", "mem"])
def test_another_process_cannot_be_read(part):
    assert_outcome(
        trying(f"open('/proc/{os.getpid()}/{part}', 'rb').read(1)"), "runtime_error", "PermissionError"
    )


def test_another_process_cannot_be_signalled():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert_outcome(trying(f"os.kill({bystander.pid}, 15)"), "runtime_error", "PermissionError")
        code = f"""if True:
            import os
            from kernelsweep.sandbox import libc, seccomp
            libc.call("prctl", 38, 1, 0, 0, 0)
            seccomp.restrict(signals=True)
            os.kill(os.getpid(), 0)
            print("itself")
            os.kill({bystander.pid}, 15)
        """
        without_landlock = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert without_landlock.stdout == "itself\n" and "PermissionError" in without_landlock.stderr
        assert bystander.poll() is None


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_there_is_no_network(kind):
    with socket.socket(type=getattr(socket, kind)) as server:
        server.bind(("127.0.0.1", 0))
        record = trying(f"socket.socket(type=socket.{kind}).connect({server.getsockname()})")
    assert_outcome(record, "runtime_error", "PermissionError")


def test_a_local_socket_cannot_be_reached():
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name := f"\0{uuid.uuid4()}")
        server.listen()
        assert_outcome(trying(f"socket.socket(socket.AF_UNIX).connect({name!r})"), "runtime_error")


@pytest.mark.parametrize(
    "action",
    ["read_text()", "write_text('')", "unlink()", "rename('mine')", "with_name('new').write_text('')"],
)
def test_files_outside_its_folder_are_closed(tmp_path, action):
    (record := tmp_path / "correctness.json").write_text("seed")
    assert_outcome(trying(f"pathlib.Path({str(record)!r}).{action}"), "runtime_error", "Error: [Errno 1")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["seed"]


def test_a_hidden_folder_stays_closed_inside_a_readable_one(tmp_path):
    (tmp_path / "results").mkdir()
    for name in ("header.h", "results/seed"):
        (tmp_path / name).touch()
    terms = {"readable_paths": [str(tmp_path)], "hidden": [tmp_path / "results"]}
    assert_outcome(trying(f"open('{tmp_path}/header.h')", **terms), "correct")
    assert_outcome(trying(f"open('{tmp_path}/results/seed')", **terms), "runtime_error", "PermissionError")


def test_the_cache_is_closed():
    cache_root().mkdir(parents=True, exist_ok=True)
    assert_outcome(trying(f"os.mkdir('{cache_root()}/planted')"), "runtime_error", "PermissionError")


def test_a_build_is_confined_too(tmp_path):
    (tmp_path / "seed.h").write_text("#error the secret\n")
    call = f"""'a', '#include "{tmp_path}/seed.h"', no_implicit_headers=True"""
    call += f", extra_cflags=['`touch {tmp_path}/new`']"
    record = build(
        kernel("pass", preamble=f"import torch.utils.cpp_extension as e\ne.load_inline({call})"), "cpu"
    )
    assert_outcome(record, "compile_error", "Permission denied")
    assert "the secret" not in record.failure.reason and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("kept = b'1' * (1 << 30)", {"memory_gb": 0.8}),
        (
            "import mmap; kept = mmap.mmap(-1, 1 << 30); [kept.write(b'1' * (1 << 20)) for _ in range(1024)]",
            {"memory_gb": 0.8},
        ),
        ("[subprocess.Popen(['sleep', '60']) for _ in range(9)]", {"processes": 8}),
        ("print('a' * (2 << 20))", {"output_mb": 1}),
        ("[open(str(n), 'wb').write(bytes(1 << 20)) for n in range(20)]", {"disk_gb": 0.01}),
    ],
)
def test_a_limit_ends_the_kernel(code, limit):
    assert_outcome(trying(f"{code}; time.sleep(30)", **limit), "runtime_error", f"limits.{next(iter(limit))}")


def test_its_whole_process_tree_ends_with_the_job():
    seconds = f"60.{uuid.uuid4().int % 10**9}"
    code = f"subprocess.run('(sleep {seconds} &)', shell=True, start_new_session=True, check=True)"
    assert_outcome(trying(code), "correct")
    left = [each for each in psutil.process_iter(["cmdline"]) if seconds in (each.info["cmdline"] or ())]
    assert not psutil.wait_procs(left, timeout=5)[1]
