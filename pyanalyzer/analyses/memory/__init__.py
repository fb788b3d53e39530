"""Memory analyses: may one value reuse another's memory, is a plan safe, and how small can a plan be?

The rules make every decision. This package does the arithmetic on offsets, searches, and words the answers.

The entry points are `reuse`, `checker`, `results` (a new plan) and `replanner` (a plan after an edit). The
subpackages do the work behind them: `checking`, `planning`, and `ordering`, which searches for a node order.
The other modules hold what these share.
"""
