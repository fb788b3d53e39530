"""Static memory allocation: finds offsets for buffers with known lifetimes. It knows nothing of graphs.

`search.pack` takes lifetimes that are intervals, and `concurrent.pack_concurrent` takes partly ordered ones.
The arena is the memory that holds the buffers, and a clique is a set of buffers that are live together.
"""
