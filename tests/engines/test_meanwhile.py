"""Work that the caller does while an engine runs."""

import time

import pytest
from support import Given, program_of

from pyanalyzer.engines import worker
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import LimitError

DOUBLES = program_of(".decl n(x: number) .input n .decl out(x: number) out(2 * X) :- n(X).")


def doubled(engine, number, meanwhile=None):
    return Solver(engine).solve(DOUBLES, Given(n=[(number,)]), ["out"], meanwhile)["out"]


def test_the_worker_is_already_busy(tmp_path):
    sign, seen = tmp_path / "started", []

    def wait_for_the_sign():
        for _ in range(3000):
            if sign.exists():
                seen.append(sign)
                return
            time.sleep(0.01)

    worker.call("os", "mkdir", (sign,), Limits(), wait_for_the_sign)
    assert seen


def test_it_may_run_an_engine_itself(engine):
    inner = []
    assert doubled(engine, 1, lambda: inner.append(doubled(engine, 5))) == [(2,)]
    assert inner == [[(10,)]]


@pytest.mark.parametrize(
    "error", [EOFError("ours"), KeyboardInterrupt(), LimitError("a limit", "its advice")]
)
def test_its_error_comes_through_and_no_later_job_gets_the_abandoned_rows(engine, error):
    def fail():
        raise error

    with pytest.raises(type(error)) as raised:
        doubled(engine, 1, fail)
    assert raised.value is error
    assert doubled(engine, 2) == [(4,)]


def test_the_time_limit_still_ends_the_worker():
    with pytest.raises(LimitError, match="time limit"):
        worker.call("time", "sleep", (600,), Limits(seconds=0.01), lambda: time.sleep(0.02))
