"""The derived relations that inference reads."""

DISPATCH = ("op_pick", "node_pick")
"""Which function runs at each node."""
