"""Find a best answer set, inside the worker."""

from collections.abc import Sequence

import clingo

# Counting conflicts, not seconds, makes the answer repeatable.
_OPTIONS = ("--warn=none", "--solve-limit=50000")


def best_sets(rules: str, instances: Sequence[str]) -> list[list[int]]:
    """For each text of facts, the number in each shown atom of the best model that is found."""
    return [_best(rules + facts, "usc") or _best(rules + facts, "bb") for facts in instances]


def _best(program: str, strategy: str) -> list[int]:
    """`usc` proves an optimum quickly, but has nothing to show if it is cut short; `bb` improves steadily."""
    control = clingo.Control([*_OPTIONS, f"--opt-strategy={strategy}"])
    control.add("base", [], program)
    control.ground([("base", [])])
    found: list[int] = []
    with control.solve(yield_=True) as models:
        for model in models:
            found = [atom.arguments[0].number for atom in model.symbols(shown=True)]
        return found if strategy == "bb" or models.get().exhausted else []
