"""A TensorFlow Lite model behind the interface that every format has."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from pyanalyzer.core.edits import Edit, SetTypes, Tensor
from pyanalyzer.core.model import Model
from pyanalyzer.core.parts import RunInParts
from pyanalyzer.core.runtime_arena import RuntimeArena
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite.draft import Assembly, Draft
from pyanalyzer.formats.tflite.editor import SUPPORTED_EDITS, edited_draft
from pyanalyzer.formats.tflite.facts import TfliteFacts, tensor_names
from pyanalyzer.formats.tflite.head import ALIGNMENT, Head
from pyanalyzer.formats.tflite.network import MAIN_GRAPH, Network
from pyanalyzer.formats.tflite.offline_plan import read_offline_plan
from pyanalyzer.formats.tflite.reader import SourceFile, read_file
from pyanalyzer.formats.tflite.scratch import STOCK_CUSTOM_OPERATORS
from pyanalyzer.formats.tflite.tables import Table
from pyanalyzer.formats.tflite.tail import tail_bytes
from pyanalyzer.util.files import compressed, new_file, read_bytes, uncompressed_name

_SUFFIX = ".tflite"


class TfliteModel(Model):
    """A model whose `root` is that of `source`, or was made from it by edits.

    An edited model is told the names of its tensors, since a name that was made up depends on a position.
    """

    format_name = operators = "tflite"
    description = "a TensorFlow Lite model"
    supported_edits = (*SUPPORTED_EDITS, RunInParts)
    alignment = block_alignment = ALIGNMENT
    plan_suffixes = (_SUFFIX,)

    def __init__(self, source: SourceFile, root: Table, names: Sequence[str] | None = None) -> None:
        self.source = source
        self.network = Network(root, source.content)
        self.head = Head(self.network)
        self.facts = TfliteFacts(
            self.head, read_offline_plan(self.network), names or tensor_names(self.network)
        )

    @classmethod
    def from_file(cls, path: Path) -> TfliteModel:
        """Read a file. Raises InputError if it is damaged."""
        content = read_bytes(path)
        try:
            source = read_file(content)
            return cls(source, source.root)
        except InputError as error:
            raise InputError(f"cannot read {path}: {error}") from None

    def table(self, relation: str) -> Rows:
        return self.facts.table(relation)

    def count(self, kind: str) -> int:
        return len(self.names(kind))

    def names(self, kind: str) -> Sequence[str]:
        return self.facts.names[kind]

    def tensor(self, value: int) -> Tensor | None:
        network = self.network
        if value not in network.constants:
            return None
        table = network.tensors[value]
        data = network.buffer_data(table["buffer"])
        is_dense = bool(data) and table["sparsity"] is None
        return Tensor(network.dtype(value), network.shape(value), lambda: bytes(data) if is_dense else None)

    def runtime_arena(self, offsets: Mapping[int, int], order: Sequence[int] | None = None) -> RuntimeArena:
        covered = {value: offsets[value] for value in self.facts.planned_values if value in offsets}
        allocated = self.head.allocate(covered, order)
        custom = {each.op for each in self.network.operators if self.network.is_custom(each)}
        return RuntimeArena(
            bytes=self.head.end_of(allocated),
            offsets=allocated,
            persistent_bytes=self._tail_bytes,
            unknown_kernels=sorted(custom - STOCK_CUSTOM_OPERATORS),
        )

    @cached_property
    def _tail_bytes(self) -> int:
        return tail_bytes(self.head)

    def apply_edits(self, edits: Sequence[Edit]) -> TfliteModel:
        if edits and isinstance(edits[0], RunInParts):
            return self._in_parts(edits[0])
        return self.assembled(edits) if edits else self

    def _in_parts(self, edit: RunInParts) -> TfliteModel:
        from pyanalyzer.formats.tflite.part_edits import edits_for  # this imports numpy

        draft = edited_draft(self.facts, edits_for(self.facts, edit.main))
        # Stripes are for the sizes that the file states, so an input can no longer be resized.
        for tensor in draft.inputs[MAIN_GRAPH]:
            draft.tensors[tensor] = draft.tensors[tensor].replaced(shape_signature=None)
        return self._from_draft(draft)

    def assembled(self, edits: Sequence[Edit]) -> TfliteModel:
        """Apply edits. Even with none, the result has no offline plan unless that is Vela's."""
        return self._from_draft(edited_draft(self.facts, edits))

    def _from_draft(self, draft: Draft) -> TfliteModel:
        assembly = Assembly(draft, keeps_buffer_indices=self.source.has_unknown_fields)
        return TfliteModel(self.source, assembly.root(), assembly.tensor_names)

    def edit_refusal(self, kind: type[Edit]) -> str:
        if kind is SetTypes:
            return f"{self.description} states every type and shape already, and they cannot be changed"
        return super().edit_refusal(kind)

    def refuse_name(self, path: Path, foreign_suffixes: Collection[str]) -> None:
        if uncompressed_name(path).suffix.lower() != _SUFFIX and not path.is_char_device():
            raise InputError(f"{self.description} is saved as {_SUFFIX}, not as {path}")

    @cached_property
    def content(self) -> bytes:
        """The bytes of its file."""
        if self.network.root is self.source.root:
            return self.source.content
        from pyanalyzer.formats.tflite.writer import file_content  # flatbuffers imports numpy

        return file_content(self.network.root, self.source)

    def save(self, path: Path) -> list[str]:
        data = compressed(self.content, path)
        with new_file(path) as scratch:
            scratch.write_bytes(data)
        return self._notes()

    def _notes(self) -> list[str]:
        notes, old, new = [], self.source.root, self.network.root
        if self.source.has_unknown_offsets and new is not old:
            notes.append("the file has tables of a later schema, so all its old bytes stay, used or not")
        has_description = any(entry["name"] == b"TFLITE_METADATA" for entry in new["metadata"])
        if has_description and _interface(old) != _interface(new):
            notes.append("the entry TFLITE_METADATA is kept, and still describes the old inputs and outputs")
        return notes


def _interface(root: Table) -> list[bytes]:
    graph = root["subgraphs"][MAIN_GRAPH]
    return [graph["tensors"][index]["name"] for index in (*graph["inputs"], *graph["outputs"])]
