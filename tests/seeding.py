"""Seeds for property tests, of which only the first few run in the quick suite."""

import pytest


def seeds(count, *, quick):
    """List `count` seeds as parameters. All but the first `quick` are marked slow."""
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, count))]
