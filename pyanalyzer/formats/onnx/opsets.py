"""Raise the opset and the IR version of a model. Whatever need not change stays as it is.

onnx's own converter is not used: it drops functions and metadata, and some of its steps change results.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from pyanalyzer.core.edits import ValueType
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Bodies, Body
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.protos import ModelProto
from pyanalyzer.formats.protobuf import remove_items, sort_items

if TYPE_CHECKING:
    from pyanalyzer.formats.onnx.opset_sites import Site

_DEFAULT_DOMAIN = ("", "ai.onnx")
"""The two names of the standard operators' domain."""


def converted_proto(facts: OnnxFacts, version: int, types: Mapping[int, ValueType]) -> ModelProto:
    """Copy a model with `version` as the opset of the default domain, in the model and in every function."""
    # These import onnx, which is slow, and which raising the IR version does without.
    from onnx import defs, helper

    from pyanalyzer.formats.onnx.opset_sites import Conversion, Site
    from pyanalyzer.formats.onnx.opset_steps import steps_between

    present = {opset.version for opset in _default_imports(facts.model)}
    if version < (highest := max(present, default=1)):
        raise InputError(f"cannot lower the opset from {highest} to {version}")
    if version > (newest := defs.onnx_opset_version()):
        raise InputError(f"there is no opset {version}: the installed onnx knows them up to {newest}")
    copy = deepcopy(facts.model)
    if present == {version}:
        return copy
    scopes_of: dict[Body, list[Scope]] = defaultdict(list)
    for scope in facts.scopes:
        scopes_of[scope.body].append(scope)
    # Bodies are found by position, so all are found before anything moves.
    protos = {body: body.locate(copy) for body in scopes_of}
    conversion = Conversion(facts, version, types)
    for body, scopes in scopes_of.items():
        old_version = scopes[0].opsets.get("", facts.main.opsets.get("", 1))
        sites = []
        for index, op in enumerate(body.ops):
            if steps := steps_between(op, old_version, version):
                site = Site(conversion, scopes, index, protos[body].node[index])
                site.apply(steps)
                sites.append(site)
        _insert_new_nodes(protos[body].node, sites)
    if not any(opset.domain in _DEFAULT_DOMAIN for opset in copy.opset_import):
        copy.opset_import.add(domain="")
    for opset in _default_imports(copy):
        opset.version = version
    ir_versions = [ir_version for _, ir_version, opset, *_ in helper.VERSION_TABLE if opset >= version]
    raise_ir_version(copy, least=min(ir_versions))
    return copy


def _insert_new_nodes(nodes: Any, sites: Sequence[Site]) -> None:
    """Put the nodes that the steps have made around the nodes that they were made for."""
    # Inserting into a repeated field is slow, so the new nodes are appended and then sorted into place.
    keys: list[float] = list(range(len(nodes)))
    for site in sites:
        nodes.extend([*site.before, *site.after])
        keys += [site.index - 0.25 for _ in site.before]
        keys += [site.index + 0.25 for _ in site.after]
    if any(site.before or site.after for site in sites):
        sort_items(nodes, key=keys.__getitem__)


def _default_imports(model: ModelProto) -> list[Any]:
    """List the imports of the default domain by the model and by its functions."""
    importers: list[Any] = [model, *model.functions]
    return [opset for each in importers for opset in each.opset_import if opset.domain in _DEFAULT_DOMAIN]


def raise_ir_version(proto: ModelProto, least: int) -> None:
    """Raise a model's IR version to `least` in place, and keep its meaning. A higher one stays."""
    if proto.ir_version >= least:
        return
    if proto.ir_version < 3 <= least and not proto.opset_import:
        proto.opset_import.add(domain="", version=1)
    if proto.ir_version < 4 <= least:
        # From version 4 on, an initializer that is also an input is only a default.
        for body in Bodies(proto).all():
            stored = set(body.initializers)
            remove_items(body.proto.input, {i for i, name in enumerate(body.parameters) if name in stored})
    proto.ir_version = least
