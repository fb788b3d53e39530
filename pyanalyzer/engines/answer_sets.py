"""Solve answer set programs, for the choices that Datalog cannot make. These functions run in the worker."""

from collections.abc import Sequence
from typing import Any

import clingo

from pyanalyzer.engines.clingo_task import Callbacks

# Counting conflicts, not seconds, makes the answer repeatable.
_OPTIONS = ("--warn=none", "--solve-limit=50000")


def best_sets(rules: str, instances: Sequence[str]) -> list[list[int]]:
    """Optimise `rules` on each text of facts, and return the number in each shown atom of the best answer."""
    return [_best(rules + facts, "usc") or _best(rules + facts, "bb") for facts in instances]


def _best(program: str, strategy: str) -> list[int]:
    """Optimise with one of clingo's strategies.

    `usc` proves an optimum quickly, but has nothing to show if it is cut short. `bb` improves steadily.
    """
    control = clingo.Control([*_OPTIONS, f"--opt-strategy={strategy}"])
    control.add("base", [], program)
    control.ground([("base", [])])
    found: list[int] = []
    with control.solve(yield_=True) as models:
        for model in models:
            found = [atom.arguments[0].number for atom in model.symbols(shown=True)]
        return found if strategy == "bb" or models.get().exhausted else []


def first_answer(
    rules: str, instances: Sequence[str], symbols: Sequence[str]
) -> list[tuple[str, list[int]]] | None:
    """Return the shown atoms of an answer for the first of the `instances` that has one, or None.

    The search for an answer is complete. Only the effort to improve that answer has a limit.
    """
    found: list[clingo.Symbol] = []

    def keep(model: clingo.Model) -> None:
        found[:] = model.symbols(shown=True)

    for facts in instances:
        control = clingo.Control(["--warn=none", "--opt-mode=ignore"])
        control.add("base", [], rules + facts)
        control.ground([("base", [])], context=Callbacks(symbols))
        if control.solve(on_model=keep).satisfiable:
            settings: Any = control.configuration.solve
            settings.opt_mode, settings.models, settings.solve_limit = "opt", 0, 5000
            control.solve(on_model=keep)
            return [(atom.name, [each.number for each in atom.arguments]) for atom in found]
    return None
