"""The modules that a model's nodes come from. A module is a path with dots, as in encoder.layers.3."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from pyanalyzer.core.model import MOST_DEPTH, Model


def modules_by_node(model: Model) -> dict[int, str]:
    """Return the innermost module of each node that has one, by the node's id."""
    return dict(model.rows("node_module"))


def modules_by_value(model: Model) -> dict[int, str]:
    """Return the module of each value's producer, where it has one, by the value's id."""
    modules = modules_by_node(model)
    return {value: modules[node] for node, _, value in model.rows("node_output") if node in modules}


def enclosing_modules(module: str) -> Iterator[str]:
    """Yield a module, and then each one around it: a.b.c, a.b and a."""
    yield module
    # The limit keeps a name with very many dots from filling the memory.
    path = module.split(".", MOST_DEPTH)
    for depth in reversed(range(1, len(path))):
        yield ".".join(path[:depth])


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
