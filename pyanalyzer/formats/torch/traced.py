"""Read a torch.fx graph. The getitem nodes that take a result apart become its ports."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import sympy
import torch
from torch import fx
from torch.fx.passes.shape_prop import TensorMetadata

from pyanalyzer.core.edits import fresh_name
from pyanalyzer.formats.torch.formulas import simplified
from pyanalyzer.formats.torch.program import Ref, Size, TensorLayout, TorchBody, TorchCall, leaves

_GUARDS = "_guards_fn"
_STATEMENTS = (_GUARDS, operator.setitem, torch._C._set_grad_enabled, torch.amp._exit_autocast)
_NUMBERS = (
    ((bool, torch.SymBool), "bool"),
    ((int, torch.SymInt), "int64"),
    ((float, torch.SymFloat), "float64"),
)


class TracedStep(NamedTuple):
    """A node as it was when it was read, since the user may go on editing the graph."""

    node: fx.Node
    target: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    @classmethod
    def of(cls, node: fx.Node) -> TracedStep:
        return cls(node, node.target, node.args, node.kwargs)


@dataclass
class TracedGraph:
    module: fx.GraphModule
    placeholders: list[TracedStep] = field(default_factory=list)
    output: Any = None
    names: dict[fx.Node, str] = field(default_factory=dict)
    """The value that each node stands for."""
    ports: dict[str, fx.Node] = field(default_factory=dict)
    """The getitem that gives a port."""
    examples: dict[str, Any] = field(default_factory=dict)
    attributes: dict[fx.Node, tuple[str, Any]] = field(default_factory=dict)
    """The path and the object of each get_attr and call_module."""
    weights: dict[str, Any] = field(default_factory=dict)
    """The tensors that it holds, by path."""

    def layout(self, name: str) -> TensorLayout | None:
        example = self.examples.get(name)
        if isinstance(example, torch.Tensor) and not example.is_nested:
            strides = list(map(_size, example.stride())) if example.layout == torch.strided else None
            return TensorLayout(_dtype(example.dtype), list(map(_size, example.shape)), strides)
        if isinstance(example, TensorMetadata):
            return TensorLayout(
                _dtype(example.dtype), list(map(_size, example.shape)), list(map(_size, example.stride))
            )
        return next((TensorLayout(dtype) for types, dtype in _NUMBERS if isinstance(example, types)), None)


def read_body(module: fx.GraphModule, name: str = "") -> TorchBody:
    traced, calls, parameters = TracedGraph(module), [], []
    taken = {node.name for node in module.graph.nodes}
    for node in module.graph.nodes:
        if node in traced.names:
            continue
        if node.op in ("get_attr", "call_module"):
            traced.attributes[node] = node.target, fx.graph_module._get_attr(module, node.target)
        if node.op == "placeholder":
            traced.placeholders.append(TracedStep.of(node))
            parameters.append(traced.names.setdefault(node, node.name))
            traced.examples[node.name] = _example(node)
        elif node.op == "output":
            traced.output = TracedStep.of(node)
        elif node.op != "get_attr":
            calls.append(_call(node, traced, taken))
        elif not isinstance(held := traced.attributes[node][1], fx.GraphModule):
            traced.names[node] = _weight(node.target, held, traced)
    results = [x if isinstance(x, Ref) else None for x in leaves(_decoded(traced.output.args[0], traced))]
    return TorchBody(
        name, parameters, calls, results, traced.layout, traced, list(map(weight_name, traced.weights))
    )


def weight_name(path: str) -> str:
    return f"self.{path}"


def _weight(path: str, held: Any, traced: TracedGraph) -> Ref:
    traced.weights[path] = traced.examples[weight_name(path)] = held
    return Ref(weight_name(path))


def _example(node: fx.Node) -> Any:
    found = next(
        (node.meta[key] for key in ("val", "example_value", "tensor_meta") if key in node.meta), None
    )
    # Sizes and autocast's handle have no example, and take no more memory than a number.
    is_small = (
        node.meta.get("type") in (int, float, bool, torch.Size) or node.target is torch.amp._enter_autocast
    )
    return 0 if found is None and is_small else found


def _call(node: fx.Node, traced: TracedGraph, taken: set[str]) -> TorchCall:
    positional = [_decoded(each, traced) for each in node.args]
    named = {name: _decoded(each, traced) for name, each in node.kwargs.items()}
    if not positional and "input" in named:  # Python's name for what a schema calls self
        positional = [named.pop("input")]
    if node.op == "call_module":
        path, module = traced.attributes[node]
        held = [*module.named_parameters(path), *module.named_buffers(path)]
        named["weights"] = [_weight(name, tensor, traced) for name, tensor in held] or None
    return TorchCall(
        node.name, _op(node, traced), positional, named, _outputs(node, traced, taken), TracedStep.of(node)
    )


def _outputs(node: fx.Node, traced: TracedGraph, taken: set[str]) -> list[str | None]:
    example, schema = _example(node), getattr(node.target, "_schema", None)
    if (
        not node.users
        and example is None
        and (node.target in _STATEMENTS or "val" in node.meta or (schema and not schema.returns))
    ):
        return []
    is_many = isinstance(example, tuple | list) and not isinstance(example, TensorMetadata)
    if not (is_many and all(map(_is_port, node.users))):
        traced.names[node], traced.examples[node.name] = node.name, example
        return [node.name]
    names: dict[int, str] = {}
    for user in node.users:
        traced.names[user] = names.setdefault(user.args[1] % len(example), user.name)
        traced.ports.setdefault(traced.names[user], user)
    outputs = [
        names.get(port) or (None if each is None else fresh_name(f"{node.name}_unused_{port}", taken))
        for port, each in enumerate(example)
    ]
    traced.examples.update((name, each) for name, each in zip(outputs, example, strict=True) if name)
    return outputs


def _is_port(user: fx.Node) -> bool:
    return user.target is operator.getitem and isinstance(user.args[1], int)


def _op(node: fx.Node, traced: TracedGraph) -> str:
    """Asking a Python function or a module to work in place makes it another operator, as `relu_` is."""
    target = node.target
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    if schema := getattr(target, "_schema", None):
        return f"{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"
    if node.op == "call_module":
        module = traced.attributes[node][1]
        kind = type(module)
        home = "nn" if getattr(torch.nn, kind.__name__, None) is kind else kind.__module__
        does_more = getattr(module, "inplace", 0) or getattr(module, "max_norm", 0)
        has_hooks = module._forward_hooks or module._forward_pre_hooks
        return (
            "export.guards"
            if target == _GUARDS
            else f"{home}.{kind.__name__}" + " with hooks" * bool(has_hooks) + "_" * bool(does_more)
        )
    name = f"Tensor.{target}" if node.op == "call_method" else fx.node._get_qualified_name(target)
    name = name.replace("_operator.", "operator.").replace("torch._C._nn.", "torch.nn.functional.")
    if node.kwargs.get("out") is not None:
        return f"{name} with out"
    names = target.__code__.co_varnames if inspect.isfunction(target) else ()
    return name + "_" * bool({**dict(zip(names, node.args, strict=False)), **node.kwargs}.get("inplace"))


def _decoded(argument: Any, traced: TracedGraph) -> Any:
    if isinstance(argument, fx.Node):
        if argument in traced.names:
            return Ref(traced.names[argument])
        path, module = traced.attributes[argument]
        return read_body(module, path)
    if isinstance(argument, slice):
        argument = argument.start, argument.stop, argument.step
    if isinstance(argument, list | tuple | dict):
        return [
            _decoded(each, traced) for each in (argument.values() if isinstance(argument, dict) else argument)
        ]
    if isinstance(argument, torch.dtype):
        return _dtype(argument)
    is_named = isinstance(argument, torch.layout | torch.memory_format | torch.device)
    return str(argument).removeprefix("torch.") if is_named else argument


def _dtype(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.").replace("float4_e2m1fn_x2", "uint8").replace("_", "")


def _size(size: Any) -> int | Size:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_Integer else Size(_spelled(expression), size.node.hint)


@lru_cache(maxsize=4096)
def _spelled(expression: Any) -> str:
    return simplified(sympy.srepr(expression))
