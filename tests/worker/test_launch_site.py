"""The rule for whose code a launch runs, on the stacks of languages and libraries that CI can't run."""

import subprocess

import pytest

from kernelsweep.worker.launch_site import LaunchSite, is_own
from kernelsweep.worker.origins import WorkerFiles

INDUCTOR = "torch._dynamo.eval_frame torch._inductor.output_code"
GENERATED = "torch._inductor.runtime.compile_tasks.abc"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A worker's folder and a folder of packages, with shared objects that carry GPU code or only launch."""
    root = tmp_path_factory.mktemp("origins")
    for folder in (root / "worker/home", root / "worker/home/inductor", root / "packages"):
        folder.mkdir(parents=True)
        for name, section in (("kernels", ".nv_fatbin"), ("launcher", ".data")):
            source = f'char code[8] __attribute__((section("{section}"))) = "code";'
            command = ["gcc", "-shared", "-xc", "-", "-o", folder / f"{name}.so"]
            subprocess.run(command, input=source, text=True, check=True)
    return root


@pytest.mark.parametrize(
    ("launcher", "modules", "expected"),
    [
        ("worker/home/kernels.so", "", True),
        ("worker/home/kernels.so", f"{INDUCTOR} torch._ops", True),
        ("worker/home/kernels.so", "tilelang.jit.kernel", True),
        ("worker/home/launcher.so", f"helion.runtime.kernel {GENERATED} triton.runtime.jit", True),
        ("packages/launcher.so", "contextlib cutlass.base_dsl.jit_executor", True),
        ("packages/launcher.so", "next_years_language.runtime", True),
        ("packages/launcher.so", "cupyx.jit._interface", True),
        ("packages/launcher.so", "cupyx.scipy.ndimage", False),
        ("packages/kernels.so", "", False),
        ("packages/kernels.so", "torch._ops", False),
        ("packages/libcudnn_engines_runtime_compiled.so.9", "", False),
        ("packages/launcher.so", "quack.softmax cutlass.base_dsl.jit_executor", False),
        ("worker/home/launcher.so", "fla.ops.gla torch.autograd.function triton.runtime.jit", False),
        ("worker/home/launcher.so", f"{INDUCTOR} triton.backends.nvidia.driver", False),
        ("worker/home/kernels.so", "flashinfer.norm", False),
        ("worker/home/inductor/kernels.so", INDUCTOR, False),
    ],
)
def test_whose_launch_it_is(root, monkeypatch, launcher, modules, expected):
    monkeypatch.setenv("HOME", str(root / "worker/home"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(root / "worker/home/inductor"))
    assert is_own(LaunchSite("name", [str(root / launcher)], modules.split()), WorkerFiles()) == expected
