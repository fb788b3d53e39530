"""Settle which variables are local to an aggregate, and check that every variable is bound.

In `out(A, N) :- item(A), N = count : { edge(A, B) }.`, `A` is an *outer* variable and `B` is local, so `B`
is renamed. A *witness* is bound only inside a `min` or `max` and is also used outside it. As in Soufflé,
it takes its values from the rows at which the extreme is reached.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from pyanalyzer.datalog import subset
from pyanalyzer.datalog.join_order import bound_by, check_safety
from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Comparison,
    Literal,
    Rule,
    Term,
    Variable,
    Wildcard,
    map_atom,
    map_body,
    map_rule,
    map_term,
    parts,
    positive_atoms,
    variables,
    walk,
)


def scoped(rule: Rule) -> Rule:
    """Give the local variables of each aggregate names of their own. Raises InputError for an unsafe rule."""
    _check_wildcards(rule)
    if any(isinstance(item, Aggregate) for item in walk([rule.head, *rule.body])):
        rule = _with_local_names(rule)
    check_safety([*rule.body, rule.head], bound_by(rule.body))
    return rule


def _check_wildcards(rule: Rule) -> None:
    place = rule.head.place
    for item in walk([rule.head, *rule.body]):
        if isinstance(item, Atom | Comparison):
            place = item.place
        if (item is rule.head or not isinstance(item, Atom)) and Wildcard() in parts(item):
            raise place.error("_ can only be an argument of an atom in a rule's body")


def _with_local_names(rule: Rule) -> Rule:
    bound = bound_by(rule.body)
    unbound = set(variables([rule.head, *rule.body], into_aggregates=False)) - bound
    fresh = count()
    witness_literals: list[Literal] = []

    def localise(term: Term) -> Term:
        if not isinstance(term, Aggregate):
            return term
        if any(isinstance(item, Aggregate) for item in walk(parts(term))):
            raise rule.place.error(subset.refusal("aggregates inside aggregates", term.op))
        if (term.op == "count") != (term.target is None):
            raise rule.place.error("write count : {...}, or sum, min or max with a value: sum X : {...}")
        # As in Soufflé, the variables of the target hide those of the rule.
        visible = bound - set(variables([term.target] if term.target else []))
        aggregate = _rename_locals(_name_counted_wildcards(term, fresh), visible, next(fresh))
        aggregate = replace(aggregate, outer=frozenset(bound.intersection(variables([aggregate]))))
        target = Atom("", (aggregate.target or Wildcard(),), place=rule.place)
        check_safety([*aggregate.body, target], bound_by(aggregate.body, aggregate.outer))

        witnesses = unbound.intersection(variables([term]))
        if not witnesses:
            return aggregate
        if term.op not in ("min", "max"):
            raise rule.place.error(f"the variable {min(witnesses)} is bound only inside a {term.op}")
        if shared := witnesses.intersection(variables(witness_literals)):
            raise rule.place.error(f"the variable {min(shared)} is bound only by two aggregates")
        # A copy of the body, whose target must equal the extreme, binds the witnesses.
        copy = _rename_locals(term, visible | witnesses, next(fresh))
        extreme = Variable(f"{term.op}#{next(fresh)}")
        assert copy.target is not None
        witness_literals.extend(copy.body)
        witness_literals.append(Comparison("=", extreme, aggregate, place=rule.place))
        witness_literals.append(Comparison("=", extreme, copy.target, place=rule.place))
        return extreme

    rule = map_rule(rule, localise)
    return replace(rule, body=(*rule.body, *witness_literals))


def _rename_locals(aggregate: Aggregate, shared: set[str], number: int) -> Aggregate:
    def rename(term: Term) -> Term:
        if isinstance(term, Variable) and term.name not in shared:
            return Variable(f"{term.name}#{number}")
        return term

    target = aggregate.target and map_term(aggregate.target, rename)
    return replace(aggregate, target=target, body=map_body(aggregate.body, rename))


def _name_counted_wildcards(aggregate: Aggregate, fresh: Iterator[int]) -> Aggregate:
    """Turn each `_` into a variable in an aggregate over a single atom.

    Soufflé counts every row of a single atom, but only the named variables of a join.
    """
    aggregate = replace(aggregate, body=tuple(dict.fromkeys(aggregate.body)))  # a repeated atom is no join
    joined = positive_atoms(aggregate.body)
    names = variables(joined)
    if len(joined) != 1 or len(names) != len(set(names)):
        return aggregate
    named = map_atom(joined[0], lambda term: Variable(f"_#{next(fresh)}") if term == Wildcard() else term)
    return replace(aggregate, body=tuple(named if item is joined[0] else item for item in aggregate.body))
