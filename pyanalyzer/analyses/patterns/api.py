"""The entry points of matching and rewriting. They take patterns as the user names them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from operator import methodcaller
from pathlib import Path

from pyanalyzer.analyses.patterns import type_check
from pyanalyzer.analyses.patterns.candidates import Matcher
from pyanalyzer.analyses.patterns.compiler import Compilation, Strictness, compiled
from pyanalyzer.analyses.patterns.matches import Matches
from pyanalyzer.analyses.patterns.neighbourhood import near_matches
from pyanalyzer.analyses.patterns.reader import LoadedPattern, read_patterns
from pyanalyzer.analyses.patterns.rewriter import Rewrites, rewritten, types_in_first_round
from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.core.edits import ReplaceNodes
from pyanalyzer.core.every_size import for_every_size
from pyanalyzer.core.history import Round, Step
from pyanalyzer.core.input_files import files_of_program
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE, load_rules
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.program import read_unit
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import suggestion


def matcher(
    session: Session, sources: Sequence[object], strictness: Sequence[bool] = (), tolerance: float = 0.0
) -> Matcher:
    """Make a matcher, whose reasoner answers questions about the patterns. `strictness` is a `Strictness`."""
    patterns = _read(session, sources)
    compilation = compiled(session.reasoner.program, patterns, Strictness(*strictness))
    _check_tolerance(tolerance)
    trial = _TrialRewrite(session, patterns, tolerance)
    return Matcher(session, compilation, tolerance, more_providers={type_check.PROVIDER: trial})


def match(
    session: Session, sources: Sequence[object], strictness: Sequence[bool], tolerance: float
) -> Matches:
    """Find the matches of some patterns."""
    found = matcher(session, sources, strictness, tolerance)
    return Matches(found, near_matches(found.reasoner))


def rewrite(
    session: Session,
    sources: Sequence[object],
    opset: int | None,
    outline: bool,
    tolerance: float,
    most_rounds: int,
) -> tuple[Model, Step]:
    """Replace the matches of some patterns. Returns the new model, and the step for its history."""
    session.model.require_edit(ReplaceNodes)
    named = _read(session, sources)
    usable = [loaded for loaded in named if outline or loaded.pattern.replacements]
    if not usable:
        raise InputError(f"{named[0].pattern.source} has no replacement; add one, or use --outline")
    if outline:
        usable = [_without_cases(loaded) for loaded in usable]
    compilation = compiled(session.reasoner.program, usable, Strictness())
    _check_tolerance(tolerance)
    session, loaded_nodes = for_every_size(session), session.model.count(NODE)
    conversion = []
    if opset is not None:
        convert = methodcaller("with_opset", opset, value_types(session))
        conversion.append(Round.of_one_edit(f"the conversion to opset {opset}", convert))
        session = session.on(convert(session.model))
    model, report, rounds = rewritten(session, compilation, tolerance, most_rounds)
    files = _files(named, compilation)

    @cache
    def full_report() -> Rewrites:
        # A conversion adds nodes. Counting those of the new model reads all of it, and so waits until now.
        return replace(report, nodes_before=loaded_nodes, nodes_after=model.count(NODE))

    return model, Step("rewrite", [*conversion, *rounds], is_exact=False, report=full_report, files=files)


@lru_cache(maxsize=256)  # compiled rules are cached by the identity of their patterns
def _without_cases(loaded: LoadedPattern) -> LoadedPattern:
    """Drop replacements that fit only some matches, so that all of the pattern's matches are outlined."""
    if not loaded.pattern.has_cases:
        return loaded
    return replace(loaded, pattern=replace(loaded.pattern, replacements=[]))


def pattern_files(session: Session, sources: Sequence[object]) -> set[Path]:
    """List the files of some patterns, with their conditions and all that those read."""
    patterns = _read(session, sources)
    return _files(patterns, compiled(session.reasoner.program, patterns, Strictness()))


class _TrialRewrite:
    """Provides the `replaced_*` relations to `query` and `why`, by trying one round once they are read."""

    def __init__(self, session: Session, patterns: Sequence[LoadedPattern], tolerance: float) -> None:
        self._session, self._tolerance = session, tolerance
        self._patterns = [loaded for loaded in patterns if loaded.pattern.replacements]

    def rows(self, relation: str) -> Rows:
        if not self._patterns or ReplaceNodes not in self._session.model.supported_edits:
            return ()
        return self._types.rows(relation)

    @cached_property
    def _types(self) -> type_check.ReplacedTypes:
        compilation = compiled(self._session.reasoner.program, self._patterns, Strictness())
        return types_in_first_round(for_every_size(self._session), compilation, self._tolerance)


def _files(patterns: Sequence[LoadedPattern], compilation: Compilation) -> set[Path]:
    files = {loaded.path for loaded in patterns if loaded.path}
    for loaded in patterns:
        if loaded.conditions and not loaded.is_built_in:
            read_unit(loaded.conditions, files)  # adds the file and those that it includes
    return files | files_of_program(compilation.program)


def _read(session: Session, sources: Sequence[object]) -> list[LoadedPattern]:
    """Read patterns, and refuse one with a misspelt operator, which would silently match nothing."""
    model = session.model
    patterns = read_patterns(sources, session.formats, model.operators, session.settings.rules)
    known = {op for _, op in model.rows("node_op")}
    for program in (load_rules(model.operators), session.reasoner.program):
        for relation in ("op_pure", "op_has_effect"):
            known.update(op for (op,) in program.facts.get(relation, ()))
    format = session.formats.named(model.operators)
    for loaded in patterns:
        ops = {node.op for spelling in loaded.pattern.spellings for node in spelling.nodes}
        for op in sorted(ops - known):
            # Where the tables are not complete, Conv3D is no slip for Conv2D, but Covn2D is.
            meant = known if format.lists_operator(op) else _with_same_letters(op, known)
            if meant:
                raise InputError(
                    f"{loaded.pattern.source} is no usable pattern: neither the model nor the rules have an "
                    f"operator {op!r}{suggestion(op, sorted(meant))}"
                )
    return patterns


def _with_same_letters(op: str, known: set[str]) -> set[str]:
    letters = sorted(op.lower())
    return {other for other in known if sorted(other.lower()) == letters}


def _check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < 1:
        raise InputError("the tolerance is a share of a constant's value, from 0 to below 1")
