"""A Datalog analyzer for machine-learning computation graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyanalyzer.errors import AnalyzerError, EngineError, InputError, LimitError, RewriteError

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph, load
    from pyanalyzer.inference.functions import RunAgain, Split, infers

__all__ = [
    "AnalyzerError",
    "EngineError",
    "Graph",
    "InputError",
    "LimitError",
    "RewriteError",
    "RunAgain",
    "Split",
    "infers",
    "load",
]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that `--help` and the engines' workers start fast."""
    if name not in __all__:
        raise AttributeError(f"module 'pyanalyzer' has no attribute {name!r}")
    return getattr(
        import_module("pyanalyzer.graph" if name in ("Graph", "load") else "pyanalyzer.inference.functions"),
        name,
    )


def __dir__() -> list[str]:
    return __all__
