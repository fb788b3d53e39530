"""The derived relations that slicing reads."""

STEPS = (
    "may_run_in_parts",
    "has_split",
    "part_input",
    "part_window",
    "part_operand",
    "may_recompute",
    "parts_may_loop",
    "folds_no_constants",
    "optional_view",
    "in_place_slot",
    "rereads_input",
    "transient",
    "is_weight",
)
"""All that the search needs."""
FLOOR = ("outermost", "needed_by", "lasts", "may_run_in_parts", "part_blocked")
"""What the tensors at the new peak are for, and why its node is not cut."""
