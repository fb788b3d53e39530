"""Parse, check and slice rule programs. Knows nothing of graphs."""
