"""A pattern and its replacements, in a form that is the same for every format."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from pyanalyzer.core.edits import Tensor
from pyanalyzer.core.model import Model
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.errors import InputError

MOST_NODES = 200
ABSENT = "<absent>"
"""What a variable is bound to where the matched node lacks the attribute."""
REST = "..."
"""A last input whose name ends in this stands for any number of inputs."""
REPLACEMENT = "replacement"
"""A graph whose name starts with this is a replacement."""
CASE = "replacement_when_"
"""A replacement whose name starts with this is for the matches that the pattern's rules choose it for."""
OPTIONAL = "optional"
"""A node whose name starts with this may be missing from a match."""


def is_named_variable(name: str) -> bool:
    """Say whether a variable binds what it matches. One that starts with an underscore does not."""
    return bool(name) and not name.startswith("_")


class PatternConstant(NamedTuple):
    """A constant in a pattern. With no field set, it matches any constant."""

    tensor: Tensor | None = None
    """The tensor that it must equal."""
    number: float | None = None
    """The number that it must equal, as a scalar of any type."""
    variable: str = ""
    """The variable that is bound to its elements."""


@dataclass(frozen=True)
class PatternNode:
    """A node in a pattern. An empty name among its inputs or outputs is an empty slot or port."""

    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, str] = field(default_factory=dict)
    """The attributes that must have a certain value."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variable that each of the other attributes is bound to."""
    is_optional: bool = False

    @property
    def label(self) -> str:
        """What identifies the node in its pattern: the name of its first output."""
        return next(filter(None, self.outputs), self.op)

    @property
    def rest(self) -> str:
        """The last input if it stands for any number of inputs, and otherwise an empty string."""
        if self.inputs and self.inputs[-1].endswith(REST):
            return self.inputs[-1]
        return ""

    @property
    def slots(self) -> Sequence[str]:
        """The inputs that stand for one slot each."""
        return self.inputs[:-1] if self.rest else self.inputs


@dataclass(frozen=True)
class Spelling:
    """One of the alternative graphs that a pattern matches."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    nodes: Sequence[PatternNode]
    constants: Mapping[str, PatternConstant]

    @cached_property
    def producers(self) -> dict[str, PatternNode]:
        """The node that produces each value."""
        return {name: node for node in self.nodes for name in node.outputs if name}

    @cached_property
    def readers(self) -> dict[str, list[PatternNode]]:
        """The nodes that read each value, once per slot."""
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers

    def bypass_input(self, node: PatternNode) -> str:
        """Return the input that stands for the output of an optional node where that node is missing.

        A value that the pattern computes is preferred, then an input of the pattern, then a constant.
        """
        return min(node.inputs, key=lambda name: (name not in self.producers, name not in self.inputs))

    @cached_property
    def values(self) -> list[str]:
        """The values that every match has."""
        names: list[str] = []
        for node in self.nodes:
            if node.is_optional:
                names += [self.bypass_input(node), node.label]
            else:
                names += [*node.inputs, *node.outputs]
        distinct = [name for name in dict.fromkeys(names) if name not in ("", REST)]
        return [name for name in distinct if name in self.outputs or self.readers[name]]

    @cached_property
    def variables(self) -> list[str]:
        """The variables that every match binds."""
        names = [name for node in self.nodes if not node.is_optional for name in node.variables.values()]
        names += [constant.variable for name, constant in self.constants.items() if name in self.values]
        return list(filter(is_named_variable, dict.fromkeys(names)))

    def checked(self) -> Spelling:
        """Return the spelling with its nodes in matching order. Raises InputError if it is ill-formed."""
        self._check_names()
        self._check_dependencies()
        order = self._matching_order()
        for node in self.nodes:
            if node.is_optional:
                self._check_optional(node)
        return replace(self, nodes=order)

    def _check_names(self) -> None:
        if not self.outputs:
            raise InputError("it has no output")
        if len(self.nodes) > MOST_NODES:
            raise InputError(f"it has more than {MOST_NODES} nodes")
        produced = [name for node in self.nodes for name in node.outputs if name]
        defined = [*self.inputs, *self.constants, *produced]
        if repeated := _repeated(defined):
            raise InputError(f"{repeated[0]} is defined twice")
        if repeated := _repeated(self.outputs):
            raise InputError(f"the output {repeated[0]} is listed twice")
        for name in self.outputs:
            if name not in self.producers:
                raise InputError(f"the output {name} comes from no operator")
        readable = {*defined, "", REST}
        for node in self.nodes:
            self._check_inputs(node, readable)
        for name in self.variables:
            if name in defined:
                raise InputError(f"{name} is both a value and a variable")

    def _check_inputs(self, node: PatternNode, readable: set[str]) -> None:
        for name in node.inputs:
            if name not in readable:
                raise InputError(f"{node.label} reads {name}, which has no producer")
        is_rest_early = any(name.endswith(REST) for name in node.slots)
        is_rest_shared = node.rest not in ("", REST) and len(self.readers[node.rest]) > 1
        if is_rest_early or is_rest_shared:
            raise InputError(f"a name that ends in {REST} can stand once, as a last input")
        if node.is_optional and not any(node.slots):
            raise InputError(f"{node.label} cannot be optional: it has no input to pass on")

    def _check_dependencies(self) -> None:
        """Refuse a cycle, and a node that no output depends on."""
        sources = {node.label: [source.label for source in self._sources(node)] for node in self.nodes}
        try:
            TopologicalSorter(sources).prepare()
        except CycleError as error:
            raise InputError(f"it has a cycle: {' -> '.join(error.args[1])}") from None
        ends = [self.producers[name].label for name in self.outputs]
        if unused := sources.keys() - reachable(sources, ends):
            raise InputError(f"it is disconnected: no output depends on {min(unused)}")

    def _sources(self, node: PatternNode) -> list[PatternNode]:
        return [self.producers[name] for name in node.inputs if name in self.producers]

    def _matching_order(self) -> list[PatternNode]:
        """Walk outwards from the first output, so that each node shares a value with an earlier one."""
        order = [self.producers[self.outputs[0]]]
        for node in order:
            neighbours = self._sources(node)
            for name in filter(None, (*node.outputs, *node.slots)):
                neighbours += self.readers[name]
            for neighbour in neighbours:
                if neighbour not in order:
                    order.append(neighbour)
        for node in self.nodes:
            if node not in order:
                raise InputError(f"it is disconnected: {node.label} shares no value with {order[0].label}")
        return order

    def _check_optional(self, node: PatternNode) -> None:
        passes_one_value = (
            bool(node.outputs[0])
            and not any(name in self.outputs for name in node.outputs)
            and not any(self.readers[name] for name in node.outputs[1:] if name)
        )
        other_inputs = [name for name in node.slots if name and name != self.bypass_input(node)]
        shares_input = any(name in self.producers or self.readers[name] != [node] for name in other_inputs)
        if not passes_one_value or shares_input:
            raise InputError(
                f"{node.label} cannot be optional: it must pass one value on to other nodes, "
                "and have its other inputs to itself"
            )
        elsewhere = {name for other in self.nodes if other is not node for name in self._bound_by(other)}
        if shared := elsewhere & self._bound_by(node):
            raise InputError(f"{node.label} cannot be optional: it shares @{min(shared)} with another node")

    def _bound_by(self, node: PatternNode) -> set[str]:
        """Return the variables that a node's attributes and constant inputs bind."""
        of_constants = [self.constants[name].variable for name in node.inputs if name in self.constants]
        return set(filter(is_named_variable, [*node.variables.values(), *of_constants]))


class ReplacementNode(NamedTuple):
    """A node of a replacement. An empty name among its inputs or outputs is an empty slot or port."""

    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    native: Any
    """The node as its format stores it. Only that format's editor looks inside."""


class Replacement:
    """The graph that takes the place of a match. Each format that can rewrite has a subclass."""

    inputs: Sequence[str]
    """The inputs that it reads, each named after an input or a constant of the pattern."""
    outputs: Sequence[str]
    """In the order of the pattern's outputs."""
    nodes: Sequence[ReplacementNode]
    """In an order in which they can run."""
    variables: Sequence[str]
    size: int
    """The number of its nodes, without the constants."""
    text: str
    """A text that differs between any two replacements, for digests."""
    case: str = ""
    """The name by which the pattern's rules choose it, if they do."""

    def misfit(self, model: Model) -> str:
        """Say why it cannot go into this model, or return an empty string if it can."""
        return ""


@dataclass(frozen=True)
class Pattern:
    """What to match, and what to put in its place."""

    name: str
    source: str
    """What messages call its file."""
    spellings: Sequence[Spelling]
    replacements: Sequence[Replacement]
    """The first that fits the model is used, unless they are cases."""

    @property
    def has_cases(self) -> bool:
        """Whether its rules choose a replacement for each match."""
        return any(replacement.case for replacement in self.replacements)

    def checked(self) -> Pattern:
        """Return the pattern with its spellings in matching order. Raises InputError if it is ill-formed."""
        spellings = [spelling.checked() for spelling in self.spellings]
        if len({len(spelling.outputs) for spelling in spellings}) > 1:
            raise InputError("its spellings differ in their number of outputs")
        for replacement in self.replacements:
            if self.has_cases and not replacement.case:
                raise InputError(f"the names of all its replacements must start with {CASE}, or of none")
            _check_replacement(replacement, spellings)
        return replace(self, spellings=spellings)


def _check_replacement(replacement: Replacement, spellings: Sequence[Spelling]) -> None:
    for name in replacement.outputs:
        is_passed_on_by_case = bool(replacement.case) and name in replacement.inputs
        if replacement.outputs.count(name) > 1 or name.endswith(REST) or is_passed_on_by_case:
            raise InputError(f"the replacement does not fit: its output {name} needs a producer of its own")
    for spelling in spellings:
        if len(replacement.outputs) != len(spelling.outputs):
            raise InputError(
                f"the replacement does not fit: it has {len(replacement.outputs)} outputs, "
                f"and the pattern {len(spelling.outputs)}"
            )
        if replacement.case:
            continue  # the rules may bind further inputs
        for name in replacement.inputs:
            if name in spelling.producers or name not in spelling.values:
                raise InputError(
                    f"the replacement does not fit: {name} is no input or constant that every match has"
                )


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
