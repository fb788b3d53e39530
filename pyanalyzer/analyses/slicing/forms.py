"""The forms in which a region can be written, and the numbers of parts that are tried."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from pyanalyzer.analyses.slicing.regions import Region
from pyanalyzer.analyses.slicing.repeats import repeated
from pyanalyzer.analyses.slicing.stripes import striped
from pyanalyzer.core.parts import PartSupport, Step

_PART_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_FEW_COPIES, _MOST_COPIES = 16, 64
"""Each copy of a region makes the model larger, so more than a few are written only for a long axis."""
_LONG_PART = 64


class Form(Enum):
    """How a region is written. The value is what a report calls it."""

    LOOP = "a loop"
    UNROLLED = "unrolled"
    """The body of a loop, written once for each part."""
    STRIPES = "stripes"
    """Stripes that share nothing, so any halo is computed twice."""
    KEPT_HALOS = "stripes that keep their halos"


@dataclass(frozen=True)
class FormChoice:
    """Says which forms the model and the user allow."""

    may_loop: bool
    unroll: bool
    folds_constants: bool
    support: PartSupport

    @property
    def slices_constants(self) -> bool:
        """Whether a region may compute a constant in parts. Unrolled, the runtime would keep every part."""
        return self.may_loop and not self.unroll

    def forms(self, region: Region) -> list[Form]:
        """List the forms to try for a region."""
        if region.has_halo:
            return [Form.KEPT_HALOS, Form.STRIPES]
        if not self.may_loop:
            return [Form.STRIPES]
        return [Form.UNROLLED if self.unroll else Form.LOOP]

    def steps(self, region: Region, form: Form, parts: int) -> list[Step]:
        """Return the steps that take the place of a region's."""
        if form in (Form.LOOP, Form.UNROLLED):
            in_parts = repeated(region, parts, is_unrolled=form is Form.UNROLLED)
        else:
            keeps_halos = form is Form.KEPT_HALOS
            in_parts = striped(region, parts, keeps_halos=keeps_halos, folds_constants=self.folds_constants)
            in_parts = self.support.supported_steps(in_parts)
        return [*region.whole_steps, *in_parts]


def part_counts(region: Region, form: Form) -> list[int]:
    """List the numbers of parts to try, from the fewest up."""
    length = region.members[-1].length
    units = region.units if form in (Form.LOOP, Form.UNROLLED) else length
    most = _PART_COUNTS[-1]
    if form is not Form.LOOP:
        most = min(max(_FEW_COPIES, length // _LONG_PART), _MOST_COPIES)
    counts = {min(count, units) for count in _PART_COUNTS if count <= most}
    if form in (Form.LOOP, Form.UNROLLED):
        counts = {_near_divisor(units, count) for count in counts}
    return sorted(count for count in counts if count > 1)


def _near_divisor(units: int, parts: int) -> int:
    """Return about `parts` parts of equal length, with nothing left over if that is possible."""
    divisors = [count for count in range(parts, parts * 3 // 4, -1) if units % count == 0]
    if divisors:
        return divisors[0]
    units_in_part = -(-units // parts)
    return -(-units // units_in_part)
