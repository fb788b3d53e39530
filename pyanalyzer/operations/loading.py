"""Open a model together with its rules and the user's settings."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pyanalyzer.analyses.registry import COMPUTATIONS
from pyanalyzer.analyses.shapes.functions import collect_functions
from pyanalyzer.analyses.shapes.provider import inference_of
from pyanalyzer.core.dim_formulas import Dims, mentioned_dims, parse_formula
from pyanalyzer.core.input_files import files_of_functions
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


def load_state(
    source: object,
    solver: Solver,
    *,
    dims: Dims,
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
    session = _with_model_names(session)
    path = Path(source).absolute() if isinstance(source, str | os.PathLike) else None
    other_files = files_read | files_of_functions(functions)
    return GraphState(session, GraphSource(model, path, other_files))


def _with_model_names(session: Session) -> Session:
    """Refuse dims that the model lacks, and put its own names in place of those written as `INPUT[AXIS]`."""
    given = session.settings.dims
    mentioned = mentioned_dims(given)
    known = session.model.dim_names() if mentioned else ()
    own_names = {
        name: inference_of(session).input_axes.dim_called(name) for name in mentioned if name not in known
    }
    if not own_names:
        return session
    dims: dict[str, int | str] = {}
    for name, size in given.items():
        own_name = own_names.get(name, name)
        stated = parse_formula(name, size).substituted(own_names) if isinstance(size, str) else size
        if dims.setdefault(own_name, stated) != stated:
            raise InputError(
                f"{name} is the dim {own_name}, which cannot be both {dims[own_name]} and {size}"
            )
    return session.changed(settings=replace(session.settings, dims=dims))
