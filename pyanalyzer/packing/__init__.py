"""Static memory allocation: offsets for buffers with known lifetimes. Knows nothing of graphs."""
