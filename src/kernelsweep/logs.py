"""Shows the package's `logging` messages on standard error, for `--verbose`."""

import logging
import os

VERBOSE_VARIABLE = "KERNELSWEEP_VERBOSE"
"""Carries `--verbose` to the processes that a command starts."""


def be_verbose() -> None:
    """Shows the log of this process and of its children. It sets an environment variable."""
    if not os.environ.get(VERBOSE_VARIABLE):
        os.environ[VERBOSE_VARIABLE] = "1"
        start_logging()


def start_logging() -> None:
    """Shows this process's log if the environment asks for that. Each entry point calls it once."""
    if os.environ.get(VERBOSE_VARIABLE):
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s", "%H:%M:%S"))
        logger = logging.getLogger("kernelsweep")
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
