"""Order, reuse and memory plans. Rules decide; this reads files, does the geometry and words the answers."""
