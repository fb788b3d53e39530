"""The derived relations that slicing reads."""

STEPS = (
    "may_run_in_parts",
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
BLOCKS = ("part_blocked",)
"""Why the node at the new peak is not cut further."""
FLOOR = ("outermost", "needed_by", "lasts")
"""What the tensors at the new peak are for."""
