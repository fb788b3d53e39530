"""Guess what made a job hit its limit on time or memory, and tell the user what to try."""

from __future__ import annotations

from pyanalyzer.datalog.explain.proofs import INSTANCES
from pyanalyzer.datalog.magic_sets import MAGIC_SUFFIX
from pyanalyzer.datalog.pairwise import is_declared_small, pairwise_relations
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.strata import recursive_components
from pyanalyzer.datalog.syntax import Call, Rule, Variable, positive_atoms, walk


def advice(program: Program, job: Job) -> str:
    """Return one piece of advice, about the likeliest cause."""
    components = recursive_components(job.rules)
    used = set(map(_original_name, components))
    written = program.rules_for(used)
    pairwise = pairwise_relations(written, program.relations) & used

    for rule in job.rules:
        name = rule.head.relation
        if pairwise and name in program.relations and is_declared_small(program.relations[name]):
            continue
        computes = any(isinstance(item, Call) for item in walk([rule.head, *rule.body]))
        if computes and rule.uses & components[name] and _original_name(name):
            return _advice_on_computing_recursion(program, rule, components[name])

    is_proof = any(name.startswith(INSTANCES) for name in components)
    if is_proof:
        for rule in written:
            name = rule.head.relation
            if name in pairwise and sum(atom.relation == name for atom in positive_atoms(rule.body)) > 1:
                return (
                    f"a shortest proof tries every way to split a row of {name}: "
                    f"write the rule at {rule.place} with one {name} in its body"
                )

    if pairwise:
        derived_in_full = pairwise & components.keys()
        name = min(derived_in_full or pairwise)
        columns = " or ".join(column.name for column in program.relations[name].columns)
        return f"{name} is large: bind its {columns} to a name, or to fewer values"
    return "bind a variable to a name, and make sure that the conditions share variables"


def _original_name(relation: str) -> str:
    """Return the written relation that a generated one comes from, or "" if there is none."""
    return relation.partition("#")[0]


def _advice_on_computing_recursion(program: Program, rule: Rule, component: set[str]) -> str:
    """Advise on a recursion that computes values. It may be endless, or it may just start everywhere."""
    name = _original_name(rule.head.relation)
    columns = program.relations[name].columns
    joined = positive_atoms(rule.body)
    unchanged = []
    for atom in joined:
        if atom.relation == rule.head.relation and len(atom.args) == len(columns):
            for column, old, new in zip(columns, atom.args, rule.head.args, strict=True):
                if old == new and isinstance(old, Variable):
                    unchanged.append(column.name)
    follows_no_rows = all(x.relation in component or x.relation.endswith(MAGIC_SUFFIX) for x in joined)
    if not unchanged or follows_no_rows:
        return f"check that the recursion of the rule at {rule.place} ends"
    return (
        f"{name} is large: bind its {' or '.join(dict.fromkeys(unchanged))}, since the rule at {rule.place} "
        "computes from that end; on rows with a cycle it also needs a bound on what it computes"
    )
