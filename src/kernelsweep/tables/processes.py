"""Spreads the reading of a large sweep over several cores."""

import contextlib
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any


@contextlib.contextmanager
def mapping(processes: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that keeps the order. It forks, since a script of Snakemake's can't be imported again."""
    if processes <= 1:
        yield map
        return
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        yield pool.map
