"""Sweep files and `--config` values, merged and validated."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from kernelsweep.config.document import read_document
from kernelsweep.config.explain import explain
from kernelsweep.config.settings import Settings
from kernelsweep.config.sweep import Sweep
from kernelsweep.errors import UsageError
from kernelsweep.project import locate

S = TypeVar("S", bound=Settings)


def load_sweep(files: Sequence[Path], overrides: Mapping[str, Any]) -> Sweep:
    """Later files win over earlier ones, and `overrides` over all."""
    return _validate(*map(read_document, files), overrides)


def load_default_sweep(project: Path, overrides: Mapping[str, Any]) -> Sweep:
    """The project's own sweep. Its paths start at the project, so that it runs from any folder."""
    document = read_document(project / "config" / "config.yaml")
    anchored = _validate(document).model_dump(exclude_unset=True)
    for section in (anchored, *anchored["models"], *anchored.get("variants", ())):
        if section.get("problems"):
            section["problems"] = [str(project / locate(path)) for path in section["problems"]]
        for key in section.keys() & {"kernels", "replay", "template"}:
            section[key] = str(project / locate(section[key]))
    return _validate(anchored, overrides)


def validate_layers(schema: type[S], *layers: Mapping[str, Any]) -> S:
    try:
        return schema.model_validate(functools.reduce(_merge, layers))
    except ValidationError as error:
        raise UsageError(explain(error, schema)) from error


def _validate(*layers: Mapping[str, Any]) -> Sweep:
    return validate_layers(Sweep, *layers)


def _merge(base: Any, update: Any) -> Any:
    """As Snakemake does it: mappings merge, and everything else is replaced."""
    if isinstance(base, Mapping) and isinstance(update, Mapping):
        return {**base, **{key: _merge(base.get(key), value) for key, value in update.items()}}
    return update
