"""The alignments of GE's memory plans, in bytes."""

OFFSET_ALIGNMENT = 32
"""Every offset is a multiple of this."""
BLOCK_ALIGNMENT = 512
"""GE's own planner starts each block at a multiple of this."""
