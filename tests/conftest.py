"""Fixtures and settings that all tests share."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

import pyanalyzer
from pyanalyzer.engines import souffle_engine

# Tests leave the user's cache alone.
_CACHE = tempfile.TemporaryDirectory(prefix="pyanalyzer-tests-")
os.environ["XDG_CACHE_HOME"] = _CACHE.name
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=["clingo", "souffle"])
def engine(request):
    """Run a test once with each engine."""
    return request.getfixturevalue("souffle") if request.param == "souffle" else "clingo"


@pytest.fixture
def souffle():
    """Give the name of the Soufflé engine, or skip the test if it is not installed."""
    if not souffle_engine.is_available():
        pytest.skip("Soufflé with 64-bit numbers is not installed")
    return "souffle"


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    """Run a test in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def load(tmp_path):
    """Give a function that loads a GE graph from the texts of its nodes."""

    def loaded(*ops, inner=(), **options):
        graphs = {"main": ops, **dict(inner)}
        (tmp_path / "g.txt").write_text(
            "".join(f'graph {{ name: "{name}"\n{"".join(each)}}}\n' for name, each in graphs.items())
        )
        return pyanalyzer.load(tmp_path / "g.txt", **options)

    return loaded
