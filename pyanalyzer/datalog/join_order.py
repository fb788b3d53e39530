"""Put a rule body in an order in which it can be evaluated. A body with no such order is unsafe.

A rule is first flattened, so that each call and aggregate is a step of its own. The body of `out(X / Y) :-
Y != 0, pair(X, Y).` then runs as `pair(X, Y)`, `Y != 0`, `#0 = X / Y`.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from enum import IntEnum, auto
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
    """A step that binds `result` to a call or an aggregate. A call's arguments are variables or constants."""

    result: Variable
    value: Call | Aggregate
    place: Place


Step = Atom | Comparison | Compute
S = TypeVar("S", bound=Step)


def flatten_rule(rule: Rule) -> tuple[Atom, list[Step]]:
    """Return the head and the steps of a rule, with each call and aggregate as a step of its own."""
    steps: list[Step] = []
    fresh = count()
    head = _flatten_atom(rule.head, steps, fresh)
    return head, _flatten_body(rule.body, fresh) + steps


def flatten_aggregate(compute: Compute) -> tuple[Term | None, list[Step]]:
    """Return the target and the steps of the aggregate that `compute` evaluates."""
    aggregate = compute.value
    assert isinstance(aggregate, Aggregate)
    steps: list[Step] = []
    fresh = (f"{compute.result.name}.{number}" for number in count())
    target = aggregate.target and _flatten_term(aggregate.target, compute.place, steps, fresh)
    return target, _flatten_body(aggregate.body, fresh) + steps


def _flatten_body(body: Iterable[Literal], fresh: Iterator[object]) -> list[Step]:
    steps: list[Step] = []
    for literal in body:
        if isinstance(literal, Atom):
            steps.append(_flatten_atom(literal, steps, fresh))
        else:
            left = _flatten_term(literal.left, literal.place, steps, fresh)
            right = _flatten_term(literal.right, literal.place, steps, fresh)
            steps.append(replace(literal, left=left, right=right))
    return steps


def _flatten_atom(atom: Atom, steps: list[Step], fresh: Iterator[object]) -> Atom:
    args = tuple(_flatten_term(arg, atom.place, steps, fresh) for arg in atom.args)
    return Atom(atom.relation, args, atom.negated, atom.place)


def _flatten_term(term: Term, place: Place, steps: list[Step], fresh: Iterator[object]) -> Term:
    """Return a variable or constant for a term, and append the steps that compute it."""
    if isinstance(term, Call):
        term = replace(term, args=tuple(_flatten_term(arg, place, steps, fresh) for arg in term.args))
    elif not isinstance(term, Aggregate):
        return term
    result = Variable(f"#{next(fresh)}")
    steps.append(Compute(result, term, place))
    return result


def needs(item: Step | Term) -> frozenset[str]:
    """Return the variables that must be bound before `item` can be tested or computed."""
    if isinstance(item, Atom):
        return item.needs
    if isinstance(item, Compute):
        return needs(item.value)
    if isinstance(item, Comparison):
        return needs(item.left) | needs(item.right)
    return frozenset(outer_variables([item]))


def binds(step: Step, bound: set[str]) -> Set[str] | None:
    """Return the variables that a step adds to those `bound`, or None if it cannot run yet."""
    if isinstance(step, Atom) and not step.negated:
        return step.bindable - bound if step.needs - step.bindable <= bound else None
    missing = needs(step) - bound
    if not missing:
        return {step.result.name} - bound if isinstance(step, Compute) else set()
    if isinstance(step, Comparison) and step.op == "=":
        for side, other in ((step.left, step.right), (step.right, step.left)):
            if isinstance(side, Variable) and needs(other) <= bound:
                return missing
    return None


class _Priority(IntEnum):
    """Among the steps that can run, the one whose priority is listed first goes next."""

    FORCED = auto()
    TEST = auto()
    JOIN = auto()
    JOIN_WITH_LARGE = auto()
    COMPUTATION_FOR_A_JOIN = auto()
    UNSELECTIVE_JOIN = auto()
    UNSELECTIVE_JOIN_WITH_LARGE = auto()
    SCAN_WITH_CONSTANT = auto()
    SCAN = auto()
    COMPUTATION = auto()
    SCAN_FOR_A_COMPUTED_VALUE = auto()


def order_steps(
    steps: Sequence[S],
    given: Iterable[str] = (),
    first: Step | None = None,
    *,
    unselective: Container[str] = (),
    large: Container[str] = (),
) -> tuple[list[S], set[str]]:
    """Return the steps that can run with the `given` variables, in a good order, and all that is then bound.

    Tests come as early as they can, and computations as late, so that a test such as `Y != 0`
    protects a division. Joins keep their written order, except that cross products go last, and
    before them joins on `unselective` variables alone and joins with `large` relations.
    """
    waiting, bound = list(steps), set(given)
    ordered: list[S] = []
    while waiting:
        ready = []
        for index, step in enumerate(waiting):
            new = binds(step, bound)
            if new is None:
                continue
            ready.append((index, step, new))
            is_test = not new and not isinstance(step, Compute)
            if is_test and (ordered or first is None):
                break  # no later step can go before this one
        if not ready:
            break
        computed = _to_be_computed(waiting, bound)
        join_awaits = bool(computed) and any(
            needs(step) & computed for step in waiting if isinstance(step, Atom) and not step.negated
        )
        choices = []
        for index, step, new in ready:
            if step is first:
                priority = _Priority.FORCED
            elif isinstance(step, Compute):
                priority = _Priority.COMPUTATION_FOR_A_JOIN if join_awaits else _Priority.COMPUTATION
            elif isinstance(step, Atom) and new:
                priority = _join_priority(step, new, computed, unselective, large)
            else:
                priority = _Priority.TEST
            choices.append((priority, index, new))
        _, index, new = min(choices)
        ordered.append(waiting.pop(index))
        bound |= new
    return ordered, bound


def _to_be_computed(waiting: Sequence[Step], bound: set[str]) -> set[str]:
    """Return the unbound variables to which a waiting computation will give a value."""
    computed = {step.result.name for step in waiting if isinstance(step, Compute)} - bound
    if computed:
        for step in waiting:
            if isinstance(step, Comparison) and step.op == "=" and needs(step) & computed:
                computed |= needs(step) - bound
    return computed


def _join_priority(
    atom: Atom, new: Set[str], computed: set[str], unselective: Container[str], large: Container[str]
) -> _Priority:
    """Rank an atom that would bind the variables `new`."""
    if new & computed:
        return _Priority.SCAN_FOR_A_COMPUTED_VALUE
    keys = atom.needs - new
    if not keys:
        has_constant = any(isinstance(arg, Constant) for arg in atom.args)
        return _Priority.SCAN_WITH_CONSTANT if has_constant else _Priority.SCAN
    is_large = atom.relation in large
    if all(name in unselective for name in keys):
        return _Priority.UNSELECTIVE_JOIN_WITH_LARGE if is_large else _Priority.UNSELECTIVE_JOIN
    return _Priority.JOIN_WITH_LARGE if is_large else _Priority.JOIN


def bound_by(body: Sequence[Literal], given: Iterable[str] = ()) -> set[str]:
    """Return the variables that have a value once `body` has run, including the `given` ones."""
    bound = set(given)
    for atom in positive_atoms(body):
        bound |= atom.bindable
    comparisons = [literal for literal in body if isinstance(literal, Comparison)]
    while True:
        before = len(bound)
        for comparison in comparisons:
            bound.update(binds(comparison, bound) or ())
        if len(bound) == before:
            return bound


def check_safety(literals: Sequence[Literal], bound: set[str]) -> None:
    """Raise InputError if a literal has a variable that is not `bound`."""
    for literal in literals:
        for name in variables([literal], into_aggregates=False):
            if name not in bound:
                shown = written_name(name)
                raise literal.place.error(
                    f"the variable {shown} is unbound; it needs a positive atom, or to equal a known value"
                )
