"""What a torch program holds beyond its facts: the bytes of its weights, and the literals of its signature.

Nothing is unpickled, so a weight that a file stores as a pickle counts as not available.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from inspect import isroutine
from math import prod
from pathlib import PurePosixPath
from typing import Any

import torch

from pyanalyzer.core.details import Chunks, Content, Detail, Details, stream_chunks
from pyanalyzer.formats.torch.archive import open_zip
from pyanalyzer.formats.torch.fx_reader import FxSource, weight_name
from pyanalyzer.formats.torch.live import LiveProgram
from pyanalyzer.formats.torch.model import TorchModel, reading
from pyanalyzer.formats.torch.program import TensorLayout, TorchBody, leaves
from pyanalyzer.formats.torch.stored import StoredProgram
from pyanalyzer.util.dtypes import byte_size


class TorchDetails(Details):
    """The details of one program. They are the same for a program in memory and for its file."""

    model: TorchModel

    def content(self, value: int) -> Content | None:
        layout = self.model.layouts[value]
        if layout is None or layout.element_count.formulas:
            return None
        shape: Any = layout.shape
        return Content(layout.dtype, shape, partial(self._chunks, value))

    def of_model(self) -> Iterator[tuple[str, str]]:
        with reading(self.model.label):
            yield from _literal_results(self.model.program.main)
            for position, literal in enumerate(self._constant_inputs()):
                yield f"constant input {position}", str(literal)

    def of_graphs(self) -> Iterator[Detail]:
        with reading(self.model.label):
            for graph, body in enumerate(self.model.export.bodies):
                for name, text in _literal_results(body):
                    yield Detail(graph, name, text)

    def of_nodes(self) -> Iterator[Detail]:
        """Yield the settings of each module that a traced graph calls whole, such as a stride."""
        bodies = (self.model.program.main, *self.model.export.bodies)
        sources = [body.source for body in bodies if isinstance(body.source, FxSource)]
        modules = {
            node: attribute.value
            for source in sources
            for node, attribute in source.attributes.items()
            if node.op == "call_module"
        }
        if not modules:
            return
        for node, call in enumerate(self.model.export.calls):
            if (module := modules.get(call.source.node)) is not None:
                for path, inner in module.named_modules():
                    for name, setting in vars(inner).items():
                        if not name.startswith("_"):
                            yield Detail(node, f"{path}.{name}".lstrip("."), _setting_text(setting))

    def updates(self) -> Iterator[tuple[int, int]]:
        main = self.model.program.main
        ids = {name: value for value, (body, name) in enumerate(self.model.export.values) if body is main}
        for updated, result in self.model.program.signature.new_contents.items():
            yield ids[updated], ids[result]

    def _constant_inputs(self) -> list[Any]:
        """List the arguments that export has fixed to the values that it was given."""
        program = self.model.program
        if isinstance(program, StoredProgram):
            specs = program.archive.document["graph_module"]["signature"]["input_specs"]
            return [
                _json_literal(each["constant_input"]["value"]) for each in specs if "constant_input" in each
            ]
        if isinstance(program, LiveProgram):
            arguments = [spec.arg for spec in program.exported.graph_signature.input_specs]
            return [each.value for each in arguments if hasattr(each, "value")]
        return []

    def _chunks(self, value: int) -> Chunks | None:
        body, name = self.model.export.values[value]
        program = self.model.program
        path = program.signature.weight_paths.get(name)
        if isinstance(program, StoredProgram):
            with reading(self.model.label):
                return self._stored_chunks(program, path, self.model.layouts[value])
        if isinstance(program, LiveProgram) and path is not None:
            exported = program.exported
            return _tensor_chunks(exported.state_dict.get(path, exported.constants.get(path)))
        return _tensor_chunks(self._module_weights.get((body, name)))

    @cached_property
    def _module_weights(self) -> dict[tuple[TorchBody, str], Any]:
        return {
            (body, weight_name(path)): tensor
            for body in (self.model.program.main, *self.model.export.bodies)
            for path, tensor in body.source.weights.items()
        }

    def _stored_chunks(self, program: StoredProgram, path: str | None, layout: Any) -> Chunks | None:
        archive = program.archive
        tables = archive.weight_tables.items()
        table_entry, metadata = next(
            ((entry, table[path]) for entry, table in tables if path in table), ("", None)
        )
        if metadata is None or metadata["use_pickle"]:
            return None
        entry = str(PurePosixPath(table_entry).with_name(metadata["path_name"]))
        stored = metadata["tensor_meta"]
        sizes, strides = ([size["as_int"] for size in stored[key]] for key in ("sizes", "strides"))
        stored_layout = TensorLayout(layout.dtype, sizes, strides)
        width = byte_size(layout.dtype, 1)
        if not prod(sizes):
            return []
        if width is None:
            return None
        offset, length = stored["storage_offset"]["as_int"] * width, stored_layout.span * width
        if offset + length > archive.entry_bytes.get(entry, 0):  # the entries of fake tensors are empty
            return None

        def chunks() -> Iterator[bytes]:
            with open_zip(archive.path, archive.zip_data) as file, file.open(entry) as stream:
                yield from stream_chunks(stream, offset, length)

        if stored_layout.is_contiguous:
            return chunks()
        return _row_major(b"".join(chunks()), sizes, strides, width)


def _row_major(data: bytes, sizes: Sequence[int], strides: Sequence[int], width: int) -> Chunks | None:
    """Put the elements of a strided tensor in order. Each takes `width` bytes."""
    storage = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    return _tensor_chunks(storage.as_strided([*sizes, width], [*(each * width for each in strides), 1]))


def _tensor_chunks(tensor: Any) -> Chunks | None:
    """Return the bytes of a plain tensor. A fake, sparse or quantized one has none to give."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return None
    if tensor.is_meta or tensor.is_quantized or tensor.layout != torch.strided:
        return None
    if not tensor.numel():
        return []
    elements = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    flat = elements.as_strided([elements.numel()], [1])
    return [memoryview(flat.view(torch.uint8).numpy())]


def _setting_text(setting: Any) -> str | None:
    """Write a setting of a module, or return None if its text would not tell it from another."""
    if isinstance(setting, list | tuple):
        return None if None in map(_setting_text, setting) else str(setting)
    if isinstance(setting, bool | int | float | str | torch.dtype | None):
        return str(setting)
    if isroutine(setting) and str(setting.__module__).startswith("torch"):  # an activation, for example
        return setting.__name__
    return None


def _literal_results(body: TorchBody) -> Iterator[tuple[str, str]]:
    """Yield the results of a graph that are no values, such as None or a number."""
    if all(body.results):
        return
    if isinstance(body.source, FxSource):
        results: list[Any] = []
        torch.fx.node.map_aggregate(body.source.output.args[0], results.append)
    else:
        results = list(leaves([_json_literal(each) for each in body.source["outputs"]]))
    for position, (name, result) in enumerate(zip(body.results, results, strict=False)):
        if name is None:
            yield f"result {position}", str(result)


def _json_literal(argument: Any) -> Any:
    ((kind, content),) = argument.items()  # a union of the schema is an object with one key
    return None if kind == "as_none" else content
