"""From what a user asks to matches or a rewritten model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyanalyzer.errors import InputError
from pyanalyzer.formats.model import Model
from pyanalyzer.inference.inferred import Inferred
from pyanalyzer.patterns.candidates import Matcher
from pyanalyzer.patterns.compiling import Strictness, compiled
from pyanalyzer.patterns.matches import Matches
from pyanalyzer.patterns.reading import read_patterns
from pyanalyzer.patterns.rewriting import Rewrites, rewritten
from pyanalyzer.shapes import value_types


def matcher(
    inferred: Inferred, sources: Sequence[object], strictness: Sequence[bool] = (), tolerance: float = 0.0
) -> Matcher:
    patterns = read_patterns(sources, inferred.model.operators, inferred.settings.rules)
    return Matcher(
        inferred, compiled(inferred.reasoner.program, patterns, Strictness(*strictness)), _checked(tolerance)
    )


def match(
    inferred: Inferred, sources: Sequence[object], strictness: Sequence[bool], tolerance: float
) -> Matches:
    found = matcher(inferred, sources, strictness, tolerance)
    return Matches(found, found.reasoner)


def rewrite(
    inferred: Inferred,
    sources: Sequence[object],
    opset: int | None,
    outline: bool,
    tolerance: float,
    most_rounds: int,
) -> tuple[Model, Rewrites]:
    named = read_patterns(sources, inferred.model.operators, inferred.settings.rules)
    patterns = [each for each in named if outline or each.pattern.replacements]
    if not patterns:
        raise InputError(f"{named[0].pattern.source} has no replacement; add one, or use --outline")
    compilation = compiled(inferred.reasoner.program, patterns, Strictness())
    # The result must be right for every size that the model accepts, not only those that the user gave.
    inferred = Inferred(
        inferred.reasoner, replace(inferred.settings, dims={}, shapes={}, bounds={}, keep_going=True)
    )
    if opset is not None:
        inferred = inferred.on(inferred.model.with_opset(opset, value_types(inferred)))
    return rewritten(inferred, compilation, _checked(tolerance), most_rounds)


def _checked(tolerance: float) -> float:
    if not 0 <= tolerance < 1:
        raise InputError("the tolerance is a share of a constant's value, from 0 to below 1")
    return tolerance
