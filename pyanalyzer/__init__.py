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
    from pyanalyzer.lint.api import lint_models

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
    "lint_models",
    "load",
    "open_run",
    "run_batch",
]
_MODULE_OF = {
    "Graph": "pyanalyzer.graph",
    "RunAgain": "pyanalyzer.analyses.shapes.functions",
    "Split": "pyanalyzer.analyses.shapes.functions",
    "audit_rules": "pyanalyzer.audit.api",
    "infers": "pyanalyzer.analyses.shapes.functions",
    "lint_models": "pyanalyzer.lint.api",
    "load": "pyanalyzer.graph",
    "open_run": "pyanalyzer.batch.api",
    "run_batch": "pyanalyzer.batch.api",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `--help` and the engines' workers start fast."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'pyanalyzer' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
