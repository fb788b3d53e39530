"""Random graphs on several streams, with views, branches and loops, and a simulator of their runs."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count


@dataclass(eq=False)
class Node:
    name: str
    op: str
    stream: int
    reads: list
    waits: list = field(default_factory=list)
    graphs: list = field(default_factory=list)


@dataclass(eq=False)
class Graph:
    name: str
    parameters: list
    nodes: list
    result: str


class Sample:
    """Each node has one output, which has the node's name."""

    def __init__(self, random, *, nested, views=True, streams=(0, 1, 2, -1), size=7):
        self.random, self.numbers, self.streams = random, count(), streams
        self.ops = ["Add"] * 4
        if views:
            self.ops.append("Reshape")
        self.tables, self.links = defaultdict(list), []
        self.main = self.graph("", ["x"], [], size, depth=2 if nested else 0)
        self.tables["model_input"], self.tables["model_output"] = ["x"], [self.main.result]

    def graph(self, name, visible, parameters, size, depth):
        random, nodes, values = self.random, [], [*visible, *parameters]
        for _ in range(size):
            op = random.choice([*self.ops, "If", "Loop"] if depth else self.ops)
            reads = [
                random.choice(values[-4:]) for _ in range(1 if op == "Reshape" else random.randint(1, 2))
            ]
            node = Node(f"n{next(self.numbers)}", op, random.choice(self.streams), reads)
            if nodes and random.random() < 0.2:
                node.waits = random.sample(nodes, 1)
            self.describe(node, name, values, depth)
            nodes.append(node)
            values.append(node.name)
        return Graph(name, parameters, nodes, random.choice(values[-2:]))

    def describe(self, node, scope, values, depth):
        tables, name = self.tables, node.name
        tables["node_op"].append((name, node.op))
        tables["node_stream"].append((name, node.stream))
        tables["node_output"].append((name, 0, name))
        tables["node_input"] += [(name, slot, value) for slot, value in enumerate(node.reads)]
        tables["control_edge"] += [(other.name, name) for other in node.waits]
        inner_nodes = tables["node_scope"]
        if scope:
            inner_nodes.append((name, scope))
        if node.op == "Reshape":
            self.links.append((node.reads[0], name))
        for role in {"If": ("then", "else"), "Loop": ("body",)}.get(node.op, ()):
            inner = f"{name}.{role}"
            parameters = [f"{name}.state"] if role == "body" else []
            graph = self.graph(inner, values, parameters, self.random.randint(1, 3), depth - 1)
            node.graphs.append(graph)
            tables["subgraph"].append((name, role, inner))
            tables["loop_graph" if parameters else "branch_graph"].append(inner)
            tables["graph_result"].append((inner, 0, graph.result))
            tables["result_port"].append((inner, 0, 0))
            self.links.append((graph.result, name))
            for state in parameters:
                tables["value_scope"].append((state, inner))
                tables["graph_parameter"].append((inner, 0, state))
                tables["parameter_slot"].append((inner, 0, 0))
                tables["result_carried"].append((inner, 0, 0))
                self.links += [(node.reads[0], state), (graph.result, state)]

    def blocks(self):
        """The block of memory of each value, by union of its aliases."""
        blocks = {
            name: frozenset([name])
            for name in ["x", *(name for name, _ in self.tables["node_op"]), *sum(self.links, ())]
        }
        for one, other in self.links:
            blocks |= dict.fromkeys(joined := blocks[one] | blocks[other], joined)
        return blocks

    def trace(self, slow=()):
        """One legal run, as ("write" or "read", value). The nodes in `slow` end as late as they can."""
        events = [("write", "x")]
        for _ in self.run(self.main, events, slow):
            pass
        return [*events, ("read", "x"), ("read", self.main.result)]

    def run(self, graph, events, slow):
        waiting, running, started, done = list(graph.nodes), {}, set(), set()
        while waiting or running:
            for node in [node for node in waiting if waits_for(graph, node) <= done]:
                running[node] = self.steps(node, events, slow)
                waiting.remove(node)
            fresh = [node for node in running if node.name not in slow or node not in started]
            node = self.random.choice(fresh or list(running))
            started.add(node)
            if next(running[node], "end") == "end":
                del running[node]
                done.add(node)
            yield

    def steps(self, node, events, slow):
        def access(kind, *values):
            events.extend((kind, value) for value in values)

        own = node.reads[1:] if node.op == "Loop" else node.reads
        access("read", *node.reads)
        if node.op == "Add":
            access("write", node.name)
        yield
        if node.op == "If":
            graphs = [self.random.choice(node.graphs)]
        else:
            graphs = node.graphs * self.random.randint(0, 3)
        for graph in graphs:
            access("read", *own)
            yield from self.run(graph, events, slow)
            access("read", graph.result)
        access("read", *own, node.name)


def reads_of(node):
    inner = [value for graph in node.graphs for each in graph.nodes for value in reads_of(each)]
    return {*node.reads, *inner, *(graph.result for graph in node.graphs)}


def waits_for(graph, node):
    earlier = graph.nodes[: graph.nodes.index(node)]
    on_stream = {other for other in earlier if other.stream == node.stream != -1}
    return {other for other in earlier if other.name in reads_of(node)} | on_stream | set(node.waits)


def corrupts(trace, one, other):
    """Whether a read finds the other block's data, when the two blocks are the same memory."""
    holder = None
    for kind, value in trace:
        if value not in one and value not in other:
            continue
        block = one if value in one else other
        if kind == "write":
            holder = block
        elif holder != block:
            return True
    return False
