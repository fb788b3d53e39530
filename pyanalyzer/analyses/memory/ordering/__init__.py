"""The search for the node order with the lowest peak of live bytes, and for a lower bound on that peak."""
