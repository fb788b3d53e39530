"""clingo and Soufflé behind one function, `solving.solve`. Knows nothing of graphs."""
