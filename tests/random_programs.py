"""Random stratified programs, and a naive evaluator that shares only the parser with the product."""

import operator
from itertools import product

from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.syntax import Aggregate, Atom, Call, Constant, Rule, Variable, Wildcard, variables

DOMAIN = range(-2, 5)
BASE = {"e": 2, "f": 2, "s": 1}
ASSIGNED = (Variable("R"), Variable("T"))
CLOSURES = [
    "{p}(A, C) :- {p}(A, B), {e}(B, C).",
    "{p}(A, C) :- {e}(A, B), {p}(B, C).",
    "{p}(A, C) :- {p}(A, B), {p}(B, C).",
    "{p}(A, D) :- {e}(A, B), {p}(B, C), {e}(D, C).",
    "{p}(A, C) :- {p}(A, B), {e}(B, C), !s(B).",
    "{p}(A, C) :- {p}(C, B), {p}(A, B), A < C.",
]
# What an aggregate may hold beside an atom that binds X. `one` and `other` belong to the rule.
BESIDE_AN_ATOM = [
    "X <= {one}", "X < {one} + 1", "X = {one} + 1", "{one} / 2 = X", "X = {one}", "X + 1 = {one} + {other}",
    "X != max({one}, 1)", "e(X, Z)", "f(X, _)", "!s(X)", "s({one} + 1)", "s(X - {one})", "e(X + 1, {one})",
    "!s(X + {one})", "!e({one} - 1, X)",
]  # fmt: skip


def random_program(random):
    """Return the text of a random program, and the relations of each stratum from the lowest."""
    arities, lines, strata = dict(BASE), [], []
    for name, arity in BASE.items():
        lines += [
            f"{name}({', '.join(str(random.choice(DOMAIN)) for _ in range(arity))})."
            for _ in range(4 * arity)
        ]
    for level in range(random.randint(2, 4)):
        lower = dict(arities)
        own = {f"p{level}{letter}": random.choice([1, 2, 2, 2, 3]) for letter in "ab"[: random.randint(1, 2)]}
        arities |= own
        strata.append(list(own))
        for name, arity in own.items():
            lines.append(_rule(random, name, arity, lower, lower))
            if arity == 2 and random.random() < 0.6:
                step = random.choice([each for each in lower if lower[each] == 2])
                lines.append(random.choice(CLOSURES).format(p=name, e=step))
            elif random.random() < 0.7:
                lines.append(_rule(random, name, arity, arities, lower))
    declarations = [
        f".decl {name}({', '.join(f'c{i}: number' for i in range(n))})" for name, n in arities.items()
    ]
    return "\n".join(declarations + lines), strata


def _rule(random, head, arity, usable, lower):
    """Write a rule that joins `usable` relations, and negates or aggregates only `lower` ones."""

    def atom(choices, terms):
        name = random.choice(list(choices)[-3:] if random.random() < 0.6 else list(choices))
        return name, [random.choice(terms) for _ in range(choices[name])]

    def spelled(name, args):
        return f"{name}({', '.join(args)})"

    joined = [atom(usable, [*"ABCABCABC_", str(random.choice(DOMAIN))]) for _ in range(random.randint(1, 3))]
    known = sorted({arg for _, args in joined for arg in args if arg.isalpha()}) or ["1"]
    body = [spelled(*each) for each in joined]
    one, other = random.choice(known), random.choice([*known, "2"])
    match random.randrange(9):
        case 0 | 1:
            body.append("!" + spelled(*atom(lower, [*known, *known, "_", "0"])))
        case 2:
            body.append(f"{one} {random.choice(['<', '<=', '!=', '=', '>'])} {other}")
        case 3:
            value = random.choice(
                [
                    f"{one} + {other}",
                    f"{one} - {other}",
                    f"{one} * {other}",
                    f"max({one}, {other})",
                    f"min({one} + 1, {other}) + {one}",
                    f"{one} / {other}",
                    f"{one} % {other}",
                ]
            )
            body += [f"{other} != 0", f"R = {value}", "R > -3", "R < 5"]
            known.append("R")
        case 4 | 5:
            name, args = atom(lower, [*known, "Y", "_", f"{one} + 1", f"{one} - {other}"])
            args[random.randrange(len(args))] = "X"
            inside = [spelled(name, args)]
            # Soufflé cannot sum what is computed from the rule's own recursion.
            computed = ["T = X * {one}"] if usable is lower else []
            inside += random.sample([*inside, *BESIDE_AN_ATOM, *computed], random.randint(0, 2))
            kinds = ["count", "count", "sum X", "min X", "max X", "sum X + 1"]
            kind = "sum T" if any(each.startswith("T =") for each in inside) else random.choice(kinds)
            group = ", ".join(inside).format(one=one, other=other)
            body += [f"R = {kind} : {{ {group} }}", "R > -3", "R < 5"]
            known += ["R", "R"]
        case 6:
            body.append(spelled("s", [f"{one} + 1"]))
    random.shuffle(body)
    return f"{spelled(head, [random.choice(known) for _ in range(arity)])} :- {', '.join(body)}."


def rules_of(text):
    return [each for each in parse_program(text, "file1.dl") if isinstance(each, Rule)]


def evaluate(text, strata):
    """Map each row of each relation to the least height of a proof of it."""
    rules, heights = rules_of(text), {name: {} for names in [BASE, *strata] for name in names}
    for rule in rules:
        if not rule.body:
            heights[rule.head.relation][tuple(value(arg, {}, {}) for arg in rule.head.args)] = 0
    for names in strata:
        changed = True
        while changed:
            changed = False
            for rule in (rule for rule in rules if rule.head.relation in names):
                for env, used in list(solutions(rule.body, {}, heights)):
                    row = tuple(value(arg, env, heights) for arg in rule.head.args)
                    height = 1 + max((heights[name][each] for name, each in used), default=0)
                    if height < heights[rule.head.relation].get(row, 10**9):
                        heights[rule.head.relation][row], changed = height, True
    return heights


def _truncated(a, b):
    return int(a / b)


OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": _truncated, "max": max, "min": min,
    "%": lambda a, b: a - b * _truncated(a, b), "<": operator.lt, "<=": operator.le, ">": operator.gt,
    "=": operator.eq, "!=": operator.ne,
}  # fmt: skip


def solutions(body, env, tables):
    """Yield each way to meet a body: the values of its variables, and the rows that it joins."""
    joined = [literal for literal in body if isinstance(literal, Atom) and not literal.negated]
    for chosen in product(*(tables[atom.relation] for atom in joined)):
        found = dict(env)
        pairs = [
            pair
            for atom, row in zip(joined, chosen, strict=True)
            for pair in zip(atom.args, row, strict=True)
        ]
        if all(found.setdefault(arg.name, cell) == cell for arg, cell in pairs if isinstance(arg, Variable)):
            try:
                for each in body:
                    if not isinstance(each, Atom) and each.op == "=" and each.left in ASSIGNED:
                        found[each.left.name] = value(each.right, found, tables)
                is_met = all(arg == Wildcard() or value(arg, found, tables) == cell for arg, cell in pairs)
                if is_met and all(holds(each, found, tables) for each in body if each not in joined):
                    yield found, [(atom.relation, row) for atom, row in zip(joined, chosen, strict=True)]
            except (ZeroDivisionError, ValueError):
                # The rule tests its divisor, and min and max may have no rows.
                continue


def holds(literal, env, tables):
    if isinstance(literal, Atom):
        wanted = [None if arg == Wildcard() else value(arg, env, tables) for arg in literal.args]
        return any(matches(wanted, row) for row in tables[literal.relation]) != literal.negated
    return OPERATORS[literal.op](value(literal.left, env, tables), value(literal.right, env, tables))


def matches(pattern, row):
    return all(wanted in (None, cell) for wanted, cell in zip(pattern, row, strict=True))


def value(term, env, tables):
    if isinstance(term, Constant):
        return term.value
    if isinstance(term, Variable):
        return env[term.name]
    if isinstance(term, Call):
        return OPERATORS[term.op](*(value(arg, env, tables) for arg in term.args))
    assert isinstance(term, Aggregate)
    body = list(dict.fromkeys(term.body))
    found = [each for each, _ in solutions(body, env, tables)]
    joined = [literal for literal in body if isinstance(literal, Atom) and not literal.negated]
    names = variables(joined[:1])
    if len(joined) > 1 or len(set(names)) < len(names):  # then Soufflé does not count what `_` hides
        found = [dict(items) for items in {tuple(sorted(each.items())) for each in found}]
    if term.op == "count":
        return len(found)
    return {"sum": sum, "min": min, "max": max}[term.op]([value(term.target, each, tables) for each in found])
