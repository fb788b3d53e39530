"""A verification of a fitted model says when the real runtime is worse off."""

from types import SimpleNamespace

import pytest

from pyanalyzer.analyses.verify.measurements import measured_change
from pyanalyzer.core.runtime import Measurement


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (Measurement(500, 1.05), []),
        (Measurement(2000, 1.0), ["the result is worse in toy, where it needs more memory"]),
        (Measurement(None, 1.5), ["the result is worse in toy, where it takes longer"]),
    ],
)
def test_a_worse_result_is_called_worse(after, verdict):
    runtime = SimpleNamespace(name="toy", measure=lambda model, inputs: model)
    assert measured_change(runtime, Measurement(1000, 1.0), after, {})[1:] == verdict
