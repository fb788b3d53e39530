"""Read and check the inputs that a user gives for a verification."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, is_zipfile
from zlib import error as ZlibError  # noqa: N812

import numpy as np

from pyanalyzer.analyses.verify.comparison import is_float
from pyanalyzer.analyses.verify.options import VerifyOptions
from pyanalyzer.core.runtime import Input, Runtime, Values
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import one_line, suggestion


def read_input_sets(options: VerifyOptions, runtime: Runtime) -> list[Values]:
    """Return one set of inputs per run, in the types that the model takes."""
    if options.path and options.path.is_dir():
        sets = runtime.read_inputs(options.path)
    elif options.path:
        sets = [_read_npz(options.path)]
    elif isinstance(options.inputs, list | tuple):
        sets = list(options.inputs)
    else:
        sets = [options.inputs]
    if not sets or not all(isinstance(each, Mapping) for each in sets):
        raise InputError("the inputs must be a path, a dict of arrays by name, or a list of such dicts")
    source = str(options.path or "the dict of inputs")
    return [_checked(each, runtime.inputs(), source) for each in sets]


def _read_npz(path: Path) -> Values:
    if not is_zipfile(path):
        raise InputError(f"{path} is no .npz file; write one with numpy.savez(path, NAME=array, ...)")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, BadZipFile, ZlibError) as error:
        raise InputError(f"cannot read {path}: {one_line(error)}") from None


def _checked(values: Values, inputs: Sequence[Input], source: str) -> Values:
    """Refuse unknown and missing inputs, and convert the rest. `source` is for messages."""
    by_name = {each.name: each for each in inputs}
    for name in values:
        if name not in by_name:
            hint = suggestion(str(name), by_name) or f"; its inputs are {one_line(', '.join(by_name))}"
            raise InputError(f"{source} holds {name!r}, which is no input of the model{hint}")
    for each in inputs:
        if each.name not in values and each.default is None:
            raise InputError(f"{source} lacks the input {each.name!r}")
    return {name: _converted(value, by_name[name], source) for name, value in values.items()}


def _converted(value: Any, input: Input, source: str) -> Any:
    """Round floats to the input's type, and convert other numbers only if none changes."""
    dtype = input.dtype
    if value is None or dtype is None:
        return value
    try:
        if input.is_sequence:
            return [_converted(item, input._replace(is_sequence=False), source) for item in value]
        array = np.asarray(value)
        if array.dtype.name == f"void{8 * dtype.itemsize}":  # how numpy saves bfloat16
            return array.view(dtype)
        with np.errstate(invalid="ignore"):
            converted = array.astype(dtype)
        if is_float(dtype) or np.array_equal(converted, array):
            return converted
    except (TypeError, ValueError):
        pass
    raise InputError(f"{source} holds values for {input.name!r} that do not fit its type, {dtype.name}")
