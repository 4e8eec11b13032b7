"""A YAML file, read as its writer meant it."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from kernelsweep.errors import UsageError

_TAG = "tag:yaml.org,2002:"
# YAML 1.2's scalars. PyYAML's own read `1e-4` as text, `no` as false and `010` as eight.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
_ALWAYS_TEXT = ("name", "model", "kernels", "replay", "template")
"""So that `name: 1.10` keeps its last digit."""


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {
        None: [(_TAG + kind, re.compile(f"({pattern})$")) for kind, pattern in _SCALARS.items()]
    }

    def compose_mapping_node(self, anchor: dict[Any, yaml.Node]) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[Hashable, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in lines:
                problem = f"{key.value}: given on line {lines[key.value]} too; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[key.value] = key.start_mark.line + 1
            if key.value in _ALWAYS_TEXT and value.tag in (_TAG + "bool", _TAG + "int", _TAG + "float"):
                value.tag = _TAG + "str"
        return node


_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


def read_text(path: Path) -> str:
    """Of a user's text file, with or without a byte order mark, and with any line ending."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; check the path") from error
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8; save it as that") from error


def read_document(path: Path) -> dict[str, Any]:
    try:
        # From bytes, so that PyYAML finds the encoding by the byte order mark.
        document = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; check the path") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: {error.problem}") from error
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path}: byte {error.position} is not text; save the file as UTF-8") from error
    if not isinstance(document, dict):
        raise UsageError(f"{path}: expected keys such as `name:`, `problems:` and `models:`")
    return document
