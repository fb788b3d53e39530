"""A plan that we made, in terms of names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pyanalyzer.analyses.memory import plan_writer
from pyanalyzer.analyses.memory.plan_files import FORMAT, MAIN
from pyanalyzer.core.edits import Edits
from pyanalyzer.core.model import Model
from pyanalyzer.errors import InputError
from pyanalyzer.util.arguments import checked
from pyanalyzer.util.files import PathLike, compressed, new_file, refuse_to_replace, uncompressed_name

if TYPE_CHECKING:
    import pandas as pd

_TEXTS = {".json": plan_writer.as_json, ".csv": plan_writer.as_csv, ".h": plan_writer.as_header}


class Placed(NamedTuple):
    """In use from step `lower` to before step `upper`."""

    name: str
    offset: int
    bytes: int
    lower: int
    upper: int
    space: str = MAIN


@dataclass(frozen=True, repr=False)
class MemoryPlan:
    arena_bytes: int
    lower_bound_bytes: int
    """No smaller arena is possible, whichever order and in-place operators the planner might have chosen."""
    alignment: int
    tensors: Sequence[Placed]
    buffers: Sequence[Placed]
    """One per set of tensors that are the same memory, in the main space."""
    peak: Mapping[str, Any]
    model: Model
    edits: Edits
    """What puts the order and the offsets into the model."""
    order: Sequence[int] = ()
    steps: Sequence[int] = ()
    """The node at each step, by id."""
    is_reordered: bool = False
    views: Sequence[tuple[str, str]] = ()
    """Each view, and its base."""
    in_place: Sequence[tuple[str, str, str]] = ()
    """A node, its output, and the input that it writes over."""
    in_place_kernels: Sequence[str] = ()
    spaces: Mapping[str, int] = field(default_factory=dict)
    """The bytes of each memory other than the main one."""
    outside: Mapping[str, int | None] = field(default_factory=dict)
    """The bytes of the inputs, the weights and the constants; None where a size is unknown."""
    capacity: int | None = None
    is_interrupted: bool = False
    protected: Sequence[Path] = ()
    is_order_chosen: bool = False
    """False if the order was not the planner's to choose, so that the bound is for that order alone."""

    def __repr__(self) -> str:
        return f"<pyanalyzer plan: {len(self.tensors):,} tensors in {self.arena_bytes:,} bytes>"

    @property
    def is_optimal(self) -> bool:
        return self.arena_bytes == self.lower_bound_bytes

    @property
    def gap(self) -> float:
        """How far the arena is above the bound, as a share of the bound."""
        return self.arena_bytes / self.lower_bound_bytes - 1 if self.lower_bound_bytes else 0.0

    @property
    def fits(self) -> bool | None:
        """True if the plan fits the capacity, False if none can, and None if that was not settled."""
        if self.capacity is None or self.arena_bytes <= self.capacity:
            return True
        return False if self.lower_bound_bytes > self.capacity else None

    def frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(list(self.tensors), columns=list(Placed._fields))

    @property
    def data(self) -> dict[str, Any]:
        """What the JSON file holds."""
        columns = Placed._fields if self.spaces else Placed._fields[:-1]
        return {
            "format": FORMAT,
            "arena_bytes": self.arena_bytes,
            "lower_bound_bytes": self.lower_bound_bytes,
            "optimal": self.is_optimal,
            "alignment": self.alignment,
            "spaces": dict(self.spaces),
            "outside": dict(self.outside),
            "peak": dict(self.peak),
            "order": list(self.order),
            "tensors": [dict(zip(columns, tensor, strict=False)) for tensor in self.tensors],
            "views": [{"name": name, "of": base} for name, base in self.views],
            "in_place": [{"node": node, "name": name, "over": over} for node, name, over in self.in_place],
            "in_place_kernels": list(self.in_place_kernels),
        }

    @checked(InputError)
    def save(self, path: PathLike) -> None:
        """The suffix picks the form: .json, .csv, .h, or for a GE graph with the offsets, .txt or .air."""
        path = Path(path)
        name = uncompressed_name(path)
        refuse_to_save(self.model, path, self.protected)
        if name.suffix.lower() not in _TEXTS:
            self.model.edited(self.edits).save(path)
            return
        with new_file(path) as scratch:
            scratch.write_bytes(compressed(_TEXTS[name.suffix.lower()](self, name.stem).encode(), path))


def refuse_to_save(model: Model, path: Path, protected: Sequence[Path]) -> None:
    """Asked before a search too, so that none is wasted."""
    suffixes = (*_TEXTS, *model.plan_suffixes)
    if uncompressed_name(path).suffix.lower() not in suffixes:
        raise InputError(f"cannot write a plan to {path}; use one of {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    refuse_to_replace(path, protected)
