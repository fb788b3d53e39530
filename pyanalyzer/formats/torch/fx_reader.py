"""Read a torch.fx graph as plain data. The getitem nodes that take a result apart become its ports."""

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

from pyanalyzer.formats.torch import private_api
from pyanalyzer.formats.torch.formulas import simplified
from pyanalyzer.formats.torch.program import Ref, Size, TensorLayout, TorchBody, TorchCall, value_names
from pyanalyzer.util.names import fresh_name

EXAMPLE_KEYS = ("val", "example_value", "tensor_meta")
"""The keys of a node's metadata under which export, dynamo and ShapeProp describe its result."""
_TARGETS_WITHOUT_RESULT = (
    private_api.GUARDS_MODULE,
    operator.setitem,
    private_api.SET_GRAD_ENABLED,
    private_api.EXIT_AUTOCAST,
)
_NUMBER_TYPES = {
    "bool": (bool, torch.SymBool),  # first, since a bool is an int too
    "int64": (int, torch.SymInt),
    "float64": (float, torch.SymFloat),
}


class NodeSnapshot(NamedTuple):
    """An fx node as it was when it was read. The user may go on editing the graph."""

    node: fx.Node
    target: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    @classmethod
    def of(cls, node: fx.Node) -> NodeSnapshot:
        """Record what a node calls now, and with which arguments."""
        return cls(node, node.target, node.args, node.kwargs)


class ModuleAttribute(NamedTuple):
    """A tensor, submodule or other object that a module holds, with its dotted path."""

    path: str
    value: Any


@dataclass
class FxSource:
    """What is remembered of an fx graph, so that an edited copy of it can be built."""

    module: fx.GraphModule
    placeholders: list[NodeSnapshot] = field(default_factory=list)
    output: Any = None
    """The snapshot of the output node."""
    names: dict[fx.Node, str] = field(default_factory=dict)
    """The name of the value that each node stands for."""
    getitems: dict[str, fx.Node] = field(default_factory=dict)
    """The getitem node that gives each port of a call with several results."""
    examples: dict[str, Any] = field(default_factory=dict)
    """The tensor, fake tensor or number that tracing saw for each value."""
    attributes: dict[fx.Node, ModuleAttribute] = field(default_factory=dict)
    """What each get_attr and call_module node refers to."""
    weights: dict[str, Any] = field(default_factory=dict)
    """The tensors that the module holds, by path."""

    def layout(self, name: str) -> TensorLayout | None:
        """Return the type, sizes and strides of a value, or None if tracing did not record them."""
        example = self.examples.get(name)
        if isinstance(example, torch.Tensor) and not example.is_nested:
            strides = _sizes(example.stride()) if example.layout == torch.strided else None
            return TensorLayout(_dtype_name(example.dtype), _sizes(example.shape), strides)
        if isinstance(example, TensorMetadata):
            return TensorLayout(_dtype_name(example.dtype), _sizes(example.shape), _sizes(example.stride))
        for dtype, types in _NUMBER_TYPES.items():
            if isinstance(example, types):
                return TensorLayout(dtype)
        return None


def read_body(module: fx.GraphModule, name: str = "") -> TorchBody:
    """Read a module's graph, and the graphs that its nodes take as arguments."""
    source = FxSource(module)
    calls = []
    parameters = []
    taken_names = {node.name for node in module.graph.nodes}
    for node in module.graph.nodes:
        if node in source.names:  # a getitem that has become a port
            continue
        if node.op in ("get_attr", "call_module"):
            source.attributes[node] = ModuleAttribute(
                node.target, private_api.attribute_at(module, node.target)
            )
        if node.op == "placeholder":
            source.placeholders.append(NodeSnapshot.of(node))
            source.names[node] = node.name
            source.examples[node.name] = _example(node)
            parameters.append(node.name)
        elif node.op == "output":
            source.output = NodeSnapshot.of(node)
        elif node.op == "get_attr":
            value = source.attributes[node].value
            if not isinstance(value, fx.GraphModule):
                source.names[node] = _add_weight(node.target, value, source)
        else:
            calls.append(_read_call(node, source, taken_names))
    results = value_names(_read_argument(source.output.args[0], source))
    return TorchBody(
        name=name,
        parameters=parameters,
        calls=calls,
        results=results,
        layout=source.layout,
        source=source,
        weights=[weight_name(path) for path in source.weights],
    )


def weight_name(path: str) -> str:
    """Return the name of the value that stands for a module's tensor."""
    return f"self.{path}"


def _add_weight(path: str, tensor: Any, source: FxSource) -> Ref:
    source.weights[path] = tensor
    source.examples[weight_name(path)] = tensor
    return Ref(weight_name(path))


def _example(node: fx.Node) -> Any:
    """Return what tracing saw as the node's result, or None."""
    example = next((node.meta[key] for key in EXAMPLE_KEYS if key in node.meta), None)
    if example is not None:
        return example
    # Sizes and autocast's handle have no example, and take no more memory than a number.
    if node.meta.get("type") in (int, float, bool, torch.Size) or node.target is private_api.ENTER_AUTOCAST:
        return 0
    return None


def _read_call(node: fx.Node, source: FxSource, taken_names: set[str]) -> TorchCall:
    positional = [_read_argument(argument, source) for argument in node.args]
    named = {name: _read_argument(argument, source) for name, argument in node.kwargs.items()}
    if not positional and "input" in named:  # Python's name for what a schema calls self
        positional = [named.pop("input")]
    if node.op == "call_module":
        path, module = source.attributes[node]
        tensors = [*module.named_parameters(path), *module.named_buffers(path)]
        named["weights"] = [_add_weight(name, tensor, source) for name, tensor in tensors] or None
    return TorchCall(
        name=node.name,
        op=_operator_name(node, source),
        positional=positional,
        named=named,
        outputs=_name_outputs(node, source, taken_names),
        source=NodeSnapshot.of(node),
    )


def _name_outputs(node: fx.Node, source: FxSource, taken_names: set[str]) -> list[str | None]:
    """Name the value at each port of a call, and record those names in `source`."""
    example = _example(node)
    if example is None and not node.users and _returns_nothing(node):
        return []
    is_sequence = isinstance(example, tuple | list) and not isinstance(example, TensorMetadata)
    if not is_sequence or not all(map(_picks_one_item, node.users)):
        source.names[node] = node.name
        source.examples[node.name] = example
        return [node.name]
    read_ports: dict[int, str] = {}
    for getitem in node.users:
        name = read_ports.setdefault(getitem.args[1] % len(example), getitem.name)
        source.names[getitem] = name
        source.getitems.setdefault(name, getitem)
    outputs: list[str | None] = []
    for port, item in enumerate(example):
        if port not in read_ports and item is None:
            outputs.append(None)
            continue
        name = read_ports.get(port) or fresh_name(f"{node.name}_unused_{port}", taken_names)
        source.examples[name] = item
        outputs.append(name)
    return outputs


def _returns_nothing(node: fx.Node) -> bool:
    """Say whether a node with no example has no result, as opposed to a result that was not recorded."""
    if node.target in _TARGETS_WITHOUT_RESULT or "val" in node.meta:
        return True
    schema = private_api.schema_of(node.target)
    return bool(schema and not schema.returns)


def _picks_one_item(node: fx.Node) -> bool:
    return node.target is operator.getitem and isinstance(node.args[1], int)


def _operator_name(node: fx.Node, source: FxSource) -> str:
    """Name the operator of a call. A function that is asked to work in place gets a `_`, as `relu_` has."""
    target = node.target
    if private_api.is_higher_order(target):
        return f"higher_order.{target.name()}"
    if schema := private_api.schema_of(target):
        return f"{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"
    if node.op == "call_module":
        if target == private_api.GUARDS_MODULE:
            return "export.guards"
        return _module_operator_name(source.attributes[node].value)
    name = f"Tensor.{target}" if node.op == "call_method" else private_api.qualified_name(target)
    if node.kwargs.get("out") is not None:
        return f"{name} with out"
    parameters = target.__code__.co_varnames if inspect.isfunction(target) else ()
    arguments = {**dict(zip(parameters, node.args, strict=False)), **node.kwargs}
    if arguments.get("inplace"):
        return f"{name}_"
    return name


def _module_operator_name(module: torch.nn.Module) -> str:
    """Name a called module after its class, with a mark for whatever makes it do more than that class."""
    kind = type(module)
    package = "nn" if getattr(torch.nn, kind.__name__, None) is kind else kind.__module__
    name = f"{package}.{kind.__name__}"
    if private_api.has_forward_hooks(module):
        name += " with hooks"
    # An embedding with a max_norm rescales its own weight.
    if getattr(module, "inplace", False) or getattr(module, "max_norm", None):
        name += "_"
    return name


def _read_argument(argument: Any, source: FxSource) -> Any:
    """Turn an fx argument into a Ref, a TorchBody, a literal, or a list of those."""
    if isinstance(argument, fx.Node):
        if argument in source.names:
            return Ref(source.names[argument])
        path, module = source.attributes[argument]
        return read_body(module, path)
    if isinstance(argument, slice):
        argument = [argument.start, argument.stop, argument.step]
    elif isinstance(argument, dict):
        argument = list(argument.values())
    if isinstance(argument, list | tuple):
        return [_read_argument(item, source) for item in argument]
    if isinstance(argument, torch.dtype):
        return _dtype_name(argument)
    if isinstance(argument, torch.layout | torch.memory_format | torch.device):
        return str(argument).removeprefix("torch.")
    return argument


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.").replace("float4_e2m1fn_x2", "uint8").replace("_", "")


def _sizes(sizes: Any) -> list[int | Size]:
    return list(map(_size, sizes))


def _size(size: Any) -> int | Size:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    if expression.is_Integer:
        return int(expression)
    return Size(_formula_text(expression), example=size.node.hint)


@lru_cache(maxsize=4096)
def _formula_text(expression: Any) -> str:
    return simplified(sympy.srepr(expression))
