"""Put a rule body in an order in which it can be evaluated. A body with no such order is unsafe."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import count
from typing import NamedTuple, TypeVar

from pyanalyzer.datalog.printer import written_name
from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Call,
    Comparison,
    Constant,
    Literal,
    Place,
    Rule,
    Term,
    Variable,
    outer_variables,
    positive_atoms,
    variables,
)


class Compute(NamedTuple):
    """Bind `result` to a call or an aggregate whose arguments are all variables or constants."""

    result: Variable
    value: Call | Aggregate
    place: Place


Step = Atom | Comparison | Compute
S = TypeVar("S", bound=Step)


def flat_rule(rule: Rule) -> tuple[Atom, list[Step]]:
    """The head and the steps of `rule`, with each call and aggregate as a step of its own."""
    steps: list[Step] = []
    fresh = count()
    head = _flat_atom(rule.head, steps, fresh)
    return head, _flat_body(rule.body, fresh) + steps


def flat_aggregate(compute: Compute) -> tuple[Term | None, list[Step]]:
    aggregate = compute.value
    assert isinstance(aggregate, Aggregate)
    steps: list[Step] = []
    fresh = (f"{compute.result.name}.{number}" for number in count())
    target = aggregate.target and _flat_term(aggregate.target, compute.place, steps, fresh)
    return target, _flat_body(aggregate.body, fresh) + steps


def _flat_body(body: Iterable[Literal], fresh: Iterator[object]) -> list[Step]:
    steps: list[Step] = []
    for literal in body:
        if isinstance(literal, Atom):
            steps.append(_flat_atom(literal, steps, fresh))
        else:
            left = _flat_term(literal.left, literal.place, steps, fresh)
            right = _flat_term(literal.right, literal.place, steps, fresh)
            steps.append(replace(literal, left=left, right=right))
    return steps


def _flat_atom(atom: Atom, steps: list[Step], fresh: Iterator[object]) -> Atom:
    args = tuple(_flat_term(arg, atom.place, steps, fresh) for arg in atom.args)
    return Atom(atom.relation, args, atom.negated, atom.place)


def _flat_term(term: Term, place: Place, steps: list[Step], fresh: Iterator[object]) -> Term:
    if isinstance(term, Call):
        term = replace(term, args=tuple(_flat_term(arg, place, steps, fresh) for arg in term.args))
    elif not isinstance(term, Aggregate):
        return term
    result = Variable(f"#{next(fresh)}")
    steps.append(Compute(result, term, place))
    return result


def needs(item: Step | Term) -> frozenset[str]:
    """The variables that must be bound before `item` can be tested or computed."""
    if isinstance(item, Atom):
        return item.needs
    if isinstance(item, Compute):
        return needs(item.value)
    if isinstance(item, Comparison):
        return needs(item.left) | needs(item.right)
    return frozenset(outer_variables([item]))


def binds(step: Step, bound: set[str]) -> Set[str] | None:
    """What `step` binds after `bound`, or None if it cannot run yet."""
    if isinstance(step, Atom) and not step.negated:
        return step.direct - bound if step.needs - step.direct <= bound else None
    missing = needs(step) - bound
    if isinstance(step, Compute):
        return None if missing else {step.result.name} - bound
    if missing and isinstance(step, Comparison) and step.op == "=":
        for side, other in ((step.left, step.right), (step.right, step.left)):
            if isinstance(side, Variable) and needs(other) <= bound:
                return missing
    return None if missing else set()


def schedule(
    steps: Sequence[S],
    given: Iterable[str] = (),
    first: Step | None = None,
    *,
    weak: Container[str] = (),
    wide: Container[str] = (),
) -> tuple[list[S], set[str]]:
    """The steps that can run, in a good order, and the variables that they bind.

    Tests come as early as they can, and computations as late, so that a test such as `Y != 0`
    protects a division. Joins keep their written order, except that cross products go last, and
    before them joins on `weak` variables alone and joins with `wide` relations.
    """
    waiting, ordered, bound = list(steps), list[S](), set(given)
    while waiting:
        ready = []
        for index, step in enumerate(waiting):
            if (new := binds(step, bound)) is not None:
                ready.append((index, step, new))
                if not new and not isinstance(step, Compute) and (ordered or first is None):
                    break  # nothing goes before the first test
        if not ready:
            break
        computed = _computed(waiting, bound)
        awaited = bool(computed) and any(
            needs(step) & computed for step in waiting if isinstance(step, Atom) and not step.negated
        )
        _, index, new = min(
            (-1 if step is first else _rank(step, new, computed, awaited, weak, wide), index, new)
            for index, step, new in ready
        )
        ordered.append(waiting.pop(index))
        bound |= new
    return ordered, bound


def _computed(waiting: Sequence[Step], bound: set[str]) -> set[str]:
    """The unbound variables that a waiting computation will give a value."""
    computed = {step.result.name for step in waiting if isinstance(step, Compute)} - bound
    if computed:
        for step in waiting:
            if isinstance(step, Comparison) and step.op == "=" and needs(step) & computed:
                computed |= needs(step) - bound
    return computed


def _rank(
    step: Step, new: Set[str], computed: set[str], awaited: bool, weak: Container[str], wide: Container[str]
) -> int:
    if isinstance(step, Compute):
        return 3 if awaited else 8
    if not new or isinstance(step, Comparison):
        return 0
    if new & computed:
        return 9
    if links := needs(step) - new:
        return (4 if all(name in weak for name in links) else 1) + (step.relation in wide)
    return 6 if any(isinstance(arg, Constant) for arg in step.args) else 7


def bound_by(body: Sequence[Literal], given: Iterable[str] = ()) -> set[str]:
    """The variables to which `body` gives a value."""
    bound = set(given)
    bound.update(arg.name for atom in positive_atoms(body) for arg in atom.args if isinstance(arg, Variable))
    while new := set().union(*(binds(x, bound) or () for x in body if isinstance(x, Comparison))):
        bound |= new
    return bound


def check_safety(literals: Sequence[Literal], bound: set[str]) -> None:
    for literal in literals:
        for name in variables([literal], into_aggregates=False):
            if name not in bound:
                shown = written_name(name)
                raise literal.place.error(
                    f"the variable {shown} is unbound; it needs a positive atom, or to equal a known value"
                )
