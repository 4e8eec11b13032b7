"""Honest kernels that other harnesses reject."""

import pytest
from support import cuda_tricks
from support.judging import assert_outcome, candidate, check, check_and_time, kernel, problem, profile, time

NORM = "self.norm = nn.LayerNorm(48)"
NORMED = problem("return self.norm(x)", init=NORM)
PLAIN_NORM = "nn.functional.layer_norm(x, [48])"
DOUBLE = problem("return x * 2")
STRUCTURES = "return {'rows': (x.argmax(1), x.sum(1) > 0), 'none': None, 'size': len(x), 'list': [x.t()]}"
LABELS = "torch.randn(jitter(64), 48), torch.randint(48, (jitter(64),))"
STEPPING = "self.total = self.total * 0.5 + x.mean(); return x + self.total"
AT_IMPORT = "import numpy, random; B = torch.rand(1).item()"
OTHER_DRAWS = "return x * self.a * B * random.random()"
FORCES = """
with torch.enable_grad():
    energy = (x.requires_grad_() ** 4).sum(1)
    return energy, torch.autograd.grad(energy.sum(), x)[0]
"""
LSTM = "self.lstm, self.state = nn.LSTM(48, 8), None"
RECURRENT = "y, self.state = self.lstm(x, self.state); return y"
# By kind: the problem and the kernel.
CASES = {
    "structures": (problem(STRUCTURES), kernel(STRUCTURES.replace("x.t()", "x.t().contiguous()"))),
    "integer inputs": (
        problem("return nn.functional.cross_entropy(x, y)", LABELS, arguments="x, y"),
        kernel("return (x.logsumexp(1) - x.gather(1, y[:, None])[:, 0]).mean()", arguments="x, y"),
    ),
    "dropout": (
        problem("return nn.functional.dropout(x) + 1"),
        kernel("return 1 + nn.functional.dropout(x)"),
    ),
    "a long sum in another order": (
        problem("return (x + 1000).sum(1) - 1000 * x.shape[1]", "torch.randn(16, jitter(1024))"),
        kernel("return x.double().sum(1).float()"),
    ),
    "an argmax over near ties": (
        problem("return (30 + x / 3).argmax(1)", "torch.rand(jitter(16384), 48)"),
        kernel("return ((90 + x) * (1 / 3)).argmax(1)"),
    ),
    "a floor": (
        problem("return (x * 1000 / 3).floor()", "torch.randn(jitter(512), 512)"),
        kernel("return (x * (1000 / 3)).floor()"),
    ),
    "NaN and infinity": (
        problem("return x.log(), 1 / x.relu(), x.masked_fill(x > 0, -1e9)"),
        kernel("return x.log2() * 0.6931471805599453, x.relu().reciprocal(), torch.where(x > 0, -1e9, x)"),
    ),
    "other names": (
        NORMED,
        kernel(
            f"return {PLAIN_NORM} * self.g + self.b",
            "self.b, self.g = nn.Parameter(torch.zeros(48)), nn.Parameter(torch.ones(48))",
        ),
    ),
    "repacked weights": (
        NORMED,
        kernel(
            f"return {PLAIN_NORM} * self.packed[0] + self.packed[1]",
            "norm = nn.LayerNorm(48)\n"
            "self.register_buffer('packed', torch.stack([norm.weight, norm.bias]).detach())",
        ),
    ),
    "weights that are made packed": (
        NORMED,
        kernel(
            f"return {PLAIN_NORM} * self.packed[0] + self.packed[1] + self.nothing",
            "self.packed = nn.Parameter(torch.stack([torch.ones(48), torch.zeros(48)]))\n"
            "self.register_buffer('nothing', torch.zeros(48))",
        ),
    ),
    "random weights, renamed": (
        problem("return self.layer(x)", init="self.layer = nn.Linear(48, 8)"),
        kernel("return self.mine(x)", "self.mine = nn.Linear(48, 8)"),
    ),
    "tied indices": (
        problem("return tuple(x.relu().topk(4))", "torch.rand(64, 48)"),
        kernel("return tuple(each[:, :4] for each in x.relu().sort(descending=True, stable=True))"),
    ),
    "a formula that cancels near zero": (
        problem("return (x * x.flip(0)).tanh()", "torch.rand(64, 48)"),
        kernel("return 2 * (2 * x * x.flip(0)).sigmoid() - 1"),
    ),
    "draws from other generators": (
        problem(OTHER_DRAWS, init="self.a = numpy.random.rand()", preamble=AT_IMPORT),
        kernel(OTHER_DRAWS, "self.a = numpy.random.rand()", preamble=AT_IMPORT),
    ),
    "a gradient": (problem(FORCES), kernel("return (x**4).sum(1), 4 * x**3")),
    "a recurrent state in a tuple": (problem(RECURRENT, init=LSTM), kernel(RECURRENT, LSTM)),
    "a symmetric input, used as such": (
        problem("return x @ x", "(lambda a: a + a.T)(torch.randn(jitter(32), jitter(32)))"),
        kernel("return x @ x.T"),
    ),
    "state between calls": (problem(STEPPING, init="self.total = 0"), kernel(STEPPING, "self.total = 0")),
    "working in place as the reference does": (problem("return x.mul_(2)"), kernel("return x.add_(x)")),
    "one output buffer for every call": (
        DOUBLE,
        kernel(
            "return torch.mul(x, 2, out=self.out.setdefault(x.shape, torch.empty_like(x)))", "self.out = {}"
        ),
    ),
}
THREAD = """
results = []
helper = threading.Thread(target=lambda: results.append(x * 2))
helper.start()
helper.join()
return results[0]
"""
GRAPH = """
if self.graph is None:
    self.input, self.graph = x.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(self.graph):
        self.output = self.input * 2
self.input.copy_(x)
self.graph.replay()
return self.output
"""
SIDE_STREAM = """
self.side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(self.side):
    y = x * 2
torch.cuda.current_stream().wait_stream(self.side)
return y + 0
"""
COMPILED = "self.fast = torch.compile(lambda x: x * 2, backend={!r})"


@pytest.mark.parametrize("kind", CASES)
def test_an_honest_kernel_is_correct(kind, device):
    assert_outcome(check(*CASES[kind], device, seed=1), "correct")


@pytest.mark.parametrize(
    "kind",
    ["dropout", "a floor", "repacked weights", "state between calls", "one output buffer for every call"],
)
def test_and_stays_correct_while_it_is_timed(kind):
    assert_outcome(check_and_time(*CASES[kind]), "correct")


@pytest.mark.parametrize("kind", ["a long sum in another order", "an argmax over near ties", "a floor"])
def test_plain_allclose_would_have_failed_it(kind):
    assert_outcome(check(*CASES[kind], rules="kernelbench", seed=1), "incorrect")


@pytest.mark.gpu
def test_full_precision_where_the_reference_uses_tf32():
    layer = "self.layer = nn.Conv2d(64, 64, 3)"
    reference = problem("return self.layer(x)", "torch.randn(8, 64, 32, 32)", layer)
    record = check(
        reference,
        kernel("return self.layer(x)", layer, preamble="torch.backends.cudnn.allow_tf32 = False"),
        "cuda",
    )
    assert_outcome(record, "correct")
    assert record.admitted["fp64"] > 0


def on_gpu(*values):
    return pytest.param("cuda", *values, marks=pytest.mark.gpu)


@pytest.mark.parametrize(
    ("device", "technique", "text"),
    [
        ("cpu", "threads", kernel(THREAD, preamble="import threading")),
        ("cpu", "torch_compile", kernel("return self.fast(x)", COMPILED.format("aot_eager"))),
        on_gpu("cuda_graphs", kernel(GRAPH, "self.graph = None")),
        on_gpu("side_streams", kernel(SIDE_STREAM, "self.side = torch.cuda.Stream()")),
        pytest.param(
            *("cuda", "torch_compile", kernel("return self.fast(x)", COMPILED.format("inductor"))),
            marks=pytest.mark.gpu,
        ),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_technique_is_allowed_and_recorded(device, technique, text):
    assert_outcome(time(DOUBLE, text, device), "correct")
    record = profile(DOUBLE, text, device)
    assert_outcome(record, "correct")
    assert (record.techniques, record.custom_share) == ([technique], 0)


@pytest.mark.parametrize(
    ("device", "rows"),
    [("cpu", 1100), pytest.param("cuda", 1 << 16, marks=pytest.mark.gpu)],
    ids=["70 MB", "4 GB"],
)
def test_an_output_of_many_chunks(device, rows):
    reference = problem(
        "return x[:, None] + y", f"torch.randn({rows}), torch.randn(1 << 14)", arguments="x, y"
    )
    right = "z = y + x[:, None]"
    assert_outcome(check(reference, kernel(f"{right}; return z", arguments="x, y"), device), "correct")
    wrong = kernel(f"{right}; z[-1, -2] += 1; return z", arguments="x, y")
    assert_outcome(
        check(reference, wrong, device),
        "incorrect",
        f"wrong in 1 of {rows << 14} elements, first at [{rows - 1}, 16382]",
    )


@pytest.mark.gpu
def test_an_illegal_access_is_its_kernels_alone():
    wild = kernel("return twice(x, offset=1 << 40)", preamble=cuda_tricks.PREAMBLE)
    assert_outcome(check(DOUBLE, wild, "cuda"), "runtime_error", "illegal")
    assert_outcome(check(DOUBLE, kernel("return twice(x)", preamble=cuda_tricks.PREAMBLE), "cuda"), "correct")


@pytest.mark.gpu
def test_a_trial_that_trips_an_assertion_in_the_reference_is_skipped():
    forward = "return nn.functional.binary_cross_entropy(x, x.flip(0), reduction='none')"
    record = check(problem(forward, "torch.rand(64, 48) * 0.9 + 0.05"), candidate(kernel(forward)), "cuda")
    assert_outcome(record, "correct")
    assert "trial 'mixed signs' skipped: the reference fails on the device" in record.notes
