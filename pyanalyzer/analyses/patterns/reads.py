"""The derived relations that matching and rewriting read, beside those of the compiled patterns."""

from pyanalyzer.analyses.prune import reads as prune

MATCH = ("legal_match", "is_ignored", "match_blocked", "blocking_value", "blocking_node")
REPLACE = ("rewritable", "rewrite_blocked", "keeps_identity", "stretch_edge", "match_awaits")
REWRITE = (*MATCH, *REPLACE, *prune.EDITS, "dead_node", "value_dtype", "value_shape")
CONSTANTS = ("value_content", "op_constant")
"""What the comparison of constants depends on."""
