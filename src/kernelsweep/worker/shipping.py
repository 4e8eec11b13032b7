"""Pickles a command for a worker, which can't import the classes and functions that the problem defines."""

import ast
import functools
import io
import sys
from pathlib import Path
from typing import Any

import cloudpickle

PROBLEM_MODULE, WORKER_MODULE = "kernelsweep_problem", "kernelsweep_kernel"
"""The names under which `run_as_module` loads the judge's file and a worker's file."""


def dumps(message: object, worker_file: str) -> bytes:
    """The problem's classes travel by value, except those that the worker's file defines with the same code.

    Those become the file's own classes, so that its `isinstance` checks hold.
    """
    if problem := sys.modules.get(PROBLEM_MODULE):
        cloudpickle.register_pickle_by_value(problem)
    _Shipper(buffer := io.BytesIO(), worker_file).dump(message)
    return buffer.getvalue()


class _Shipper(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, worker_file: str) -> None:
        super().__init__(file)
        self._worker_file = worker_file

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ == PROBLEM_MODULE:
            problem_file = Path(str(sys.modules[PROBLEM_MODULE].__file__)).read_text(encoding="utf-8")
            definition = _class_definitions(problem_file).get(value.__qualname__)
            if definition and definition == _class_definitions(self._worker_file).get(value.__qualname__):
                return _workers_own, (value.__qualname__,)
        return super().reducer_override(value)


@functools.lru_cache(maxsize=4)
def _class_definitions(text: str) -> dict[str, str]:
    """By name. A call such as `Pair = namedtuple(...)` defines a class too."""
    definitions = {}
    for statement in ast.parse(text).body:
        match statement:
            case ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                definitions[name] = ast.dump(_WithoutRemarks().visit(statement))
    return definitions


class _WithoutRemarks(ast.NodeTransformer):
    """Drops docstrings and the types in annotations, which a model often changes as it copies a class."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = ast.Constant(None)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)


def _workers_own(name: str) -> Any:
    return getattr(sys.modules[WORKER_MODULE], name)
