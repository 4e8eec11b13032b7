import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.sweeps import PROBLEM, PROJECT, RELEASED, kernel, write

from kernelsweep.backends.bare_files import SUFFIXES, as_kernel
from kernelsweep.contestants.folder import read_kernel
from kernelsweep.errors import UsageError
from kernelsweep.export.kernels import export_kernels
from kernelsweep.export.selection import read_sweep
from kernelsweep.records.base import Source
from kernelsweep.records.bundle import bundled

WITH_A_GAIN = """import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.full([4], 5.0))

    def forward(self, x):
        return x * self.gain

def get_inputs():
    return [torch.randn(popcorn_pri.jitter_int(8), 4)]
"""


def exported(folder, *arguments):
    return json.loads(folder.run("export", "--kernels", "out", "--json", *arguments))["kernels"]


def header(path):
    comments = Path(path).read_text().partition("\n\n")[0]
    return " ".join(comments.replace("\n#", " ").split())


def as_a_user(script):
    """Runs the script in a fresh process, in which kernelsweep can't be imported."""
    start = "import sys; sys.modules['kernelsweep'] = None; import torch\n"
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "TORCH_EXTENSIONS_DIR": f"{os.environ['KERNELSWEEP_CACHE']}/exported",
    }
    done = subprocess.run(
        [sys.executable, "-c", start + script], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def solution(name, factor):
    sources = {
        "main.py": "from .factor import N\ndef run(x):\n    return x * N\n",
        "factor.py": f"N = {factor}",
    }
    document = {
        "name": name,
        "definition": name,
        "spec": {"language": "python", "entry_point": "main.py::run", "destination_passing_style": False},
        "sources": [{"path": path, "content": text} for path, text in sources.items()],
    }
    return read_kernel(write(f"{name}.json", json.dumps(document))).text


def test_every_kind_of_python_kernel_imports_side_by_side_with_no_kernelsweep(folder):
    def carrying(path, text):
        return bundled(PROBLEM, {path: text})

    folder.add(problem="plain", code="from __future__ import annotations\n" + kernel("return x * 1"))
    for n in (2, 3):
        code = kernel("return x * N", "from helper import N")
        folder.add(problem=f"helped{n}", code=code, reference=carrying("helper.py", f"N = {n}"))
    for n in (4, 5):
        code = kernel("from .shapes import N; return x * N")
        folder.add(
            problem=f"late{n}", code=code, reference=carrying("kernelsweep_files/shapes.py", f"N = {n}")
        )
    calling = carrying("definition_calling.py", "as_outputs = destinations = lambda result: result")
    for n in (6, 7):
        folder.add(problem=f"solution{n}", code=solution(f"s{n}", n), reference=calling)
    sized = (
        "from kernelbench import popcorn_pri as p\ndef n(): return popcorn_pri.size(80, small=p.dim('a', 8))"
    )
    folder.add(problem="sized", code=kernel("return x * n()", sized))
    renamed = kernel("return x * 9").replace("ModelNew", "Model")
    folder.add(problem="renamed", code=renamed, reference=f"{PROBLEM}\nKERNEL_CLASS = 'Model'\n")
    exported(folder)
    write("helper.py", "N = 'mine'")
    printed = as_a_user(
        "import helper\n"
        "from out import plain, helped2, helped3, late4, late5, solution6, solution7, sized, renamed\n"
        "kernels = plain, helped2, helped3, late4, late5, solution6, solution7, sized, renamed\n"
        "print(*(int(each.ModelNew()(torch.ones(1))) for each in kernels), sys.modules['helper'].N)"
    )
    assert printed == "1 2 3 4 5 6 7 8 9 mine\n"


def test_a_bare_file_builds_with_plain_torch_and_gets_the_references_weights(folder, device):
    text = "torch::Tensor forward(torch::Tensor x, torch::Tensor gain) { return x * gain; }"
    code = as_kernel(Source(name=f"k{SUFFIXES[device]}", text=text)).text
    folder.add(code=code, reference=WITH_A_GAIN, conditions={"device": device}, problem=f"gain_{device}")
    exported(folder)
    assert os.listdir("out") == [f"gain_{device}.py"]
    call = f"ModelNew().to({device!r})(torch.ones(4, device={device!r}))"
    assert as_a_user(f"from out.gain_{device} import ModelNew\nprint({call}.tolist())") == f"{[5.0] * 4}\n"


def test_a_kernel_stays_one_file_unless_it_uses_more_and_a_hidden_reference_stays_out(folder):
    copied = kernel(preamble="def get_inputs():\n    return [popcorn_pri.jitter_int(3)]")
    folder.add(problem="copies", code=copied, reference=bundled(PROBLEM, {"helper.py": "N = 1"}))
    hidden = bundled(f'CONTRACT = "Scale it."\n{WITH_A_GAIN}', {"torch_helper.py": "gain = 1"})
    bare = as_kernel(Source(name="k.cpp", text="int forward(); // torch_helper")).text
    folder.add(problem="hidden", code=bare, reference=hidden)
    folder.add(problem="shadows", code=bare, reference=(PROJECT / "problems/level1/rms_norm.py").read_text())
    exported(folder)
    assert sorted(os.listdir("out")) == ["copies.py", "hidden.py", "shadows.py"]
    assert "self.gain" not in Path("out/hidden.py").read_text()


def test_the_header_of_a_real_run(tmp_path):
    sweep = read_sweep(RELEASED)
    kernels, notes = export_kernels(sweep, sweep.rows, tmp_path)
    assert (len(kernels), notes) == (6, [])
    text = header(tmp_path / "contact_map.py")
    for part in ("Model examples", "NVIDIA H100", "Precision fp32", "8.69× (95% interval ", "Flags none"):
        assert part in text
    assert (
        "Forward only" in text and "Only shapes near these were checked: float32[" in text and "nvcc" in text
    )


def test_the_header_follows_the_conditions_and_names_header_libraries(folder):
    conditions = {"gradients": True, "precision": "bf16", "backend": "triton"}
    folder.add(code=kernel(preamble="SOURCE = '#include <cutlass/cutlass.h>'"), conditions=conditions)
    manifest = json.loads((folder.root / "manifest.json").read_text())
    build = {"header_libraries": [{"name": "cutlass", "path": "/home/me/cutlass", "flags": ["-DFAST"]}]}
    manifest["provenance"] = {"config": {"build": build}, "versions": {}, "hardware": {}, "bootstrap_seed": 0}
    write(folder.root / "manifest.json", json.dumps(manifest))
    text = header(exported(folder)[0]["path"])
    for part in ("Tolerance 0.0001", "gradients were checked", "inputs to bf16", "package triton", "-DFAST"):
        assert part in text
    assert "Only these shapes were checked: float32[64, 32]" in text and "library cutlass" in text
    assert "Forward only" not in text and "/home/me" not in text


def test_the_best_is_the_fastest_correct_run_that_is_not_flagged(folder):
    for model, speedup, flags in [
        ("slow", 2, []),
        ("fast", 3, []),
        ("lucky", 9, ["noisy"]),
        ("bad", None, []),
    ]:
        folder.add(model, speedup, flags=flags)
    folder.add("bad", None, problem="unsolved")
    printed = folder.run("export", "--kernels", "out")
    assert "BY = 'fast'" in Path("out/p.py").read_text() and os.listdir("out") == ["p.py"]
    assert "No correct kernel for 1 problem: suite/unsolved" in printed
    for text in (printed, header("out/p.py")):
        assert "lucky has 9.00×, but that is flagged (noisy), so it was passed over" in text
    [only] = exported(folder, "--model", "lucky")
    assert only["notes"][0].startswith("Its speedup is flagged") and "Flags noisy: The" in header("out/p.py")
    with pytest.raises(UsageError, match="no chosen run is correct; their outcomes are incorrect"):
        exported(folder, "--model", "bad")


def test_runs_under_other_conditions_are_not_compared(folder):
    folder.add("a", 2, variant="agent")
    folder.add("a", 3, variant="one-shot")
    folder.add("a", 8, variant="half", conditions={"precision": "fp16"})
    kernels = exported(folder)
    assert {each["path"]: each["speedup"] for each in kernels} == {
        "out/p__one_shot.py": 3,
        "out/p__half.py": 8,
    }
    assert all(
        each["notes"] == ["It was not compared with runs that differ in precision."] for each in kernels
    )


def test_names_stay_text_in_headers_and_paths(folder):
    name = 'coding: rot13\nraise SystemExit\r1/0\f"""\x1b[2J'
    for problem in ("../../up", "1_first", "random", "Same", "same", "a-b", "a_b", "名", name):
        folder.add(name, code=kernel(), problem=problem, variant=name)
    assert "\x1b" not in folder.run("export", "--kernels", "out")
    files = list(Path("out").iterdir())
    assert len({each.name.lower() for each in files}) == 9 and sorted(os.listdir()) == ["out", "results"]
    for file in files:
        assert file.stem.isidentifier() and file.stem not in sys.stdlib_module_names
        assert ast.dump(ast.parse(file.read_bytes())) == ast.dump(ast.parse(kernel()))


def test_an_export_replaces_its_own_files_but_not_an_edited_one(folder):
    folder.add("first", 2)
    exported(folder)
    folder.add("second", 3)
    exported(folder)
    ours, written_at = Path("out/p.py").read_text(), os.stat("out/p.py").st_mtime_ns
    exported(folder)
    assert os.stat("out/p.py").st_mtime_ns == written_at
    assert "BY = 'second'" in ours
    folder.add("second", 3, problem="another")
    for text in (f"{ours}# my fix\n", "mine = 1\n"):
        write("out/p.py", text)
        with pytest.raises(UsageError, match=r"out/p\.py exists, and is not an unedited export"):
            exported(folder)
        assert os.listdir("out") == ["p.py"] and Path("out/p.py").read_text() == text
    exported(folder, "--overwrite")
    assert Path("out/p.py").read_text() == ours
    with pytest.raises(UsageError, match="is a file, and not a folder"):
        folder.run("export", "--kernels", "out/p.py")
