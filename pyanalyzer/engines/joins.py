"""Join orders. Soufflé joins as it is told; clingo guesses from sizes alone, and has to be steered."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from pyanalyzer.datalog.join_order import Compute, Step, binds, needs, schedule
from pyanalyzer.datalog.syntax import BYTES, NUMBER, SYMBOL, Aggregate, Atom, walk

Order = list[Step]
_MOST_ORDERS = 32


def weak_variables(kinds: Mapping[str, str]) -> set[str]:
    """Those that hold no ids. Many rows share such a value, so a join on it alone is wide."""
    return {name for name, kind in kinds.items() if kind in (NUMBER, SYMBOL, BYTES)}


def join_orders(steps: Sequence[Step], kinds: Mapping[str, str], group: set[str]) -> list[Order]:
    """One order per recursive atom, starting at it, so that a round costs only as much as its new rows.

    The first order is the one to write the rule in, and the others follow its recursive atoms.
    """
    weak = weak_variables(kinds)

    def starting_at(atom: Step | None) -> Order:
        return schedule(steps, first=atom, weak=weak, wide=group)[0]

    def recursive(order: Sequence[Step]) -> list[Step]:
        return [step for step in order if isinstance(step, Atom) and step.relation in group]

    written = starting_at(next(iter(recursive(steps)), None))
    if len(recursive(written)) > _MOST_ORDERS:  # planning would take longer than the joins
        return [written]
    return [written, *map(starting_at, recursive(written)[1:])]


def souffle_plan(orders: Sequence[Order]) -> str:
    inner = walk(step.value if isinstance(step, Compute) else step for step in orders[0])
    # Soufflé turns some aggregates into atoms of its own, which a plan cannot number.
    if len(orders) < 2 or any(isinstance(item, Aggregate) for item in inner):
        return ""
    numbers = {id(atom): str(number) for number, atom in enumerate(_joined(orders[0]), 1)}
    plans = (",".join(numbers[id(atom)] for atom in _joined(order)) for order in orders)
    return ".plan " + ", ".join(f"{version}:({plan})" for version, plan in enumerate(plans))


def early_links(orders: Sequence[Order], kinds: Mapping[str, str]) -> dict[int, dict[str, str]]:
    """By id of atom: the variables that could join it too early, each with the one to wait for."""
    links = _weak_links(orders, kinds)
    for order in orders:
        bound_at: dict[str, int] = {}
        for turn, atom in enumerate(_joined(order)):
            known = sorted(
                name for name in needs(atom) if name in bound_at and kinds.get(name, BYTES) != BYTES
            )
            latest = max(known, key=bound_at.__getitem__, default="")
            for name in known:
                is_stronger = kinds[latest] in (NUMBER, SYMBOL) and kinds[name] not in (NUMBER, SYMBOL)
                is_circular = latest in links[id(atom)] or name in links[id(atom)].values()
                if bound_at[name] < bound_at[latest] and not is_stronger and not is_circular:
                    links[id(atom)].setdefault(name, latest)
            bound_at = dict.fromkeys(needs(atom), turn) | bound_at
    return links


def _weak_links(orders: Sequence[Order], kinds: Mapping[str, str]) -> dict[int, dict[str, str]]:
    """A number or a symbol that no order joins on alone waits, in each of its atoms, for an id there."""
    weak = {name for name, kind in kinds.items() if kind in (NUMBER, SYMBOL)}
    ids = kinds.keys() - weak_variables(kinds)
    uses = Counter(name for atom in _joined(orders[0]) for name in needs(atom))
    shared = {name for name in weak if uses[name] > 1}
    awaited: dict[int, str] = {}
    for order in orders:
        bound: set[str] = set()
        for step in order:
            if isinstance(step, Atom) and not step.negated:
                known = needs(step) & bound
                shared -= set() if known & ids else known
                awaited.setdefault(id(step), min(known & ids or needs(step) & ids, default=""))
            bound |= binds(step, bound) or set()
    links: dict[int, dict[str, str]] = defaultdict(dict)
    for atom in _joined(orders[0]):
        links[id(atom)] = dict.fromkeys(
            sorted(needs(atom) & shared if awaited[id(atom)] else ()), awaited[id(atom)]
        )
    return links


def _joined(order: Order) -> list[Atom]:
    return [step for step in order if isinstance(step, Atom) and not step.negated]
