"""The Python API."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike as OsPath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyanalyzer import rulebook
from pyanalyzer.collector import collector_paused
from pyanalyzer.datalog.explain.explanation import DEPTH, Explanation
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solving import Solver
from pyanalyzer.errors import InputError, suggestion
from pyanalyzer.files import PathLike
from pyanalyzer.formats.facts.folder import write_folder
from pyanalyzer.formats.opening import open_model
from pyanalyzer.pruning import Changes, Pruning
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.summary import summarise

if TYPE_CHECKING:
    import onnx
    import pandas as pd


@collector_paused()
def load(
    source: object,
    *,
    dims: Mapping[str, int] | None = None,
    rules: PathLike | Iterable[PathLike] = (),
    profile: str = "default",
    engine: str = "auto",
    max_seconds: float = Limits.seconds,
    max_memory: int = Limits.megabytes,
) -> Graph:
    """Open a model: a path to an ONNX file or a fact folder, a ModelProto, or a dict of relations.

    `dims` gives sizes to named dimensions, and `rules` names files or folders of your own rules.
    One run of an engine may take `max_seconds`, and `max_memory` megabytes.
    """
    solver = Solver(engine, Limits(max_seconds, max_memory))
    solver.start_early()
    model = open_model(source)
    program = rulebook.load_rules(model.operators, profile, _listed(rules))
    for name, size in (dims or {}).items():
        if name not in (known := model.dim_names()):
            own = f"its dims are {', '.join(known)}" if known else "it has no named dims"
            raise InputError(f"the model has no dim called {name!r}{suggestion(name, known)}; {own}")
        if not isinstance(size, int) or size < 0:
            raise InputError(f"the dim {name} must be a whole number of 0 or more, not {size!r}")
    return Graph(Reasoner(model, program, solver), dict(dims or {}))


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | OsPath) else list(items)


@dataclass(frozen=True, repr=False, eq=False)
class Graph:
    """A model with its rules. It never changes: a rewrite returns another."""

    reasoner: Reasoner
    dims: Mapping[str, int] = field(default_factory=dict)
    pruning: Pruning | None = None

    def __repr__(self) -> str:
        model = self.reasoner.model
        return f"<pyanalyzer.Graph: {model.description}, {model.count(rulebook.NODE):,} nodes>"

    @collector_paused()
    def query(self, goal: str) -> pd.DataFrame:
        """The rows of a relation, or those that satisfy a rule body such as `node_op(N, "Cast")`."""
        return self.reasoner.ask(goal).frame()

    @collector_paused()
    def why(self, atom: str, *, depth: int = DEPTH) -> Explanation:
        """A shortest proof of an atom such as `live_node("x")`, or why it has none.

        `depth` says how many levels of absent rows to explain.
        """
        return self.reasoner.why(atom, depth)

    @collector_paused()
    def analyze(self) -> dict[str, Any]:
        """A summary of every analysis, as `pyanalyzer analyze --json` prints it."""
        return summarise(self.reasoner)

    @collector_paused()
    def prune(self, keep: str | Iterable[str] = (), *, drop: str | Iterable[str] = ()) -> Graph:
        """Without dead code. `keep` names the values to have as outputs; `drop`, outputs to do without."""
        return self.pruned_by(Pruning.of(self.reasoner, _listed(keep), _listed(drop)))

    def pruned_by(self, pruning: Pruning) -> Graph:
        return Graph(replace(self.reasoner, model=pruning.apply()), self.dims, pruning)

    @cached_property
    def changes(self) -> Changes:
        """What `prune` removed to make this graph."""
        return Changes.of(self._origin())

    def verify(self) -> str:
        """Run this graph and the one it was made from in onnxruntime. Raises RewriteError if they differ."""
        return self._origin().model.verify(self.reasoner.model, self.dims)

    def _origin(self) -> Reasoner:
        if self.pruning is None:
            raise InputError("this graph is as it was loaded; call prune() first")
        return self.pruning.reasoner

    def save(self, path: PathLike) -> list[str]:
        """Write the model in its own format, all at once. Returns notes on its external weights."""
        return self.reasoner.model.save(Path(path))

    @collector_paused()
    def save_facts(self, folder: PathLike) -> None:
        """Write a fact folder, which `load` accepts as a model."""
        write_folder(self.reasoner.model, Path(folder))

    def to_onnx(self) -> onnx.ModelProto:
        """A copy of the model. External weights still have their places beside the source file."""
        model = self.reasoner.model
        if not hasattr(model, "proto"):
            raise InputError(f"this is {model.description}, not an ONNX model")
        proto: onnx.ModelProto = deepcopy(model.proto)
        return proto
