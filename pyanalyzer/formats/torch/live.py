"""Programs that the caller holds in memory: a torch.fx.GraphModule or an ExportedProgram."""

from __future__ import annotations

import io
from collections.abc import Iterable
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import fx
from torch._export.verifier import SpecViolationError
from torch.export import ExportedProgram, ExportGraphSignature, graph_signature
from torch.utils import _pytree as pytree

from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.graph_builder import Rebuilder
from pyanalyzer.formats.torch.program import Revision, Signature, Storage, TorchProgram, without
from pyanalyzer.formats.torch.signatures import CALLER_OUTPUTS, Entry, signature_of
from pyanalyzer.formats.torch.traced import read_body, weight_name
from pyanalyzer.util.files import compressed, new_file
from pyanalyzer.util.messages import one_line

_ARGUMENTS = (
    (torch.SymBool, graph_signature.SymBoolArgument),
    (torch.SymInt, graph_signature.SymIntArgument),
    (torch.SymFloat, graph_signature.SymFloatArgument),
    (object, graph_signature.TensorArgument),
)


class TracedProgram(TorchProgram):
    description = "a torch.fx graph"

    def __init__(self, module: fx.GraphModule) -> None:
        self.module, self.main = module, read_body(module)
        weights = {weight_name(path): held for path, held in self.main.source.weights.items()}
        self.signature = Signature(
            inputs=list(filter(None, self.main.parameters)),
            outputs=list(filter(None, self.main.results)),
            pinned=[
                weight_name(node.target)
                for node, (_, held) in self.main.source.attributes.items()
                if node.op == "get_attr"
                and isinstance(held, torch.Tensor)
                and not isinstance(held, torch.nn.Parameter)
            ],
            storages=_storages(weights),
            ranges=_ranges(_traced_ranges(self.main.source.examples.values())),
        )

    def revised(self, revision: Revision) -> TracedProgram:
        rebuilder = Rebuilder(self.main, revision)
        return TracedProgram(
            rebuilder.module(revision.outputs and list(map(rebuilder.node, revision.outputs)))
        )

    def save(self, path: Path) -> NoReturn:
        raise InputError("a GraphModule has no file format of its own; take it with to_torch()")

    def in_memory(self) -> Any:
        return self.module


class LiveProgram(TorchProgram):
    description = "a torch.export program"

    def __init__(self, exported: ExportedProgram) -> None:
        self.exported, self.main = exported, read_body(exported.graph_module)
        specs = exported.graph_signature
        self._inputs = list(map(_entry, specs.input_specs, self.main.parameters))
        self._outputs = list(map(_entry, specs.output_specs, self.main.results))
        borders = [each.signature for each in exported.module_call_graph if each.signature]
        self.signature = signature_of(
            self._inputs,
            self._outputs,
            (each.name for border in borders for each in (*border.inputs, *border.outputs)),
            _storages({**exported.state_dict, **exported.constants}),
            _ranges(exported.range_constraints),
        )

    def revised(self, revision: Revision) -> LiveProgram:
        old, rebuilder, dropped = (
            self.exported,
            Rebuilder(self.main, revision),
            revision.dropped_parameters(self.main),
        )
        specs, calls, results = old.graph_signature.output_specs, list(old.module_call_graph), None
        if revision.outputs is not None:
            replaced = {i for i, entry in enumerate(self._outputs) if entry.kind in CALLER_OUTPUTS}
            at, nodes = min(replaced, default=len(specs)), list(map(rebuilder.node, revision.outputs))
            specs = without(specs, replaced)
            results = rebuilder.mapped(without(self.main.source.output.args[0], replaced))
            specs[at:at], results = map(_user_output, nodes), [*results[:at], *nodes, *results[at:]]
            flat = pytree.tree_structure(tuple(range(len(nodes))))
            calls[0] = replace(calls[0], signature=replace(calls[0].signature, out_spec=flat))
        module, gone = rebuilder.module(results), {self._inputs[position].target for position in dropped}
        arguments = (
            module,
            module.graph,
            ExportGraphSignature(without(old.graph_signature.input_specs, dropped), list(specs)),
            {path: held for path, held in old.state_dict.items() if path not in gone},
            dict(old.range_constraints),
            calls,
            old.example_inputs,
            {path: held for path, held in old.constants.items() if path not in gone},
        )
        try:
            new = ExportedProgram(*arguments, verifiers=old.verifiers)
        except SpecViolationError as error:
            raise InputError(
                f"torch's verifier refuses the edited program: {one_line(error).rstrip('.')}; "
                "if it was lowered or unflattened, it must be edited before that"
            ) from error
        new._guards_code = old._guards_code
        return LiveProgram(new)

    def save(self, path: Path) -> None:
        # torch's writer aborts the process if a file refuses its bytes, as on a full disk.
        try:
            torch.export.save(self.exported, archive := io.BytesIO())
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"torch cannot save this program: {one_line(error)}") from error
        with new_file(path) as scratch:
            scratch.write_bytes(compressed(archive.getvalue(), path))

    def in_memory(self) -> Any:
        return self.exported


def _entry(spec: Any, value: str | None) -> Entry:
    is_literal = isinstance(spec.arg, graph_signature.ConstantArgument)
    return Entry(spec.kind.name.lower(), None if is_literal else value, spec.target)


def _user_output(node: fx.Node) -> Any:
    argument = next(kind for type, kind in _ARGUMENTS if isinstance(node.meta["val"], type))
    return graph_signature.OutputSpec(graph_signature.OutputKind.USER_OUTPUT, argument(node.name), None)


def _storages(weights: dict[str, Any]) -> dict[str, Storage]:
    return {
        name: Storage(held.untyped_storage()._cdata, held.untyped_storage().nbytes())
        for name, held in weights.items()
        if isinstance(held, torch.Tensor) and torch._C._has_storage(held)
    }


def _traced_ranges(examples: Iterable[Any]) -> Any:
    modes = (each.fake_mode for each in examples if hasattr(each, "fake_mode"))
    return next((mode.shape_env.var_to_range for mode in modes if mode.shape_env), {})


def _ranges(constraints: Any) -> dict[str, tuple[float, float]]:
    return {
        str(symbol): (
            int(ends.lower) if ends.lower.is_Integer else -inf,
            int(ends.upper) if ends.upper.is_Integer else inf,
        )
        for symbol, ends in constraints.items()
    }
