"""What a model costs: its arithmetic, its weights and its memory, for each node and for each module."""
