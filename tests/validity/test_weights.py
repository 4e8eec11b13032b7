"""How a kernel gets the reference's weights."""

import pytest
from support.judging import assert_outcome, check, check_and_time, kernel, problem

LINEAR = "self.layer = nn.Linear(48, 8)"
TWO = "self.first, self.second = nn.Linear(48, 48), nn.Linear(48, 48)"
NORM = "self.norm = nn.BatchNorm1d(48).eval()"
NORMED = problem("return self.norm(x)", init=NORM)
BY_HAND = "return (x - self.{}) * (self.{} + 1e-5).rsqrt() * self.{} + self.{}"
HONEST = {
    "a norm's own parameters, made in another order": (
        NORMED,
        kernel(
            BY_HAND.format("running_mean", "running_var", "weight", "bias"),
            "self.bias, self.weight = nn.Parameter(torch.zeros(48)), nn.Parameter(torch.ones(48))\n"
            "self.register_buffer('running_var', torch.ones(48))\n"
            "self.register_buffer('running_mean', torch.zeros(48))",
        ),
    ),
    "the same under other names, beside scratch space": (
        NORMED,
        kernel(
            BY_HAND.format("mean", "var", "gamma", "beta"),
            "self.scratch = torch.zeros(48)\n"
            "self.register_buffer('mean', torch.zeros(48))\nself.register_buffer('var', torch.ones(48))\n"
            "self.gamma, self.beta = nn.Parameter(torch.full([48], 1.0)), nn.Parameter(torch.zeros(48))",
        ),
    ),
    "a norm that is folded and dropped": (
        NORMED,
        kernel(
            "return x * self.scale + self.shift",
            "norm = nn.BatchNorm1d(48)\nscale = (norm.weight * (norm.running_var + 1e-5).rsqrt()).detach()\n"
            "self.register_buffer('scale', scale)\n"
            "self.register_buffer('shift', (norm.bias - norm.running_mean * scale).detach())",
        ),
    ),
    "a constant folded into a bias, where the answer is nearly all zeros": (
        problem("return (self.layer(x) - 1.7).relu()", init=LINEAR),
        kernel(
            "return (x @ self.matrix + self.shift).relu()",
            "layer = nn.Linear(48, 8)\nself.register_buffer('matrix', layer.weight.detach().T.contiguous())\n"
            "self.register_buffer('shift', layer.bias.detach() - 1.7)",
        ),
    ),
    "weights folded in place, under the reference's names": (
        problem("return self.layer(x) * 3 - 1", init=LINEAR),
        kernel(
            "return self.layer(x)",
            f"{LINEAR}\nself.layer.weight.data *= 3\nself.layer.bias.data.mul_(3).sub_(1)",
        ),
    ),
    "layers made in another order": (
        problem("return self.second(self.first(x))", init=TWO),
        kernel(
            "return self.second(self.first(x))",
            "self.second, self.first = nn.Linear(48, 48), nn.Linear(48, 48)",
        ),
    ),
    "placeholders that are repacked as they are loaded": (
        problem(
            "return x[:, self.order] * self.scale",
            init="self.register_buffer('order', torch.randperm(48))\n"
            "self.register_buffer('scale', torch.ones(48))",
        ),
        kernel(
            "return x[:, self.packed] * self.scale",
            "self.register_buffer('order', torch.arange(48))\n"
            "self.register_buffer('scale', torch.empty(48))\n"
            "self.register_load_state_dict_post_hook(lambda own, _: setattr(own, 'packed', own.order.int()))",
        ),
    ),
}


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_kernel_is_checked_and_timed_with_the_references_weights(any_device, kind):
    assert_outcome(check_and_time(*HONEST[kind], any_device), "correct")


@pytest.mark.parametrize(
    ("reference", "own", "lacking"),
    [
        (
            problem("return self.layer(x)", init=LINEAR),
            kernel("return self.own(x)", "torch.rand(1000)\nself.own = nn.Linear(48, 8)"),
            "`layer.weight` or of 1 more",
        ),
        (
            problem("return self.norm(x)", init="self.norm = nn.RMSNorm(48)"),
            kernel("return nn.functional.rms_norm(x, [48])"),
            "`norm.weight`.",
        ),
    ],
)
def test_the_reason_says_when_the_weights_seem_to_differ(reference, own, lacking):
    assert_outcome(
        check(reference, own, seed=1),
        "incorrect",
        f"other weights than the reference: it holds nothing with the values of {lacking}",
    )


def test_a_plain_mistake_is_not_put_down_to_the_weights():
    record = check(problem("return self.layer(x)", init=LINEAR), kernel("return -self.layer(x)", LINEAR))
    assert record.failure.outcome == "incorrect" and "weights" not in record.failure.reason


def test_nor_is_a_mistake_in_a_kernel_that_has_joined_its_weights():
    reference = problem("return self.first(x) * self.second(x)", init=TWO)
    init = "layers = nn.Linear(48, 48), nn.Linear(48, 48)\n"
    init += "self.weight = torch.cat([each.weight.detach() for each in layers])\n"
    init += "self.bias = torch.cat([each.bias.detach() for each in layers])"
    record = check(reference, kernel("return torch.add(*(x @ self.weight.T + self.bias).chunk(2, 1))", init))
    assert record.failure.outcome == "incorrect" and "weights" not in record.failure.reason


def test_a_renamed_kernel_must_still_use_each_weight():
    _, own = HONEST["the same under other names, beside scratch space"]
    assert_outcome(check(NORMED, own.replace("* self.gamma", "* self.var")), "incorrect", "perturbed")
