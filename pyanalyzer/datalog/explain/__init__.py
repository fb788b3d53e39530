"""Explain why a row holds, or why it does not, for any relation.

`explanation` is the entry point. `proofs` and `shortest_proofs` explain a row that holds, and
`refutations` one that does not. Both put their `questions` to the engine as extra rules. The result is a
tree of `steps`, which `outline` lays out as lines.
"""
