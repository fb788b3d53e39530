"""Turn a query into one more relation of a program.

The query `edge(A, B), !edge(B, A)` becomes the rule `#goal(A, B) :- edge(A, B), !edge(B, A).`
"""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import chain

from pyanalyzer.datalog.checker import check_rule
from pyanalyzer.datalog.namespaces import renamed_literals
from pyanalyzer.datalog.parser import parse_goal
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Atom, Column, Relation, Rule, Variable, variables
from pyanalyzer.errors import InputError

GOAL = "#goal"


def with_goal(program: Program, text: str) -> tuple[Program, Relation]:
    """Return a program that answers a query, and the relation that holds the answer.

    `text` is a relation's name, or a rule body whose variables become the columns.
    """
    if not text.strip():
        raise InputError("the goal is empty; give a relation's name or a rule body")
    if bare := re.fullmatch(r"\s*([A-Za-z_?][\w?]*)\s*\.?\s*", text):
        return program, program.relation(bare[1])
    bodies = [renamed_literals(body, program.aliases) for body in parse_goal(text)]
    mentioned = [variables(body, into_aggregates=False) for body in bodies]
    shown = [name for name in dict.fromkeys(chain(*mentioned)) if not name.startswith("_")]
    place = bodies[0][0].place
    for name in shown:
        if not all(name in names for names in mentioned):
            raise place.error(
                f"{name} is not in every branch of the ';', so it cannot be a column; "
                f"use it in each, or start it with _ (_{name})"
            )
    head = Atom(GOAL, tuple(map(Variable, shown)), place=place)
    relation = Relation(GOAL, tuple(Column(name, "") for name in shown), place=place)
    rules = []
    for body in bodies:
        rule = Rule(head, body, "goal", place=place)
        rules.append(check_rule(rule, {**program.relations, GOAL: relation}, program.types))
        kinds = rules[0].kinds
        relation = replace(relation, columns=tuple(Column(name, kinds[name], kinds[name]) for name in shown))
    return program.extended([relation], rules), relation
