"""Verify an edited model against the one that was loaded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyanalyzer.analyses.verify.blame import Blame
from pyanalyzer.analyses.verify.comparison import Tolerance, difference, has_comparable_elements
from pyanalyzer.analyses.verify.given_inputs import read_input_sets
from pyanalyzer.analyses.verify.measurements import measured_change
from pyanalyzer.analyses.verify.options import Verification, VerifyOptions
from pyanalyzer.analyses.verify.trials import Trial, generated_trials, given_trials, trials_near_bounds
from pyanalyzer.core.history import Step
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.runtime import LoadedModel, RunError, Runtime, Values
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError, RewriteError, UnverifiedError
from pyanalyzer.util.messages import counted


def _element_count(inputs: Values) -> int:
    return sum(getattr(value, "size", 0) for value in inputs.values())


class Verifier:
    """Compares an edited model with its original by running both.

    Making one runs the original. `verify` then writes the edited model, runs that file and compares.
    """

    def __init__(
        self,
        *,
        runtime: Runtime,
        original: Model,
        history: Sequence[Step],
        edited: Model,
        settings: Settings,
        options: VerifyOptions,
    ) -> None:
        self.runtime = runtime
        self.original = original
        self.history = history
        self.edited = edited
        is_exact = all(step.is_exact for step in history)
        self.is_measured = any(step.is_measured for step in history)
        self.tolerance = Tolerance(is_exact=is_exact, rtol=options.rtol, atol=options.atol)
        names = edited.names(VALUE)
        self.outputs = list(dict.fromkeys(names[value] for (value,) in edited.rows("model_output")))
        self.fed_values = self._new_inputs()
        input_sets = None if options.inputs is None else read_input_sets(options, runtime)
        self.loaded_original = self._open_original()
        if input_sets:
            self.trials = given_trials(self.loaded_original, input_sets)
        else:
            fixed_dims = {name: size for step in history for name, size in step.fixed_dims.items()}
            settings = replace(settings, dims={**settings.dims, **fixed_dims})
            self.trials = generated_trials(self.loaded_original, runtime.inputs(), settings)
            if self.is_measured:
                self.trials += trials_near_bounds(self.loaded_original, runtime.inputs(), settings)
        self.trials = list(map(self._with_fed_values, self.trials))

    def _new_inputs(self) -> list[str]:
        """Name the inputs of the edited model that the original computes or stores."""
        names, old_inputs = self.edited.names(VALUE), {each.name for each in self.runtime.inputs()}
        stored = set(self.edited.rows("initializer"))
        required = [names[value] for (value,) in self.edited.rows("model_input") if (value,) not in stored]
        return [name for name in required if name not in old_inputs]

    def _with_fed_values(self, trial: Trial) -> Trial:
        """Give the new inputs the contents that they had in the original's run."""
        fed = {name: trial.expected[name] for name in self.fed_values}
        return trial._replace(inputs={**trial.inputs, **fed})

    def verify(self, target: Path | None) -> Verification:
        """Compare the two models. If they agree and there is a `target`, save the edited one there."""
        notes = self.runtime.write(self.edited, target, self._check_file)
        count = len(self.outputs)
        runs = f"{counted(len(self.trials), 'run')} of {self.runtime.name}"
        summary = f"{count} of {count} outputs are {self.tolerance} in {runs}"
        conditions = dict.fromkeys(trial.description for trial in self.trials if trial.description)
        if conditions:
            summary += f", with {' and with '.join(conditions)}"
        if not self.is_measured:
            return Verification(summary, notes)
        largest = max((trial.inputs for trial in self.trials), key=_element_count)
        return Verification(
            summary, notes, measured_change(self.runtime, self.original, self.edited, largest)
        )

    def _open_original(self) -> LoadedModel:
        known = set(self.original.names(VALUE))
        wanted = list(dict.fromkeys([*self.outputs, *self.fed_values]))
        for name in wanted:
            if name not in known:
                raise UnverifiedError(f"cannot verify {name!r}, as the original has no such value")
        try:
            return self.runtime.open(self.original, wanted)
        except RunError as error:
            raise InputError(
                f"cannot verify, as {self.runtime.name} does not run the original: {error}"
            ) from None

    def _check_file(self, path: Path) -> None:
        """Run every trial on the written file, and raise unless all outputs are shown to be the same.

        Doubts are raised last, since a difference in one output outweighs a doubt about another.
        """
        doubts = []
        trial = self.trials[0]  # the one to report if the file does not even load
        try:
            loaded_edited = self.runtime.open_file(self.edited, path)
            for trial in self.trials:
                doubts += self._compare(loaded_edited, trial)
        except RunError as error:
            problem = f"{self.runtime.name} does not run the rewritten model: {str(error).rstrip('.')}"
            raise self._failure(problem, trial, self.outputs) from None
        for name in self.outputs:
            if not any(has_comparable_elements(trial.expected[name]) for trial in self.trials):
                doubts.append(
                    f"the output {name!r} is empty, NaN or infinite in every run of the original; "
                    "give inputs that it has values for with --inputs"
                )
        if doubts:
            raise UnverifiedError(f"cannot verify, as {doubts[0]}")

    def _compare(self, loaded_edited: LoadedModel, trial: Trial) -> list[str]:
        """Raise if an output has changed. Return a doubt for each that differs, but perhaps by chance."""
        actual = loaded_edited.run(trial.inputs)
        doubts = []
        for name in self.outputs:
            change = difference(trial.expected[name], actual[name], self.tolerance)
            if not change:
                continue
            second_run = self.loaded_original.run(trial.inputs)
            if difference(trial.expected[name], second_run[name], self.tolerance):
                doubts.append(f"the output {name!r} differs from run to run in the original too")
            elif not loaded_edited.is_seeded_alike:
                doubts.append(f"the output {name!r} differs, and an edit has replaced random nodes")
            else:
                raise self._failure(f"the output {name!r} has changed: {change}", trial, [name])
        return doubts

    def _failure(self, problem: str, trial: Trial, outputs: Sequence[str]) -> RewriteError:
        """Make the error for a failed trial, which names the edit at fault."""
        blame = Blame(
            runtime=self.runtime,
            original=self.original,
            history=self.history,
            trial=trial,
            outputs=outputs,
            tolerance=self.tolerance,
        )
        where = f" with {trial.description}" if trial.description else ""
        return RewriteError(f"verification failed{where}: {problem}. {blame.explain()}")
