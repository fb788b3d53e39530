"""The derived relations that pruning reads."""

REMOVALS = (
    "removed_node",
    "removed_initializer",
    "removed_input",
    "removed_function",
    "removed_slot",
    "removed_port",
    "removed_parameter",
    "removed_result",
)
VIOLATIONS = ("violation_dangling_read", "violation_dangling_output")
EDITS = (*REMOVALS, *VIOLATIONS, "wanted_output", "may_prune_more", "kept_overwritten")
"""All that one round of pruning needs."""
REPORT = (*EDITS, "freed_bytes", "kept_unknown")
