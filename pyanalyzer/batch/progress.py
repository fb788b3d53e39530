"""Count the models of a run, or of a question to many models."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pyanalyzer.batch.size_names import SizeNames


@dataclass
class Progress:
    """Counts the models of a run. `changed` is told how many are done, and of how many."""

    changed: Callable[[int, int], None] | None = None
    total: int = 0
    done: int = 0
    worked_on: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    size_names: SizeNames = field(default_factory=SizeNames)
    """What the models so far have made of the sizes that they were given."""

    def count(self, *, worked: bool) -> None:
        """Count one more model as done. `worked` is False if it was up to date."""
        self.done += 1
        if worked:
            self.worked_on += 1
        if self.changed:
            self.changed(self.done, self.total)
