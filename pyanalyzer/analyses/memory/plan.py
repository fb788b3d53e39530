"""A memory plan as users get it, with names in place of ids."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pyanalyzer.analyses.memory import plan_writer
from pyanalyzer.analyses.memory.plan_files import FORMAT, MAIN
from pyanalyzer.analyses.memory.request import ELEMENTWISE
from pyanalyzer.core.edits import Edit, SetOffsets, SetOrder
from pyanalyzer.core.model import Model
from pyanalyzer.core.provenance import modules_by_value
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.errors import InputError
from pyanalyzer.util.arguments import checked
from pyanalyzer.util.files import PathLike, compressed, new_file, refuse_to_replace, uncompressed_name

if TYPE_CHECKING:
    import pandas as pd

_TEXT_SUFFIXES = (".json", ".csv", ".h")


class Placed(NamedTuple):
    """A tensor with its offset. It is in use from step `lower` to before step `upper`."""

    name: str
    offset: int
    bytes: int
    lower: int
    upper: int
    space: str = MAIN


class PeakTensor(NamedTuple):
    """A tensor that is live at the peak."""

    name: str
    bytes: int
    share: float
    """Its part of the peak's bytes, from 0 to 1."""
    module: str | None
    """The module of its producer, where the model records one."""


class SharedOutput(NamedTuple):
    """An output that lies in the memory of an input."""

    name: str
    input: str
    bytes: int
    """What their one buffer must hold."""
    how: str
    """How the output gets there, and so what its kernel must do, in the words of `shared_how`."""


class Remedy(NamedTuple):
    """A change that would lower the arena of a plan that misses its capacity."""

    options: Sequence[str]
    """The arguments that make the change on the command line."""
    description: str
    arena_bytes: int | None = None
    """The arena of a quick plan with that change. This and the next two are None if none was made."""
    saved_bytes: int | None = None
    fits: bool | None = None
    """Whether that quick plan fits the capacity."""
    command: str = "plan"
    """The command that takes `options`."""


class RuntimeFigures(NamedTuple):
    """What else to know of a plan for a runtime that has a planner of its own."""

    own_planner_bytes: int
    """The arena that the runtime would take with no plan, in the model's order."""
    estimated_persistent_bytes: int
    """What it needs beside the arena, for its records and the data of its kernels."""
    unknown_kernels: Sequence[str]
    """The operators whose scratch and persistent memory are not known, and so are not counted."""


@dataclass(frozen=True, repr=False)
class MemoryPlan:
    """An offset for each tensor, with the order, views and in-place operators that make it safe."""

    arena_bytes: int
    lower_bound_bytes: int
    """No smaller arena is possible, whichever order and in-place operators the planner might have chosen."""
    alignment: int
    tensors: Sequence[Placed]
    buffers: Sequence[Placed]
    """One entry for each set of tensors that are the same memory, in the main space."""
    peak: Mapping[str, Any]
    """The `step` with the most live `bytes`, its `node`, and the `tensors` that fill them."""
    model: Model
    offsets: Mapping[int, int] = field(default_factory=dict)
    """The offset of each value of `model`, by id."""
    sizes: Mapping[int, int] = field(default_factory=dict)
    """The bytes of each value of `model`, by id."""
    new_order: Sequence[int] | None = None
    """The ids of the main graph's nodes in the plan's order, or None if `model` has that order already."""
    order: Sequence[int] = ()
    """The nodes of the main graph that run, by their positions in the model's file."""
    steps: Sequence[int] = ()
    """The id of the node at each step, inner nodes included."""
    is_reordered: bool = False
    """Whether the planner changed the order of the model that it was given."""
    views: Sequence[tuple[str, str]] = ()
    """Each view, and its base."""
    in_place: Sequence[tuple[str, str, str]] = ()
    """Each node that runs in place, its output, and the input that it writes over."""
    in_place_kernels: Sequence[str] = ()
    spaces: Mapping[str, int] = field(default_factory=dict)
    """The bytes of each memory space other than the main one."""
    outside: Mapping[str, int | None] = field(default_factory=dict)
    """The bytes of the inputs, the weights and the constants; None where a size is unknown."""
    capacity: int | None = None
    is_interrupted: bool = False
    """Whether Ctrl-C ended the search."""
    protected: Sequence[Path] = ()
    """The files that the model was read from, which `save` refuses to replace."""
    is_order_chosen: bool = False
    """False if the order was not the planner's to choose, so that the bound is for that order alone."""
    all_inside: bool = False
    """Whether the user asked for the inputs and the computed constants to lie in the arena."""
    runtime: RuntimeFigures | None = None
    shared: Sequence[SharedOutput] = ()
    is_storable: bool = True
    """False if the model's own file could not say that the outputs in `shared` lie in their inputs."""
    find_remedies: Callable[[MemoryPlan], Sequence[Remedy]] | None = field(default=None, compare=False)
    """Works out `remedies`, which takes further plans and so waits until they are asked for."""
    draw: Callable[[MemoryPlan], str] | None = field(default=None, compare=False)
    """Gives the HTML for a notebook. The code for pages lies above this layer."""

    def _repr_html_(self) -> str | None:
        return self.draw(self) if self.draw else None

    def __repr__(self) -> str:
        return f"<pyanalyzer plan: {len(self.tensors):,} tensors in {self.arena_bytes:,} bytes>"

    @property
    def is_optimal(self) -> bool:
        """Whether the arena is proved to be the smallest possible."""
        return self.arena_bytes == self.lower_bound_bytes

    @property
    def gap(self) -> float:
        """How far the arena is above the bound, as a share of the bound."""
        return self.arena_bytes / self.lower_bound_bytes - 1 if self.lower_bound_bytes else 0.0

    @property
    def fits(self) -> bool | None:
        """True if the plan fits the capacity, False if none can, and None if that was not settled."""
        if self.capacity is None or self.arena_bytes + self.persistent_bytes <= self.capacity:
            return True
        if self.lower_bound_bytes + self.persistent_bytes > self.capacity:
            return False
        return None

    @property
    def persistent_bytes(self) -> int:
        """An estimate of what the runtime keeps beside the arena. It counts against the capacity too."""
        return self.runtime.estimated_persistent_bytes if self.runtime else 0

    @cached_property
    def remedies(self) -> Sequence[Remedy]:
        """What would help to meet the capacity, and by how much. There are none if the plan fits."""
        if self.fits or self.find_remedies is None:
            return []
        return self.find_remedies(self)

    @cached_property
    def peak_tensors(self) -> Sequence[PeakTensor]:
        """The tensors that fill the peak, largest first."""
        sizes = {tensor.name: tensor.bytes for tensor in self.tensors}
        names = self.model.names(VALUE)
        modules = {names[value]: module for value, module in modules_by_value(self.model).items()}
        return [
            PeakTensor(name, sizes[name], sizes[name] / self.peak["bytes"], modules.get(name))
            for name in self.peak["tensors"]
        ]

    def frame(self) -> pd.DataFrame:
        """Return the tensors as a DataFrame, with the fields of `Placed` as columns."""
        import pandas as pd

        return pd.DataFrame(list(self.tensors), columns=list(Placed._fields))

    @property
    def data(self) -> dict[str, Any]:
        """The contents of the plan's JSON file."""
        tensors = [tensor._asdict() for tensor in self.tensors]
        if not self.spaces:
            for tensor in tensors:
                del tensor["space"]
        data = {
            "format": FORMAT,
            "arena_bytes": self.arena_bytes,
            "lower_bound_bytes": self.lower_bound_bytes,
            "optimal": self.is_optimal,
            "alignment": self.alignment,
            "spaces": dict(self.spaces),
            "outside": dict(self.outside),
            "peak": {**self.peak, "breakdown": [tensor._asdict() for tensor in self.peak_tensors]},
            "order": list(self.order),
            "tensors": tensors,
            "views": [{"name": name, "of": base} for name, base in self.views],
            "in_place": [{"node": node, "name": name, "over": over} for node, name, over in self.in_place],
            "in_place_kernels": list(self.in_place_kernels),
        }
        if self.shared:
            data["shared"] = [output._asdict() for output in self.shared]
        if self.all_inside:
            data["all_inside"] = True
        if self.runtime:
            data["runtime"] = self.runtime._asdict()
        return data

    @property
    def edits(self) -> list[Edit]:
        """The edits that store the plan in its model."""
        if not self.is_storable:
            raise InputError(f"{self.model.description} cannot state that outputs share inputs; write JSON")
        declared = [kernel for kernel in self.in_place_kernels if kernel != ELEMENTWISE]
        return [SetOrder(self.new_order or ()), SetOffsets(self.offsets, self.sizes, declared)]

    @checked(InputError)
    def save(self, path: PathLike) -> None:
        """Write the plan.

        The suffix picks the form: .json, .csv, .h, or one of the model's own that can hold offsets.
        """
        path = Path(path)
        name = uncompressed_name(path)
        refuse_to_save(self.model, path, self.protected)
        suffix = name.suffix.lower()
        if suffix == ".json":
            text = plan_writer.as_json(self.data)
        elif suffix == ".csv":
            text = self._as_csv()
        elif suffix == ".h":
            text = plan_writer.as_c_header(self.data, title=name.stem)
        else:
            self.model.edited(self.edits).save(path)
            return
        with new_file(path) as scratch:
            scratch.write_bytes(compressed(text.encode(), path))

    def _as_csv(self) -> str:
        if self.spaces:
            raise InputError("MiniMalloc's CSV holds one memory, and this plan has several; write JSON")
        # Only a list of buffers states alignments, and there the buffers are the model's values.
        alignments: dict[int, int] = dict(self.model.rows("value_alignment"))
        rows = [
            {
                "id": buffer.name,
                "lower": buffer.lower,
                "upper": buffer.upper,
                "size": buffer.bytes,
                "alignment": alignments.get(value, self.alignment),
                "offset": buffer.offset,
            }
            for value, buffer in enumerate(self.buffers)
        ]
        return plan_writer.as_csv(rows, has_alignment=bool(alignments) or self.alignment > 1)


def describe_peak(step: int, peak_bytes: int, tensors: Sequence[Placed]) -> dict[str, Any]:
    """Make the `peak` of a plan, which names those of `tensors` that are live at `step`, largest first."""
    live = [tensor for tensor in tensors if tensor.bytes and tensor.lower <= step < tensor.upper]
    live.sort(key=lambda tensor: tensor.bytes, reverse=True)
    return {"step": step, "bytes": peak_bytes, "tensors": [tensor.name for tensor in live]}


def refuse_to_save(model: Model, path: Path, protected: Sequence[Path]) -> None:
    """Raise InputError if a plan for `model` cannot be written to `path`.

    The command line calls this before a search too, so that no search is wasted.
    """
    suffixes = (*_TEXT_SUFFIXES, *model.plan_suffixes)
    if uncompressed_name(path).suffix.lower() not in suffixes:
        raise InputError(f"cannot write a plan to {path}; use one of {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    refuse_to_replace(path, protected)
