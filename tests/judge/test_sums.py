"""Which additions the threshold rule may change."""

import pytest
import torch

from kernelsweep.judge.sums import ChangingSums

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
    with ChangingSums(lambda tensor: tensor * 2):
        return form(*operands)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", FORMS)
def test_only_totals_that_were_rounded_change(name, dtype, any_device):
    x, y = torch.rand(2, 512, generator=torch.Generator().manual_seed(0)).to(any_device, dtype)
    x[::4], y = 0.5, (y * 64).ceil()
    plain = FORMS[name](x, y)
    rounded = plain.double() != FORMS[name](x.double(), y.double())
    assert rounded.any()
    assert not rounded.all()
    assert torch.equal(doubled(FORMS[name], x, y), torch.where(rounded, plain * 2, plain))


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
