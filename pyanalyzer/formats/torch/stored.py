"""An exported program that is stored in a .pt2 file. It is read and edited as JSON."""

from __future__ import annotations

from math import inf
from pathlib import Path
from typing import Any, NoReturn

from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.archive import Archive
from pyanalyzer.formats.torch.json_reader import argument_names, read_body
from pyanalyzer.formats.torch.json_writer import (
    add_inputs,
    flat_tuple_spec,
    output_argument,
    positional_call_spec,
    revised_graph,
)
from pyanalyzer.formats.torch.program import Revision, TorchProgram, without
from pyanalyzer.formats.torch.signatures import (
    SignatureEntry,
    call_arguments,
    replace_user_outputs,
    signature_of,
)

_TARGET_KEYS = ("parameter_name", "buffer_name", "tensor_constant_name", "custom_obj_name", "user_input_name")


class StoredProgram(TorchProgram):
    """The program of an archive. Its weights stay in the file until an edited copy is saved."""

    description = "a torch.export program"

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        module = archive.document["graph_module"]
        self.main = read_body(module["graph"])
        specs = module["signature"]
        self._inputs = list(map(_signature_entry, specs["input_specs"], self.main.parameters))
        self._outputs = list(map(_signature_entry, specs["output_specs"], self.main.results))
        preserved_arguments = []
        for call in module["module_call_graph"]:
            if signature := call["signature"]:
                preserved_arguments += [*signature["inputs"], *signature["outputs"]]
        self.signature = signature_of(
            self._inputs,
            self._outputs,
            preserved=filter(None, argument_names(preserved_arguments)),
            storages=archive.storages,
            ranges={name: _range(bounds) for name, bounds in archive.document["range_constraints"].items()},
        )

    def revised(self, revision: Revision) -> StoredProgram:
        module = dict(self.archive.document["graph_module"])
        graph = revised_graph(self.main, revision)
        new_inputs = add_inputs(graph, self.main, revision.inputs) if revision.inputs else []
        output_specs = module["signature"]["output_specs"]
        if revision.outputs is not None:
            arguments = [output_argument(name, graph) for name in revision.outputs]
            new_specs = [{"user_output": {"arg": argument}} for argument in arguments]
            output_specs = replace_user_outputs(output_specs, self._outputs, new_specs)
            graph["outputs"] = replace_user_outputs(graph["outputs"], self._outputs, arguments)
            _update_root_signature(module, out_spec=flat_tuple_spec(len(arguments)))
        dropped = revision.dropped_parameters(self.main)
        input_specs = without(module["signature"]["input_specs"], dropped)
        input_specs += [{"user_input": {"arg": argument}} for argument in new_inputs]
        module["graph"] = graph
        module["signature"] = {"input_specs": input_specs, "output_specs": output_specs}
        dropped_weights = {self._inputs[position].target or "" for position in dropped}
        document = self.archive.document | {"graph_module": module}
        if not revision.inputs:
            return StoredProgram(self.archive.revised(document, dropped_weights))
        names = call_arguments(without(self._inputs, dropped), revision.inputs)
        _update_root_signature(module, in_spec=positional_call_spec(len(names)), forward_arg_names=names)
        # The guards and the example inputs are written in terms of the old arguments.
        document["guards_code"] = []
        return StoredProgram(self.archive.revised(document, dropped_weights).without_example_inputs())

    def save(self, path: Path) -> None:
        self.archive.write(path)

    def in_memory(self) -> NoReturn:
        raise InputError(
            "making a program of a .pt2 file unpickles it, which can run any code; "
            "if you trust the file, save the graph and open that with torch.export.load"
        )


def _update_root_signature(module: Any, **fields: Any) -> None:
    """Change how the program as a whole is called, in a copy of its JSON."""
    root, *submodules = module["module_call_graph"]
    module["module_call_graph"] = [root | {"signature": root["signature"] | fields}, *submodules]


def _signature_entry(spec: Any, value: str | None) -> SignatureEntry:
    ((kind, fields),) = spec.items()
    target = next((fields[key] for key in _TARGET_KEYS if key in fields), None)
    return SignatureEntry(kind, value, target)


def _range(bounds: Any) -> tuple[float, float]:
    return _bound(bounds["min_val"], default=-inf), _bound(bounds["max_val"], default=inf)


def _bound(number: Any, default: float) -> float:
    if number is None:
        return default
    if not isinstance(number, int | float):
        raise TypeError(f"the bound {number!r} is not a number")
    return number
