"""Verify an edited model against the one that was loaded."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pyanalyzer.analyses.verify.blame import Blame
from pyanalyzer.analyses.verify.comparison import Tolerance, count_elements, difference
from pyanalyzer.analyses.verify.given_inputs import read_input_sets
from pyanalyzer.analyses.verify.options import VerifyOptions
from pyanalyzer.analyses.verify.trials import Trial, generated_trials, given_trials
from pyanalyzer.core.history import Step
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.runtime import LoadedModel, RunError, Runtime
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError, RewriteError, UnverifiedError
from pyanalyzer.util.messages import counted


class Verifier:
    """Making one runs the original. `verify` then writes the edited model, runs that file and compares."""

    def __init__(
        self,
        runtime: Runtime,
        loaded: Model,
        history: Sequence[Step],
        edited: Model,
        settings: Settings,
        options: VerifyOptions,
    ) -> None:
        self.loaded, self.history, self.edited = loaded, history, edited
        self.runtime = runtime
        self.tolerance = Tolerance(all(step.is_exact for step in history), options.rtol, options.atol)
        self.outputs = list(dict.fromkeys(edited.names(VALUE)[x] for (x,) in edited.rows("model_output")))
        given = None if options.inputs is None else read_input_sets(options, self.runtime)
        self.original = self._open_original()
        if given:
            self.trials = given_trials(self.original, given)
        else:
            self.trials = generated_trials(self.original, self.runtime.inputs(), settings)

    def verify(self, target: Path | None) -> tuple[str, list[str]]:
        """Save the model at `target`, if there is one and all is well.

        Returns what was compared, and the notes of saving.
        """
        notes = self.runtime.write(self.edited, target, self._check_file)
        count = len(self.outputs)
        settings = [each for each in dict.fromkeys(trial.setting for trial in self.trials) if each]
        where = f", with {' and with '.join(settings)}" if settings else ""
        runs = f"{counted(len(self.trials), 'run')} of {self.runtime.name}"
        return f"{count} of {count} outputs are {self.tolerance} in {runs}{where}", notes

    def _open_original(self) -> LoadedModel:
        known = set(self.loaded.names(VALUE))
        if new := [name for name in self.outputs if name not in known]:
            raise UnverifiedError(f"cannot verify {new[0]!r}, as the original has no such value")
        try:
            return self.runtime.open(self.loaded, self.outputs)
        except RunError as error:
            raise InputError(
                f"cannot verify, as {self.runtime.name} does not run the original: {error}"
            ) from None

    def _check_file(self, path: Path) -> None:
        """A difference in one output outweighs a doubt about another."""
        trial, doubts = self.trials[0], []
        try:
            session = self.runtime.open_file(self.edited, path)
            for trial in self.trials:
                doubts += self._compare(session, trial)
        except RunError as error:
            problem = f"{self.runtime.name} does not run the rewritten model: {str(error).rstrip('.')}"
            raise self._failure(problem, trial, self.outputs) from None
        for name in self.outputs:
            if not any(count_elements(trial.expected[name])[0] for trial in self.trials):
                doubts.append(
                    f"the output {name!r} is empty, NaN or infinite in every run of the original; "
                    "give inputs that it has values for with --inputs"
                )
        if doubts:
            raise UnverifiedError(f"cannot verify, as {doubts[0]}")

    def _compare(self, session: LoadedModel, trial: Trial) -> list[str]:
        """Raise if an output has changed. Returns why any that differ may not have."""
        found, doubts = session.run(trial.inputs), []
        for name in self.outputs:
            if not (words := difference(trial.expected[name], found[name], self.tolerance)):
                continue
            if difference(trial.expected[name], self.original.run(trial.inputs)[name], self.tolerance):
                doubts.append(f"the output {name!r} differs from run to run in the original too")
            elif not session.is_seeded_alike:
                doubts.append(f"the output {name!r} differs, and an edit has replaced random nodes")
            else:
                raise self._failure(f"the output {name!r} has changed: {words}", trial, [name])
        return doubts

    def _failure(self, problem: str, trial: Trial, outputs: Sequence[str]) -> RewriteError:
        where = f" with {trial.setting}" if trial.setting else ""
        cause = Blame(self.runtime, self.loaded, self.history, trial, outputs, self.tolerance).explain()
        return RewriteError(f"verification failed{where}: {problem}. {cause}")
