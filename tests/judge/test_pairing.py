import math

import pytest
from support.judging import candidate, kernel

from kernelsweep.judge.pairing import closest_pair
from kernelsweep.worker.process import WorkerProcess
from kernelsweep.worker.protocol import CallReport, Done
from kernelsweep.worker.resources import StageResources


class Paced:
    def __init__(self, pace_us):
        self.pace_us, self.ended = pace_us, False

    def wait_until_started(self):
        pass

    def ask(self, *_):
        return Done(calls=[CallReport(outputs=[], time_us=self.pace_us)])

    def kill(self):
        self.ended = True


def test_the_odd_one_out_is_ended():
    workers = [Paced(60.5), Paced(56.7), Paced(59.9)]
    assert closest_pair(workers) == ([workers[0], workers[2]], pytest.approx(math.log(60.5 / 59.9)))
    assert [worker.ended for worker in workers] == [False, True, False]


def test_real_workers_have_a_pace(tmp_path):
    resources = StageResources("cpu", None, None, tmp_path, 0)
    workers = [WorkerProcess(candidate(kernel("return x")), resources, timed=True) for _ in range(3)]
    try:
        pair, apart = closest_pair(workers)
        assert len(set(pair)) == 2 and math.isfinite(apart)
    finally:
        for worker in workers:
            worker.close()
