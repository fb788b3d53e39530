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
"""What one round of pruning removes."""
VIOLATIONS = ("violation_dangling_read", "violation_dangling_output")
"""The invariants that must stay empty for the pruned model to be whole."""
EDITS = (*REMOVALS, *VIOLATIONS, "wanted_output", "may_prune_more", "kept_overwritten")
"""All that one round of pruning needs."""
REPORT = (*EDITS, "freed_bytes", "kept_unknown")
"""All that the report of one round needs."""
INPUT_REFUSALS = ("input_refused",)
"""Why a value cannot become an input."""
TYPE_CHECKS = ("op_checks_type",)
"""The operators that a model with new inputs does without."""

CUT_EDITS = ("cut_node", "cut_outer_node", "stubbed_node", "cut_initializer", "bridged")
"""All that pruning from chosen nodes needs."""
CUT_REPORT = (*CUT_EDITS, "cut_bytes")
"""All that its report needs, unless a start node stays."""
CUT_REFUSALS = ("held_start",)
"""Why a start node stays."""
