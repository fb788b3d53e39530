"""Plumbing that knows nothing of graphs or rules."""
