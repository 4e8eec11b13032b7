"""Finds an endpoint's API key and default URL in the environment."""

import os
import re

from kernelsweep.config.models import Endpoint
from kernelsweep.errors import UsageError

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
_OPENAI_URL = "https://api.openai.com/v1"


def api_key(endpoint: Endpoint) -> str | None:
    """The endpoint's key, or None for a server that needs no key.

    Raises `UsageError` if the variable is unset or malformed, or if another vendor's key would go to OpenAI.
    """
    variable = endpoint.api_key_env or (None if endpoint.base_url else DEFAULT_KEY_VARIABLE)
    if variable is None:
        return None
    where = f"model {endpoint.name}: api_key_env"
    key = os.environ.get(variable, "").strip()
    if not key and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", variable):
        # Not quoted, since it may be the key itself, pasted in place of a name.
        raise UsageError(f"{where} names no variable that is set; give the name of one that holds the key")
    if not key:
        raise UsageError(f"{where} is {variable}, which is not set; export it, or name another variable")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{where} is {variable}, which holds characters that no key has; export it again")
    if not endpoint.base_url and "OPENAI" not in variable.upper():
        raise UsageError(
            f"{where} is {variable}, which may not be OpenAI's; add base_url ({_OPENAI_URL} if it is)"
        )
    return key


def default_url(endpoint: Endpoint) -> str:
    """The URL of an endpoint without `base_url`. OPENAI_BASE_URL is used only with OPENAI_API_KEY."""
    is_paired = endpoint.api_key_env in (None, DEFAULT_KEY_VARIABLE)
    return (is_paired and os.environ.get("OPENAI_BASE_URL")) or _OPENAI_URL
