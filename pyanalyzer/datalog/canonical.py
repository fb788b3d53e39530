"""One text for a rule, whatever its variables are called and however its conditions are ordered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from pyanalyzer.datalog.printer import show
from pyanalyzer.datalog.syntax import Aggregate, Comparison, Literal, Rule, Term, map_body, variables

_MIRRORED = {">": "<", ">=": "<=", "=": "=", "!=": "!="}


def canonical(rule: Rule) -> str:
    """Equal texts mean equal rules. Variables are told apart by the company that they keep."""
    counts, plain = Counter(variables([rule.head, *rule.body])), variables(rule.body, into_aggregates=False)
    unused = {name for name in plain if counts[name] == 1}
    ranks = _refined(rule, dict.fromkeys(counts.keys() - unused, 0))
    while tied := [name for name in counts if name in ranks and list(ranks.values()).count(ranks[name]) > 1]:
        ranks = _refined(rule, ranks | {min(tied, key=ranks.__getitem__): len(ranks)})
    return _text(rule, lambda name: f"V{ranks[name]}" if name in ranks else "_")


def _refined(rule: Rule, ranks: Mapping[str, int]) -> dict[str, int]:
    def view(own: str) -> str:
        return _text(rule, lambda name: "*" if name == own else f"V{ranks.get(name)}")

    views = {name: (ranks[name], view(name)) for name in ranks}
    order = sorted(set(views.values()))
    finer = {name: order.index(each) for name, each in views.items()}
    return finer if len(order) == len(set(ranks.values())) else _refined(rule, finer)


def _text(rule: Rule, spell: Callable[[str], str]) -> str:
    def turned(literal: Literal) -> Literal:
        if not isinstance(literal, Comparison) or literal.op not in _MIRRORED:
            return literal
        mirror = replace(literal, op=_MIRRORED[literal.op], left=literal.right, right=literal.left)
        return mirror if mirror.op != literal.op else min(literal, mirror, key=lambda each: show(each, spell))

    def in_order(body: Iterable[Literal]) -> tuple[Literal, ...]:
        return tuple(sorted(map(turned, body), key=lambda each: show(each, spell)))

    def inside(term: Term) -> Term:
        return replace(term, body=in_order(term.body)) if isinstance(term, Aggregate) else term

    head, *body = map_body([rule.head, *rule.body], inside)
    return " ".join([show(head, spell), *dict.fromkeys(show(each, spell) for each in in_order(body))])
