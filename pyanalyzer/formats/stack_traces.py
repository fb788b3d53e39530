"""Read the stack traces that torch records for a node, in its own programs and in what it exports."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

_PYTHON_FRAME = re.compile(r'^ *File "(.+)", line (\d{1,9})\b', re.MULTILINE)
_TORCHSCRIPT_FRAME = re.compile(r"^(.+\.py)\((\d{1,9})\): ", re.MULTILINE)
_FRAMEWORK_FILE = re.compile(r"(^|[/\\])torch[/\\](nn|_\w+|fx|export|jit|onnx|utils|functional\.py)\b")


class SourceLine(NamedTuple):
    """A line of the program that built a model."""

    file: str
    line: int


@lru_cache(maxsize=4096)
def source_line(stack_trace: str) -> SourceLine | None:
    """Pick the innermost line of a stack trace that is the model's own code, and not the framework's."""
    innermost_first = _PYTHON_FRAME.findall(stack_trace)[::-1] or _TORCHSCRIPT_FRAME.findall(stack_trace)
    frames = [SourceLine(file, int(line)) for file, line in innermost_first]
    own_frames = [frame for frame in frames if not _FRAMEWORK_FILE.search(frame.file)]
    return next(iter(own_frames or frames), None)
