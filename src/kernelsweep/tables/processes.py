"""Spreads the reading of a large sweep over several cores."""

import contextlib
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any


@contextlib.contextmanager
def process_map(processes: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yields a `map` that runs in `processes` processes and keeps the order.

    The processes are forked, since a spawned process could not import a Snakemake script again.
    """
    if processes <= 1:
        yield map
        return
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        yield pool.map
