"""What the tests that feed randomly damaged files to the product share."""

import pytest

import pyanalyzer

CASE_COUNTS = [15, pytest.param(60, marks=pytest.mark.slow)]
EXTREME_NUMBERS = [0, -1, -2, 65, 2**31, 2**63 - 1, 10**30]
LEAST_ACCEPTED_SHARE = 0.1


def analyze_and_prune(path):
    """Take a model through reading, every analysis, an edit and writing."""
    graph = pyanalyzer.load(path, keep_going=True)
    graph.analyze()
    graph.query("node_attribute")
    graph.prune().save(path.with_stem("out"))


def assert_some_accepted(use, paths):
    """Each file must be used to the end or refused with an InputError, and enough of them must be used.

    Without that floor, a reader that refused everything would pass, and nothing behind it would be tested.
    """
    accepted = refused = 0
    for path in paths:
        try:
            use(path)
            accepted += 1
        except pyanalyzer.InputError:
            refused += 1
    total = accepted + refused
    assert accepted and accepted / total >= LEAST_ACCEPTED_SHARE, f"only {accepted} of {total} were accepted"
