"""What a TensorFlow Lite model holds beyond its facts: versions, rarer fields, metadata and packed files."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from zipfile import BadZipFile, ZipFile

from pyanalyzer.core.details import Content, Detail, Details, digest_of
from pyanalyzer.formats.tflite.model import TfliteModel
from pyanalyzer.formats.tflite.network import MAIN_GRAPH, Operator
from pyanalyzer.formats.tflite.offline_plan import KERNELS_ENTRY, PLAN_ENTRY
from pyanalyzer.formats.tflite.tables import Table, fields_of, text_of
from pyanalyzer.formats.tflite.trailer import outside_range

_ABOUT_THE_PRODUCER = (b"min_runtime_version", b"CONVERSION_METADATA")
"""Entries of the metadata in which the converter describes itself, or repeats the operators' versions."""
_COMPRESSION_ENTRY = b"COMPRESSION_METADATA"
"""It names buffers that hold the real values of compressed weights."""
_TENSOR_INDEX_FIELDS = ("scales", "zero_points")
"""The fields of a quantisation by blocks that `value_annotation` stands for."""


class TfliteDetails(Details):
    """The details of one TensorFlow Lite model."""

    model: TfliteModel

    def content(self, value: int) -> Content | None:
        network = self.model.network
        tensor = network.tensors[value]
        # A variable, or a tensor that only carries a quantisation, is known to have no bytes.
        chunks = None if tensor["external_buffer"] else [network.buffer_data(tensor["buffer"])]
        return Content(network.dtype(value), network.shape(value), lambda: chunks)

    def of_model(self) -> Iterator[tuple[str, str | None]]:
        if self.model.facts.plan is not None:
            yield "offline plan", "yes"
        if self.model.source.has_unknown_fields:
            yield "fields of a later schema", None
        yield from self._metadata()
        yield from self._packed_files()

    def _metadata(self) -> Iterator[tuple[str, str | None]]:
        network = self.model.network
        digests = defaultdict(list)
        for entry in network.root["metadata"]:
            if entry["name"] not in (PLAN_ENTRY, KERNELS_ENTRY, *_ABOUT_THE_PRODUCER):
                digests[entry["name"]].append(str(digest_of([network.buffer_data(entry["buffer"])])))
        for name, texts in digests.items():
            yield f"metadata {text_of(name)}", None if name == _COMPRESSION_ENTRY else ", ".join(texts)

    def _packed_files(self) -> Iterator[tuple[str, str]]:
        """Describe the files, such as labels, of a zip at the end of the model."""
        try:
            with ZipFile(io.BytesIO(self.model.source.content)) as archive:
                files = archive.infolist()
        except (BadZipFile, ValueError, NotImplementedError):
            return
        for file in files:
            yield f"packed file {file.filename}", f"{file.file_size} bytes with the CRC {file.CRC:08x}"

    def of_nodes(self) -> Iterator[Detail]:
        network = self.model.network
        for node, operator in self._operators():
            table = operator.table
            code = network.root["operator_codes"][table["opcode_index"]]
            yield Detail(node, "operator version", str(code["version"]))
            if found := outside_range(table):
                yield Detail(node, "custom_options", digest_of([network.content[found[0] : found[1]]]))
            if any(table["mutating_variable_inputs"]):
                yield Detail(node, "mutating_variable_inputs", _text(table["mutating_variable_inputs"]))

    def of_values(self) -> Iterator[Detail]:
        network = self.model.network
        ports = {value: port for _, port, value in self.model.rows("node_output")}
        interface = {*network.inputs[MAIN_GRAPH], *network.outputs[MAIN_GRAPH]}
        for value, tensor in enumerate(network.tensors):
            suffix = f" of output {ports[value]}" if ports.get(value) else ""
            for name, text in _tensor_properties(tensor):
                yield Detail(value, name + suffix, text)
            # The open dims of the inner tensors follow from those of the inputs.
            if value in interface and tensor["shape_signature"] not in ((), tensor["shape"]):
                yield Detail(value, f"shape_signature{suffix}", _text(tensor["shape_signature"]))

    def layouts(self) -> Iterator[Detail]:
        # The offsets of a plan are safe only in the order that they were made for.
        if self.model.facts.plan is not None:
            for numbers in self.model.network.operators_in:
                for step, number in enumerate(numbers):
                    yield Detail(self.model.facts.node_of[number], "step in the plan", str(step))

    def ignored_attributes(self) -> Iterator[tuple[int, str]]:
        return ((node, field) for node, field, _ in self._graph_fields)

    def calls(self) -> Iterator[tuple[int, str, int]]:
        owners = {node for node, _, _ in self.model.rows("subgraph")}
        for node, field, indices in self._graph_fields:
            if node not in owners:
                for position, index in enumerate(indices):
                    # The main graph has no id.
                    yield node, f"{field} {position}" if position else field, index - 1

    @cached_property
    def _graph_fields(self) -> list[tuple[int, str, tuple[int, ...]]]:
        """The node, the name and the indices of each option that names subgraphs other than the main one."""
        found = []
        for node, operator in self._operators():
            for options in (operator.table["builtin_options"], operator.table["builtin_options_2"]):
                for field in () if options is None else fields_of(options.kind):
                    if "subgraph" in field.name:
                        value = options[field.name]
                        indices = value if isinstance(value, tuple) else (value,)
                        if all(MAIN_GRAPH < index < len(self.model.network.graphs) for index in indices):
                            found.append((node, field.name, indices))
        return found

    def _operators(self) -> Iterator[tuple[int, Operator]]:
        return zip(self.model.facts.node_of, self.model.network.operators, strict=True)


def _tensor_properties(tensor: Table) -> Iterator[tuple[str, str | None]]:
    """Yield what `value_quantization` and the type leave out of a tensor."""
    if tensor["is_variable"]:
        yield "is_variable", "yes"
    if tensor["sparsity"] is not None:
        yield "sparsity", digest_of([_text(tensor["sparsity"]).encode()])
    if tensor["variant_tensors"]:
        yield "variant_tensors", _text(tensor["variant_tensors"])
    if (quantization := tensor["quantization"]) is not None:
        for name in ("min", "max", "details"):
            if quantization[name]:
                yield f"quantization {name}", _text(quantization[name])


def _text(value: Any) -> str:
    """Write the value of a field, with all the tables and vectors in it."""
    if isinstance(value, Table):
        names = [field.name for field in fields_of(value.kind) if field.name not in _TENSOR_INDEX_FIELDS]
        return "{" + ", ".join(f"{name}: {_text(value[name])}" for name in names) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)
