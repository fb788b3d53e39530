"""May one value be written into the memory of another?"""

from __future__ import annotations

from pyanalyzer.analyses.memory.messages import MemoryWording, Verdict
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.syntax import Rows, variables
from pyanalyzer.util.messages import paragraph

_MOST_SHOWN = 5


def can_reuse(reasoner: Reasoner, name: str, other_name: str) -> Verdict:
    new, old = (reasoner.id_of(VALUE, each) for each in (name, other_name))
    wording = MemoryWording(reasoner)
    name, other_name = wording.value(new), wording.value(old)

    def ask(*relations: str) -> list[Rows]:
        """The other columns of each relation, for this pair."""
        extension, outputs = Extension(), []
        for relation in relations:
            rest = [None] * (len(reasoner.program.relations[relation].columns) - 2)
            rule = reasoner.subject.pattern((relation, (new, old, *rest)))
            outputs.append(extension.record(f"#{relation}", rule, variables(rule.body), rule.body).relation)
        rows = extension.run(reasoner.subject, outputs)
        return [sorted(rows[output]) for output in outputs]

    if ask("may_reuse")[0]:
        return Verdict(True, paragraph([f"{name} may be written into the memory of {other_name}."]))
    refusals, blocking, cure = ask("reuse_refused", "reuse_blocked", "reuse_cure")
    lines = [f"{name} may not be written into the memory of {other_name}:"]
    if refusals:
        causes = [{"value": wording.value(cause), "is": what} for cause, what in refusals]
        lines += [
            f"  {each['value']} is {each['is']}"
            + " and shares that memory" * (each["value"] not in (name, other_name))
            for each in causes
        ]
        return Verdict(False, paragraph(lines), {"refusals": causes})
    conflicts = [wording.conflict(new, old, *pair) for pair in blocking]
    edges = [list(map(wording.node, edge)) for edge in cure]
    lines += [f"  {text}" for text, _ in conflicts[:_MOST_SHOWN]]
    lines += [f"  and {len(conflicts) - _MOST_SHOWN} more such pairs"] * (len(conflicts) > _MOST_SHOWN)
    if edges:
        spelled = ", ".join(f"{before} -> {after}" for before, after in edges)
        lines.append(f"It would be legal with the control edge{'s' * (len(edges) > 1)} {spelled}.")
    return Verdict(
        False, paragraph(lines), {"conflicts": [data for _, data in conflicts], "control_edges": edges}
    )
