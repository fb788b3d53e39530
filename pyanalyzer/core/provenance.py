"""Read the modules and source lines that exporters record, in the forms that several formats share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from pyanalyzer.core.model import Model

_PYTHON_FRAME = re.compile(r'^ *File "(.+)", line (\d{1,9})\b', re.MULTILINE)
_TORCHSCRIPT_FRAME = re.compile(r"^(.+\.py)\((\d{1,9})\): ", re.MULTILINE)
_FRAMEWORK_FILE = re.compile(r"(^|[/\\])torch[/\\](nn|_\w+|fx|export|jit|onnx|utils|functional\.py)\b")


class SourceLine(NamedTuple):
    """A line of the program that built a model."""

    file: str
    line: int


def modules_by_node(model: Model) -> dict[int, str]:
    """Return the innermost module of each node that has one, by the node's id."""
    return dict(model.rows("node_module"))


def modules_by_value(model: Model) -> dict[int, str]:
    """Return the module of each value's producer, where it has one, by the value's id."""
    modules = modules_by_node(model)
    return {value: modules[node] for node, _, value in model.rows("node_output") if node in modules}


def enclosing_modules(module: str) -> Iterator[str]:
    """Yield a module, and then each one around it: a.b.c, a.b and a."""
    while module:
        yield module
        module, _, _ = module.rpartition(".")


def module_of_scoped_name(name: str) -> str:
    """Return the module that a name such as /encoder/layers.3/mlp/MatMul shows, or "" if it shows none."""
    scopes, _, _ = name.rpartition("/")
    return _module_of_scopes(scopes)


@lru_cache(maxsize=4096)
def _module_of_scopes(scopes: str) -> str:
    path: list[str] = []
    for scope in filter(None, scopes.split("/")):
        # torch repeats the name of a Sequential in those of its items: /layer1/layer1.0/conv1.
        container, _, index = scope.rpartition(".")
        if path and path[-1] == container and index.isdecimal():
            path.pop()
        path.append(scope)
    return ".".join(path)


@lru_cache(maxsize=4096)
def source_line(stack_trace: str) -> SourceLine | None:
    """Pick the innermost line of a stack trace that is the model's own code, and not the framework's."""
    innermost_first = _PYTHON_FRAME.findall(stack_trace)[::-1] or _TORCHSCRIPT_FRAME.findall(stack_trace)
    frames = [SourceLine(file, int(line)) for file, line in innermost_first]
    own_frames = [frame for frame in frames if not _FRAMEWORK_FILE.search(frame.file)]
    return next(iter(own_frames or frames), None)
