"""Give the rules of simplifying their facts, which are worked out when a question first needs them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from pyanalyzer.analyses.simplify import reads
from pyanalyzer.core.every_size import for_every_size
from pyanalyzer.core.session import Computation, Session
from pyanalyzer.datalog.syntax import Rows

if TYPE_CHECKING:
    from pyanalyzer.analyses.simplify.evidence import Evidence


class SimplifyProvider:
    """Gives the relations that are declared with `provider=simplifier`."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def rows(self, relation: str) -> Rows:
        """Return the rows of one of those relations."""
        return self.evidence.rows(relation)

    @cached_property
    def evidence(self) -> Evidence:
        """What holds of the model at every size, whatever sizes the session has."""
        from pyanalyzer.analyses.simplify.evidence import Evidence  # this imports numpy, which is slow

        if self.session.settings.ignores_declarations:
            return Evidence(self.session)
        return evidence_of(for_every_size(self.session, ignores_declarations=True))


def evidence_of(session: Session) -> Evidence:
    """Return what the session's provider works from."""
    provider = session.reasoner.providers[SIMPLIFIER.name]
    assert isinstance(provider, SimplifyProvider)
    return provider.evidence


SIMPLIFIER = Computation(
    "simplifier",
    (*reads.BEFORE_NUMBERING, "folded_value", "absorbed_scale"),
    SimplifyProvider,
    is_exported=False,
)
