"""The graphs that a search covers, and a program that asks for one on which some relation has a row."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from pyanalyzer.audit.pairs import every_row
from pyanalyzer.core.rulebook import HOME, schema
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import Job, possible_rules
from pyanalyzer.datalog.strata import dependencies, reachable
from pyanalyzer.datalog.syntax import SYMBOL, Atom, Constant, Row, Rule, atoms
from pyanalyzer.engines.clingo_engine import ClingoText
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import read_text

GOAL, WITNESS = "#goal", "#witness"
"""A search makes GOAL hold. WITNESS is a relation of numbers, of which it makes as many hold as it can."""
_LENGTHS = (4, 8)
"""Each value is a vector of float32, of one of these lengths."""
_FLOAT_BYTES = 4
_STRUCTURE = (
    *("node", "value", "graph", "node_op", "node_input", "node_output", "model_input", "model_output"),
    *(
        "initializer",
        "control_edge",
        "node_stream",
        "output_aliases",
        "node_writes",
        "subgraph",
        "node_scope",
    ),
    *("value_scope", "graph_parameter", "graph_result", "branch_graph", "loop_graph", "function_graph"),
    *("parameter_slot", "result_port", "result_carried", "value_shape"),
)
ORDER = ("node_place", "on_stream", "stream_next", "stream_next_anywhere")
# Each of these multiplies the graphs, so it is there only if a rule in question needs it.
EXTRAS = (
    *("pinned_value", "kept_value", "dropped_output", "value_annotation", "node_batch"),
    *("possible_view", "draws_random", "opaque_node"),
)
_EXTRAS = {**{name: (name,) for name in EXTRAS}, "sends_event": ("sends_event", "awaits_event")}
_FAMILIAR = ("Add", "Reshape", "Squeeze", "Constant", "Const", "Variable", "Assign", "RandomNormal")
_UNKNOWN = "vendor.Op"
_MOST_OPERATORS = 10


def size_facts(length: int) -> dict[str, Row]:
    """What inference says of a vector of the search, as the cells that follow the value in each relation."""
    return {
        "value_dtype": ("float32",),
        "value_rank": (1,),
        "value_dim": (0, length),
        "value_bytes": (_FLOAT_BYTES * length,),
        "value_most_bytes": (_FLOAT_BYTES * length,),
    }


def with_sizes(program: Program) -> Program:
    """With rules that stand in for inference on the graphs of a search."""
    rules = []
    for length in _LENGTHS:
        for name, cells in size_facts(length).items():
            like = every_row(program.relations[name])
            value = like.head.args[0]
            constants = map(Constant, cells, program.relations[name].kinds[1:])
            shape = Atom("value_shape", (value, Constant(str(length), SYMBOL)))
            rules.append(replace(like, head=Atom(name, (value, *constants)), body=(shape,)))
    return program.extended([], rules)


class Space:
    """`focus` holds the rules in question. Each operator that they name is among the graphs' operators."""

    def __init__(self, operators: str, programs: Sequence[Program], focus: Sequence[Rule]) -> None:
        self.operators, self.programs, self.focus = operators, programs, focus
        named = {name for rule in focus for name in rule.uses}
        if lacking := named - self._with_extras(named):
            lacking &= self._with_extras(_EXTRAS)
            self._with_extras(named.union(*(reachable(each.uses, lacking) for each in programs)))

    def _with_extras(self, named: Collection[str]) -> set[str]:
        """Returns the relations that can then have rows."""
        self.extras = [extra for extra, names in _EXTRAS.items() if any(name in named for name in names)]
        self.given = {*_STRUCTURE, *ORDER, *(name for extra in self.extras for name in _EXTRAS[extra])}
        self.filled = set(self.given)
        for program in self.programs:
            names = list(program.relations)
            rules = self.possible(program, program.rules_for(names), names)
            self.filled.update(program.facts, (rule.head.relation for rule in rules))
        return self.filled

    def possible(self, program: Program, rules: Sequence[Rule], outputs: Sequence[str]) -> list[Rule]:
        return possible_rules(
            rules, lambda atom: atom.relation in self.given or atom.relation in program.facts, outputs
        )

    def ops(self, program: Program, needed: Collection[str]) -> list[str]:
        """One of each set of operators that the tables in use cannot tell apart."""
        rows: dict[str, set[tuple[str, Row]]] = {_UNKNOWN: set()}
        for name in sorted(name for name in needed if name in program.facts):
            for column in (i for i, each in enumerate(program.relations[name].columns) if each.name == "op"):
                for row in program.facts[name]:
                    rows.setdefault(row[column], set()).add((name, (*row[:column], *row[column + 1 :])))
        usual = [op for op in _FAMILIAR if op in rows] or ["Add"]
        kinds: dict[frozenset[object], str] = {}
        for op in dict.fromkeys(
            [*usual, _UNKNOWN, *sorted(rows.keys() - FORMATS.named(self.operators).control_operators)]
        ):
            kinds.setdefault(frozenset(rows.get(op, ())), op)
        return list(dict.fromkeys(["Add", *self._named_ops, *kinds.values()]))[:_MOST_OPERATORS]

    @cached_property
    def _named_ops(self) -> list[str]:
        relations = {name: each for program in self.programs for name, each in program.relations.items()}
        return [
            str(arg.value)
            for atom in atoms(part for rule in self.focus for part in (rule.head, *rule.body))
            for arg, column in zip(atom.args, relations[atom.relation].columns, strict=False)
            if column.name == "op"
            and isinstance(arg, Constant)
            and arg.value not in FORMATS.named(self.operators).control_operators
        ]


class Question:
    """Is there a graph on which `program` derives its GOAL?"""

    def __init__(self, space: Space, program: Program) -> None:
        self.space = space
        for rule in (rule for rule in program.rules_for([GOAL]) if rule.has_names):
            raise rule.place.error("a search makes up its own graphs, so no rule can name a part of one")
        self.rules = space.possible(program, program.rules_for([GOAL]), [GOAL])
        needed = reachable(dependencies(self.rules), [GOAL])
        self.kinds = {
            name: each.kinds for name, each in schema(space.operators).items() if name in space.given
        }
        kinds = {name: program.relations[name].kinds for name in sorted(needed)} | self.kinds
        facts = {name: program.facts[name] for name in sorted(needed & program.facts.keys())}
        self.text = text = ClingoText(Job(kinds, self.rules, facts, []))
        self.ops = space.ops(program, needed)
        lines = [
            read_text(next(HOME.glob("logic/**/graphs.lp"))),
            text.program(),
            f":- not {text.names[GOAL]}.",
        ]
        for name, columns in self.kinds.items():
            arguments = ",".join(f"X{i}" for i in range(len(columns)))
            lines += [
                f"{text.names[name]}({arguments}) :- {name}({arguments}).",
                f"#show {name}/{len(columns)}.",
            ]
        lines += [f"operator({text.symbols[op]})." for op in self.ops]
        lines += [f"usual({text.symbols['Add']}).", *(f"extra({extra})." for extra in space.extras)]
        lines += [f"label({text.symbols[label]})." for label in ("one", "two")]
        lines += [f"shape({text.symbols[str(length)]})." for length in _LENGTHS]
        lines.append(f"usual_shape({text.symbols[str(_LENGTHS[0])]}).")
        if WITNESS in needed:
            witness = f"{text.names[WITNESS]}(X)"
            lines += [f"#show witness(X) : {witness}.", f"#maximize {{ 1@1, X : {witness} }}."]
        self.program = "\n".join(lines)

    def nestings(self, nodes: int) -> Iterator[str]:
        """No subgraph; then one owner, at each place and with each number of nodes inside."""
        symbols, start = self.text.symbols, f"node(0..{nodes - 1})."
        yield start
        branch, loop, call = FORMATS.named(self.space.operators).control_operators
        for inner in range(nodes):
            for owner in range(nodes - inner):
                kinds = [
                    (loop, [inner], "loop_graph(0)."),
                    (call, [inner], f"function_graph(0,{symbols[call]})."),
                ]
                kinds += [
                    (branch, [first, inner - first], "branch_graph(0..1).") for first in range(inner + 1)
                ]
                for op, sizes, about in kinds:
                    scopes = [graph for graph, size in enumerate(sizes) for _ in range(size)]
                    roles = ["body"] if len(sizes) == 1 else ["then_branch", "else_branch"]
                    facts = [
                        f"subgraph({owner},{symbols[role]},{graph})." for graph, role in enumerate(roles)
                    ]
                    facts += [f"node_scope({node},{graph})." for node, graph in enumerate(scopes, owner + 1)]
                    yield "".join([start, f"node_op({owner},{symbols[op]}).", about, *facts])

    def tables(self, shown: Iterable[tuple[str, Sequence[int]]]) -> dict[str, list[Row]]:
        """The rows of an answer, with names."""
        symbols, tables = list(self.text.symbols), dict[str, list[Row]]()
        shown = sorted(shown)
        last = 2 + sum(name == "node" for name, _ in shown)
        spell = {
            "Node": "n{}".format,
            "Graph": "g{}".format,
            "Value": lambda id: {0: "x", 1: "w", last: "parameter"}.get(id, f"v{id - 2}"),
            SYMBOL: symbols.__getitem__,
        }
        for name, row in shown:
            cells = (spell.get(kind, int)(cell) for cell, kind in zip(row, self.kinds[name], strict=True))
            tables.setdefault(name, []).append(tuple(cells))
        return tables

    def bounds(self, nodes: int) -> str:
        extras = "".join(f"{name}, " for extra in self.space.extras for name in _EXTRAS[extra])
        return (
            f"up to {nodes} nodes of {', '.join(self.ops)}, each with up to 2 inputs and 1 output; "
            "1 input and 1 weight; "
            f"float32 vectors of {' or '.join(map(str, _LENGTHS))} elements; "
            "2 streams or none, control edges, aliases, writes, "
            f"{extras}and at most one If, loop or call; no attributes, plan or patterns"
        )
