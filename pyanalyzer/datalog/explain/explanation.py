"""Answer `why`, and give the answer as an object, as text, as JSON data or as a drawing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

from pyanalyzer.datalog.checker import check_rule
from pyanalyzer.datalog.explain.outline import outline
from pyanalyzer.datalog.explain.proofs import prove
from pyanalyzer.datalog.explain.questions import Subject
from pyanalyzer.datalog.explain.refutations import likely_blockers, refute
from pyanalyzer.datalog.explain.steps import Absence, Fact, Miss, Proof, Step, Test, fact_of
from pyanalyzer.datalog.namespaces import renamed_literals
from pyanalyzer.datalog.parser import parse_goal
from pyanalyzer.datalog.stored_rows import with_ids
from pyanalyzer.datalog.syntax import Atom, Constant, Relation, Rule, Variable, Wildcard, variables
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import printable

DEPTH = 3
"""By default, a missing row is traced back through this many levels of other missing rows."""


def parse_question(subject: Subject, text: str) -> Fact:
    """Parse one atom into a fact, in which None stands for each variable or `_`."""
    bodies = [renamed_literals(body, subject.program.aliases) for body in parse_goal(text, "atom")]
    atom = bodies[0][0]
    if len(bodies) > 1 or len(bodies[0]) > 1 or not isinstance(atom, Atom) or atom.negated:
        raise InputError(
            'why takes one atom, such as live_node("x"); give a longer goal a relation in --rules'
        )
    # The checker works on rules, so the atom becomes the body of one.
    rule = Rule(Atom("#", ()), (atom,), place=atom.place)
    relations = {**subject.program.relations, "#": Relation("#", ())}
    (atom,) = with_ids(check_rule(rule, relations, subject.program.types), subject.facts).body
    names = variables([atom])
    if (
        not isinstance(atom, Atom)
        or len(set(names)) < len(names)
        or not all(isinstance(x, Constant | Variable | Wildcard) for x in atom.args)
    ):
        raise InputError("each argument of the atom must be a name, a number or _")
    return fact_of(atom, {})


def explain(subject: Subject, question: Fact, depth: int = DEPTH) -> Explanation:
    """Prove or refute a fact. A missing row is traced back through `depth` levels of missing rows."""
    questions = [question, *likely_blockers(subject, question)]
    proofs = dict(zip(questions, prove(subject, questions), strict=True))
    root = proofs[question] or Absence(subject.wording, question)
    if isinstance(root, Absence):
        absences = [root]
    else:
        absences = [premise for premise in root.premises if isinstance(premise, Absence)]
    refute(subject, absences, depth, proofs)
    return Explanation(root)


@dataclass(frozen=True, repr=False)
class Explanation:
    """The answer to `why`. It is true if the atom holds, and `root` is then a Proof, else an Absence."""

    root: Proof | Absence

    @property
    def holds(self) -> bool:
        return self.root.holds

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.text())}</pre>"

    def text(self, *, full: bool = False) -> str:
        """Print the explanation as an indented tree. With `full`, no steps are folded away."""
        texts = []
        for line in outline(self.root, full=full):
            text = "    " * line.depth + line.text
            if line.words:
                text += f" - {line.words}"
            if line.source:
                text += f"  ({line.source})"
            texts.append(printable(text))
        return "\n".join(texts)

    def dot(self, *, full: bool = False) -> str:
        """Draw the explanation for Graphviz. Each arrow leads from a reason to what it explains."""
        statements = ["rankdir=BT", "node [shape=box]"]
        for number, line in enumerate(outline(self.root, full=full)):
            label = "\\n".join(dot_text(part) for part in (line.statement, line.words, line.source) if part)
            style = "" if line.holds else ", style=dashed"
            statements.append(f'n{number} [label="{label}"{style}]')
            if line.parent is not None:
                statements.append(f"n{number} -> n{line.parent}")
        return "digraph why {\n" + "".join(f"  {statement};\n" for statement in statements) + "}"

    def data(self) -> dict[str, Any]:
        """List every step once, starting with the root, for JSON. Steps refer to each other by index."""
        steps: list[Step] = [self.root]
        numbers: dict[Step, int] = {self.root: 0}

        def number(step: Step) -> int:
            if step not in numbers:
                numbers[step] = len(steps)
                steps.append(step)  # the loop below gets to it in turn
            return numbers[step]

        return {"holds": self.holds, "steps": [_step_data(step, number) for step in steps]}


def dot_text(text: str) -> str:
    """Escape a text for a quoted Graphviz label."""
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _step_data(step: Step, number: Callable[[Step], int]) -> dict[str, Any]:
    if isinstance(step, Test):
        return {"kind": "test", "text": step.text, "holds": step.holds}
    if isinstance(step, Miss):
        failure = {"met": list(step.met), "condition": step.failed_text, "failed": number(step.failed)}
        return {"kind": "miss", **_rule_data(step.rule), **failure}
    about = {"text": step.text, "relation": step.relation, "row": list(step.row), "words": step.words}
    if isinstance(step, Absence):
        misses = None if step.misses is None else list(map(number, step.misses))
        return {"kind": "absent", **about, "misses": misses}
    if step.rule is None:
        return {"kind": "given", **about}
    support = {"bindings": step.bindings, "premises": list(map(number, step.premises))}
    return {"kind": "derived", **about, **_rule_data(step.rule), **support}


def _rule_data(rule: Rule) -> dict[str, Any]:
    return {"rule": rule.id, "file": rule.place.file, "line": rule.place.line}
