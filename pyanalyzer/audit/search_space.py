"""The small graphs that a search covers, and the clingo program that asks for one of them.

The program has three parts. `graphs.lp` chooses the given facts of a graph. The rules under test,
translated as for any run on clingo, derive what follows from those. A constraint then demands a row of
GOAL.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pyanalyzer.audit.pairs import every_row
from pyanalyzer.core.rulebook import HOME, schema
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import Job, possible_rules
from pyanalyzer.datalog.strata import dependencies, reachable
from pyanalyzer.datalog.syntax import SYMBOL, Atom, Constant, Row, Rule, atoms
from pyanalyzer.engines.clingo_text import ClingoText
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import read_text

GOAL, WITNESS = "#goal", "#witness"
"""A search makes GOAL hold. WITNESS is a relation of numbers, of which it makes as many hold as it can."""
_LENGTHS = (4, 8)
"""Each value is a vector of float32, of one of these lengths."""
_FLOAT_BYTES = 4
# The given relations that every search chooses.
_STRUCTURE = (
    "node", "value", "graph", "node_op", "node_input", "node_output", "model_input", "model_output",
    "initializer", "control_edge", "node_stream", "output_aliases", "node_writes", "subgraph", "node_scope",
    "value_scope", "graph_parameter", "graph_result", "branch_graph", "loop_graph", "function_graph",
    "parameter_slot", "result_port", "result_carried", "value_shape",
)  # fmt: skip
# The given relations about order. On a real model, Python computes them.
ORDER = ("node_place", "on_stream", "stream_next", "stream_next_anywhere", "is_sequential")
# Each of these multiplies the graphs, so it is there only if a rule in question needs it.
EXTRAS = (
    "pinned_value", "kept_value", "dropped_output", "value_annotation", "node_batch", "possible_view",
    "draws_random", "opaque_node", "cut_start", "new_input", "declared_in_place",
)  # fmt: skip
_EXTRAS = {**{name: (name,) for name in EXTRAS}, "sends_event": ("sends_event", "awaits_event")}
_UNLISTED_OPERATOR = "vendor.Op"
_MOST_OPERATORS = 10


def size_facts(length: int) -> dict[str, Row]:
    """Return what inference says of a vector: for each relation, the cells that follow the value."""
    return {
        "value_dtype": ("float32",),
        "value_rank": (1,),
        "value_dim": (0, length),
        "value_bytes": (_FLOAT_BYTES * length,),
        "value_most_bytes": (_FLOAT_BYTES * length,),
    }


def with_sizes(program: Program) -> Program:
    """Add rules that stand in for shape inference on the graphs of a search."""
    rules = []
    for length in _LENGTHS:
        for name, cells in size_facts(length).items():
            like = every_row(program.relations[name])
            value = like.head.args[0]
            constants = map(Constant, cells, program.relations[name].kinds[1:])
            shape = Atom("value_shape", (value, Constant(str(length), SYMBOL)))
            rules.append(replace(like, head=Atom(name, (value, *constants)), body=(shape,)))
    return program.extended([], rules)


class SearchSpace:
    """The graphs of a search: which given relations they have, and which operators.

    `focus` holds the rules in question. The graphs have every operator and extra relation that those need.
    """

    def __init__(
        self,
        operators: str,
        programs: Sequence[Program],
        focus: Sequence[Rule],
        requests: Collection[str] = (),
    ) -> None:
        self.operators, self.programs, self.focus = operators, programs, focus
        self.format = FORMATS.named(operators)
        self.usual_operator = next(iter(self.format.common_operators), _UNLISTED_OPERATOR)
        """The operator that a node has unless the goal needs another."""
        read = {name for rule in focus for name in rule.uses}.union(requests)
        self._include_extras(read)
        if empty := read - self.filled:
            # If some extra would give rows to such a relation, take the extras that it depends on.
            self._include_extras(_EXTRAS)
            fillable = empty & self.filled
            self._include_extras(read.union(*(reachable(program.uses, fillable) for program in programs)))

    def _include_extras(self, wanted: Collection[str]) -> None:
        """Set the `extras`, all the `given` relations, and the relations that can then be `filled`."""
        self.extras = [extra for extra, names in _EXTRAS.items() if any(name in wanted for name in names)]
        self.given = {*_STRUCTURE, *ORDER, *(name for extra in self.extras for name in _EXTRAS[extra])}
        self.filled = set(self.given)
        for program in self.programs:
            names = list(program.relations)
            rules = self.possible(program, program.rules_for(names), names)
            self.filled.update(program.facts, (rule.head.relation for rule in rules))

    def possible(self, program: Program, rules: Sequence[Rule], outputs: Sequence[str]) -> list[Rule]:
        """Return the rules for `outputs` that can fire on these graphs."""
        return possible_rules(
            rules, lambda atom: atom.relation in self.given or atom.relation in program.facts, outputs
        )

    def ops(self, program: Program, needed: Collection[str]) -> list[str]:
        """Pick one operator from each class of operators that the `needed` tables cannot tell apart."""
        traits = _operator_traits(program, needed)
        common = [op for op in self.format.common_operators if op in traits] or [self.usual_operator]
        others = sorted(traits.keys() - set(self.format.control_operators))
        representatives: dict[frozenset[object], str] = {}
        for op in [*common, _UNLISTED_OPERATOR, *others]:
            representatives.setdefault(frozenset(traits.get(op, ())), op)
        ops = dict.fromkeys([self.usual_operator, *self._ops_in_focus, *representatives.values()])
        return list(ops)[:_MOST_OPERATORS]

    @cached_property
    def _ops_in_focus(self) -> list[str]:
        """The operators that the rules in question name, apart from those that own subgraphs."""
        relations = {name: each for program in self.programs for name, each in program.relations.items()}
        ops = []
        for atom in atoms(part for rule in self.focus for part in (rule.head, *rule.body)):
            for arg, column in zip(atom.args, relations[atom.relation].columns, strict=False):
                if column.name == "op" and isinstance(arg, Constant):
                    ops.append(str(arg.value))
        return [op for op in ops if op not in self.format.control_operators]


def _operator_traits(program: Program, tables: Collection[str]) -> dict[str, set[tuple[str, Row]]]:
    """Return what some tables say of each operator: the table's name and the rest of each row."""
    traits: dict[str, set[tuple[str, Row]]] = {}
    for name in program.facts.keys() & tables:
        for index, column in enumerate(program.relations[name].columns):
            if column.name == "op":
                for row in program.facts[name]:
                    traits.setdefault(row[index], set()).add((name, (*row[:index], *row[index + 1 :])))
    return traits


class SearchQuestion:
    """Asks for a graph on which a program derives its GOAL. `program` is that question as clingo text."""

    def __init__(self, space: SearchSpace, program: Program) -> None:
        self.space = space
        rules = program.rules_for([GOAL])
        if naming := next((rule for rule in rules if rule.has_names), None):
            raise naming.place.error("a search makes up its own graphs, so no rule can name a part of one")
        self.rules = space.possible(program, rules, [GOAL])
        needed = reachable(dependencies(self.rules), [GOAL])
        self.kinds = {
            name: each.kinds for name, each in schema(space.operators).items() if name in space.given
        }
        kinds = {name: program.relations[name].kinds for name in sorted(needed)} | self.kinds
        facts = {name: program.facts[name] for name in sorted(needed & program.facts.keys())}
        self.text = ClingoText(Job(kinds, self.rules, facts, outputs=[]))
        self.ops = space.ops(program, needed)
        self.program = "\n".join(self._lines(has_witness=WITNESS in needed))

    def _lines(self, *, has_witness: bool) -> Iterator[str]:
        names, symbols = self.text.names, self.text.symbols
        yield read_text(next(HOME.glob("logic/**/graphs.lp")))
        yield self.text.program()
        yield f":- not {names[GOAL]}."
        # The translated rules know each chosen relation by another name.
        for name, columns in self.kinds.items():
            arguments = ",".join(f"X{i}" for i in range(len(columns)))
            yield f"{names[name]}({arguments}) :- {name}({arguments})."
            yield f"#show {name}/{len(columns)}."
        # These are the inputs of graphs.lp.
        yield from (f"operator({symbols[op]})." for op in self.ops)
        yield f"usual({symbols[self.space.usual_operator]})."
        yield from (f"extra({extra})." for extra in self.space.extras)
        yield from (f"label({symbols[label]})." for label in ("one", "two"))
        yield from (f"shape({symbols[str(length)]})." for length in _LENGTHS)
        yield f"usual_shape({symbols[str(min(_LENGTHS))]})."
        if has_witness:
            yield f"#show witness(X) : {names[WITNESS]}(X)."
            yield f"#maximize {{ 1@1, X : {names[WITNESS]}(X) }}."

    def nestings(self, nodes: int) -> Iterator[str]:
        """Yield the facts for each way to nest that many nodes.

        The first has no subgraph. The others have one owner, at each place and with each size of subgraph.
        """
        all_nodes = f"node(0..{nodes - 1})."
        yield all_nodes
        control = self.space.format.control_operators
        for inner in range(nodes):
            for owner in range(nodes - inner):
                body = {"body": inner}
                function = f"function_graph(0,{self.text.symbols[control.call]})."
                yield all_nodes + self._owner_facts(owner, control.loop, "loop_graph(0).", body)
                yield all_nodes + self._owner_facts(owner, control.call, function, body)
                for first in range(inner + 1):
                    branches = {"then_branch": first, "else_branch": inner - first}
                    yield all_nodes + self._owner_facts(
                        owner, control.branch, "branch_graph(0..1).", branches
                    )

    def _owner_facts(self, owner: int, op: str, graph_facts: str, sizes: Mapping[str, int]) -> str:
        """State that a node owns one subgraph per role in `sizes`, whose nodes follow it."""
        symbols = self.text.symbols
        subgraphs = [f"subgraph({owner},{symbols[role]},{graph})." for graph, role in enumerate(sizes)]
        graph_of_each = [graph for graph, size in enumerate(sizes.values()) for _ in range(size)]
        scopes = [f"node_scope({node},{graph})." for node, graph in enumerate(graph_of_each, owner + 1)]
        return "".join([f"node_op({owner},{symbols[op]}).", graph_facts, *subgraphs, *scopes])

    def tables(self, shown: Iterable[tuple[str, Sequence[int]]]) -> dict[str, list[Row]]:
        """Turn the shown atoms of an answer into rows with names."""
        shown = sorted(shown)
        symbols = list(self.text.symbols)
        node_count = sum(name == "node" for name, _ in shown)
        # graphs.lp numbers the values in this order.
        values = ["x", "w", *(f"v{node}" for node in range(node_count)), "parameter"]
        spell: dict[str, Callable[[int], object]] = {
            "Node": "n{}".format,
            "Graph": "g{}".format,
            "Value": values.__getitem__,
            SYMBOL: symbols.__getitem__,
        }
        tables: dict[str, list[Row]] = {}
        for name, row in shown:
            cells = (spell.get(kind, int)(cell) for cell, kind in zip(row, self.kinds[name], strict=True))
            tables.setdefault(name, []).append(tuple(cells))
        return tables

    def bounds(self, nodes: int) -> str:
        """Describe, for the report, the graphs that a search of this size covers."""
        extras = "".join(f"{name}, " for extra in self.space.extras for name in _EXTRAS[extra])
        return (
            f"up to {nodes} nodes of {', '.join(self.ops)}, each with up to 2 inputs and 1 output; "
            "1 input and 1 weight; "
            f"float32 vectors of {' or '.join(map(str, _LENGTHS))} elements; "
            "2 streams or none, control edges, aliases, writes, "
            f"{extras}and at most one If, loop or call; no attributes, plan or patterns"
        )
