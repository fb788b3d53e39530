"""A Datalog analyzer for machine-learning computation graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyanalyzer.errors import (
    AnalyzerError,
    EngineError,
    InputError,
    LimitError,
    RewriteError,
    UnverifiedError,
    WriteError,
)

if TYPE_CHECKING:
    from pyanalyzer.analyses.shapes.functions import RunAgain, Split, infers
    from pyanalyzer.audit.api import audit_rules
    from pyanalyzer.batch.api import open_run, run_batch
    from pyanalyzer.graph import Graph, load

__all__ = [
    "AnalyzerError",
    "EngineError",
    "Graph",
    "InputError",
    "LimitError",
    "RewriteError",
    "RunAgain",
    "Split",
    "UnverifiedError",
    "WriteError",
    "audit_rules",
    "infers",
    "load",
    "open_run",
    "run_batch",
]
_HOMES = {
    **dict.fromkeys(("Graph", "load"), "graph"),
    **dict.fromkeys(("RunAgain", "Split", "infers"), "analyses.shapes.functions"),
    **dict.fromkeys(("open_run", "run_batch"), "batch.api"),
    "audit_rules": "audit.api",
}


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that `--help` and the engines' workers start fast."""
    if name not in _HOMES:
        raise AttributeError(f"module 'pyanalyzer' has no attribute {name!r}")
    return getattr(import_module(f"pyanalyzer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
