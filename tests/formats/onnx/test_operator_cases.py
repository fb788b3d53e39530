"""No shape, type, bound or range is wrong on the ONNX project's own cases."""

from collections import Counter

import pytest
from operator_cases import cases, judge


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "share"), [("constant", 0.95), ("given", 0.8), ("symbolic", 0)])
def test_nothing_is_wrong(mode, share):
    verdicts = {case.name: judge(case, mode) for case in cases()}
    assert not {name: verdict for name, verdict in verdicts.items() if verdict not in ("complete", "open")}
    assert Counter(verdicts.values())["complete"] > share * len(verdicts)
