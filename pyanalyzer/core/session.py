"""A session: one model with its rules, an engine, the user's settings, and what is worked out so far."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from pyanalyzer.core.format import Format, FormatRegistry
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Provider, Reasoner
from pyanalyzer.core.rulebook import load_rules, providers_of
from pyanalyzer.core.settings import Settings
from pyanalyzer.datalog.syntax import Rows


class Computation(NamedTuple):
    """Python code that gives relations to the rules, as inference gives `value_shape`."""

    name: str
    """What `.input` lines in facts/ call it, as in `provider=shapes`."""
    reads: Sequence[str]
    """The derived relations that its results depend on."""
    start: Callable[[Session], Provider] | None
    """Makes its provider, which does no work until it is asked. None if a request makes its own."""
    is_exported: bool = True
    """Whether a fact folder holds its rows. One that reads the weights would make an export slow."""
    is_compared: bool = True
    """Whether an audit compares its rows. Those of a search are left to a metric."""


class Session:
    """Answers questions about one model. It never changes, apart from keeping what it has worked out."""

    def __init__(
        self,
        reasoner: Reasoner,
        settings: Settings,
        formats: FormatRegistry,
        computations: Sequence[Computation],
        parent: Session | None = None,
    ) -> None:
        self.model = reasoner.model
        self.settings = settings
        self.formats = formats
        self.parent = parent
        """A session on the same model and sizes, whose work the providers can share."""
        self._computations = computations
        # A provider may keep the session's reasoner, so that must exist before its providers do.
        providers: dict[str, Provider] = {}
        self.reasoner = replace(reasoner, providers=providers)
        providers.update(self._start_providers())

    def _start_providers(self) -> dict[str, Provider]:
        return {each.name: each.start(self) for each in self._computations if each.start}

    @property
    def format(self) -> Format:
        """The registry's entry for the format of the model."""
        return self.formats.named(self.model.format_name)

    def rows(self, relation: str) -> Rows:
        """Return the rows of a given relation, whoever provides it."""
        return self.reasoner.rows(relation)

    def exported_rows(self, relation: str) -> Rows:
        """Return the rows of a given relation that belong in a fact folder."""
        provider = providers_of(self.model.operators).get(relation)
        if any(each.name == provider and not each.is_exported for each in self._computations):
            return ()
        return self.rows(relation)

    def changed(self, *, reasoner: Reasoner | None = None, settings: Settings | None = None) -> Session:
        """Start a session with another request or other settings."""
        return Session(reasoner or self.reasoner, settings or self.settings, self.formats, self._computations)

    def on(self, model: Model) -> Session:
        """Return a session with the same rules and settings on another model."""
        if model is self.model:
            return self
        return self.changed(reasoner=replace(self.reasoner, model=model, given={}))

    @cached_property
    def safe_reasoner(self) -> Reasoner:
        """The reasoner with the default profile. Other profiles reproduce other tools, and may be unsafe."""
        if self.settings.profile == "default":
            return self.reasoner
        return replace(self.reasoner, program=load_rules(self.model.operators, paths=self.settings.rules))

    @cached_property
    def lenient(self) -> Session:
        """A session that leaves shapes unknown where inference fails. It shares the work of this one."""
        if self.settings.keep_going:
            return self
        settings = replace(self.settings, keep_going=True)
        return Session(self.reasoner, settings, self.formats, self._computations, parent=self)
