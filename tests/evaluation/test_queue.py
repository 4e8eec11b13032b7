import threading
import time

from kernelsweep.evaluation.queue import FairQueue


def test_waiters_are_served_by_ticket_whatever_the_order_of_their_arrival():
    queue, served = FairQueue(1), []

    def wait(ticket):
        with queue.turn(ticket):
            served.append(ticket)

    threads = [threading.Thread(target=wait, args=[ticket]) for ticket in (5, 1, 4, 2, 3)]
    with queue.turn(9):
        for thread in threads:
            thread.start()
        while len(queue._waiting) < len(threads):
            time.sleep(0.01)
        assert served == []
    for thread in threads:
        thread.join()
    assert served == [1, 2, 3, 4, 5]
