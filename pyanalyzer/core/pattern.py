"""A pattern, whatever format it was written in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from pyanalyzer.core.model import Model, Tensor
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.errors import InputError

MOST_NODES = 200
ABSENT = "<absent>"
REST = "..."
"""A last input whose name ends in this stands for any number of inputs."""
REPLACEMENT, OPTIONAL = "replacement", "optional"


class PatternConstant(NamedTuple):
    """With none of these, it stands for any constant."""

    tensor: Tensor | None = None
    number: float | None = None
    """For a scalar of any type."""
    variable: str = ""
    """Is bound to its elements."""


@dataclass(frozen=True)
class PatternNode:
    """An empty name among `inputs` or `outputs` is an empty slot or port."""

    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variable that each of the other attributes is bound to."""
    is_optional: bool = False

    @property
    def label(self) -> str:
        return next(filter(None, self.outputs), self.op)

    @property
    def rest(self) -> str:
        return self.inputs[-1] if self.inputs and self.inputs[-1].endswith(REST) else ""

    @property
    def slots(self) -> Sequence[str]:
        return self.inputs[:-1] if self.rest else self.inputs


@dataclass(frozen=True)
class Spelling:
    """One of the graphs that a pattern matches."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    nodes: Sequence[PatternNode]
    constants: Mapping[str, PatternConstant]

    @cached_property
    def producers(self) -> dict[str, PatternNode]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    @cached_property
    def readers(self) -> dict[str, list[PatternNode]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers

    def passed(self, node: PatternNode) -> str:
        """The input that stands for the output of an optional node where that is absent."""
        return min(node.inputs, key=lambda name: (name not in self.producers, name not in self.inputs))

    @cached_property
    def values(self) -> list[str]:
        """Those that every match has."""
        names = [
            name
            for node in self.nodes
            for name in (
                [self.passed(node), node.label] if node.is_optional else [*node.inputs, *node.outputs]
            )
        ]
        return [
            name
            for name in dict.fromkeys(names)
            if name != REST and (name in self.outputs or (name and self.readers[name]))
        ]

    @cached_property
    def variables(self) -> list[str]:
        names = [name for node in self.nodes if not node.is_optional for name in node.variables.values()]
        names += [each.variable for name, each in self.constants.items() if name in self.values]
        return [name for name in dict.fromkeys(names) if name and not name.startswith("_")]

    def checked(self) -> Spelling:
        """With its nodes in order from the first output backwards. Raises InputError."""
        self._check_names()
        sources = {
            node.label: [self.producers[x].label for x in node.inputs if x in self.producers]
            for node in self.nodes
        }
        try:
            TopologicalSorter(sources).prepare()
        except CycleError as error:
            raise InputError(f"it has a cycle: {' -> '.join(error.args[1])}") from None
        ends = [self.producers[name].label for name in self.outputs]
        if idle := sorted(sources.keys() - reachable(sources, ends)):
            raise InputError(f"it is disconnected: no output depends on {idle[0]}")
        order = [self.producers[self.outputs[0]]]
        for node in order:
            near = [self.producers[name] for name in node.inputs if name in self.producers]
            near += [each for name in (*node.outputs, *node.slots) if name for each in self.readers[name]]
            for each in near:
                order += [each] * (each not in order)
        if len(order) < len(self.nodes):
            apart = next(node for node in self.nodes if node not in order)
            raise InputError(f"it is disconnected: {apart.label} shares no value with {order[0].label}")
        for node in (node for node in self.nodes if node.is_optional):
            self._check_optional(node)
        return replace(self, nodes=order)

    def _check_names(self) -> None:
        if not self.outputs:
            raise InputError("it has no output")
        if len(self.nodes) > MOST_NODES:
            raise InputError(f"it has more than {MOST_NODES} nodes")
        defined = [
            *self.inputs,
            *self.constants,
            *(name for node in self.nodes for name in node.outputs if name),
        ]
        for name in (name for name in defined if defined.count(name) > 1):
            raise InputError(f"{name} is defined twice")
        for name in (name for name in self.outputs if self.outputs.count(name) > 1):
            raise InputError(f"the output {name} is listed twice")
        for name in (name for name in self.outputs if name not in self.producers):
            raise InputError(f"the output {name} comes from no operator")
        for node in self.nodes:
            for name in (name for name in node.inputs if name not in (*defined, "", REST)):
                raise InputError(f"{node.label} reads {name}, which has no producer")
            if any(name.endswith(REST) for name in node.slots) or (
                node.rest != REST and self.readers[node.rest][1:] and node.rest
            ):
                raise InputError(f"a name that ends in {REST} can stand once, as a last input")
            if node.is_optional and not any(node.slots):
                raise InputError(f"{node.label} cannot be optional: it has no input to pass on")
        for name in (name for name in self.variables if name in defined):
            raise InputError(f"{name} is both a value and a variable")

    def _check_optional(self, node: PatternNode) -> None:
        others = [name for name in node.slots if name and name != self.passed(node)]
        if (
            not node.outputs[0]
            or any(name in self.outputs for name in node.outputs)
            or any(self.readers[name] for name in node.outputs[1:] if name)
            or any(name in self.producers or self.readers[name] != [node] for name in others)
        ):
            raise InputError(
                f"{node.label} cannot be optional: it must pass one value on to other nodes, "
                "and have its other inputs to itself"
            )
        elsewhere = {name for each in self.nodes if each is not node for name in self._bound_by(each)}
        for name in sorted(elsewhere & self._bound_by(node)):
            raise InputError(f"{node.label} cannot be optional: it shares @{name} with another node")

    def _bound_by(self, node: PatternNode) -> set[str]:
        read = (self.constants[name].variable for name in node.inputs if name in self.constants)
        return {name for name in (*node.variables.values(), *read) if name and not name.startswith("_")}


class Replacement(ABC):
    """Its inputs have the names of the pattern's inputs or constants, and its outputs their order."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    variables: Sequence[str]
    size: int
    """Its nodes, constants left out."""
    text: str
    """Tells it from any other."""

    @abstractmethod
    def misfit(self, model: Model) -> str:
        """Why it cannot go into this model, if so."""


@dataclass(frozen=True)
class Pattern:
    name: str
    source: str
    spellings: Sequence[Spelling]
    replacements: Sequence[Replacement]
    """The first that fits the model is used."""

    def checked(self) -> Pattern:
        spellings = [spelling.checked() for spelling in self.spellings]
        if len({len(each.outputs) for each in spellings}) > 1:
            raise InputError("its spellings differ in their number of outputs")
        for new in self.replacements:
            for name in (name for name in new.outputs if new.outputs.count(name) > 1 or name.endswith(REST)):
                raise InputError(
                    f"the replacement does not fit: its output {name} needs a producer of its own"
                )
            for old in spellings:
                if len(new.outputs) != len(old.outputs):
                    raise InputError(
                        f"the replacement does not fit: it has {len(new.outputs)} outputs, "
                        f"and the pattern {len(old.outputs)}"
                    )
                for name in (name for name in new.inputs if name in old.producers or name not in old.values):
                    raise InputError(
                        f"the replacement does not fit: {name} is no input or constant that every match has"
                    )
        return replace(self, spellings=spellings)
