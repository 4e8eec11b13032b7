import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        yield
