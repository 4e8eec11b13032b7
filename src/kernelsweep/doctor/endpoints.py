"""Checks a model's endpoint with one tiny request, sent by the same client that episodes use."""

import base64
import re
import tempfile
from pathlib import Path
from urllib.parse import unquote

from kernelsweep.agent.conversation import Conversation
from kernelsweep.agent.endpoints.client import complete
from kernelsweep.agent.endpoints.keys import api_key, default_url
from kernelsweep.agent.endpoints.rate_limiter import RateLimiter
from kernelsweep.agent.messages import Reply
from kernelsweep.config.models import Endpoint
from kernelsweep.doctor.finding import Diagnosis, Status, from_message
from kernelsweep.errors import InfrastructureError, UsageError

_OUTPUT_TOKENS = 16
"""The least that the Responses API accepts."""
_TIMEOUT_S = 30
_GREETING = Conversation([{"role": "user", "content": "Say ok."}], tools=[], tokens=10)
_NEEDS_ROOM = re.compile(r"output limit was reached|budget_tokens|counted no output")
"""Matches the errors of reasoning models for which `_OUTPUT_TOKENS` is too few. A sweep allows more."""
_REMEDIES = {
    "key was refused": "export a valid key in the variable that api_key_env names",
    "quota is spent": "add credit to the account",
    "was not found": "check model, base_url and api",
    "did not answer": "start the server, or check base_url and timeout_s",
    "HTTP 429": "try again later",
    "HTTP 5": "try again later, or read the server's log",
}
"""The advice to give, by a phrase of the error message."""


class _NonStoppingGate(RateLimiter):
    def stop(self, what: str, detail: str = "") -> InfrastructureError:
        """Returns the plain reason as an error, and writes no stop marker, since no sweep is running."""
        return InfrastructureError(f"{what}: {detail}" if detail else what)


def check_endpoint(endpoint: Endpoint) -> Diagnosis:
    """Sends one request, which may be billed, without retries. The diagnosis never quotes a secret."""
    try:
        key = api_key(endpoint)
    except UsageError as error:
        return from_message(Status.FAILED, _without_model_name(error, endpoint), "check api_key_env")
    url = endpoint.base_url or default_url(endpoint)
    address = re.sub(r"(?<=://).*@", "", url).partition("?")[0]
    who = f"{endpoint.model} at {address} ({endpoint.api} API)"
    try:
        reply = _greet(endpoint)
    except Exception as error:  # an unexpected error may quote a secret too
        why = _without_secrets(_without_model_name(error, endpoint), url, key)
        if _NEEDS_ROOM.search(why):
            found = f"{who} was reached, but gave no reply within {_OUTPUT_TOKENS} tokens: {why}"
            return Diagnosis(Status.WARNING, found, "try it in a sweep of one problem")
        remedies = (remedy for sign, remedy in _REMEDIES.items() if sign in why)
        return Diagnosis(Status.FAILED, f"{who}: {why}", next(remedies, "check the model's settings"))
    if reply.input_tokens is None or reply.output_tokens is None:
        found = f"{who} answered without its usage, so the token and cost columns will be null"
        return Diagnosis(Status.WARNING, found, "have the server report usage")
    used = f"{reply.input_tokens} input and {reply.output_tokens} output tokens"
    return Diagnosis(Status.OK, f"{who} answered in {reply.seconds:.1f} s, using {used}")


def _greet(endpoint: Endpoint) -> Reply:
    once = endpoint.model_copy(update={"max_retries": 0, "timeout_s": min(endpoint.timeout_s, _TIMEOUT_S)})
    with tempfile.TemporaryDirectory() as folder:  # so that no sweep's rate-limit state is changed
        return complete(once, _GREETING, _OUTPUT_TOKENS, _NonStoppingGate(Path(folder), once), lambda _: None)


def _without_model_name(error: Exception, endpoint: Endpoint) -> str:
    return str(error).removeprefix(f"model {endpoint.name}: ")


def _without_secrets(text: str, url: str, key: str | None) -> str:
    """`text` with the key and the URL's password and query values hidden, since errors may quote them."""
    secrets = [key or "", *re.findall(r"[?&][^=&]+=([^&]{8,})", url)]
    if login := re.search(r"://(.*)@", url):
        password = login[1].partition(":")[2] or login[1]
        header = base64.b64encode(unquote(login[1]).encode()).decode()
        secrets += [header, password, unquote(password), *re.split(r"[/?#@:]", password)]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text
