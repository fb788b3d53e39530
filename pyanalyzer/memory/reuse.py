"""May one value be written into the memory of another?"""

from __future__ import annotations

from pyanalyzer.datalog.goals import with_goal
from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.memory.wording import Verdict, Wording
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.rulebook import VALUE

_MOST_SHOWN = 5


def can_reuse(reasoner: Reasoner, name: str, other_name: str) -> Verdict:
    new, old = (reasoner.id_of(VALUE, each) for each in (name, other_name))
    wording = Wording(reasoner)
    name, other_name = wording.value(new), wording.value(old)

    def ask(relation: str, rest: str = "") -> Rows:
        program, goal = with_goal(reasoner.program, f"{relation}({quote(name)}, {quote(other_name)}{rest})")
        return sorted(reasoner.solver.solve(program, reasoner, [goal.name])[goal.name])

    if ask("may_reuse"):
        return Verdict(True, f"{name} may be written into the memory of {other_name}.")
    lines = [f"{name} may not be written into the memory of {other_name}:"]
    if refusals := ask("reuse_refused", ", Cause, What"):
        causes = [{"value": wording.value(cause), "is": what} for cause, what in refusals]
        lines += [
            f"  {each['value']} is {each['is']}"
            + " and shares that memory" * (each["value"] not in (name, other_name))
            for each in causes
        ]
        return Verdict(False, "\n".join(lines), {"refusals": causes})
    conflicts = [wording.conflict(new, old, *pair) for pair in ask("reuse_blocked", ", Reader, Writer")]
    edges = [list(map(wording.node, edge)) for edge in ask("reuse_cure", ", Before, After")]
    lines += [f"  {text}" for text, _ in conflicts[:_MOST_SHOWN]]
    lines += [f"  and {len(conflicts) - _MOST_SHOWN} more such pairs"] * (len(conflicts) > _MOST_SHOWN)
    if edges:
        spelled = ", ".join(f"{before} -> {after}" for before, after in edges)
        lines.append(f"It would be legal with the control edge{'s' * (len(edges) > 1)} {spelled}.")
    return Verdict(
        False, "\n".join(lines), {"conflicts": [data for _, data in conflicts], "control_edges": edges}
    )
