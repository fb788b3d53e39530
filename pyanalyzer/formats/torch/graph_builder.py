"""A new torch.fx graph from one that was read, with a revision applied. Weights are shared, not copied."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from torch import fx, nn
from torch.utils import _pytree as pytree

from pyanalyzer.core.edits import fresh_name
from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.program import Revision, TorchBody, TorchCall, leaves, without
from pyanalyzer.formats.torch.traced import TracedGraph, TracedStep, weight_name


class Rebuilder:
    def __init__(self, body: TorchBody, revision: Revision) -> None:
        self.body, self.revision, self.graph = body, revision, fx.Graph()
        self.traced: TracedGraph = body.source
        self.nodes: dict[str, fx.Node] = {}
        self.held: dict[str, Any] = {}
        self.graph_paths = set(self.traced.weights)
        self.graph._codegen = self.traced.module.graph._codegen
        for step in without(self.traced.placeholders, revision.dropped_parameters(body)):
            self.nodes[step.node.name] = self._copy(step, step.args, step.kwargs)
        for node, (path, held) in self.traced.attributes.items():
            name = self.traced.names.get(node)
            if (
                node.op == "get_attr"
                and name
                and name not in self.nodes
                and (body, name) not in revision.weights
            ):
                self.held[path], self.nodes[name] = held, self._copy(TracedStep(node, path, (), {}), (), {})
        for call in revision.calls_of(body):
            self._call(call)

    def module(self, results: Sequence[Any] | None = None, dropped: Collection[int] = ()) -> fx.GraphModule:
        """It returns the nodes `results`, or else what it did before, less the positions `dropped`."""
        old, returned = self.traced.module, self.traced.output.args[0]
        if results is not None:
            output = self.graph.output(tuple(results))
            if info := getattr(self.graph._codegen, "pytree_info", None):
                spec = pytree.tree_structure(tuple(range(len(results))))
                self.graph._codegen = type(self.graph._codegen)(info._replace(out_spec=spec))
        else:
            returned = tuple(without(returned, dropped)) if dropped else returned
            output = self.graph.output(self.mapped(returned), self.traced.output.node.type)
        if results is not None or dropped:
            output.meta = {"val": fx.map_arg(output.args[0], lambda node: node.meta.get("val"))}
        else:
            output.meta = dict(self.traced.output.node.meta)
        new = fx.GraphModule({}, fx.Graph())
        for path in sorted(self.held, key=lambda path: path.count(".")):
            _install(old, new, path, self.held[path])
        new.graph, new.training = self.graph, old.training
        new.meta.update(old.meta)
        _copy_hooks(old, new, has_new_outputs=results is not None)
        return new

    def mapped(self, argument: Any) -> Any:
        return fx.map_arg(argument, lambda node: self.node(self.traced.names[node]))

    def node(self, name: str) -> fx.Node:
        if name not in self.nodes:  # a weight that only a called module had, or a port that nothing read
            path = next((path for path in self.traced.weights if weight_name(path) == name), None)
            if path:
                self.held[path], self.nodes[name] = self.traced.weights[path], self.graph.get_attr(path)
            else:
                call = next(call for call in self.body.calls if name in call.outputs)
                self._port(name, self.nodes[call.name], self._ports(call).index(name))
        return self.nodes[name]

    def _copy(self, step: TracedStep, args: Sequence[Any], kwargs: Mapping[str, Any]) -> fx.Node:
        old = step.node
        new = self.graph.create_node(old.op, step.target, tuple(args), dict(kwargs), old.name, old.type)
        new.name, new.meta = old.name, dict(old.meta)
        return new

    def _ports(self, call: TorchCall) -> list[str | None]:
        return without(call.outputs, self.revision.ports.get(call, ()))

    def _port(self, name: str, whole: fx.Node, port: int) -> None:
        old = self.traced.ports.get(name)
        new = self.nodes[name] = self.graph.create_node(
            "call_function", operator.getitem, (whole, port), name=name
        )
        new.name = name
        new.meta = dict(old.meta) if old else {**whole.meta, "val": self.traced.examples[name]}
        if not old:
            new.meta.pop("unbacked_bindings", None)

    def _call(self, call: TorchCall) -> None:
        step, ports = call.source, self.revision.ports.get(call, ())
        bodies = [x for x in leaves([*call.positional, *call.named.values()]) if isinstance(x, TorchBody)]
        args, waiting = list(step.args), iter(bodies)
        if bodies and (dropped := self.revision.parameters.get(bodies[-1])):
            start = call.positional.index(bodies[-1]) + 1
            is_list = isinstance(call.positional[-1], list)
            args[start:] = (
                [type(args[-1])(without(args[-1], dropped))] if is_list else without(args[start:], dropped)
            )

        def new_node(old: fx.Node) -> fx.Node:
            name = self.traced.names.get(old)
            return self.node(name) if name else self._subgraph(old, next(waiting), ports)

        new = self.nodes[call.name] = self._copy(step, *fx.map_arg((args, step.kwargs), new_node))
        if step.node.op == "call_module":
            self.held[step.target] = self.traced.attributes[step.node][1]
        if ports:
            _drop_ports(new.meta, ports)
        for port, name in enumerate(self._ports(call)):
            if name in self.traced.ports:
                self._port(name, new, port)

    def _subgraph(self, old: fx.Node, body: TorchBody, ports: Collection[int]) -> fx.Node:
        """Each use of a graph gets its own, since each is pruned for itself."""
        path = fresh_name(body.name, self.graph_paths)
        self.held[path] = Rebuilder(body, self.revision).module(dropped=ports)
        new = self.graph.create_node("get_attr", path, name=old.name if path == body.name else path)
        new.meta = dict(old.meta)
        return new


def _copy_hooks(old: nn.Module, new: nn.Module, *, has_new_outputs: bool) -> None:
    """Register on `new` the hooks that can change what a call of `old` computes, or its gradients."""
    for key, hook in _users_hooks(old._forward_pre_hooks):
        new.register_forward_pre_hook(hook, with_kwargs=key in old._forward_pre_hooks_with_kwargs)
    after = _users_hooks(old._forward_hooks)
    if has_new_outputs and (after or old._backward_pre_hooks or old._backward_hooks):
        raise InputError("the module has a hook that expects its present outputs; remove that hook first")
    for key, hook in after:
        new.register_forward_hook(
            hook,
            with_kwargs=key in old._forward_hooks_with_kwargs,
            always_call=key in old._forward_hooks_always_called,
        )
    new._backward_pre_hooks.update(old._backward_pre_hooks)
    new._backward_hooks.update(old._backward_hooks)
    new._is_full_backward_hook = old._is_full_backward_hook


def _users_hooks(hooks: Mapping[int, Any]) -> list[tuple[int, Any]]:
    """Leave out those of `ExportedProgram.module()`, which need attributes that only its own result has."""
    return [
        (key, hook)
        for key, hook in hooks.items()
        if getattr(hook, "__module__", "") != "torch.export._unlift"
    ]


def _drop_ports(meta: dict[str, Any], ports: Collection[int]) -> None:
    for key in meta.keys() & {"val", "example_value", "tensor_meta"}:
        meta[key] = tuple(without(meta[key], ports))
    if bindings := meta.get("unbacked_bindings"):  # they say at which port each new symbol is found
        meta["unbacked_bindings"] = {
            symbol: (pytree.SequenceKey(key.idx - sum(port < key.idx for port in ports)), *rest)
            for symbol, (key, *rest) in bindings.items()
            if key.idx not in ports
        }


def _install(old: Any, new: Any, path: str, held: Any) -> None:
    """GraphModule's own way makes each tensor a persistent buffer, even in a module shared with `old`."""
    *owners, name = path.split(".")
    for owner in owners:
        if not hasattr(new, owner):
            new.add_module(owner, nn.Module())
        old, new = getattr(old, owner, None), getattr(new, owner)
        if new is old:
            return
    if name in getattr(old, "_buffers", ()):
        new.register_buffer(name, held, name not in old._non_persistent_buffers_set)
    else:
        setattr(new, name, held)
