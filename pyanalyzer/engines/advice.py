"""What is likely to have made a job too large, and what the user can do about it."""

from __future__ import annotations

from collections.abc import Iterator

from pyanalyzer.datalog.explain.proofs import INSTANCES
from pyanalyzer.datalog.magic_sets import pairwise_relations
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.strata import recursive_groups
from pyanalyzer.datalog.syntax import Call, Rule, Variable, positive_atoms, walk


def advice(program: Program, job: Job) -> str:
    return next(_suspicions(program, job))


def _suspicions(program: Program, job: Job) -> Iterator[str]:
    groups = recursive_groups(job.rules)
    used = {name.partition("#")[0] for name in groups}
    written = program.rules_for(used)
    pairwise = pairwise_relations(written, program.relations) & used
    for rule in job.rules:
        computes = any(isinstance(x, Call) for x in walk([rule.head, *rule.body]))
        name = rule.head.relation
        if pairwise and name in program.relations and "no_magic" in program.relations[name].hints:
            continue  # its author says that it is small
        if computes and rule.uses & groups[name] and not name.startswith("#"):
            yield _about_computing(program, rule, groups[name])
    if any(name.startswith(INSTANCES) for name in groups):
        for rule in written:
            name = rule.head.relation
            if name in pairwise and sum(atom.relation == name for atom in positive_atoms(rule.body)) > 1:
                yield (
                    f"a shortest proof tries every way to split a row of {name}: "
                    f"write the rule at {rule.place} with one {name} in its body"
                )
    for name in sorted(pairwise, key=lambda name: (name not in groups, name)):
        columns = " or ".join(column.name for column in program.relations[name].columns)
        yield f"{name} is large: bind its {columns} to a name, or to fewer values"
    yield "bind a variable to a name, and make sure that the conditions share variables"


def _about_computing(program: Program, rule: Rule, group: set[str]) -> str:
    """A recursion that computes may be endless. One that walks other rows may just start everywhere."""
    name, joined = rule.head.relation.partition("#")[0], positive_atoms(rule.body)
    starts = [
        column.name
        for atom in joined
        if atom.relation == rule.head.relation and len(atom.args) == len(program.relations[name].columns)
        for column, old, new in zip(program.relations[name].columns, atom.args, rule.head.args, strict=True)
        if old == new and isinstance(old, Variable)
    ]
    if not starts or all(atom.relation in group or atom.relation.endswith("#asked") for atom in joined):
        return f"check that the recursion of the rule at {rule.place} ends"
    return (
        f"{name} is large: bind its {' or '.join(dict.fromkeys(starts))}, since the rule at {rule.place} "
        "computes from that end; on rows with a cycle it also needs a bound on what it computes"
    )
