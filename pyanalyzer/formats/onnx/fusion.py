"""The nodes that take the place of a match: its replacement, or a call of a new function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from pyanalyzer.core.edits import Fusion, fresh_name
from pyanalyzer.core.pattern import ABSENT
from pyanalyzer.errors import RewriteError
from pyanalyzer.formats.onnx.bodies import domain_of, opsets_of
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.protos import AttributeProto, FunctionProto, ModelProto, NodeProto

DOMAIN = "pyanalyzer"
_FIELDS: Mapping[int, tuple[str, Any]] = {
    AttributeProto.INT: ("i", int),
    AttributeProto.FLOAT: ("f", float),
    AttributeProto.STRING: ("s", str.encode),
    AttributeProto.INTS: ("ints", int),
    AttributeProto.FLOATS: ("floats", float),
    AttributeProto.STRINGS: ("strings", str.encode),
}


class Fuser:
    """`copy` gets the functions and opsets that the new nodes need."""

    def __init__(self, export: OnnxFacts, copy: ModelProto) -> None:
        self.export, self.copy = export, copy
        self.values = {name for scope in export.scopes for name in scope}
        self.functions: dict[tuple[str, bytes], str] = {}
        self.function_names = {each.name for each in copy.functions}
        self.node_names = {node.name for body in export.bodies.all() for node in body.nodes}

    def nodes(self, fusion: Fusion, renamed: dict[str, str]) -> list[NodeProto]:
        """Where no node makes an output, `renamed` gets the input that its readers read instead."""
        scope = self.export.scope_of_node(fusion.root)
        outputs = list(map(self.export.name_of, fusion.outputs))
        if fusion.replacement is None:
            nodes = [self._call(scope, fusion, outputs)]
        else:
            nodes = list(self._replacement(scope, fusion, outputs, renamed))
        old = [self.export.written(node) for node in (fusion.root, *fusion.nodes)]
        notes = {entry.key: entry.value for node in reversed(old) for entry in node.metadata_props}
        for node in (node for node in nodes if node.op_type != "Constant"):
            for key, value in notes.items():
                node.metadata_props.add(key=key, value=value)
            if described := next((each.doc_string for each in old if each.doc_string), None):
                node.doc_string = described
        for node in nodes:
            node.ClearField("name")
            if name := old[0].name:
                is_heir = outputs[0] in node.output
                node.name = name if is_heir else fresh_name(f"{name}/{node.op_type}", self.node_names)
        return nodes

    def _replacement(
        self, scope: Scope, fusion: Fusion, outputs: list[str], renamed: dict[str, str]
    ) -> Iterator[NodeProto]:
        replacement, name_of = fusion.replacement, self.export.name_of
        names = {
            name: ["" if each is None else name_of(each) for each in values]
            for name, values in fusion.inputs.items()
        }
        for name, old, value in zip(replacement.outputs, outputs, fusion.outputs, strict=True):
            if name not in replacement.inputs:
                names[name] = [old]
            elif value in fusion.identities:
                yield NodeProto(op_type="Identity", input=names[name], output=[old])
            else:
                renamed[old] = names[name][0]
        names[""] = [""]
        for written in replacement.nodes:
            for name in written.output:
                if name not in replacement.outputs and name:
                    names[name] = [fresh_name(f"{outputs[0]}/{name}", self.values)]
            node = deepcopy(written)
            node.input[:] = [each for name in written.input for each in names[name]]
            node.output[:] = [names[name][0] for name in written.output]
            del node.attribute[:]
            node.attribute.extend(
                filter(None, (self._filled(each, scope, fusion) for each in written.attribute))
            )
            yield node
        self._import(scope, replacement.opsets)

    def _filled(self, attribute: AttributeProto, scope: Scope, fusion: Fusion) -> AttributeProto | None:
        variable = attribute.ref_attr_name
        if not variable or (text := fusion.variables[variable]) == ABSENT:
            return None if variable else attribute
        filled = AttributeProto(name=attribute.name, type=attribute.type)
        node, name = fusion.sources.get(variable, (fusion.root, None))
        for written in (each for each in self.export.written(node).attribute if each.name == name):
            if (source := scope.resolved(written)) and source.type == attribute.type:
                filled.CopyFrom(source)
                filled.name = attribute.name
                return filled
        try:
            field, read = _FIELDS[attribute.type]
            value: Any = [read(each) for each in text.split(",") if text] if len(field) > 1 else read(text)
            filled.MergeFrom(AttributeProto(**{field: value}))
        except (KeyError, ValueError):
            raise RewriteError(
                f"the replacement of {fusion.pattern} does not fit: {variable} is {text}, "
                f"which is no value for the attribute {attribute.name}"
            ) from None
        return filled

    def _call(self, scope: Scope, fusion: Fusion, outputs: list[str]) -> NodeProto:
        """Matches that are alike share a function."""
        body = list(map(self.export.written, fusion.nodes))
        made = [name for node in body for name in node.output if name]
        inputs = list(
            dict.fromkeys(name for node in body for name in node.input if name and name not in made)
        )
        local = {
            name: f"{stem}{i}" for stem, names in (("x", inputs), ("v", made)) for i, name in enumerate(names)
        }
        function = FunctionProto(
            domain=DOMAIN, input=map(local.__getitem__, inputs), output=map(local.__getitem__, outputs)
        )
        for node in body:
            function.node.add(
                op_type=node.op_type,
                domain=node.domain,
                overload=node.overload or None,
                input=[local.get(name, "") for name in node.input],
                output=[local.get(name, "") for name in node.output],
                attribute=sorted(node.attribute, key=lambda each: each.name),
            )
        # What refers to an attribute of the enclosing function may differ between its calls.
        passed = {x.ref_attr_name: x.type for node in body for x in node.attribute if x.ref_attr_name}
        function.attribute.extend(passed)
        for domain in dict.fromkeys(map(domain_of, body)):
            function.opset_import.add(domain=domain, version=scope.opsets.get(domain, 1))
        if (key := (fusion.pattern, function.SerializeToString())) not in self.functions:
            function.name = fresh_name(fusion.pattern, self.function_names)
            self.functions[key] = function.name
            self.copy.functions.append(function)
        self._import(scope, {DOMAIN: 1})
        call = NodeProto(op_type=self.functions[key], domain=DOMAIN, input=inputs, output=outputs)
        for name, type in passed.items():
            call.attribute.add(name=name, ref_attr_name=name, type=type)
        return call

    def _import(self, scope: Scope, opsets: Mapping[str, int]) -> None:
        holders: Sequence[Any] = [
            self.copy,
            *([scope.function.body.locate(self.copy)] if scope.function else []),
        ]
        for holder in holders:
            for domain in sorted(opsets.keys() - opsets_of(holder).keys()):
                holder.opset_import.add(
                    domain=domain, version=self.export.main.opsets.get(domain, opsets[domain])
                )
