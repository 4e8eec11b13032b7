"""A real HTTP server on the loopback interface that gives scripted Chat Completions replies."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


@dataclass
class Response:
    body: dict | str
    status: int = 200


@dataclass
class Request:
    headers: dict[str, str]
    body: dict


def call(name, arguments=None, **named):
    """A tool call. `arguments` is sent as it is, so it can be broken."""
    text = json.dumps(named) if arguments is None else arguments
    return {"id": f"id_{name}", "type": "function", "function": {"name": name, "arguments": text}}


def reply(content=None, *, calls=(), finish_reason=None, usage=True, **vendor_fields):
    message = {"role": "assistant", "content": content, "tool_calls": list(calls), **vendor_fields}
    finish_reason = finish_reason or ("tool_calls" if calls else "stop")
    body = {"object": "chat.completion", "choices": [{"message": message, "finish_reason": finish_reason}]}
    if usage:
        body["usage"] = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return Response(body)


def calling(name, arguments=None, **named):
    return reply(calls=[call(name, arguments, **named)])


def code_block(code):
    return reply(f"Here is the kernel.\n\n```python\n{code}```\n")


def error(status, message):
    return Response({"error": {"message": message}}, status)


class ChatServer:
    """Gives the replies in `script` in order, or those that `respond` picks from each request's body."""

    def __init__(self, respond: Callable[[dict], Response] | None = None):
        self.script: list[Response] = []
        self.requests: list[Request] = []
        self._respond = respond or self._next_in_script
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                outer.requests.append(Request({k.lower(): v for k, v in self.headers.items()}, body))
                response = _rejection(self.path, body) or outer._respond(body)
                text = response.body if isinstance(response.body, str) else json.dumps(response.body)
                self.send_response(response.status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(text.encode())))
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                """Keeps the access log out of the tests' output."""

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.base_url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def _next_in_script(self, _body):
        return self.script.pop(0) if self.script else error(400, "the script has run out")


def _rejection(path, body):
    """Refuses the conversations that real servers refuse."""
    if path != "/v1/chat/completions":
        return error(404, f"no such path: {path}")
    if body.get("tools") == []:
        return error(400, "tools is empty")
    awaited = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if not awaited or awaited.pop(0) != message["tool_call_id"]:
                return error(400, "a tool message answers no call")
            continue
        if awaited:
            return error(400, "a tool call has no answer")
        if message.get("tool_calls") == [] or (message["content"] is None and "tool_calls" not in message):
            return error(400, "a message has empty tool_calls, or no content")
        for sent in message.get("tool_calls", []):
            awaited.append(sent["id"])
            try:
                json.loads(sent["function"]["arguments"])
            except (TypeError, ValueError):
                return error(400, "a tool call's arguments are not JSON")
    return error(400, "a tool call has no answer") if awaited else None
