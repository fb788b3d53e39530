"""Open a model together with its rules and the user's settings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pyanalyzer.analyses.registry import COMPUTATIONS
from pyanalyzer.analyses.shapes.functions import collect_functions
from pyanalyzer.core.input_files import files_of_functions
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.operations.state import GraphSource, GraphState
from pyanalyzer.util.files import PathLike, recording_reads
from pyanalyzer.util.messages import suggestion


def load_state(
    source: object,
    solver: Solver,
    *,
    dims: Mapping[str, int],
    shapes: Mapping[str, Sequence[int]],
    bounds: Mapping[str, int],
    functions: Sequence[object],
    keep_going: bool,
    schedule: PathLike | None,
    rules: Sequence[PathLike],
    profile: str,
) -> GraphState:
    """Read a model and all that goes with it. The arguments are those of `pyanalyzer.load`."""
    solver.start_early()  # the engine's process starts while the model is read
    model = FORMATS.open(source)
    with recording_reads() as files_read:
        program = load_rules(model.operators, profile, rules)
        given_schedule = Schedule.of(schedule)
    _refuse_unknown_dims(model, dims)
    settings = Settings(
        dims=dict(dims),
        shapes=dict(shapes),
        bounds=dict(bounds),
        functions=collect_functions(functions),
        keep_going=keep_going,
        schedule=given_schedule,
        profile=profile,
        rules=rules,
    )
    session = Session(Reasoner(model, program, solver), settings, FORMATS, COMPUTATIONS)
    path = Path(source).absolute() if isinstance(source, str | os.PathLike) else None
    other_files = files_read | files_of_functions(functions)
    return GraphState(session, GraphSource(model, path, other_files))


def _refuse_unknown_dims(model: Model, names: Iterable[str]) -> None:
    for name in names:
        known = model.dim_names()
        if name not in known:
            choices = f"its dims are {', '.join(known)}" if known else "it has no named dims"
            raise InputError(f"the model has no dim called {name!r}{suggestion(name, known)}; {choices}")
