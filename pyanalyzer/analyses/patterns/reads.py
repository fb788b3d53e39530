"""The derived relations that matching and rewriting read, beside those of the compiled patterns."""

from pyanalyzer.analyses.prune import reads as prune

MATCH = ("legal_match", "is_ignored", "match_blocked", "blocking_value", "blocking_node")
"""Which candidates are matches, and what blocks the others."""
REPLACE = ("rewritable", "rewrite_blocked", "keeps_identity", "stretch_edge", "match_awaits")
"""Which matches can be replaced, and how."""
DEAD_CODE = (*prune.EDITS, "dead_node")
"""What each round of rewriting ignores and prunes."""
TRIAL = (*MATCH, *REPLACE, *DEAD_CODE, "value_dtype", "value_shape", "inference_failure")
"""What the types before and after a round depend on."""
REWRITE = (*TRIAL, "replacement_refused")
"""All that rewriting needs."""
CONSTANTS = ("value_content", "op_constant")
"""What the comparison of constants depends on."""
