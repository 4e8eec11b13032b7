"""Runs on a compute node, and answers the requests of `relay.py` until its standard input ends."""

import sys
import threading

from kernelsweep import executor
from kernelsweep.cluster.nodes import require_card
from kernelsweep.cluster.relay import frame, frames
from kernelsweep.errors import InfrastructureError
from kernelsweep.executor.client import exchange
from kernelsweep.executor.messages import FAULT


def main(*card: str) -> None:
    writing = threading.Lock()

    def answer(number: int, message: bytes) -> None:
        try:
            if card:
                require_card(*card)
            reply = exchange(message)
        except InfrastructureError as error:
            reply = FAULT + str(error).encode()
        with writing:
            sys.stdout.buffer.write(frame(number, reply))
            sys.stdout.buffer.flush()

    with executor.serving():
        for request in frames(sys.stdin.buffer):
            threading.Thread(target=answer, args=request, daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
