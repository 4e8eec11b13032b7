import pytest
import torch

from kernelsweep.problems.loading import describe_error, run_as_module
from kernelsweep.problems.sizes import SizeSampler


@pytest.fixture
def load(tmp_path):
    def load(text, sizes=None):
        (tmp_path / "problem.py").write_text(text)
        return run_as_module(tmp_path / "problem.py", sizes or SizeSampler(small=True))

    return load


@pytest.mark.parametrize(
    "text",
    [
        "draw = popcorn_pri.jitter_int",
        "import popcorn_pri\ndraw = popcorn_pri.jitter_int",
        "from popcorn_pri import jitter_int as draw",
        "from kernelbench import popcorn_pri\ndraw = popcorn_pri.jitter_int",
        "from kernelbench import popcorn_random_inputs as p\ndraw = p.jitter_int",
        "import kernelbench.popcorn_random_inputs\ndraw = kernelbench.popcorn_random_inputs.jitter_int",
        "from kernelbench.popcorn_random_inputs import *\ndraw = jitter_int",
        "def draw(n):\n    from kernelbench.popcorn_pri import jitter_int\n    return jitter_int(n)",
    ],
)
def test_every_import_form_follows_the_trial(load, text):
    sizes = SizeSampler(small=True)
    module = load(text, sizes)
    assert module.draw(100) == 100 and sizes.used
    sizes.start_trial("larger", 0)
    assert module.draw(100) == sizes.jitter_int(100) > 100


def test_the_distributed_helpers_see_one_process_whatever_the_environment(load, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "8")
    module = load("from kernelbench.distributed_collectives import *")
    module.maybe_init_process_group()
    assert (module.is_distributed_run(), module.get_rank(), module.get_world_size()) == (False, 0, 1)
    assert not torch.distributed.is_initialized()


@pytest.mark.parametrize(
    ("small", "has_gpu", "expected"), [(True, True, "cpu"), (False, True, "cuda"), (False, False, "cpu")]
)
def test_the_default_device_is_the_runs(load, monkeypatch, small, has_gpu, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    module = load("from kernelbench.distributed_collectives import default_device", SizeSampler(small))
    assert module.default_device().type == expected
    with torch.device("meta"):
        assert module.default_device().type == "meta"


@pytest.mark.parametrize(
    ("text", "described"),
    [
        ("\nimport absent_one", "line 2: ModuleNotFoundError: the package 'absent_one' is not installed"),
        (
            "from absent_one.a import b",
            "line 1: ModuleNotFoundError: the package 'absent_one' is not installed",
        ),
        ("import torch.absent", "line 1: ModuleNotFoundError: No module named 'torch.absent'"),
        ("raise ModuleNotFoundError('see the README')", "line 1: ModuleNotFoundError: see the README"),
    ],
)
def test_a_missing_package_is_named(load, tmp_path, text, described):
    with pytest.raises(ModuleNotFoundError) as caught:
        load(text)
    assert describe_error(caught.value, tmp_path / "problem.py") == described
