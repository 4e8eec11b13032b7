from concurrent.futures import ThreadPoolExecutor, wait

from support.judging import kernel, problem, task

from kernelsweep.evaluation.queue import FairQueue, RunTurns
from kernelsweep.records.requests import CorrectnessRequest, TimingRequest


def test_a_run_keeps_its_turn_on_the_gpu_between_its_stages():
    devices, host = FairQueue(1), FairQueue(1)
    first, second = (RunTurns(ticket, devices, host) for ticket in range(2))
    on_gpu = task(problem("return x * 2"), kernel("return x * 2"), "cuda")

    def ask(turns, kind):
        with turns.for_request(kind(task=on_gpu)):
            return True

    with ThreadPoolExecutor(1) as pool:
        ask(first, CorrectnessRequest)
        later = pool.submit(ask, second, CorrectnessRequest)
        assert not wait([later], 0.2).done
        ask(first, TimingRequest)
        first.close()
        assert later.result(30)
