"""The work behind the methods of `Graph`, as functions of a `GraphState`.

The command line, batch runs and audits use this package for what the public API does not show.
"""
