"""A tiny problem, kernels for it in plain PyTorch, and a way to run episodes on it."""

from dataclasses import dataclass
from pathlib import Path

from support.chat_server import ChatServer

from kernelsweep.agent import generate
from kernelsweep.config.settings import Conditions
from kernelsweep.config.sweep import Endpoint, Variant
from kernelsweep.records.base import Source
from kernelsweep.records.requests import Candidate
from kernelsweep.records.results import AuditRecord

PROBLEM = Source(
    name="relu_gate.py",
    text="""import torch

class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.relu(x) * y

def get_inputs():
    return [torch.randn(popcorn_pri.jitter_int(32), 48) for _ in range(2)]

def get_init_inputs():
    return []
""",
)
RIGHT = """import torch

class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        return x.clamp(min=0) * y
"""
WRONG = RIGHT.replace("min=0", "max=0")
UNPARSABLE = "class ModelNew(:\n"
AUDIT = AuditRecord(
    device_name="Test CPU", shapes="jitter", default_inputs="float32[32, 48], float32[32, 48]"
)
CONDITIONS = Conditions(device="cpu", backend="cpp")


@dataclass
class Episode:
    server: ChatServer
    journal: Path

    def run(self, *script, problem=PROBLEM, audit=AUDIT, endpoint=None, **variant):
        self.server.script += script
        return generate(
            Endpoint(**{"name": "local", "model": "m", "base_url": self.server.base_url} | (endpoint or {})),
            Variant(name="v", **variant),
            problem,
            audit,
            CONDITIONS,
            lambda kernel: Candidate(kernel=kernel),
            self.journal,
        )

    def last_messages(self, role):
        return [message for message in self.server.requests[-1].body["messages"] if message["role"] == role]

    def tool_replies_seen(self):
        return [message["content"] for message in self.last_messages("tool")]
