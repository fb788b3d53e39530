"""Raise the opset and the IR version of a model. Whatever need not change stays as it is.

onnx's own converter is not used: it drops functions and metadata, and some of its steps change results.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from pyanalyzer.core.edits import ValueType
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Bodies, Body
from pyanalyzer.formats.onnx.facts import OnnxFacts, Scope
from pyanalyzer.formats.onnx.protos import ModelProto
from pyanalyzer.formats.protobuf import remove_items, sort_items


def converted_proto(export: OnnxFacts, version: int, types: Mapping[int, ValueType]) -> ModelProto:
    """A copy with `version` as the opset of the default domain, in the model and in every function."""
    # These import onnx, which is slow, and which raising the IR version does without.
    from onnx import defs, helper

    from pyanalyzer.formats.onnx.opset_sites import Conversion, Site
    from pyanalyzer.formats.onnx.opset_steps import steps_between

    present = [each.version for each in _default_imports(export.model)]
    if version < max(present, default=1):
        raise InputError(f"cannot lower the opset from {max(present, default=1)} to {version}")
    if version > (newest := defs.onnx_opset_version()):
        raise InputError(f"there is no opset {version}: the installed onnx knows them up to {newest}")
    copy = deepcopy(export.model)
    if set(present) == {version}:
        return copy
    uses: dict[Body, list[Scope]] = defaultdict(list)
    for scope in export.scopes:
        uses[scope.body].append(scope)
    conversion = Conversion(export, version, types)
    # Bodies are found by position, so all are found before anything moves.
    for proto, body in [(body.locate(copy), body) for body in uses]:
        old = uses[body][0].opsets.get("", export.main.opsets.get("", 1))
        steps = {op: steps_between(op, old, version) for op in set(body.ops)}
        sites = []
        for index, op in enumerate(body.ops):
            if steps[op]:
                sites.append(Site(conversion, uses[body], index, proto.node[index]))
                sites[-1].apply(steps[op])
        places = [(index, 0) for index in range(len(body.nodes))]
        for site in sites:
            proto.node.extend([*site.before, *site.after])
            places += [(site.index, -1)] * len(site.before) + [(site.index, 1)] * len(site.after)
        if len(places) > len(body.nodes):
            sort_items(proto.node, [3 * index + side for index, side in places].__getitem__)
    if not any(each.domain in ("", "ai.onnx") for each in copy.opset_import):
        copy.opset_import.add(domain="")
    for each in _default_imports(copy):
        each.version = version
    raise_ir_version(copy, min(row[1] for row in helper.VERSION_TABLE if row[2] >= version))
    return copy


def _default_imports(model: ModelProto) -> list[Any]:
    lists = (model.opset_import, *(function.opset_import for function in model.functions))
    return [each for imports in lists for each in imports if each.domain in ("", "ai.onnx")]


def raise_ir_version(proto: ModelProto, least: int) -> None:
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
