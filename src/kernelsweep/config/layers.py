"""Merges layers of settings, such as files and `--config` values, and validates the result."""

import functools
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from kernelsweep.config.explain import explain
from kernelsweep.config.settings import Settings
from kernelsweep.errors import UsageError

S = TypeVar("S", bound=Settings)


def validate_layers(schema: type[S], *layers: Mapping[str, Any]) -> S:
    """Later layers win. Raises UsageError, with one line that names the key and the remedy."""
    try:
        return schema.model_validate(functools.reduce(_merge, layers))
    except ValidationError as error:
        raise UsageError(explain(error, schema)) from error


def _merge(base: Any, update: Any) -> Any:
    """`base` overridden by `update`, as in Snakemake: mappings merge, and everything else is replaced."""
    if isinstance(base, Mapping) and isinstance(update, Mapping):
        return {**base, **{key: _merge(base.get(key), value) for key, value in update.items()}}
    return update
