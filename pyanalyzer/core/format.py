"""What a model format tells the rest of the program, and the registry that finds a source's format."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pyanalyzer.errors import InputError
from pyanalyzer.util.files import refuse_lfs_pointer, uncompressed_name

if TYPE_CHECKING:  # the command line lists the formats before it loads anything heavy
    from pyanalyzer.core.details import Details
    from pyanalyzer.core.model import Model
    from pyanalyzer.core.parts import PartSupport
    from pyanalyzer.core.pattern import Pattern
    from pyanalyzer.core.runtime import Runtime
    from pyanalyzer.datalog.syntax import Rows


class ControlOperators(NamedTuple):
    """One operator for each way to own a subgraph. A search for counterexamples builds graphs from these."""

    branch: str
    loop: str
    call: str


class Format(ABC):
    """A kind of model file, and how to open it. A source is a Path, or an object in memory.

    Every command creates all the formats, so a subclass imports its libraries only inside its methods.
    """

    name: str
    """Its name in options and manifests, and that of its folder of operator tables in facts/."""
    title: str
    """Its name in messages."""
    suffixes: Sequence[str] = ()
    """The suffixes of its files."""
    refused_suffixes: Sequence[str] = ()
    """The suffixes of related files that it recognises but cannot open."""
    objects: Sequence[str] = ()
    """The objects in memory that it opens, as a message names them."""
    tables: Path | None = None
    """The folder of its operator tables, if that is not in facts/."""
    libraries: Sequence[str] = ()
    """The installed packages whose versions can change its results."""
    has_patterns = False
    """Whether it implements `read_pattern`."""
    control_operators = ControlOperators(branch="If", loop="Loop", call="Call")
    """Its operators that own subgraphs."""
    common_operators: Sequence[str] = ()
    """Well-known operators, which a search of the rules prefers. The first is a plain one with two inputs."""
    alignment = 64
    """The alignment, in bytes, that `check` requires of offsets."""
    block_alignment = 64
    """The alignment, in bytes, of offsets in a new plan."""
    declarations_are_hints = False
    """Whether the runtime ignores the declared shapes of inner values, so that they can be out of date."""
    callers_use_names = False
    """Whether a caller passes inputs and takes outputs by their names, and not only by their positions."""
    roles_are_free_names = False
    """Whether the role of a subgraph is only a name, so that its owner goes by the order of its subgraphs."""

    def claims(self, source: object) -> bool:
        """Say whether a source that the user named is of this format."""
        return isinstance(source, Path) and suffix_of(source) in self.suffixes and not source.is_dir()

    def is_model(self, path: Path) -> bool:
        """Say whether a file that was found in a folder is a model of this format."""
        return suffix_of(path) in self.suffixes and not path.is_dir()

    @abstractmethod
    def open(self, source: Any) -> Model:
        """Read a source that this format claims. Raises InputError if it is damaged."""

    def preload(self) -> None:  # noqa: B027 - most formats have nothing to load
        """Import what opening a model needs, so that a batch does not count that time against a model."""

    def read_pattern(self, source: Any, name: str, label: str) -> Pattern:
        """Read a pattern. `name` is empty for an object in memory, and `label` is for messages."""
        raise InputError(f"{self.title} has no patterns")

    def shape_functions(self, model: Any) -> Any:
        """Return the model's `ShapeFunctions`, or None to take the shapes that its facts declare."""
        return None

    def evaluator(self, model: Any) -> Any:
        """Return the `Evaluator` that computes the model's constants, or None if there is none."""
        return None

    def details(self, model: Any) -> Details:
        """Return what the model holds beyond its facts, for a comparison with another model."""
        from pyanalyzer.core.details import Details

        return Details(model)

    def runtime(self, model: Any) -> Runtime:
        """Return what runs this model and those made from it, for verification."""
        raise InputError(f"there is no runtime here that can run {model.description} to verify it")

    def part_support(self, model: Any) -> PartSupport:
        """Say how this format's runtime runs the parts of a sliced model, and what they cost."""
        from pyanalyzer.core.parts import PartSupport

        return PartSupport()

    def lists_operator(self, op: str) -> bool:
        """Say whether the tables would list `op` if it existed, so that an unlisted one is a misspelling."""
        return False

    def migrated_facts(self, tables: Mapping[str, Rows]) -> Mapping[str, Rows]:
        """Mend the rows of a fact folder that an earlier release exported from this format."""
        return tables

    def stale_shapes(self, facts: Model) -> Collection[int]:
        """List the values of a fact folder whose shapes an earlier release may have inferred wrongly."""
        return ()


class FormatRegistry:
    """The known formats. The first that claims a source opens it, and `default` takes any other file."""

    def __init__(self, default: Format) -> None:
        self.default = default
        self._formats = {default.name: default}

    def __iter__(self) -> Iterator[Format]:
        return iter(self._formats.values())

    def register(self, format: Format) -> None:
        """Add a format, with its operator tables. It replaces any format of the same name."""
        self._formats[format.name] = format
        if format.tables:
            from pyanalyzer.core.rulebook import add_operator_tables

            add_operator_tables(format.name, format.tables)

    def named(self, name: str) -> Format:
        """Return the format that has this name. Raises InputError if there is none."""
        if name not in self._formats:
            raise InputError(f"unknown format {name!r}; choose from {', '.join(self._formats)}")
        return self._formats[name]

    def suffixes_except(self, name: str) -> set[str]:
        """List the suffixes that belong to formats other than `name`."""
        others = [each for each in self if each.name != name]
        return {suffix for each in others for suffix in (*each.suffixes, *each.refused_suffixes)}

    def format_of(self, source: object) -> Format | None:
        """Return the format of a source, or None for an object that no format opens."""
        for format in self:
            if format.claims(source):
                return format
        return self.default if isinstance(source, Path) else None

    def open(self, source: object) -> Model:
        """Read a model from a path or an object. A Model is returned as it is."""
        from pyanalyzer.core.model import Model

        if isinstance(source, Model):
            return source
        if isinstance(source, str | os.PathLike):
            source = Path(source)
            refuse_lfs_pointer(source)
        format = self.format_of(source)
        if format is None:
            *others, last = ["a path", *(kind for each in self for kind in each.objects)]
            raise InputError(f"cannot load a {type(source).__name__}; give {', '.join(others)} or {last}")
        return format.open(source)


def suffix_of(path: Path) -> str:
    """Return the suffix in lower case, looking past .xz and .gz."""
    return uncompressed_name(path).suffix.lower()
