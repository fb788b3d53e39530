"""Answer a user's query on one model, with notes on what could make the answer misleading."""

from __future__ import annotations

import warnings
from dataclasses import replace

from pyanalyzer.core.constants import written_constants
from pyanalyzer.core.format import FormatRegistry
from pyanalyzer.core.misspellings import misspellings, operators_in
from pyanalyzer.core.reasoner import Answer, Reasoner
from pyanalyzer.core.unknowns import advice_for, causes_of_doubt, first_of_causes, gaps_behind, with_advice
from pyanalyzer.datalog.goals import with_goal
from pyanalyzer.errors import AnalyzerError
from pyanalyzer.util.messages import one_line

_USERS_FRAME = 6
"""The caller of `Graph.query`. Python shows a warning once for each line that it is blamed on."""


def ask_with_notes(reasoner: Reasoner, formats: FormatRegistry, goal: str) -> Answer:
    """Answer a goal. Warn if a constant in it cannot be meant, or if it needs something that is unknown."""
    answer = reasoner.ask(goal)
    warn_of_constants(reasoner, formats, goal)
    if doubt := doubt_about(reasoner, goal):
        warn_of_doubt(doubt)
    return answer


def warn_of_doubt(cause: str, where: str = "") -> None:
    """Warn that an answer rests on something unknown."""
    message = f"note: rows may be missing or wrong{where}, since something is unknown: {cause}"
    warnings.warn(message, stacklevel=_USERS_FRAME)


def warn_of_constants(reasoner: Reasoner, formats: FormatRegistry, goal: str) -> None:
    """Warn of each operator or type that cannot be meant, in a goal and in the user's rules behind it."""
    program, relation = with_goal(reasoner.program, goal)
    if constants := written_constants(program, [relation.name]):
        model = reasoner.model
        for each in misspellings(constants, [formats.named(model.operators)], operators_in(model)):
            warnings.warn(str(each), stacklevel=_USERS_FRAME)


def doubt_about(reasoner: Reasoner, goal: str) -> str:
    """Say why the answer to a goal could differ if all sizes and types were known, or return ""."""
    program, relation = with_goal(reasoner.program, goal)
    if not gaps_behind(program, [relation.name]):
        return ""
    try:
        causes = causes_of_doubt(replace(reasoner, program=program), relation.name)
        advice = advice_for(reasoner) if causes else {}
    except AnalyzerError as error:  # a note must not cost the user the answer
        return f"it could not be checked whether the goal needs it ({one_line(error)})"
    return first_of_causes([with_advice(cause, advice) for cause in causes]) if causes else ""
