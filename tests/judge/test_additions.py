"""Which additions the threshold rule may change."""

import pytest
import torch

from kernelsweep.judge.additions import ChangingAdditions

FORMS = {
    "two tensors": lambda x, y: x + y,
    "a number": lambda x, y: x + 30,
    "from a number": lambda x, y: 30 - x,
    "in place": lambda x, y: x.clone().sub_(y),
    "over an operand": lambda x, y: (lambda z: torch.add(x, z, out=z))(y.clone()),
    "scaled": lambda x, y: torch.sub(x, y, alpha=2),
    "scaled and reversed": lambda x, y: torch.rsub(x, y, alpha=2),
    "broadcast": lambda x, y: x[:, None] + y[:8],
    "one element": lambda x, y: x + y[0],
    "whole numbers": lambda x, y: x + y.long(),
    "a mask": lambda x, y: (y > 0) + x,
}


def doubled(form, *operands):
    with ChangingAdditions(lambda tensor: tensor * 2):
        return form(*operands)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", FORMS)
def test_only_totals_that_were_rounded_change(name, dtype, any_device):
    x, y = torch.rand(2, 512, generator=torch.Generator().manual_seed(0)).to(any_device, dtype)
    x, y = 4 * x + 4, (y * 64).ceil() + 16  # a quarter of either shows in their total
    x[::4] = 4.5
    plain = FORMS[name](x, y)
    rounded = plain.double() != FORMS[name](x.double(), y.double())
    assert rounded.any()
    assert not rounded.all()
    assert torch.equal(doubled(FORMS[name], x, y) != plain, rounded)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_total_stays_finite_and_on_its_side_of_the_larger_term(factor, dtype, any_device):
    first, share = torch.randn(2, 1 << 16, generator=torch.Generator().manual_seed(0)).double()
    first[::8], first[1::8] = torch.finfo(dtype).max * 0.9, 1
    second = first * (share / 8).clamp(-1, 1) * torch.logspace(-9, 0, len(first))
    first, second = first.to(any_device, dtype), second.to(any_device, dtype)
    plain = first + second
    with ChangingAdditions(lambda tensor: tensor * factor):
        changed = first + second
    assert not torch.equal(changed, plain)
    assert torch.equal(changed.isfinite(), plain.isfinite())
    assert torch.equal((changed - first).sign(), (plain - first).sign())


def test_equal_and_opposite_terms_stay_tied(any_device):
    x = torch.rand(512, generator=torch.Generator().manual_seed(0)).to(any_device)
    with ChangingAdditions(lambda tensor: tensor * torch.linspace(0.999, 1.001, len(tensor)).to(tensor)):
        totals = x - 30, (x.flip(0) - 30).flip(0), -(30 - x), -30 + x
    assert not torch.equal(totals[0], x - 30)
    assert all(torch.equal(each, totals[0]) for each in totals)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x + -torch.inf,
        lambda x: x.half() + -1e9,
        lambda x: x.long() + 1,
        lambda x: (x > 0.2) + (x > 0.5),
        lambda x: (x > 0.2).add(x > 0.5, alpha=True),
        lambda x: x + 0.1j,
        lambda x: x + x.flip(0).to_sparse(),
        lambda x: x[:0] + 1,
        lambda x: x[0].round() + 1,
    ],
    ids=[
        "infinite",
        "overflow",
        "whole",
        "masks",
        "scaled masks",
        "complex",
        "sparse",
        "empty",
        "no dimensions",
    ],
)
def test_other_additions_are_left_alone(form, any_device):
    x = torch.tensor([0.1, 0.3, 30.7], device=any_device)
    assert torch.equal(doubled(form, x), form(x))
