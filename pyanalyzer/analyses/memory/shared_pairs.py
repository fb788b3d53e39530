"""Reads `--share OUTPUT=INPUT`, and finds the outputs and inputs that its wildcards stand for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.errors import InputError
from pyanalyzer.util.arguments import listed
from pyanalyzer.util.messages import suggestion

WILDCARD = "*"


def share_patterns(share: Mapping[str, str] | str | Iterable[str]) -> list[tuple[str, str]]:
    """List the pairs of an output and an input that a dict states, or texts of the form OUTPUT=INPUT."""
    if isinstance(share, Mapping):
        pairs = list(share.items())
    else:
        pairs = []
        for text in listed(share):
            output, _, input = str(text).partition("=")
            pairs.append((output, input))
    for output, input in pairs:
        if not (output and input and isinstance(input, str)):
            raise InputError(f"--share takes OUTPUT=INPUT, such as 'present.*=past.*', not {output}={input}")
        if output.count(WILDCARD) != input.count(WILDCARD):
            raise InputError(f"--share {output}={input} must have as many * on the left as on the right")
    return pairs


def shared_pairs(model: Model, patterns: Sequence[tuple[str, str]]) -> list[tuple[int, int]]:
    """List the id of each output that a pattern matches, with that of its input. Raises InputError.

    Each wildcard of the input stands for the text that the same wildcard of the output matched.
    """
    if not patterns:
        return []
    names = model.names(VALUE)
    outputs = {names[value]: value for (value,) in model.rows("model_output")}
    inputs = {names[value]: value for (value,) in model.rows("model_input")}
    pairs = set()
    for output_pattern, input_pattern in patterns:
        expression = re.compile("(.*)".join(map(re.escape, output_pattern.split(WILDCARD))), re.DOTALL)
        matches = list(filter(None, map(expression.fullmatch, outputs)))
        if not matches:
            hint = suggestion(output_pattern, outputs)
            if any(map(expression.fullmatch, inputs)):
                hint = "; an input does, but the output comes first"
            raise InputError(f"--share: no output of the model matches {output_pattern!r}{hint}")
        for match in matches:
            pieces = zip(input_pattern.split(WILDCARD), [*match.groups(), ""], strict=True)
            input = "".join(literal + matched for literal, matched in pieces)
            if input not in inputs:
                hint = suggestion(input, inputs)
                raise InputError(f"--share: the model has no input {input!r} for {match[0]}{hint}")
            pairs.add((outputs[match[0]], inputs[input]))
    return sorted(pairs)
