"""Programs that the caller holds in memory: a torch.fx.GraphModule or an ExportedProgram."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import fx
from torch.export import ExportedProgram, ExportGraphSignature, graph_signature

from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch import private_api
from pyanalyzer.formats.torch.fx_reader import FxSource, read_body, weight_name
from pyanalyzer.formats.torch.fx_writer import FxWriter
from pyanalyzer.formats.torch.program import Revision, Signature, Storage, TorchProgram, without
from pyanalyzer.formats.torch.signatures import (
    SignatureEntry,
    call_arguments,
    replace_user_outputs,
    signature_of,
)
from pyanalyzer.util.files import compressed, new_file
from pyanalyzer.util.messages import one_line

_SYMBOLIC_ARGUMENTS = {
    torch.SymBool: graph_signature.SymBoolArgument,
    torch.SymInt: graph_signature.SymIntArgument,
    torch.SymFloat: graph_signature.SymFloatArgument,
}


class TracedProgram(TorchProgram):
    """A GraphModule. It holds its weights as attributes, and has no signature of its own."""

    description = "a torch.fx graph"

    def __init__(self, module: fx.GraphModule) -> None:
        self.module = module
        self.main = read_body(module)
        source: FxSource = self.main.source
        self.signature = Signature(
            inputs=list(filter(None, self.main.parameters)),
            outputs=list(filter(None, self.main.results)),
            pinned=_buffer_names(source),
            storages=_storages({weight_name(path): tensor for path, tensor in source.weights.items()}),
            ranges=_ranges(_traced_constraints(source.examples.values())),
        )

    def revised(self, revision: Revision) -> TracedProgram:
        writer = FxWriter(self.main, revision, revision.inputs)
        if revision.outputs is None:
            return TracedProgram(writer.module())
        return TracedProgram(writer.module([writer.node(name) for name in revision.outputs]))

    def save(self, path: Path) -> NoReturn:
        raise InputError("a GraphModule has no file format of its own; take it with to_torch()")

    def in_memory(self) -> Any:
        return self.module


class LiveProgram(TorchProgram):
    """An ExportedProgram in memory. Its weights are parameters of its graph."""

    description = "a torch.export program"

    def __init__(self, exported: ExportedProgram) -> None:
        self.exported = exported
        self.main = read_body(exported.graph_module)
        specs = exported.graph_signature
        self._inputs = list(map(_signature_entry, specs.input_specs, self.main.parameters))
        self._outputs = list(map(_signature_entry, specs.output_specs, self.main.results))
        preserved = [call.signature for call in exported.module_call_graph if call.signature]
        self.signature = signature_of(
            self._inputs,
            self._outputs,
            preserved=[argument.name for each in preserved for argument in (*each.inputs, *each.outputs)],
            storages=_storages({**exported.state_dict, **exported.constants}),
            ranges=_ranges(exported.range_constraints),
        )

    def revised(self, revision: Revision) -> LiveProgram:
        old = self.exported
        writer = FxWriter(self.main, revision, revision.inputs)
        output_specs = list(old.graph_signature.output_specs)
        module_calls = list(old.module_call_graph)
        results = None
        if revision.outputs is not None:
            nodes = [writer.node(name) for name in revision.outputs]
            output_specs = replace_user_outputs(output_specs, self._outputs, map(_user_output_spec, nodes))
            results = self._results_with(nodes, writer)
            root = module_calls[0]
            flat_signature = replace(root.signature, out_spec=private_api.flat_tuple_spec(len(nodes)))
            module_calls[0] = replace(root, signature=flat_signature)
        module = writer.module(results)
        dropped = revision.dropped_parameters(self.main)
        input_specs = without(old.graph_signature.input_specs, dropped)
        if revision.inputs:
            input_specs += map(_user_input_spec, revision.inputs)
            names = call_arguments(without(self._inputs, dropped), revision.inputs)
            in_spec = private_api.positional_call_spec(len(names))
            signature = replace(module_calls[0].signature, in_spec=in_spec, forward_arg_names=names)
            module_calls[0] = replace(module_calls[0], signature=signature)
        dropped_paths = {self._inputs[position].target for position in dropped}
        try:
            new = ExportedProgram(
                root=module,
                graph=module.graph,
                graph_signature=ExportGraphSignature(input_specs, output_specs),
                state_dict={path: each for path, each in old.state_dict.items() if path not in dropped_paths},
                range_constraints=dict(old.range_constraints),
                module_call_graph=module_calls,
                example_inputs=None if revision.inputs else old.example_inputs,
                constants={path: each for path, each in old.constants.items() if path not in dropped_paths},
                verifiers=old.verifiers,
            )
        except private_api.verifier_error() as error:
            raise InputError(
                f"torch's verifier refuses the edited program: {one_line(error).rstrip('.')}; "
                "if it was lowered or unflattened, it must be edited before that"
            ) from error
        if not revision.inputs:  # the guards are written in terms of the old arguments
            private_api.copy_guards(old, new)
        return LiveProgram(new)

    def _results_with(self, user_outputs: Sequence[fx.Node], writer: FxWriter) -> list[Any]:
        """List the new graph's results: `user_outputs`, and the updates that the old graph returned."""
        old_results = self.main.source.output.args[0]
        # The old user outputs may have been pruned, and then have no new nodes.
        copies = [
            None if entry.is_user_output else writer.with_new_nodes(result)
            for entry, result in zip(self._outputs, old_results, strict=True)
        ]
        return replace_user_outputs(copies, self._outputs, user_outputs)

    def save(self, path: Path) -> None:
        # torch's writer aborts the process if a file refuses its bytes, as on a full disk.
        archive = io.BytesIO()
        try:
            torch.export.save(self.exported, archive)
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"torch cannot save this program: {one_line(error)}") from error
        with new_file(path) as scratch:
            scratch.write_bytes(compressed(archive.getvalue(), path))

    def in_memory(self) -> Any:
        return self.exported


def _buffer_names(source: FxSource) -> list[str]:
    """Name the tensors that the graph reads from its module, other than the parameters."""
    return [
        weight_name(node.target)
        for node, (_, value) in source.attributes.items()
        if node.op == "get_attr"
        and isinstance(value, torch.Tensor)
        and not isinstance(value, torch.nn.Parameter)
    ]


def _signature_entry(spec: Any, value: str | None) -> SignatureEntry:
    is_literal = isinstance(spec.arg, graph_signature.ConstantArgument)
    return SignatureEntry(
        kind=spec.kind.name.lower(), value=None if is_literal else value, target=spec.target
    )


def _user_input_spec(name: str) -> Any:
    return graph_signature.InputSpec(
        kind=graph_signature.InputKind.USER_INPUT, arg=graph_signature.TensorArgument(name), target=None
    )


def _user_output_spec(node: fx.Node) -> Any:
    argument_class = _SYMBOLIC_ARGUMENTS.get(type(node.meta["val"]), graph_signature.TensorArgument)
    return graph_signature.OutputSpec(
        kind=graph_signature.OutputKind.USER_OUTPUT, arg=argument_class(node.name), target=None
    )


def _storages(weights: Mapping[str, Any]) -> dict[str, Storage]:
    """Find the storage of each weight that has one."""
    storages = {}
    for name, weight in weights.items():
        if isinstance(weight, torch.Tensor) and (key := private_api.storage_identity(weight)) is not None:
            storages[name] = Storage(key, bytes=weight.untyped_storage().nbytes())
    return storages


def _traced_constraints(examples: Iterable[Any]) -> Any:
    """Return the range of each symbol, from the shape environment that the fake tensors share."""
    for example in examples:
        if hasattr(example, "fake_mode") and example.fake_mode.shape_env:
            return example.fake_mode.shape_env.var_to_range
    return {}


def _ranges(constraints: Any) -> dict[str, tuple[float, float]]:
    """Turn sympy's ranges into plain numbers, by the name of each symbol."""
    ranges = {}
    for symbol, bounds in constraints.items():
        lower = int(bounds.lower) if bounds.lower.is_Integer else -inf
        upper = int(bounds.upper) if bounds.upper.is_Integer else inf
        ranges[str(symbol)] = (lower, upper)
    return ranges
