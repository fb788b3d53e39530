"""Edits to the built-in rules, for testing that an audit finds the faults and clears the refactorings.

An edit is a file, a text in it, and what replaces that text. A fault also names the rule to blame.
A file with no suffix is a .dl file in logic/.
"""

import shutil

from support import ROOT

FAULTS = [
    (
        "prune/liveness",
        "live_node(Before) :- live_node(After), control_edge(Before, After).",
        "",
        "live.control",
    ),
    ("prune/liveness", "live_node(Node) :- live_memory(Value), writes_input(Node, Value).", "", "live.write"),
    (
        "prune/liveness",
        "node_input(Node, Slot, Value), !passes_slot(Node, Slot).",
        "node_input(Node, Slot, Value), Slot = 0, !passes_slot(Node, Slot).",
        "live.read",
    ),
    (
        "prune/liveness",
        "may_have_effect(Node), !node_scope(Node, _).",
        "may_have_effect(Node), node_scope(Node, _).",
        "live.effect",
    ),
    (
        "prune/liveness",
        "node_scope(Node, Graph), may_have_effect(Node).",
        "node_scope(Node, Graph).",
        "live.inner_effect",
    ),
    (
        "prune/signatures",
        "live_value(Value) :- live_slot(Node, Slot), node_input(Node, Slot, Value).",
        "",
        "live.argument",
    ),
    ("prune/liveness", "live_value(Value) :- pinned_value(Value).", "", "live.pinned"),
    (
        "prune/liveness",
        "model_output(Value), !kept_value(_), !dropped",
        "model_output(Value), !dropped",
        "wanted.output",
    ),
    (
        "prune/liveness",
        "live_graph(Graph) :- live_node(Node), subgraph",
        "live_graph(Graph) :- subgraph",
        "live.subgraph",
    ),
    ("graph/effects", "may_have_effect(Node) :- unknown_op(Node, _).", "", "effect.unknown"),
    ("graph/effects", "may_have_effect(Node) :- draws_random(Node).", "", "effect.random"),
    ("graph/effects", "open_view(View, Base) :- possible_view(View, Base).", "", "open.given"),
    (
        "graph/effects",
        "writes_input(Node, Value) :- is_unchecked(Node), node_input(Node, _, Value).",
        "",
        "write.unchecked",
    ),
    ("graph/effects", "outlives_run(Value) :- initializer(Value).", "", "outlives.stored"),
    ("graph/effects", "may_share(View, Base) :- may_view(View, Base).", "", "share.base"),
    (
        "prune/signatures",
        "live_parameter(Graph, Parameter) :- live_result(Graph, Position), result_carried(Graph, Position, Parameter).",
        "",
        "parameter.carried",
    ),
    (
        "prune/pruning",
        "initializer(Value), !live_value(Value), !model_input",
        "initializer(Value), !model_input",
        "remove.initializer",
    ),
    (
        "prune/pruning",
        "live_graph(Graph), !live_result(Graph, Position).",
        "live_graph(Graph), live_result(Graph, Position).",
        "remove.result",
    ),
    (
        "prune/pruning",
        "removed_input(Value) :- kept_value(_), model",
        "removed_input(Value) :- model",
        "remove.input",
    ),
    (
        "memory/reuse",
        "needed_by(Old, Reader), !finishes_before(Reader, Writer).",
        "needed_by(Old, Reader), Reader != Writer, !finishes_before(Reader, Writer).",
        "clobber.write",
    ),
    (
        "memory/reuse",
        "model_output(Value), holds(Origin, Value).",
        "model_output(Value), Origin = Value.",
        "lasts.output",
    ),
    ("memory/reuse", 'there_before(Value, "a weight") :- initializer(Value).', "", "there.initializer"),
    (
        "memory/reuse",
        "moves_with(Other, Old), clobbers(New, Old, Reader, Writer).",
        "moves_with(Other, Old), clobbers(Old, New, Reader, Writer).",
        "reuse.blocked",
    ),
    (
        "memory/accesses",
        "needed_by(Origin, Loop) :- read_from_outside(Value, Loop), holds(Origin, Value), !not_run(Loop).",
        "",
        "needed.again",
    ),
    (
        "memory/aliases",
        "alias(Value, Other) :- forced_alias(Value, Other).\n// [alias.view]",
        "// [alias.view]",
        "alias.forced",
    ),
    (
        "memory/clocks",
        "clock(After, Chain, Known), Place <= Known.",
        "clock(After, Chain, Known), Place < Known.",
        "chain.other",
    ),
    ("memory/clocks", "max(Old, New)) :-\n    latest", "min(Old, New)) :-\n    latest", "latest.next"),
    ("graph/reachability", "follows(After, Before) :- control_edge(Before, After).", "", "wait.control"),
]
REFACTORINGS = [
    (
        "prune/liveness",
        "live_node(Before) :- live_node(After), control_edge(Before, After).",
        "live_node(A) :-\n  control_edge(A, B), /* turned round */ live_node(B).",
    ),
    (
        "prune/liveness",
        "live_node(Node) :- live_value(Value), node_output(Node, _, Value).",
        ".decl produces_live(node: Node)\nproduces_live(N) :- node_output(N, _, V), live_value(V).\nlive_node(N) :- produces_live(N).",
    ),
    (
        "prune/liveness",
        "dead_node(Node) :- node(Node), !live_node(Node).",
        "dead_node(Node) :- node_op(Node, _), !live_node(Node).",
    ),
    (
        "memory/reuse",
        "clobbers(New, Old, Reader, Writer) :- written_by(New, Writer), needed_by(Old, Reader), !finishes_before(Reader, Writer).",
        "clobbers(New, Old, Reader, Writer) :- written_by(New, Writer), needed_by(Old, Reader), (Reader = Writer ; !finishes_before(Reader, Writer)).",
    ),
    (
        "memory/clocks",
        "clock(After, Chain, Known), Place <= Known.",
        "clock(After, Chain, Known), Place < Known + 1.",
    ),
]


def edited(folder, *edits):
    """Copy the built-in rules into `folder`, make these edits there, and return the folder."""
    for name in ("facts", "logic"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("tests", "examples"), dirs_exist_ok=True
        )
    for name, old, new, *_ in edits:
        path = folder / (name if "." in name else f"logic/{name}.dl")
        assert path.read_text().count(old) == 1, old
        path.write_text(path.read_text().replace(old, new))
    return folder
