"""The derived relations that inference reads."""

PICKED_FUNCTION = "picked_function"
"""Which function runs at each node. See dispatch.py for when it is derived."""
ALWAYS_COMPUTED = "always_computed"
"""The values that every run of the model computes. See always_computed.py for when it is derived."""
SMALL_RELATIONS = ("op_pick", "node_pick", "node_function", "branch_ruled_out")
"""These have few rows however large the model is. Every inference reads them, in one run of the engine."""
ALL = (PICKED_FUNCTION, ALWAYS_COMPUTED, *SMALL_RELATIONS)
