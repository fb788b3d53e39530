"""Apply the choices of a search to a graph, and describe the regions that result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyanalyzer.analyses.slicing.forms import FormChoice
from pyanalyzer.analyses.slicing.regions import RegionGrower
from pyanalyzer.analyses.slicing.repeats import with_body
from pyanalyzer.analyses.slicing.report import SlicedRegion
from pyanalyzer.analyses.slicing.spans import Choice
from pyanalyzer.core.model import Model
from pyanalyzer.core.parts import Repeat, RunNode, Step, StepList
from pyanalyzer.core.rulebook import NODE, VALUE


class Assembler:
    """Builds the sliced steps of `model`. `regions` lists what it has built, each before those within it."""

    def __init__(self, model: Model, forms: FormChoice) -> None:
        self._model, self._forms = model, forms
        self.regions: list[SlicedRegion] = []

    def sliced(self, graph: StepList, choices: Sequence[Choice], depth: int = 0) -> StepList:
        """Return a graph with the choices applied."""
        grower = RegionGrower(graph, slices_constants=self._forms.slices_constants)
        steps: list[Step] = []
        done = 0
        for choice in choices:
            steps += graph.steps[done : choice.start]
            if choice.recipe:
                steps += self._region_steps(grower, choice, depth)
            else:
                steps.append(self._owner(graph.steps[choice.start], choice, depth))
            done = choice.end
        return replace(graph, steps=[*steps, *graph.steps[done:]])

    def _owner(self, step: Step, choice: Choice, depth: int) -> Step:
        assert isinstance(step, RunNode)
        pairs = zip(step.bodies, choice.inner, strict=True)
        return replace(step, bodies=[self.sliced(body, choices, depth) for body, choices in pairs])

    def _region_steps(self, grower: RegionGrower, choice: Choice, depth: int) -> list[Step]:
        assert choice.recipe
        axis, with_halos, form, parts = choice.recipe
        region = grower.region(grower.grow(choice.end, axis, with_halos=with_halos), choice.start, choice.end)
        first, last = region.members[0], region.members[-1]
        self.regions.append(
            SlicedRegion(
                result=self._model.names(VALUE)[last.step.writes[0].value],
                axis=axis,
                length=last.length,
                parts=parts,
                form=form.value,
                first_node=self._model.names(NODE)[first.step.traits.node],
                nodes=len(region.members),
                depth=depth,
            )
        )
        steps = self._forms.steps(region, form, parts)
        for inner_choices in choice.inner:
            position = len(region.whole_steps)
            repeat = steps[position]
            assert isinstance(repeat, Repeat)
            steps[position] = with_body(repeat, self.sliced(repeat.body, inner_choices, depth + 1))
        return steps
