"""Find the module and the source line of a torch call, in an fx node or in the JSON of a file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pyanalyzer.core.provenance import SourceLine, source_line
from pyanalyzer.formats.torch.program import TorchCall

_FIELD_SEPARATOR = re.compile(r",(?![^(\[]*[)\]])")
"""A comma that is not in brackets, as those of the path layers.slice(None, 2, None) are."""
_DYNAMO_ROOT = re.compile(r"^L\['self'\]\.?")


def module_of(call: TorchCall) -> str:
    """Return the path of the innermost module that made a call, or "" for the outermost one."""
    stack = _metadata(call).get("nn_module_stack")
    if not stack:
        return ""
    if isinstance(stack, str):  # a file has key,path,class;key,path,class
        _, path, *_ = _FIELD_SEPARATOR.split(stack.rpartition(";")[2])
    else:
        path, _ = list(stack.values())[-1]
    return _DYNAMO_ROOT.sub("", path)


def source_of(call: TorchCall) -> SourceLine | None:
    """Return the line of the model's code that made a call, if that was recorded."""
    return source_line(_metadata(call).get("stack_trace") or "")


def _metadata(call: TorchCall) -> Mapping[str, Any]:
    is_from_file = isinstance(call.source, dict)
    metadata: Mapping[str, Any] = call.source.get("metadata", {}) if is_from_file else call.source.node.meta
    return metadata
