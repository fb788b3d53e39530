"""Find inputs that the original model accepts, and record what it gives for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyanalyzer.analyses.verify.comparison import count_elements, is_float
from pyanalyzer.analyses.verify.samples import Sampler, Style, integer_ranges
from pyanalyzer.analyses.verify.sizes import SETTINGS, Sizing, sizings
from pyanalyzer.core.runtime import Input, LoadedModel, RunError, Values
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError


class Trial(NamedTuple):
    """One run of the original."""

    inputs: Values
    expected: Values
    setting: str
    """The sizes of the open dims in words, or where the inputs came from. Empty for a static model."""


def given_trials(original: LoadedModel, input_sets: Sequence[Values]) -> list[Trial]:
    try:
        return [Trial(inputs, original.run(inputs), "the given inputs") for inputs in input_sets]
    except RunError as error:
        raise InputError(f"cannot verify, as the original rejects the given inputs: {error}") from None


def generated_trials(original: LoadedModel, inputs: Sequence[Input], settings: Settings) -> list[Trial]:
    """Run each style of inputs at each setting of the open dims. Every setting needs a run that works."""
    required = [each for each in inputs if each.default is None]
    trials: list[Trial] = []
    for setting in range(SETTINGS):
        rejected = []
        for sizing in sizings(required, settings, setting):
            search = _TrialSearch(original, required, sizing)
            if found := search.trials(first_run=setting * len(Style)):
                trials += found
                break
            rejected.append(search)
        else:
            raise InputError(_advice(rejected[0], settings))
    return [*trials, *_with_other_defaults(original, inputs, trials[0])]


class _TrialSearch:
    """The runs at one choice of sizes."""

    def __init__(self, original: LoadedModel, inputs: Sequence[Input], sizing: Sizing) -> None:
        self.original, self.inputs, self.sizing = original, inputs, sizing
        self.errors: list[RunError] = []

    def trials(self, first_run: int) -> list[Trial]:
        found: list[Trial] = []
        for run, style in enumerate(Style, first_run):
            sampler = Sampler(run, style)
            values = {each.name: sampler.sample(each, self.sizing.shapes[each.name]) for each in self.inputs}
            trial = self._tried(values)
            if style == Style.POSITIVE and not trial and found:
                trial = self._tried({**values, **self._integers_of(found[0])})
            if style == Style.WIDE and (start := trial or next(iter(found), None)):
                widened = self._with_wide_integers(start, sampler)
                trial = trial if widened is start else widened
            if trial:
                found.append(trial)
        return found

    def _integers_of(self, trial: Trial) -> Values:
        return {each.name: trial.inputs[each.name] for each in self.inputs if integer_ranges(each)}

    def _with_wide_integers(self, trial: Trial, sampler: Sampler) -> Trial:
        """Widen one input at a time, since a model may take large token ids but only two segment ids."""
        for each in self.inputs:
            for integers in integer_ranges(each):
                values = sampler.sample(each, self.sizing.shapes[each.name], integers)
                wider = self._tried({**trial.inputs, each.name: values})
                if wider and _usable_outputs(wider) >= _usable_outputs(trial):
                    trial = wider
                    break
        return trial

    def _tried(self, inputs: Values) -> Trial | None:
        try:
            return Trial(inputs, self.original.run(inputs), str(self.sizing))
        except RunError as error:
            self.errors.append(error)
            return None


def _usable_outputs(trial: Trial) -> int:
    return sum(count_elements(value)[0] > 0 for value in trial.expected.values())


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
        return [Trial(values, original.run(values), trial.setting)]
    except RunError:  # the defaults are scales or the like, which the rest of the model depends on
        return []


def _advice(search: _TrialSearch, settings: Settings) -> str:
    options = ["real inputs with --inputs"]
    names = {dim for each in search.inputs for dim in each.shape or ()}
    free = [dim for dim in search.sizing.dims if dim not in settings.dims]
    if any(dim not in names for dim in free):
        options.insert(0, "shapes with --shape INPUT=N,N,...")
    if named := [dim for dim in free if dim in names]:
        options.insert(0, f"sizes that it accepts with --dim {named[0]}=N")
    where = f" at {search.sizing}" if search.sizing.dims else ""
    return (
        f"cannot verify, as the original rejects the generated inputs{where}; "
        f"give {', or '.join(options)}. The runtime says: {search.errors[0]}"
    )
