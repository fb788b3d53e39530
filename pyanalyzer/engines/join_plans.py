"""Choose the join orders of a rule, and make each engine follow them.

Engines evaluate recursion semi-naively: each round joins only the *delta*, the rows that the last round
added, of one recursive atom. A round is cheap if its join starts at that atom, so a rule has one order per
recursive atom. Soufflé takes these as a `.plan`. clingo guesses from sizes alone, and can only be steered.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from pyanalyzer.datalog.join_order import Compute, Step, binds, needs, order_steps
from pyanalyzer.datalog.syntax import BYTES, NUMBER, SYMBOL, Aggregate, Atom, walk

JoinOrder = list[Step]
Delays = dict[int, dict[str, str]]
"""By the `id` of an atom: each variable that it must not join on yet, with the variable to wait for."""
_MAX_ORDERS = 32


def unselective_variables(kinds: Mapping[str, str]) -> set[str]:
    """Return the variables that hold no ids. Many rows share such a value, so it is a poor join key."""
    return {name for name, kind in kinds.items() if kind in (NUMBER, SYMBOL, BYTES)}


def join_orders(steps: Sequence[Step], kinds: Mapping[str, str], component: set[str]) -> list[JoinOrder]:
    """Return one order per atom of the rule's own recursive `component`, starting at that atom.

    The first order is the one to write the rule in, and the others follow its recursive atoms.
    """
    unselective = unselective_variables(kinds)

    def starting_at(atom: Step | None) -> JoinOrder:
        order, _ = order_steps(steps, first=atom, unselective=unselective, large=component)
        return order

    def recursive_atoms(order: Sequence[Step]) -> list[Step]:
        return [step for step in order if isinstance(step, Atom) and step.relation in component]

    written = starting_at(next(iter(recursive_atoms(steps)), None))
    if len(recursive_atoms(written)) > _MAX_ORDERS:  # planning would take longer than the joins
        return [written]
    return [written, *map(starting_at, recursive_atoms(written)[1:])]


def souffle_plan(orders: Sequence[JoinOrder]) -> str:
    """Write the `.plan` for a rule that is written in the first of `orders`, or "" if it can have none."""
    parts = walk(step.value if isinstance(step, Compute) else step for step in orders[0])
    # Soufflé turns some aggregates into atoms of its own, which a plan cannot number.
    if len(orders) < 2 or any(isinstance(item, Aggregate) for item in parts):
        return ""
    numbers = {id(atom): str(number) for number, atom in enumerate(joined_atoms(orders[0]), 1)}
    plans = (",".join(numbers[id(atom)] for atom in joined_atoms(order)) for order in orders)
    return ".plan " + ", ".join(f"{version}:({plan})" for version, plan in enumerate(plans))


def delayed_joins(orders: Sequence[JoinOrder], kinds: Mapping[str, str]) -> Delays:
    """Find the variables on which clingo could join an atom before its turn.

    Each waits for the variable of that atom which the order binds last.
    """
    delays = _delays_of_unselective_keys(orders, kinds)
    for order in orders:
        bound_at: dict[str, int] = {}
        for turn, atom in enumerate(joined_atoms(order)):
            own = delays[id(atom)]
            keys = sorted(
                name for name in needs(atom) if name in bound_at and kinds.get(name, BYTES) != BYTES
            )
            latest = max(keys, key=bound_at.__getitem__, default="")
            for name in keys:
                is_better_key = kinds[latest] in (NUMBER, SYMBOL) and kinds[name] not in (NUMBER, SYMBOL)
                is_circular = latest in own or name in own.values()
                if bound_at[name] < bound_at[latest] and not is_better_key and not is_circular:
                    own.setdefault(name, latest)
            for name in needs(atom):
                bound_at.setdefault(name, turn)
    return delays


def _delays_of_unselective_keys(orders: Sequence[JoinOrder], kinds: Mapping[str, str]) -> Delays:
    """Make a number or a symbol wait for an id in each of its atoms, unless an order joins on it alone."""
    ids = kinds.keys() - unselective_variables(kinds)
    uses = Counter(name for atom in joined_atoms(orders[0]) for name in needs(atom))
    delayed = {name for name, kind in kinds.items() if kind in (NUMBER, SYMBOL) and uses[name] > 1}
    awaited: dict[int, str] = {}
    for order in orders:
        bound: set[str] = set()
        for step in order:
            if isinstance(step, Atom) and not step.negated:
                keys = needs(step) & bound
                if not keys & ids:
                    delayed -= keys
                awaited.setdefault(id(step), min(keys & ids or needs(step) & ids, default=""))
            bound |= binds(step, bound) or set()
    delays: Delays = defaultdict(dict)
    for atom in joined_atoms(orders[0]):
        if awaited[id(atom)]:
            delays[id(atom)] = dict.fromkeys(sorted(needs(atom) & delayed), awaited[id(atom)])
    return delays


def joined_atoms(order: JoinOrder) -> list[Atom]:
    """List the positive atoms of an order."""
    return [step for step in order if isinstance(step, Atom) and not step.negated]
