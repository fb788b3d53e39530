"""From what a user asks to matches or a rewritten model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from operator import methodcaller
from pathlib import Path

from pyanalyzer.analyses.patterns.candidates import Matcher
from pyanalyzer.analyses.patterns.compiler import Compilation, Strictness, compiled
from pyanalyzer.analyses.patterns.matches import Matches
from pyanalyzer.analyses.patterns.reader import LoadedPattern, read_patterns
from pyanalyzer.analyses.patterns.rewriter import rewritten
from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.core.history import Round, Step
from pyanalyzer.core.input_files import files_of_program
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import HOME, load_rules
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.program import read_unit
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import suggestion


def matcher(
    session: Session, sources: Sequence[object], strictness: Sequence[bool] = (), tolerance: float = 0.0
) -> Matcher:
    patterns = _read(session, sources)
    return Matcher(
        session, compiled(session.reasoner.program, patterns, Strictness(*strictness)), _checked(tolerance)
    )


def match(
    session: Session, sources: Sequence[object], strictness: Sequence[bool], tolerance: float
) -> Matches:
    found = matcher(session, sources, strictness, tolerance)
    return Matches(found, found.reasoner)


def rewrite(
    session: Session,
    sources: Sequence[object],
    opset: int | None,
    outline: bool,
    tolerance: float,
    most_rounds: int,
) -> tuple[Model, Step]:
    named = _read(session, sources)
    patterns = [each for each in named if outline or each.pattern.replacements]
    if not patterns:
        raise InputError(f"{named[0].pattern.source} has no replacement; add one, or use --outline")
    compilation = compiled(session.reasoner.program, patterns, Strictness())
    # The result must be right for every size that the model accepts, not only those that the user gave.
    session = session.changed(
        settings=replace(session.settings, dims={}, shapes={}, bounds={}, keep_going=True)
    )
    conversion = []
    if opset is not None:
        convert = methodcaller("with_opset", opset, value_types(session))
        conversion.append(Round.of_one_edit(f"the conversion to opset {opset}", convert))
        session = session.on(convert(session.model))
    model, report, rounds = rewritten(session, compilation, _checked(tolerance), most_rounds)
    files = _files(named, compilation)
    return model, Step("rewrite", [*conversion, *rounds], is_exact=False, report=lambda: report, files=files)


def pattern_files(session: Session, sources: Sequence[object]) -> set[Path]:
    """List the files of some patterns, with their conditions and all that those read."""
    patterns = _read(session, sources)
    return _files(patterns, compiled(session.reasoner.program, patterns, Strictness()))


def _files(patterns: Sequence[LoadedPattern], compilation: Compilation) -> set[Path]:
    files = {each.path for each in patterns if each.path}
    for each in patterns:
        if each.conditions and not each.conditions.is_relative_to(HOME / "facts"):
            read_unit(each.conditions, files)  # adds the file and those that it includes
    return files | files_of_program(compilation.program)


def _read(session: Session, sources: Sequence[object]) -> list[LoadedPattern]:
    """Refuses a misspelt operator, which would silently match nothing."""
    model = session.model
    patterns = read_patterns(sources, session.formats, model.operators, session.settings.rules)
    known = {op for _, op in model.rows("node_op")}
    for program in (load_rules(model.operators), session.reasoner.program):
        known.update(op for name in ("op_pure", "op_has_effect") for (op,) in program.facts.get(name, ()))
    for pattern in (each.pattern for each in patterns):
        for op in sorted({node.op for each in pattern.spellings for node in each.nodes} - known):
            # Where the tables are not complete, Conv3D is no slip for Conv2D.
            is_listed = session.formats.named(model.operators).lists_operator(op)
            near = [each for each in known if is_listed or sorted(each.lower()) == sorted(op.lower())]
            if near:
                raise InputError(
                    f"{pattern.source} is no usable pattern: neither the model nor the rules have an "
                    f"operator {op!r}{suggestion(op, sorted(near))}"
                )
    return patterns


def _checked(tolerance: float) -> float:
    if not 0 <= tolerance < 1:
        raise InputError("the tolerance is a share of a constant's value, from 0 to below 1")
    return tolerance
