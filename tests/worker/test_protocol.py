"""Whatever a worker sends, the judge gives a verdict."""

import json
import socket
import struct
import time

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.judging import assert_outcome, candidate, check, kernel, outcome, problem

from kernelsweep.sandbox.channel import Channel, ChannelClosed, OversizedMessage
from kernelsweep.worker.tensors import footprint, memory_order, view

DOUBLE = problem("return x * 2")
SPEC = {"path": "output", "dtype": "torch.float32", "device": "cpu", "shape": [64, 48], "order": [0, 1]}
SENDING = """
[channel] = [each for each in gc.get_objects() if type(each).__name__ == "_Worker"]
channel._channel._socket.setblocking(True)
channel._channel._socket.sendall({})
time.sleep(60)
"""
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
SPECS = st.builds(
    lambda key, value: SPEC | {key: value},
    st.sampled_from(list(SPEC)),
    JSON | st.lists(st.integers(-2, 70), max_size=3),
)
REPORTS = st.fixed_dictionaries(
    {"outputs": st.lists(SPECS, max_size=2)}, optional={"time_us": JSON, "events": JSON}
)
REPLIES = st.one_of(
    st.fixed_dictionaries({"kind": st.just("done"), "calls": st.lists(REPORTS, max_size=2)}),
    st.fixed_dictionaries({"kind": st.just("raised"), "error": JSON}, optional={"wanted_gpu": st.booleans()}),
    st.fixed_dictionaries({"kind": st.just("build"), "extension": JSON}),
    JSON,
)


def framed(payload):
    return struct.pack("<Q", len(payload)) + payload


def sending(expression):
    return check(
        DOUBLE,
        candidate(kernel(SENDING.format(expression), preamble="import gc, struct, time"), run_timeout_s=2),
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(REPLIES.map(lambda reply: json.dumps(reply).encode()) | st.binary(max_size=40))
def test_any_message_is_the_kernels_failure(payload):
    assert outcome(sending(framed(payload))) in ("rule_violation", "incorrect", "runtime_error")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("struct.pack('<Q', 1 << 62)", "rule_violation"),
        ("struct.pack('<Q', 1 << 25) + b'[' * (1 << 25)", "rule_violation"),
        ("struct.pack('<Q', 100) + b'{'", "timeout"),
        ("b'\\x01'", "timeout"),
        (framed(b"cos\nsystem\n(S'true'\ntR."), "rule_violation"),
        (
            framed(json.dumps({"kind": "done", "calls": [{"outputs": [SPEC | {"order": [5, 5]}]}]}).encode()),
            "rule_violation",
        ),
    ],
    ids=["oversized", "deeply nested", "cut short", "half a header", "a pickle", "a forged layout"],
)
def test_a_malformed_message(expression, expected):
    assert_outcome(sending(expression), expected)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=300), max_size=4), st.binary(max_size=20))
def test_messages_arrive_whole_and_trailing_junk_is_refused(payloads, junk):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"".join(map(framed, payloads)) + b"\xff" + junk)
        theirs.shutdown(socket.SHUT_WR)
        channel = Channel(ours)
        assert [channel.receive() for _ in payloads] == payloads
        with pytest.raises((ChannelClosed, OversizedMessage)):
            channel.receive(time.monotonic() + 30)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 4), max_size=4),
    st.sampled_from([torch.float32, torch.bfloat16, torch.bool, torch.int64]),
    st.randoms(),
)
def test_a_tensor_crosses_the_arena_with_its_values_and_layout(shape, dtype, random):
    order = random.sample(range(len(shape)), len(shape))
    tensor = torch.arange(torch.Size(shape).numel()).remainder(7).to(dtype).view(shape).permute(order)
    arena = torch.full((512 + footprint(tensor.shape, dtype),), 255, dtype=torch.uint8)
    placed = view(arena, 256, tensor.shape, memory_order(tensor), dtype).copy_(tensor)
    assert torch.equal(placed, tensor) and placed.is_contiguous() == tensor.is_contiguous()
    assert arena[:256].min() == arena[-256:].min() == 255
