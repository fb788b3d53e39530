"""Find inputs that the original model accepts, and record what it gives for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.analyses.verify.comparison import has_comparable_elements, is_float
from pyanalyzer.analyses.verify.samples import Sampler, Style, integer_ranges
from pyanalyzer.analyses.verify.sizes import InputSizes, SizeClass, candidate_sizes
from pyanalyzer.core.runtime import Input, LoadedModel, RunError, Values
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError


class Trial(NamedTuple):
    """One run of the original: its inputs, and the outputs that the edited model must give too."""

    inputs: Values
    expected: Values
    description: str
    """The sizes of the open dims in words, or where the inputs came from. Empty for a static model."""


def given_trials(original: LoadedModel, input_sets: Sequence[Values]) -> list[Trial]:
    """Run the original on each set of inputs that the user gave."""
    try:
        return [Trial(inputs, original.run(inputs), "the given inputs") for inputs in input_sets]
    except RunError as error:
        raise InputError(f"cannot verify, as the original rejects the given inputs: {error}") from None


def generated_trials(original: LoadedModel, inputs: Sequence[Input], settings: Settings) -> list[Trial]:
    """Run the original on each style of generated inputs, at small sizes and at large ones."""
    required = [each for each in inputs if each.default is None]
    trials: list[Trial] = []
    for index, size_class in enumerate(SizeClass):
        trials += _trials_at(size_class, original, required, settings, first_run=index * len(Style))
    return [*trials, *_with_other_defaults(original, inputs, trials[0])]


def trials_near_bounds(original: LoadedModel, inputs: Sequence[Input], settings: Settings) -> list[Trial]:
    """Run the original with each bounded dim at its bound, and at an odd size below that if it takes one."""
    names = {dim for each in inputs for dim in each.shape or ()} - settings.dims.keys()
    bounds = {name: bound for name, bound in settings.bounds.items() if name in names}
    if not bounds:
        return []
    required = [each for each in inputs if each.default is None]

    def trials_with(dims: Mapping[str, int]) -> list[Trial]:
        sized = replace(settings, dims={**settings.dims, **dims})
        return _trials_at(SizeClass.LARGE, original, required, sized, first_run=0)

    trials = trials_with(bounds)
    with suppress(InputError):
        trials += trials_with({name: min(bound * 2 // 3 | 1, bound) for name, bound in bounds.items()})
    return trials


def _trials_at(
    size_class: SizeClass,
    original: LoadedModel,
    inputs: Sequence[Input],
    settings: Settings,
    *,
    first_run: int,
) -> list[Trial]:
    """Return the trials at the first sizes that the original accepts. Raises InputError if it takes none."""
    failed_searches = []
    for sizes in candidate_sizes(inputs, settings, size_class):
        search = _TrialSearch(original, inputs, sizes)
        if trials := search.trials(first_run):
            return trials
        failed_searches.append(search)
    raise InputError(_advice(failed_searches[0], settings))


class _TrialSearch:
    """Looks for inputs of one choice of sizes that the original accepts."""

    def __init__(self, original: LoadedModel, inputs: Sequence[Input], sizes: InputSizes) -> None:
        self.original, self.inputs, self.sizes = original, inputs, sizes
        self.errors: list[RunError] = []

    def trials(self, first_run: int) -> list[Trial]:
        """Return a trial for each style that works. The runs are numbered, and seeded, from `first_run`."""
        found: list[Trial] = []
        for run, style in enumerate(Style, first_run):
            sampler = Sampler(run, style)
            values = {each.name: sampler.sample(each, self.sizes.shapes[each.name]) for each in self.inputs}
            trial = self._try_inputs(values)
            if style == Style.POSITIVE and not trial and found:
                # Perhaps only the integers were refused, as indices into a small table are.
                trial = self._try_inputs({**values, **self._integers_of(found[0])})
            if style == Style.WIDE and (trial or found):
                start = trial or found[0]
                widened = self._with_wide_integers(start, sampler)
                if widened is not start:
                    trial = widened
            if trial:
                found.append(trial)
        return found

    def _integers_of(self, trial: Trial) -> Values:
        return {each.name: trial.inputs[each.name] for each in self.inputs if integer_ranges(each)}

    def _with_wide_integers(self, trial: Trial, sampler: Sampler) -> Trial:
        """Give each integer input the widest range that works.

        They are tried one at a time, since a model may take large token ids but only two segment ids.
        """
        for each in self.inputs:
            for integers in integer_ranges(each):
                values = sampler.sample(each, self.sizes.shapes[each.name], integers)
                wider = self._try_inputs({**trial.inputs, each.name: values})
                if wider and _comparable_outputs(wider) >= _comparable_outputs(trial):
                    trial = wider
                    break
        return trial

    def _try_inputs(self, inputs: Values) -> Trial | None:
        """Run the original. If it rejects the inputs, record the error and return None."""
        try:
            return Trial(inputs, self.original.run(inputs), str(self.sizes))
        except RunError as error:
            self.errors.append(error)
            return None


def _comparable_outputs(trial: Trial) -> int:
    return sum(has_comparable_elements(value) for value in trial.expected.values())


def _with_other_defaults(original: LoadedModel, inputs: Sequence[Input], trial: Trial) -> list[Trial]:
    """Run once more with other floats in place of defaults, in case an edit took one for a constant."""
    sampler = Sampler(0, Style.PLAIN)
    others = {
        each.name: sampler.near(each.default())
        for each in inputs
        if each.default and each.dtype is not None and is_float(each.dtype)
    }
    if not others:
        return []
    values = {**trial.inputs, **others}
    try:
        return [Trial(values, original.run(values), trial.description)]
    except RunError:  # the defaults are scales or the like, which the rest of the model depends on
        return []


def _advice(search: _TrialSearch, settings: Settings) -> str:
    """Say that the original rejected the generated inputs, and which options would help."""
    options = ["real inputs with --inputs"]
    names = {dim for each in search.inputs for dim in each.shape or ()}
    free = [dim for dim in search.sizes.dims if dim not in settings.dims]
    if any(dim not in names for dim in free):
        options.insert(0, "shapes with --shape INPUT=N,N,...")
    if named := [dim for dim in free if dim in names]:
        options.insert(0, f"sizes that it accepts with --dim {named[0]}=N")
    where = f" at {search.sizes}" if search.sizes.dims else ""
    return (
        f"cannot verify, as the original rejects the generated inputs{where}; "
        f"give {', or '.join(options)}. The runtime says: {search.errors[0]}"
    )
