"""Settle which variables belong to an aggregate and which to its rule, and check that all are bound."""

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
    """`rule` with each aggregate's own variables renamed apart. Raises if it is unsafe."""
    _check_wildcards(rule)
    if any(isinstance(item, Aggregate) for item in walk([rule.head, *rule.body])):
        rule = _with_local_names(rule)
    check_safety([*rule.body, rule.head], bound_by(rule.body))
    return rule


def _check_wildcards(rule: Rule) -> None:
    place = rule.head.place
    for item in walk([rule.head, *rule.body]):
        place = item.place if isinstance(item, Atom | Comparison) else place
        if (item is rule.head or not isinstance(item, Atom)) and Wildcard() in parts(item):
            raise place.error("_ can only be an argument of an atom in a rule's body")


def _with_local_names(rule: Rule) -> Rule:
    outside = set(variables([rule.head, *rule.body], into_aggregates=False))
    # A variable that only an aggregate binds is a witness: it names the rows at a minimum or maximum.
    given = bound_by(rule.body)
    fresh = count()
    witnessing: list[Literal] = []

    def localise(term: Term) -> Term:
        if not isinstance(term, Aggregate):
            return term
        if any(isinstance(item, Aggregate) for item in walk(parts(term))):
            raise rule.place.error(subset.refusal("aggregates inside aggregates", term.op))
        if (term.op == "count") != (term.target is None):
            raise rule.place.error("write count : {...}, or sum, min or max with a value: sum X : {...}")
        # As in Soufflé, the variables of the target hide those of the rule.
        target = set(variables([term.target] if term.target else []))
        own = _renamed(_counting_wildcards(term, fresh), given - target, next(fresh))
        own = replace(own, outer=frozenset(given.intersection(variables([own]))))
        inner = bound_by(own.body, own.outer)
        check_safety([*own.body, Atom("", (own.target or Wildcard(),), place=rule.place)], inner)
        if not (witnesses := (outside - given).intersection(variables([term]))):
            return own
        if term.op not in ("min", "max"):
            raise rule.place.error(f"the variable {min(witnesses)} is bound only inside a {term.op}")
        if shared := witnesses.intersection(variables(witnessing)):
            raise rule.place.error(f"the variable {min(shared)} is bound only by two aggregates")
        again = _renamed(term, (given - target) | witnesses, next(fresh))
        result = Variable(f"{term.op}#{next(fresh)}")
        assert again.target is not None
        witnessing.extend(again.body)
        witnessing.extend(Comparison("=", result, side, "", rule.place) for side in (own, again.target))
        return result

    rule = map_rule(rule, localise)
    return replace(rule, body=(*rule.body, *witnessing))


def _renamed(aggregate: Aggregate, shared: set[str], number: int) -> Aggregate:
    def rename(term: Term) -> Term:
        is_local = isinstance(term, Variable) and term.name not in shared
        return Variable(f"{term.name}#{number}") if is_local and isinstance(term, Variable) else term

    target = aggregate.target and map_term(aggregate.target, rename)
    return replace(aggregate, target=target, body=map_body(aggregate.body, rename))


def _counting_wildcards(aggregate: Aggregate, fresh: Iterator[int]) -> Aggregate:
    """Soufflé counts every row of a lone atom, but only the named variables of a join."""
    aggregate = replace(aggregate, body=tuple(dict.fromkeys(aggregate.body)))  # a repeated atom is no join
    joined = positive_atoms(aggregate.body)
    if len(joined) != 1 or len(names := variables(joined)) != len(set(names)):
        return aggregate
    named = map_atom(joined[0], lambda term: Variable(f"_#{next(fresh)}") if term == Wildcard() else term)
    return replace(aggregate, body=tuple(named if item is joined[0] else item for item in aggregate.body))
