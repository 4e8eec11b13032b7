import errno
import fcntl
import shutil
import threading

import pytest
import torch
from support.sweeps import write

from kernelsweep.builds.toolchain import cuda_tool, cuda_toolchain, host_toolchain
from kernelsweep.config.gpus import Gpu
from kernelsweep.doctor import checkup, slurm
from kernelsweep.doctor.checkup import DoctorChecks, attempt
from kernelsweep.doctor.compilers import check_cpp, check_nvcc
from kernelsweep.doctor.counters import check_counters
from kernelsweep.doctor.disk import check_folder
from kernelsweep.doctor.driver import check_driver
from kernelsweep.doctor.energy import check_energy
from kernelsweep.executor.leases import Lease
from kernelsweep.sandbox import landlock
from kernelsweep.sweep.schema import Sweep

ABSENT_GPU = Gpu("Absent", "GPU-00000000-0000-0000-0000-000000000000", "90", 0, selector="-1")
SINFO = "echo 'cpu|up|(null)'; echo 'big|up|gpu:h100:8(S:0,1),shard:8'; echo 'old|down|gpu:2'"
needs_nvcc = pytest.mark.skipif(not cuda_tool("nvcc"), reason="needs nvcc and torch's CUDA build")


@pytest.fixture(autouse=True)
def forget_the_toolchains():
    for toolchain in (host_toolchain, cuda_toolchain):
        toolchain.cache_clear()
    yield
    for toolchain in (host_toolchain, cuda_toolchain):
        toolchain.cache_clear()


def check(name, **settings):
    sweep = Sweep(name="s", problems="p", models=[{"name": "m", "kernels": "k"}], **settings)
    return attempt(dict(DoctorChecks(sweep).checks())[name])


@pytest.mark.parametrize(
    ("script", "said"),
    [('[ "$1" = --version ] || { echo "error: no cc1plus" >&2; exit 1; }', "no cc1plus"), ("", "no output")],
)
def test_a_compiler_that_only_tells_its_version(stub, monkeypatch, script, said):
    stub("broken", script)
    monkeypatch.setenv("CXX", "broken")
    finding = check_cpp()
    assert finding.status == "failed" and said in finding.found


@needs_nvcc
def test_nvcc_compiles_for_the_gpu():
    assert "compiled a kernel for sm_90a" in check_nvcc(["90"]).found
    finding = check_nvcc(["11"])
    assert finding.status == "failed" and "compute_11" in finding.found


@needs_nvcc
def test_nvcc_of_another_major_version(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "9.2")
    finding = check_nvcc([])
    assert finding.status == "failed" and "CUDA 9 toolkit" in finding.remedy


@pytest.mark.parametrize(
    ("gpus", "settings", "status"),
    [
        ((ABSENT_GPU,), {}, "failed"),
        ((ABSENT_GPU,), {"variants": [{"name": "v", "backend": "triton"}]}, "not_applicable"),
        ((ABSENT_GPU,), {"device": "cpu"}, "not_applicable"),
        ((), {}, "not_applicable"),
    ],
)
def test_a_missing_nvcc_fails_only_where_it_is_needed(programs, monkeypatch, gpus, settings, status):
    monkeypatch.setattr(checkup, "visible_gpus", lambda: gpus)
    monkeypatch.setenv("CUDA_HOME", str(programs / "absent"))
    assert check("nvcc", **settings).status == status


def test_a_gpu_that_torch_cannot_use():
    finding = check_driver(ABSENT_GPU)
    assert finding.status == "failed" and "Error" in finding.found


def test_a_gpu_without_an_energy_counter():
    finding = check_energy(ABSENT_GPU)
    assert finding.status == "warning" and "energy_ratio will be null" in finding.found


@pytest.mark.parametrize(
    ("said", "remedy"),
    [("==ERROR== ERR_NVGPUCTRPERM - no permission", "NVreg_Restrict"), ("not installed", "Nsight Compute")],
)
def test_an_ncu_that_reads_nothing(stub, said, remedy):
    stub("ncu", f"echo '{said}'; exit 1")
    finding = check_counters(ABSENT_GPU)
    assert finding.status == "warning" and "will be null" in finding.found and remedy in finding.remedy


def test_gpu_checks_wait_for_a_measurement(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_LOCKS", str(tmp_path))
    monkeypatch.setattr(checkup, "visible_gpus", lambda: (ABSENT_GPU,))
    measurement, doctor = Lease([ABSENT_GPU.uuid]), threading.Thread(target=check, args=["energy"])
    doctor.start()
    doctor.join(0.5)
    waited = doctor.is_alive()
    measurement.close()
    doctor.join()
    assert waited


def test_no_gpu_fails_only_a_sweep_that_has_nowhere_to_run(stub, monkeypatch):
    monkeypatch.setattr(checkup, "visible_gpus", tuple)
    assert (check("driver").status, check("driver", device="cuda").status) == ("not_applicable", "failed")
    stub("sbatch", "")
    stub("sinfo", SINFO)
    findings = [check(name, device="cuda") for name in ("driver", "ncu", "energy")]
    assert [each.status for each in findings] == ["warning", "not_applicable", "not_applicable"]
    assert all("srun --gpus=1 kernelsweep doctor" in each.remedy for each in findings)


def test_slurm_lists_the_partitions_that_are_up(stub, monkeypatch):
    assert check("slurm").status == "not_applicable"
    stub("sbatch", "")
    stub("sinfo", SINFO)
    monkeypatch.setattr(slurm, "_PLUGIN", "snakemake")
    finding = check("slurm")
    assert finding.status == "ok" and "partitions cpu (no GPUs), big (gpu:h100:8), with" in finding.found
    monkeypatch.setattr(slurm, "_PLUGIN", "absent-plugin")
    assert check("slurm").remedy == "pip install absent-plugin"


@pytest.mark.parametrize(
    ("script", "said"),
    [("exec sleep 5", "no answer in 0.5 s"), ("echo Unable to contact >&2; exit 1", "Unable"), ("", "is up")],
)
def test_a_controller_that_takes_no_jobs(stub, monkeypatch, script, said):
    monkeypatch.setattr(slurm, "_TIMEOUT_S", 0.5)
    stub("sbatch", "")
    stub("sinfo", script)
    finding = check("slurm")
    assert finding.status == "warning" and said in finding.found


def test_missing_confinement_is_a_warning(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    assert (check("confinement").status, check("confinement").remedy) == ("warning", "run in a container")


def test_a_folder_that_cannot_be_made(tmp_path):
    write(tmp_path / "file", "")
    (tmp_path / "link").symlink_to(tmp_path / "unmounted")
    for name in ("file", "link"):
        finding = check_folder(tmp_path / name / "results", "move")
        assert finding.status == "failed" and "can't be written" in finding.found


@pytest.mark.parametrize(("free_gb", "status"), [(0.1, "failed"), (1, "warning"), (3, "ok")])
def test_free_space(tmp_path, monkeypatch, free_gb, status):
    usage = shutil.disk_usage(tmp_path)._replace(free=free_gb * 2**30)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert check_folder(tmp_path / "results", "move", needs_locks=True).status == status
    assert not any(tmp_path.iterdir())


def refuse(*_):
    raise OSError(errno.ENOLCK, "No locks available")


@pytest.mark.parametrize(("flock", "said"), [(refuse, "No locks"), (lambda *_: None, "granted twice")])
def test_a_file_system_without_locks(tmp_path, monkeypatch, flock, said):
    monkeypatch.setattr(fcntl, "flock", flock)
    finding = check_folder(tmp_path, "move", needs_locks=True)
    assert finding.status == "failed" and said in finding.found


@pytest.mark.gpu
@pytest.mark.slow
def test_a_working_gpu():
    findings = {name: check(name, device="cuda") for name in ("driver", "nvcc", "energy", "ncu")}
    print(*findings.values(), sep="\n")
    assert (findings["driver"].status, findings["energy"].status) == ("ok", "ok")
    assert findings["nvcc"].status == ("warning" if cuda_toolchain().missing_headers else "ok")
    assert findings["ncu"].status == "ok" or "NVreg_RestrictProfilingToAdminUsers" in findings["ncu"].remedy
