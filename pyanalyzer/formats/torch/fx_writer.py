"""Build an edited copy of a torch.fx graph. The copy shares its weights with the original."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import fx, nn
from torch.fx.passes.shape_prop import TensorMetadata

from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch import private_api
from pyanalyzer.formats.torch.fx_reader import EXAMPLE_KEYS, FxSource, NodeSnapshot, weight_name
from pyanalyzer.formats.torch.program import Revision, TorchBody, TorchCall, leaves, without
from pyanalyzer.util.names import fresh_name


class FxWriter:
    """Copies the nodes of a body that a revision leaves. `module` then adds the output, and finishes."""

    def __init__(self, body: TorchBody, revision: Revision, new_inputs: Sequence[str] = ()) -> None:
        self._new_inputs = new_inputs
        self._body = body
        self._revision = revision
        self._source: FxSource = body.source
        self._graph = fx.Graph()
        self._nodes: dict[str, fx.Node] = {}
        """The new node of each value and call, by name."""
        self._attributes: dict[str, Any] = {}
        """What the new module must hold, by path."""
        self._taken_paths = set(self._source.weights)
        private_api.copy_calling_convention(self._source.module.graph, self._graph)
        for placeholder in without(self._source.placeholders, revision.dropped_parameters(body)):
            # The new inputs come last, so those before them can have no defaults.
            default = () if new_inputs else placeholder.args
            self._nodes[placeholder.node.name] = self._copy(placeholder, default, placeholder.kwargs)
        for name in new_inputs:
            self._add_input(name)
        if new_inputs:
            private_api.take_positional_arguments(self._graph, list(self._nodes))
        self._copy_weights()
        for call in revision.calls_of(body):
            self._copy_call(call)

    def module(self, results: Sequence[Any] | None = None, dropped: Collection[int] = ()) -> fx.GraphModule:
        """Build the module. It returns `results`, or else its old results without the positions `dropped`."""
        old = self._source.module
        if results is not None and private_api.has_output_hooks(old):
            raise InputError("the module has a hook that expects its present outputs; remove that hook first")
        if self._new_inputs and private_api.has_input_hooks(old):
            raise InputError("the module has a hook that expects its present inputs; remove that hook first")
        self._add_output(results, dropped)
        new = fx.GraphModule({}, fx.Graph())
        for path in sorted(self._attributes, key=lambda path: path.count(".")):
            _set_attribute(old, new, path, self._attributes[path])
        new.graph = self._graph
        new.training = old.training
        new.meta.update(old.meta)
        private_api.copy_hooks(old, new)
        return new

    def with_new_nodes(self, argument: Any) -> Any:
        """Replace the old graph's nodes in an argument by their copies."""
        return fx.map_arg(argument, lambda node: self.node(self._source.names[node]))

    def node(self, name: str) -> fx.Node:
        """Return the new node that gives a value, and add one if the old graph had none."""
        if name in self._nodes:
            return self._nodes[name]
        path = next((path for path in self._source.weights if weight_name(path) == name), None)
        if path:  # a weight that only a called module had
            self._attributes[path] = self._source.weights[path]
            self._nodes[name] = self._graph.get_attr(path)
        else:  # a port that nothing read
            call = next(call for call in self._body.calls if name in call.outputs)
            self._add_getitem(name, self._nodes[call.name], self._revision.outputs_of(call).index(name))
        return self._nodes[name]

    def _add_output(self, results: Sequence[Any] | None, dropped: Collection[int]) -> None:
        old = self._source.output
        if results is not None:
            output = self._graph.output(tuple(results))
            private_api.return_flat_tuple(self._graph, len(results))
        else:
            returned = tuple(without(old.args[0], dropped)) if dropped else old.args[0]
            output = self._graph.output(self.with_new_nodes(returned), old.node.type)
        if results is not None or dropped:
            output.meta = {"val": fx.map_arg(output.args[0], lambda node: node.meta.get("val"))}
        else:
            output.meta = dict(old.node.meta)

    def _copy(self, snapshot: NodeSnapshot, args: Sequence[Any], kwargs: Mapping[str, Any]) -> fx.Node:
        old = snapshot.node
        new = self._graph.create_node(
            old.op, snapshot.target, tuple(args), dict(kwargs), name=old.name, type_expr=old.type
        )
        if old.name not in self._new_inputs:  # a producer that stays gives up its name to the input
            new.name = old.name  # create_node changes a name that Python reserves, such as `input`
        new.meta = dict(old.meta)
        return new

    def _add_input(self, name: str) -> None:
        """Add a placeholder that takes the name, the readers and the shape of a value."""
        example = self._source.examples.get(name)
        if isinstance(example, int | float | torch.SymInt | torch.SymFloat | torch.SymBool):
            raise InputError(f"{name} is a number, and only a tensor can become an input of a torch program")
        new = self._graph.placeholder(name)
        new.name = name
        new.meta["tensor_meta" if isinstance(example, TensorMetadata) else "val"] = example
        self._nodes[name] = new

    def _copy_weights(self) -> None:
        """Add one get_attr node for each weight that had any, and that stays."""
        for node, (path, value) in self._source.attributes.items():
            name = self._source.names.get(node)
            if node.op != "get_attr" or not name or name in self._nodes:
                continue
            if (self._body, name) not in self._revision.weights:
                self._attributes[path] = value
                self._nodes[name] = self._copy(NodeSnapshot(node, path, (), {}), args=(), kwargs={})

    def _add_getitem(self, name: str, call: fx.Node, port: int) -> None:
        new = self._graph.create_node("call_function", operator.getitem, (call, port), name=name)
        new.name = name
        if old := self._source.getitems.get(name):
            new.meta = dict(old.meta)
        else:
            new.meta = {**call.meta, "val": self._source.examples[name]}
            new.meta.pop("unbacked_bindings", None)
        self._nodes[name] = new

    def _copy_call(self, call: TorchCall) -> None:
        snapshot: NodeSnapshot = call.source
        dropped_ports = self._revision.ports.get(call, ())
        arguments = leaves([*call.positional, *call.named.values()])
        bodies = [argument for argument in arguments if isinstance(argument, TorchBody)]
        args = list(snapshot.args)
        if bodies and (dropped := self._revision.parameters.get(bodies[-1])):
            # The operands follow the last graph, either in one list or one by one.
            start = call.positional.index(bodies[-1]) + 1
            if isinstance(call.positional[-1], list):
                args[start:] = [type(args[-1])(without(args[-1], dropped))]
            else:
                args[start:] = without(args[start:], dropped)
        remaining_bodies = iter(bodies)

        def new_node(old: fx.Node) -> fx.Node:
            if name := self._source.names.get(old):
                return self.node(name)
            return self._copy_subgraph(old, next(remaining_bodies), dropped_ports)

        new_args, new_kwargs = fx.map_arg((args, snapshot.kwargs), new_node)
        new = self._copy(snapshot, new_args, new_kwargs)
        self._nodes.setdefault(call.name, new)
        if snapshot.node.op == "call_module":
            self._attributes[snapshot.target] = self._source.attributes[snapshot.node].value
        if dropped_ports:
            _drop_ports_from_metadata(new.meta, dropped_ports)
        for port, name in enumerate(self._revision.outputs_of(call)):
            if name in self._source.getitems and name not in self._new_inputs:
                self._add_getitem(name, new, port)

    def _copy_subgraph(self, old: fx.Node, body: TorchBody, dropped_results: Collection[int]) -> fx.Node:
        """Copy a graph for one use of it. Two uses may be pruned differently, so they share no copy."""
        path = fresh_name(body.name, self._taken_paths)
        self._attributes[path] = FxWriter(body, self._revision).module(dropped=dropped_results)
        new = self._graph.create_node("get_attr", path, name=old.name if path == body.name else path)
        new.meta = dict(old.meta)
        return new


def _drop_ports_from_metadata(meta: dict[str, Any], ports: Collection[int]) -> None:
    for key in meta.keys() & EXAMPLE_KEYS:
        meta[key] = tuple(without(meta[key], ports))
    # A binding says at which port a data-dependent size is found.
    if bindings := meta.get("unbacked_bindings"):
        renumbered = {}
        for symbol, (first_step, *other_steps) in bindings.items():
            old_port = first_step.idx
            if old_port not in ports:
                new_port = old_port - sum(port < old_port for port in ports)
                renumbered[symbol] = (private_api.sequence_key(new_port), *other_steps)
        meta["unbacked_bindings"] = renumbered


def _set_attribute(old: Any, new: Any, path: str, value: Any) -> None:
    """Put `value` at a dotted path of `new`, as the same kind of attribute that it is in `old`.

    GraphModule's constructor would make each tensor a persistent buffer, even in a module shared with `old`.
    """
    *submodules, name = path.split(".")
    for submodule in submodules:
        if not hasattr(new, submodule):
            new.add_module(submodule, nn.Module())
        old, new = getattr(old, submodule, None), getattr(new, submodule)
        if new is old:
            return
    if private_api.is_buffer(old, name):
        new.register_buffer(name, value, persistent=private_api.is_persistent(old, name))
    else:
        setattr(new, name, value)
