"""Runs the real interpreter. A bad plan can crash or hang it, so only a worker process calls this."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

_STANDARD_ERROR = 2


class Outcome(NamedTuple):
    """What the interpreter gave, or why it gave nothing."""

    outputs: Sequence[Any] = ()
    head_bytes: int = 0
    tail_bytes: int = 0
    error: str | None = None


def interpret(content: bytes, arena_bytes: int, runs: Sequence[Sequence[Any]], output_count: int) -> Outcome:
    """Load a model, invoke it on each list of inputs in turn, and return the last outputs."""
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    with _captured_log() as log:
        try:
            interpreter = Interpreter.from_bytes(content, arena_size=arena_bytes)
            outputs = []
            for inputs in runs:
                for index, array in enumerate(inputs):
                    interpreter.set_input(array, index)
                interpreter.invoke()
                outputs = [interpreter.get_output(index) for index in range(output_count)]
            interpreter.print_allocations()
        except (RuntimeError, ValueError) as error:
            return Outcome(error=f"{_text_of(log)} {error}")
        head, tail = (
            int(re.findall(rf"allocation {part} (\d+)", _text_of(log))[0]) for part in ("head", "tail")
        )
    return Outcome(outputs, head, tail)


@contextmanager
def _captured_log() -> Iterator[IO[bytes]]:
    """Send what the interpreter's C++ code prints to a file."""
    with TemporaryFile() as log:
        saved = os.dup(_STANDARD_ERROR)
        os.dup2(log.fileno(), _STANDARD_ERROR)
        try:
            yield log
        finally:
            os.dup2(saved, _STANDARD_ERROR)
            os.close(saved)


def _text_of(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace")
