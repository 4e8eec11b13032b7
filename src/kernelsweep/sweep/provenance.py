"""What a results folder keeps so that someone else can repeat it."""

import contextlib
import importlib.metadata
import platform
from urllib.parse import urlsplit

from kernelsweep.hardware import Hardware
from kernelsweep.sweep.schema import Sweep
from kernelsweep.tables.manifest import Provenance
from kernelsweep.tables.statistics import SEED

_PACKAGES = ("kernelsweep", "snakemake", "torch", "triton", "openai", "numpy", "pyarrow")


def provenance(sweep: Sweep, hardware: Hardware) -> Provenance:
    config = sweep.model_dump(mode="json")
    for model in config["models"]:
        if model.get("base_url"):  # results get published, and a URL can hold a password or a key
            url = urlsplit(model["base_url"])
            model["base_url"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return Provenance(
        config=config,
        versions=versions,
        hardware={"device": hardware.device, "name": hardware.name, "count": hardware.slots},
        bootstrap_seed=SEED,
    )
