"""Run Datalog on clingo or on Soufflé. The entry point is `solver.Solver.solve`.

`translation` turns a job into an engine's own language, and `clingo_engine` or `souffle_engine` runs that
in a `worker` process, within `limits`. Nothing here knows what the relations describe.
"""
