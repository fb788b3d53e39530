"""What a GE model holds beyond its facts: weights in side files, descriptors, and attributes of graphs."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any

from pyanalyzer.core.details import Chunks, Content, Detail, Details, file_chunks
from pyanalyzer.core.model import data_file
from pyanalyzer.formats.ge.descriptors import attribute_text, type_of
from pyanalyzer.formats.ge.facts import INPUT_TYPES, side_files
from pyanalyzer.formats.ge.model import GeModel
from pyanalyzer.formats.ge.schema import attributes
from pyanalyzer.util.dtypes import byte_size

_FILE_ATTRIBUTES = ("location", "file_path", "offset", "length")
_NAME_PREFIX = "_datadump_orig"
"""Attributes that start so record what a node or a tensor was called before compiling."""
_SESSION_ID = "_session_graph_id"


class GeDetails(Details):
    """The details of one GE model."""

    model: GeModel

    def content(self, value: int) -> Content | None:
        node = self.model.export.producer(value)
        files = side_files(node)
        if not files:
            return super().content(value)
        _, dtype, dims = type_of(node.proto.output_desc[0])
        shape = tuple(dim if isinstance(dim, int) else 0 for dim in dims or ())
        length = node.number("length") or byte_size(dtype, prod(shape))

        def chunks() -> Chunks | None:
            path = data_file(self.model.source, files[0])
            return file_chunks(path, node.number("offset") or 0, length) if length else None

        return Content(dtype, shape, chunks)

    def of_model(self) -> Iterator[tuple[str, str]]:
        yield from _attribute_texts(self.model.export.root.proto)

    def of_graphs(self) -> Iterator[Detail]:
        for id, graph in enumerate(self.model.export.graphs):
            for name, text in _attribute_texts(graph.proto):
                yield Detail(id, name, text)

    def of_nodes(self) -> Iterator[Detail]:
        root_nodes = self.model.export.root.nodes.values()
        for position, node in enumerate(node for node in root_nodes if node.type in INPUT_TYPES):
            if "index" not in node.attributes:  # GE then numbers the inputs as they are listed
                yield Detail(node.id, "index", str(position))

    def layouts(self) -> Iterator[Detail]:
        for node in self.model.export.nodes:
            for side, descriptors in (("input", node.proto.input_desc), ("output", node.proto.output_desc)):
                for position, descriptor in enumerate(descriptors):
                    for name, text in _descriptor_texts(descriptor, with_type=side == "input"):
                        yield Detail(node.id, f"{name} of {side} {position}", text)

    def ignored_attributes(self) -> Iterator[tuple[int, str]]:
        for node in self.model.export.nodes:
            for name in node.attributes:
                if _is_name(name) or (name in _FILE_ATTRIBUTES and side_files(node)):
                    yield node.id, name


def _is_name(attribute: str) -> bool:
    return attribute.startswith(_NAME_PREFIX) or attribute == _SESSION_ID


def _attribute_texts(holder: Any) -> Iterator[tuple[str, str]]:
    for name, value in attributes(holder).items():
        if not _is_name(name):
            yield name, attribute_text(value)


def _descriptor_texts(descriptor: Any, *, with_type: bool) -> Iterator[tuple[str, str]]:
    """Yield the fields and attributes of a descriptor. The type of an output is among the facts already."""
    for field, value in descriptor.ListFields():
        if value and field.name not in ("name", "attr", "dtype", "shape"):
            yield field.name, attribute_text(value)
    if with_type:
        dtype, shape = type_of(descriptor).texts()
        yield "type", dtype if shape is None else f"{dtype}[{shape}]"
    yield from _attribute_texts(descriptor)
