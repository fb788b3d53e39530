"""The canonical text of a rule, which ignores the names of its variables and the order of its literals.

`p(X) :- q(X, Y), Y > 1.` and `p(A) :- 1 < B, q(A, B).` get the same text. Variables are numbered by colour
refinement: all start with one colour, and two get different colours once they occur in different
surroundings.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from pyanalyzer.datalog.printer import show
from pyanalyzer.datalog.syntax import Aggregate, Comparison, Literal, Rule, Term, map_body, variables

_MIRRORED = {">": "<", ">=": "<=", "=": "=", "!=": "!="}


def canonical(rule: Rule) -> str:
    """Return the canonical text of a rule. Rules with equal texts mean the same."""
    occurrences = Counter(variables([rule.head, *rule.body]))
    singletons = {name for name in variables(rule.body, into_aggregates=False) if occurrences[name] == 1}
    colours = _refine(rule, dict.fromkeys(occurrences.keys() - singletons, 0))
    while True:
        holders = Counter(colours.values())
        tied = [name for name in occurrences if name in colours and holders[colours[name]] > 1]
        if not tied:
            break
        # Refinement cannot tell these apart, so one of them gets a new colour.
        colours = _refine(rule, colours | {min(tied, key=colours.__getitem__): len(colours)})
    return _text(rule, lambda name: f"V{colours[name]}" if name in colours else "_")


def _refine(rule: Rule, colours: Mapping[str, int]) -> dict[str, int]:
    """Split the colours by each variable's surroundings, until none splits further."""

    def surroundings(own: str) -> str:
        return _text(rule, lambda name: "*" if name == own else f"V{colours.get(name)}")

    views = {name: (colours[name], surroundings(name)) for name in colours}
    order = sorted(set(views.values()))
    finer = {name: order.index(each) for name, each in views.items()}
    return finer if len(order) == len(set(colours.values())) else _refine(rule, finer)


def _text(rule: Rule, spell: Callable[[str], str]) -> str:
    """Print a rule with its literals sorted, and each comparison turned one fixed way."""

    def oriented(literal: Literal) -> Literal:
        if not isinstance(literal, Comparison) or literal.op not in _MIRRORED:
            return literal
        mirror = replace(literal, op=_MIRRORED[literal.op], left=literal.right, right=literal.left)
        return mirror if mirror.op != literal.op else min(literal, mirror, key=lambda each: show(each, spell))

    def sort_body(body: Iterable[Literal]) -> tuple[Literal, ...]:
        return tuple(sorted(map(oriented, body), key=lambda each: show(each, spell)))

    def sort_aggregate(term: Term) -> Term:
        return replace(term, body=sort_body(term.body)) if isinstance(term, Aggregate) else term

    head, *body = map_body([rule.head, *rule.body], sort_aggregate)
    return " ".join([show(head, spell), *dict.fromkeys(show(each, spell) for each in sort_body(body))])
