import torch

from kernelsweep.judge.closeness import CHUNK_ELEMENTS
from kernelsweep.judge.fresh_values import checksums


def test_a_large_tensors_checksum_shows_a_change_that_one_fp32_sum_would_round_away():
    tensor = torch.zeros(2, CHUNK_ELEMENTS)
    tensor[0] = 4
    before = checksums([tensor])
    tensor[1, 0] = 1
    assert checksums([tensor]) != before
